use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use misfire_points::{fault, guard, point_async};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;

#[misfire::test(explore, fails_without("add-atomically", saying = "lost"))]
async fn lost_update() {
    let total = AtomicU32::new(0);
    let add = async |actor| {
        point_async!("read", actor).await;
        let seen = total.load(SeqCst);
        point_async!("write", actor).await;
        if guard!("add-atomically") {
            total.fetch_add(1, SeqCst);
        } else {
            total.store(seen + 1, SeqCst);
        }
    };
    tokio::join!(add(1), add(2), add(3));
    assert_eq!(total.into_inner(), 3, "an update was lost");
}

#[misfire::test(
    explore,
    flavor = "multi_thread",
    worker_threads = 2,
    fails_without("keep-the-first-entry", saying = "two sessions")
)]
async fn check_then_act() {
    let sessions = Arc::new(Mutex::new(HashMap::new()));
    let open = |caller: u32| {
        let sessions = Arc::clone(&sessions);
        async move {
            point_async!("check", caller).await;
            if let Some(&session) = sessions.lock().unwrap().get("ann") {
                return session;
            }
            point_async!("act", caller).await;
            let mut sessions = sessions.lock().unwrap();
            if !guard!("keep-the-first-entry") {
                sessions.remove("ann");
            }
            *sessions.entry("ann").or_insert(caller)
        }
    };
    let opened = JoinSet::from_iter([open(1), open(2)]).join_all().await;
    assert_eq!(opened[0], opened[1], "one user has two sessions");
}

#[misfire::test(explore, fails_without("listen-before-checking", by = "hang"))]
async fn lost_wake_up() {
    let (is_ready, ready) = (AtomicBool::new(false), Notify::new());
    let wait = async {
        let early = guard!("listen-before-checking").then(|| ready.notified());
        if !is_ready.load(SeqCst) {
            point_async!("about-to-wait").await;
            early.unwrap_or_else(|| ready.notified()).await;
        }
    };
    let announce = async {
        point_async!("announce").await;
        is_ready.store(true, SeqCst);
        ready.notify_waiters();
    };
    tokio::join!(biased; wait, announce);
    assert!(is_ready.into_inner());
}

#[misfire::test(explore, fails_without("keep-the-half-line", saying = "half"))]
async fn half_read_line_dropped_by_select() {
    let (mut writer, reader) = tokio::io::duplex(64);
    let (tick, mut ticks) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        writer.write_all(b"hello ").await?;
        point_async!("second-half").await;
        writer.write_all(b"world\n").await
    });
    tokio::spawn(async move {
        point_async!("tick").await;
        tick.send(())
    });
    let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
    loop {
        tokio::select! {
            biased;
            _ = reader.read_until(b'\n', &mut line) => break,
            Some(()) = ticks.recv() => if !guard!("keep-the-half-line") { line.clear() },
        }
    }
    assert_eq!(line, b"hello world\n", "half of the line is gone");
}

#[misfire::test(
    explore,
    fails_without("shutdown-waits-for-users", saying = "after shutdown")
)]
async fn use_after_shutdown() {
    let (is_open, users) = (AtomicBool::new(true), tokio::sync::RwLock::new(()));
    let query = async {
        point_async!("admit").await;
        let _using = users.read().await;
        if is_open.load(SeqCst) {
            point_async!("query").await;
            assert!(is_open.load(SeqCst), "the pool was used after shutdown");
        }
    };
    let shut_down = async {
        point_async!("shut-down").await;
        if guard!("shutdown-waits-for-users") {
            let _alone = users.write().await;
            return is_open.store(false, SeqCst);
        }
        is_open.store(false, SeqCst);
    };
    tokio::join!(query, shut_down);
}

#[misfire::test(
    explore,
    clock = "virtual",
    fails_without("match-replies-by-id", saying = "stale")
)]
async fn late_reply_taken_for_the_next() {
    let ((requests, mut inbox), (outbox, mut replies)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Some(id) = inbox.recv().await {
            point_async!("reply", id).await;
            outbox.send(id).unwrap();
        }
    });
    for id in [1, 2] {
        requests.send(id).unwrap();
        let reply = tokio::time::timeout(Duration::from_secs(30), async {
            loop {
                let reply = replies.recv().await.unwrap();
                if reply == id || !guard!("match-replies-by-id") {
                    break reply;
                }
            }
        });
        assert_eq!(reply.await.unwrap_or(id), id, "a stale reply was taken");
    }
}

#[misfire::test(explore, fails_without("return-the-slot-on-error", by = "hang"))]
async fn slot_lost_on_an_error_path() {
    let slots = Semaphore::new(1);
    let upload = async |file| {
        slots.acquire().await.unwrap().forget();
        point_async!("upload", file).await;
        if !fault!("network", file) || guard!("return-the-slot-on-error") {
            slots.add_permits(1);
        }
    };
    tokio::join!(upload("a"), upload("b"));
    drop(slots.acquire().await.unwrap());
    assert_eq!(slots.available_permits(), 1);
}
