use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::thread;

use misfire_points::{guard, point};

/// Runs `work` on two threads, as actors 0 and 1.
pub fn both(work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        let threads = [0, 1].map(|actor| {
            scope.spawn({
                let work = &work;
                move || work(actor)
            })
        });
        for thread in threads {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    });
}

#[misfire::test(explore, fails_without("lock-in-one-order", by = "hang"))]
fn lock_order_deadlock() {
    let accounts = [Mutex::new(0), Mutex::new(0)];
    both(|actor| {
        let first = if guard!("lock-in-one-order") {
            0
        } else {
            actor
        };
        point!("first-lock", actor);
        let mut from = accounts[first].lock().unwrap();
        point!("second-lock", actor);
        *from += 1;
        *accounts[1 - first].lock().unwrap() += 1;
    });
    assert_eq!(
        accounts.map(|account| account.into_inner().unwrap()),
        [2, 2]
    );
}

#[misfire::test(explore, fails_without("claim-the-close", saying = "closed twice"))]
fn double_close() {
    let (is_open, closes) = (AtomicBool::new(true), AtomicU32::new(0));
    both(|actor| {
        point!("check", actor);
        if if guard!("claim-the-close") {
            is_open.swap(false, SeqCst)
        } else {
            is_open.load(SeqCst)
        } {
            point!("close", actor);
            closes.fetch_add(1, SeqCst);
            is_open.store(false, SeqCst);
        }
    });
    assert_eq!(closes.into_inner(), 1, "closed twice");
}

#[misfire::test(explore, fails_without("fill-before-publishing", saying = "empty"))]
fn published_before_it_is_filled() {
    let (is_published, value) = (AtomicBool::new(false), AtomicU32::new(0));
    both(|actor| {
        if actor == 0 {
            point!("publish");
            if guard!("fill-before-publishing") {
                value.store(7, SeqCst);
            }
            is_published.store(true, SeqCst);
            point!("published");
            value.store(7, SeqCst);
        } else {
            point!("read");
            assert!(
                !is_published.load(SeqCst) || value.load(SeqCst) == 7,
                "read an empty value"
            );
        }
    });
}

#[misfire::test(explore, fails_without("wake-every-waiter", by = "hang"))]
fn one_wake_up_for_two_waiters() {
    let (is_closed, closed) = (Mutex::new(false), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            point!("close");
            *is_closed.lock().unwrap() = true;
            if guard!("wake-every-waiter") {
                closed.notify_all()
            } else {
                closed.notify_one()
            }
        });
        both(|actor| {
            point!("wait", actor);
            assert!(
                *closed
                    .wait_while(is_closed.lock().unwrap(), |is_closed| !*is_closed)
                    .unwrap()
            );
        });
    });
}
