//! `hold`, `order`, `last`, `settle` and `fault`, on tasks and threads.

use std::pin::pin;
use std::sync::Arc;
use std::thread;

use misfire::Stage;
use misfire_points::{fault, point, point_async};
use tokio::task::JoinSet;

use crate::support::{Notes, fails};

fn tasks(keys: &[&'static str], notes: &Notes) -> JoinSet<()> {
    let task = |&key| {
        let notes = notes.clone();
        async move {
            point_async!("step", key).await;
            notes.add(key);
        }
    };
    keys.iter().map(task).collect()
}

#[misfire::test(flavor = "multi_thread", worker_threads = 3)]
async fn tasks_pass_in_the_order_given(stage: Stage) {
    let notes = Notes::default();
    stage.order(["step[c]", "step[a]", "step[d]", "step[b]"]);
    tasks(&["a", "b", "c", "d"], &notes).join_all().await;
    assert_eq!(notes.read(), "c a d b");
}

#[misfire::test]
fn threads_pass_in_the_order_given(stage: Stage) {
    let notes = &Notes::default();
    stage.order(["step[b]#1", "step[a]#1", "step[a]#2", "step[b]#2"]);
    thread::scope(|scope| {
        for key in ["a", "b"] {
            scope.spawn(move || {
                for _ in 0..2 {
                    point!("step", key);
                    notes.add(key);
                }
            });
        }
    });
    assert_eq!(notes.read(), "b a a b");
}

#[misfire::test]
async fn an_order_that_the_code_forbids_yields(stage: Stage) {
    stage.order(["second", "first"]);
    point_async!("first").await;
    point_async!("second").await;
    insta::assert_snapshot!(stage.timeline(), @r"
    spec  held at first (order)
    spec  released from first: the order yields, since second cannot come first
    spec  held at second (order)
    spec  released from second
    ");
}

#[misfire::test]
async fn last_waits_for_blocking_threads_and_children(stage: Stage) {
    let notes = Notes::default();
    stage.last("step");
    let mut all = tasks(&["task"], &notes);
    let noted = notes.clone();
    all.spawn_blocking(move || {
        std::process::Command::new("sh")
            .args(["-c", "true | cat"])
            .status()
            .unwrap();
        noted.add("child");
    });
    all.join_all().await;
    assert_eq!(notes.read(), "child task");
}

#[misfire::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_blocked_worker_starves_no_task(stage: Stage) {
    let notes = Notes::default();
    stage.last("step");
    let noted = notes.clone();
    let outer = tokio::spawn(async move {
        let inner = noted.clone();
        tokio::spawn(async move { inner.add("spawned") });
        point!("step");
        noted.add("held");
    });
    outer.await.unwrap();
    assert_eq!(notes.read(), "spawned held");
}

#[misfire::test]
async fn a_hold_picks_by_key(stage: Stage) {
    let notes = Notes::default();
    let hold = stage.hold("step[a]");
    let mut all = tasks(&["a", "b"], &notes);
    hold.arrived().await;
    all.join_next().await.unwrap().unwrap();
    assert_eq!(notes.read(), "b");
    hold.release();
    all.join_all().await;
    assert_eq!(notes.read(), "b a");
}

#[misfire::test]
fn a_hold_counts_arrivals_from_before_it_was_made(stage: Stage) {
    let notes = &Notes::default();
    let step = |number: u32| {
        point!("step");
        notes.add(number);
    };
    step(1);
    thread::scope(|scope| {
        let hold = stage.hold("step#3");
        scope.spawn(|| (2..=4).for_each(step));
        hold.arrived().wait();
        assert_eq!(notes.read(), "1 2");
    });
    assert_eq!(notes.read(), "1 2 3 4");
}

#[misfire::test]
async fn a_blocking_task_can_be_held_on_a_current_thread_runtime(stage: Stage) {
    let hold = stage.hold("step");
    let task = tokio::task::spawn_blocking(|| point!("step"));
    hold.arrived().await;
    assert!(!task.is_finished());
    hold.release();
    task.await.unwrap();
}

#[misfire::test]
fn a_point_that_went_quiet_can_still_be_held(stage: Stage) {
    let step = || point!("hot");
    (0..5000).for_each(|_| step());
    let hold = stage.hold("hot");
    let held = thread::spawn(step);
    hold.arrived().wait();
    assert!(!held.is_finished());
}

#[misfire::test]
async fn a_held_future_that_is_dropped_lets_go(stage: Stage) {
    let notes = Notes::default();
    let hold = stage.hold("step");
    let mut dropped = tasks(&["a"], &notes);
    hold.arrived().await;
    dropped.shutdown().await;
    hold.release();
    tasks(&["b"], &notes).join_all().await;
    assert_eq!(notes.read(), "b");
    assert!(
        stage
            .timeline()
            .to_string()
            .contains("dropped while held at step[a]")
    );
}

#[misfire::test]
async fn a_spec_can_assert_that_something_is_blocked(stage: Stage) {
    let lock = Arc::new(tokio::sync::Mutex::new(7));
    let guard = lock.lock().await;
    let mut second = pin!(lock.lock());
    stage.assert_blocked(&mut second).await;
    drop(guard);
    assert_eq!(*second.await, 7);
}

#[misfire::test]
#[ignore = "must fail"]
async fn expects_slow_work_to_be_blocked(stage: Stage) {
    stage
        .assert_blocked(
            tokio::process::Command::new("sh")
                .args(["-c", "true"])
                .status(),
        )
        .await;
}

#[misfire::test(needs_rest)]
fn slow_is_not_blocked() {
    fails(
        "control::expects_slow_work_to_be_blocked",
        &[
            "expected this to be blocked, but it finished",
            "control.rs:",
        ],
    );
}

#[misfire::test]
fn a_fault_is_on_only_where_asked(stage: Stage) {
    stage.fault("write[b]#2");
    let failed = ["a", "b", "a", "b", "b"].map(|file| fault!("write", file));
    assert_eq!(failed, [false, false, false, true, false]);
}

#[misfire::test]
fn a_key_is_not_evaluated_unless_someone_asks() {
    let key = || -> u32 { panic!("evaluated") };
    point!("unasked", key());
    assert!(!fault!("unasked-fault", key()));
}
