//! `explore`: how many orders run, and what a failure gives the user.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use misfire::Stage;
use misfire_points::{guard, point, point_async};
use tokio::task::JoinSet;

use crate::support::{Notes, Ran, fails, record, recorded, run};

async fn three_tasks() -> String {
    let notes = Notes::default();
    let task = |actor: u32| {
        let notes = notes.clone();
        async move {
            point_async!("first", actor).await;
            notes.add(actor);
            point_async!("second", actor).await;
            if guard!("counted") {
                notes.add(actor);
            }
        }
    };
    (0..3).map(task).collect::<JoinSet<_>>().join_all().await;
    notes.read()
}

#[misfire::test(explore)]
#[ignore = "run by the tests beside it"]
async fn tasks() {
    record(&three_tasks().await);
}

#[misfire::test(explore, flavor = "multi_thread", worker_threads = 2)]
#[ignore = "run by the test beside it"]
async fn tasks_on_workers() {
    record(&three_tasks().await);
}

#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
fn threads() {
    let notes = &Notes::default();
    std::thread::scope(|scope| {
        for actor in 0..3 {
            scope.spawn(move || {
                for _ in 0..2 {
                    point!("step", actor);
                    notes.add(actor);
                }
            });
        }
    });
    record(&notes.read());
}

#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
async fn tasks_by_process() {
    three_tasks().await;
    record(&std::process::id().to_string());
}

/// Gives the run, how often the body ran, and how many different lines it recorded.
fn count(spec: &str, variables: &[(&str, &str)]) -> (Ran, usize, usize) {
    let (ran, lines) = recorded(spec, &[&[("RUST_TEST_NOCAPTURE", "1")], variables].concat());
    (ran, lines.len(), BTreeSet::from_iter(lines).len())
}

#[misfire::test(needs_rest, timeout = "5m")]
fn three_actors_with_two_points_have_ninety_orders() {
    for spec in [
        "exploring::tasks",
        "exploring::tasks_on_workers",
        "exploring::threads",
    ] {
        let (ran, runs, distinct) = count(spec, &[]);
        ran.passed_saying(&["explored 90 orders, all of them"]);
        assert_eq!((runs, distinct), (90, 90), "{spec}");
    }
}

#[misfire::test(needs_rest)]
fn orders_of_plain_tasks_share_a_process() {
    let (_, runs, processes) = count("exploring::tasks_by_process", &[]);
    assert_eq!((runs, processes), (90, 2));
}

#[misfire::test(needs_rest)]
fn past_the_budget_orders_are_sampled_from_a_printed_seed() {
    let (ran, runs, distinct) = count(
        "exploring::tasks",
        &[("MISFIRE_BUDGET", "10"), ("MISFIRE_SEED", "42")],
    );
    ran.passed_saying(&["explored 510 orders, not all: the first 10, then 500 by partial order sampling (POS) from seed 42"]);
    assert!(
        runs == 510 && distinct > 60,
        "{runs} runs, {distinct} distinct"
    );
}

/// The first six orders pass, and each leaves the flag set.
async fn read_before_set(set: fn(), is_set: fn() -> bool) {
    let setter = async {
        point_async!("a-set").await;
        set();
    };
    let reader = async {
        point_async!("read").await;
        assert!(is_set(), "read before it was set");
    };
    tokio::join!(setter, reader, point_async!("b"), point_async!("c"));
}

#[misfire::test(explore)]
#[ignore = "must fail"]
async fn races_on_a_static() {
    static IS_SET: AtomicBool = AtomicBool::new(false);
    read_before_set(|| IS_SET.store(true, SeqCst), || IS_SET.load(SeqCst)).await;
}

