//! Orders and searches beside real timers and outside peers.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use misfire::Stage;
use misfire_points::{point, point_async};
use tokio::time::{sleep, timeout};

use crate::support::{Notes, fails, finish, launch, run};

const NAP: Duration = Duration::from_millis(50);
const HOUR: Duration = Duration::from_secs(3600);

fn passes(test: &str, words: &[&str]) {
    finish(launch(test).arg("--nocapture")).passed_saying(words);
}

/// Runs two threads, one of which calls `delay` before its point, and gives their order.
fn race(delay: impl FnOnce() + Send) -> String {
    let notes = Notes::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            delay();
            point!("late");
            notes.add("late");
        });
        point!("early");
        notes.add("early");
    });
    notes.read()
}

fn start_ticker(period: Duration) {
    let ticker = thread::Builder::new().name("ticker".into());
    ticker
        .spawn(move || {
            loop {
                thread::sleep(period)
            }
        })
        .unwrap();
}

#[misfire::test]
fn an_order_waits_for_each_kind_of_sleep(stage: Stage) {
    let tool = stage.fixture("tool", "on start: sleep 50ms, exit 0");
    let succeeds =
        |command: &mut std::process::Command| assert!(command.status().unwrap().success());
    let delays: [&(dyn Fn() + Sync); 5] = [
        &|| thread::sleep(NAP),
        &|| (0..5).for_each(|_| thread::sleep(NAP / 5)),
        &|| thread::park_timeout(NAP),
        &|| succeeds(std::process::Command::new("sleep").arg("0.05")),
        &|| succeeds(&mut std::process::Command::new(&tool)),
    ];
    for delay in delays {
        stage.order(["late", "early"]);
        assert_eq!(race(delay), "late early");
    }
}

#[misfire::test(explore)]
#[should_panic = "a sleeper can be first"]
fn explore_waits_for_a_sleep() {
    assert_eq!(
        race(|| thread::sleep(NAP)),
        "early late",
        "a sleeper can be first"
    );
}

#[misfire::test(explore, flavor = "multi_thread", worker_threads = 2)]
#[should_panic = "a sleeper can be first"]
async fn explore_waits_for_a_tokio_sleep() {
    let notes = Notes::default();
    let late = async {
        sleep(NAP).await;
        point_async!("late").await;
        notes.add("late");
    };
    let early = async {
        point_async!("early").await;
        notes.add("early");
    };
    tokio::join!(late, early);
    assert_eq!(notes.read(), "early late", "a sleeper can be first");
}

#[misfire::test(max_sleep = "2h")]
fn last_does_not_wait_for_a_sleep(stage: Stage) {
    start_ticker(HOUR);
    stage.last("step");
    point!("step");
}

#[misfire::test]
async fn waiting_does_not_fail_a_timeout_on_a_held_task(stage: Stage) {
    stage.order(["second", "first"]);
    timeout(Duration::from_millis(900), point_async!("first"))
        .await
        .unwrap();
    point_async!("second").await;
}

#[misfire::test(explore)]
fn waiting_does_not_fail_a_timeout_on_a_held_thread() {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        point!("send");
        sender.send(())
    });
    receiver.recv_timeout(Duration::from_millis(900)).unwrap();
}

#[misfire::test(explore)]
fn waiting_does_not_fail_a_timeout_that_a_point_follows() {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        point!("send");
        sender.send(())
    });
    let received = receiver.recv_timeout(Duration::from_millis(900));
    point!("clean-up");
    received.unwrap();
}

#[misfire::test(max_sleep = "10s")]
fn waiting_does_not_use_up_the_retries_of_a_poll(stage: Stage) {
    stage.order(["never", "work"]);
    let worker = thread::spawn(|| point!("work"));
    let is_done = |retry| {
        thread::sleep(NAP * retry);
        worker.is_finished()
    };
    assert!((1..7).any(is_done), "it gave up");
    point!("never");
}

#[misfire::test(explore)]
#[should_panic = "it ran during the sleep"]
fn explore_also_chooses_during_a_sleep_that_no_point_follows() {
    let sleeper = thread::spawn(|| thread::sleep(NAP * 16));
    point!("use");
    assert!(sleeper.is_finished(), "it ran during the sleep");
}

#[misfire::test]
#[ignore = "run by the test below"]
fn gives_up_after_one_sleep(stage: Stage) {
    stage.order(["never", "work"]);
    let worker = thread::spawn(|| point!("work"));
    stage.event("spec", "held").wait();
    thread::sleep(NAP * 10);
    assert!(worker.is_finished());
}

