//! `order`, `explore` and `@timer` beside sleeps and timeouts.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use misfire::Stage;
use misfire_points::{point, point_async};
use tokio::time::timeout;

use super::{HOUR, MINUTE, millis, took};
use crate::support::{Notes, fails};

#[misfire::test(intercept, clock = "virtual")]
fn an_order_waits_for_a_long_sleep_beside_a_ticker(stage: Stage) {
    stage.strict_order(["late", "early"]);
    let notes = Notes::default();
    thread::spawn(|| {
        loop {
            sleep(MINUTE)
        }
    });
    thread::scope(|scope| {
        scope.spawn(|| (sleep(HOUR), point!("late"), notes.add("late")));
        point!("early");
        notes.add("early");
    });
    assert_eq!(notes.read(), "late early");
}

#[misfire::test(intercept, clock = "virtual")]
fn an_order_that_cannot_be_built_makes_no_timeout_expire(stage: Stage) {
    stage.order(["received", "sent"]);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || (point!("sent"), sender.send(())));
    receiver.recv_timeout(HOUR).unwrap();
    point!("received");
}

#[misfire::test(intercept, clock = "virtual")]
fn nor_does_it_make_a_polling_loop_give_up(stage: Stage) {
    stage.order(["joined", "ending"]);
    let (worker, started) = (thread::spawn(|| point!("ending")), Instant::now());
    while !worker.is_finished() {
        assert!(started.elapsed() < millis(500));
        sleep(millis(10));
    }
    point!("joined");
}

#[misfire::test(intercept, clock = "virtual")]
fn the_timer_step_fires_one_timer(stage: Stage) {
    // Like a slot of tokio's timer wheel, this is a multiple of 64 ms.
    let eight = Duration::from_secs(8);
    stage.strict_order(["@timer", "sent"]);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || (point!("sent"), sender.send(())));
    assert!(receiver.recv_timeout(eight).is_err());
    receiver.recv_timeout(eight).unwrap();
}

#[misfire::test(
    intercept,
    clock = "virtual",
    flavor = "multi_thread",
    worker_threads = 2
)]
async fn the_timer_step_passes_the_slots_of_tokios_wheel(stage: Stage) {
    tokio::time::sleep(millis(1234)).await;
    stage.strict_order(["@timer", "exit", "again"]);
    let started = Instant::now();
    assert!(timeout(15 * MINUTE, point_async!("exit")).await.is_err());
    assert!(timeout(MINUTE, point_async!("again")).await.is_ok());
    took(started, 15 * MINUTE);
}

#[misfire::test(intercept, clock = "virtual")]
fn the_timer_step_fires_a_sockets_timeout_before_late_data(stage: Stage) {
    let (mut near, far) = UnixStream::pair().unwrap();
    near.set_read_timeout(Some(MINUTE)).unwrap();
    let hold = stage.hold("@read[child.stdout]");
    let child = stage.fixture("child", r#"on start: write stdout "x", exit 0"#);
    let far = Stdio::from(std::os::fd::OwnedFd::from(far));
    assert!(Command::new(child).stdout(far).status().unwrap().success());
    let started = Instant::now();
    assert!(near.read(&mut [0]).is_err());
    took(started, MINUTE);
    hold.release();
    assert_eq!(near.read(&mut [0]).unwrap(), 1);
}

#[misfire::test(intercept, clock = "virtual")]
fn short_timers_fire_before_a_held_call_and_long_ones_do_not(stage: Stage) {
    stage.last("@stat[held]");
    let notes = Notes::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            (
                sleep(millis(40)),
                notes.add("short"),
                sleep(HOUR),
                notes.add("long"),
            )
        });
        let _ = std::fs::metadata("held");
        notes.add("held");
    });
    assert_eq!(notes.read(), "short held long");
}

/// One thread sleeps first, so an update is lost only if its timer fires early.
#[misfire::test(intercept, clock = "virtual", explore(only = ["read", "write"]))]
#[ignore = "another test runs it"]
fn loses_an_update() {
    let total = AtomicU32::new(0);
    let add = |name| {
        point!("read", name);
        let seen = total.load(SeqCst);
        point!("write", name);
        total.store(seen + 1, SeqCst);
    };
    thread::scope(|scope| {
        scope.spawn(|| (sleep(HOUR), add("b")));
        add("a");
    });
    assert_eq!(total.into_inner(), 2, "lost");
}

#[misfire_macros::needs_rest]
#[test]
fn explore_finds_a_race_behind_a_sleep() {
    fails(
        "tree_clock::orders::loses_an_update",
        &["lost", "\"@timer\""],
    );
}