#[misfire::test(explore)]
#[ignore = "must fail"]
async fn races_on_a_thread_local() {
    thread_local!(static IS_SET: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    read_before_set(|| IS_SET.set(true), || IS_SET.get()).await;
}

#[misfire::test(needs_rest)]
fn state_left_by_one_order_hides_no_failure_of_the_next() {
    fails("exploring::races_on_a_static", &["read before it was set"]);
    fails(
        "exploring::races_on_a_thread_local",
        &["read before it was set"],
    );
}

async fn add_twice() {
    let (total, lock) = (AtomicU32::new(0), tokio::sync::Mutex::new(()));
    let add = async |actor| {
        point_async!("enter", actor).await;
        let _held = if guard!("one-adder-at-a-time") {
            Some(lock.lock().await)
        } else {
            None
        };
        let seen = total.load(SeqCst);
        point_async!("write", actor).await;
        total.store(seen + 1, SeqCst);
    };

    tokio::join!(add(1), add(2));
    assert_eq!(total.load(SeqCst), 2, "an update was lost");
}

#[misfire::test(explore)]
async fn adds() {
    add_twice().await;
}

#[misfire::test]
#[ignore = "run by the test beside it"]
async fn adds_in_a_pasted_order(stage: Stage) {
    stage.order(serde_json::from_str::<Vec<String>>(&std::env::var("ORDER").unwrap()).unwrap());
    add_twice().await;
}

const BUG: (&str, &str) = ("MISFIRE_REVERT", "one-adder-at-a-time");

fn found() -> Ran {
    run("exploring::adds", &[BUG])
        .failed_saying(&["an update was lost", "it failed again when replayed"])
}

#[misfire::test(needs_rest)]
fn the_printed_order_fails_on_the_bug_and_passes_on_the_fix() {
    let found = found();
    let order = ("ORDER", found.between("stage.order(", ");"));
    run("exploring::adds_in_a_pasted_order", &[order, BUG]).failed_saying(&["an update was lost"]);
    run("exploring::adds_in_a_pasted_order", &[order]).passed_saying(&[]);
}

#[misfire::test(needs_rest)]
fn a_token_replays_one_order_or_says_where_it_could_not() {
    let found = found();
    let token = found.between("MISFIRE_REPLAY=", " ");
    let replay = |token, revert| run("exploring::adds", &[("MISFIRE_REPLAY", token), revert]);
    let again = replay(token, BUG).failed_saying(&["an update was lost", token]);
    assert!(!again.output.contains("explored"), "{}", again.output);
    replay(token, ("MISFIRE_REVERT", ""))
        .failed_saying(&["is inconclusive: the replay diverged: at step 3, after enter[2]#1,"]);
    replay(&token.replacen("m1-0", "m1-1", 1), BUG).failed_saying(&["is damaged at character 4"]);
}

/// Fails whenever `z` passes before `a`, whatever the six others do.
#[misfire::test(explore(budget = 1, samples = 50))]
#[ignore = "must fail"]
async fn fails_amid_noise() {
    let notes = Notes::default();
    let task = |key: char| {
        let notes = notes.clone();
        async move {
            point_async!("go", key).await;
            notes.add(key);
        }
    };
    "abcdefgz"
        .chars()
        .map(task)
        .collect::<JoinSet<_>>()
        .join_all()
        .await;
    assert!(notes.read().find('a') < notes.read().find('z'));
}

#[misfire::test(needs_rest)]
fn a_failure_is_shrunk() {
    let ran = fails("exploring::fails_amid_noise", &[]);
    let order: Vec<String> = serde_json::from_str(ran.between("stage.order(", ");")).unwrap();
    let keys: String = order.iter().map(|step| &step[3..4]).collect();
    assert_eq!(keys, "zabcdefg");
}

/// The first timer fires with nothing held. The second must fire early.
async fn answer_after_a_pause() {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let answer = tokio::time::timeout(Duration::from_secs(1), point_async!("answer"));
    assert!(answer.await.is_ok(), "timed out");
}

#[misfire::test(explore, clock = "virtual")]
#[ignore = "must fail"]
async fn times_out() {
    answer_after_a_pause().await;
}

#[misfire::test(clock = "virtual")]
#[should_panic(expected = "timed out")]
async fn times_out_in_the_printed_order(stage: Stage) {
    stage.order(["@timer", "@timer", "answer#1"]);
    answer_after_a_pause().await;
}

#[misfire::test(needs_rest)]
fn the_printed_order_counts_every_timer_before_an_early_one() {
    fails(
        "exploring::times_out",
        &[r#"stage.order(["@timer", "@timer", "answer#1"]);"#],
    );
}