#[test]
fn a_failure_says_that_points_stayed_held() {
    let words = [
        "points stayed held until a real timer had fired (spec: sleeping)",
        "`max_sleep`",
    ];
    fails("sleeps::gives_up_after_one_sleep", &words);
}

/// Waiting `max_sleep` at each of its rests would take longer than its backstop of 30 s.
#[misfire::test(explore, max_sleep = "600ms")]
#[ignore = "run by the test below"]
fn beside_a_ticker() {
    start_ticker(NAP);
    let started = std::time::Instant::now();
    (0..50).for_each(|_| point!("step"));
    assert!(started.elapsed() < Duration::from_secs(30));
}

#[misfire::test(explore(budget = 1, samples = 0), max_sleep = "100ms")]
fn a_ticker_with_a_point_does_not_starve_the_others() {
    thread::spawn(|| {
        loop {
            point!("a-tick");
            thread::sleep(NAP);
        }
    });
    point!("work");
}

#[misfire::test(explore)]
#[ignore = "run by the test below"]
async fn beside_a_peer() {
    let _socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    tokio::join!(point_async!("a"), point_async!("b"));
}

#[misfire::test(explore)]
#[ignore = "run by the test below"]
fn after_a_timeout() {
    race(|| thread::park_timeout(NAP * 16));
}

#[test]
fn a_search_says_what_was_pending() {
    let pending = "incomplete: it made a choice while a real timer or an outside peer could";
    passes(
        "sleeps::beside_a_ticker",
        &[pending, "thread 'ticker': sleeping"],
    );
    passes("sleeps::beside_a_peer", &[pending, "a UDP socket"]);
    passes(
        "sleeps::after_a_timeout",
        &["incomplete: a real timer always fired before"],
    );
}

#[misfire::test]
#[ignore = "run by the test below"]
fn yields_beside_a_long_sleep(stage: Stage) {
    start_ticker(HOUR);
    stage.order(["second", "first"]);
    point!("first");
    point!("second");
}

#[test]
fn an_order_says_what_was_pending_when_it_yielded() {
    let test = "sleeps::yields_beside_a_long_sleep";
    run(test, &[]).passed_saying(&["the order could not be built", "thread 'ticker': sleeping"]);
    run(test, &[("MISFIRE_MAX_SLEEP", "soon")]).failed_saying(&["MISFIRE_MAX_SLEEP is \"soon\""]);
}

#[misfire::test]
fn a_strict_order_waits_for_a_sleep(stage: Stage) {
    stage.strict_order(["late", "early"]);
    assert_eq!(race(|| thread::sleep(NAP)), "late early");
}

#[misfire::test]
#[should_panic = "the strict order could not be built: second did not come in its turn"]
fn a_strict_order_does_not_yield(stage: Stage) {
    stage.strict_order(["second", "first"]);
    point!("first");
    point!("second");
}

#[misfire::test]
#[should_panic = "step[2] did not come"]
fn a_strict_order_needs_all_its_steps(stage: Stage) {
    stage.strict_order(["step[1]", "step[2]"]);
    point!("step", 1);
}

#[misfire::test]
#[should_panic = "second has not come, but still might (spec, thread 'ticker': sleeping)"]
fn a_strict_order_names_what_is_pending(stage: Stage) {
    start_ticker(HOUR);
    stage.strict_order(["second", "first"]);
    point!("first");
    point!("second");
}

#[misfire::test(clock = "virtual")]
async fn a_timer_step_fires_beside_a_long_sleep(stage: Stage) {
    start_ticker(HOUR);
    stage.order(["@timer", "exit"]);
    assert!(timeout(HOUR, point_async!("exit")).await.is_err());
}

#[misfire::test(explore, clock = "virtual")]
#[should_panic = "Elapsed"]
async fn explore_fires_a_timer_beside_a_peer() {
    let _socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    timeout(HOUR, point_async!("exit")).await.unwrap();
}

#[misfire::test(clock = "virtual")]
#[ignore = "run by the test below"]
fn a_timer_step_for_a_real_timeout(stage: Stage) {
    stage.order(["@timer", "send"]);
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        point!("send");
        sender.send(())
    });
    assert!(receiver.recv_timeout(HOUR).is_err());
}

#[test]
fn a_timer_step_that_cannot_fire_is_inconclusive() {
    let words = [
        "is inconclusive: the step \"@timer\" cannot fire",
        "spec: waiting on a lock or a channel, with a timeout",
    ];
    fails("sleeps::a_timer_step_for_a_real_timeout", &words);
}
