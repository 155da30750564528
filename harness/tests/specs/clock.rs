//! The virtual clock. Each spec would pass its own backstop if it waited in real time.

use std::process::Stdio;
use std::time::Duration;

use misfire::Stage;
use misfire_points::point_async;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use crate::support::{Notes, finish, launch, run};

const QUARTER_HOUR: Duration = Duration::from_secs(15 * 60);

#[misfire::test(clock = "virtual")]
async fn a_timeout_on_a_hung_child_fires_at_once(stage: Stage) {
    let mut child = Command::new(stage.fixture("server", "on start: hang"))
        .spawn()
        .unwrap();
    let started = Instant::now();
    assert!(timeout(QUARTER_HOUR, child.wait()).await.is_err());
    assert_eq!(started.elapsed(), QUARTER_HOUR);
    child.kill().await.unwrap();
    assert!(
        stage
            .timeline()
            .to_string()
            .contains("clock     skips 15m\n")
    );
}

#[misfire::test(clock = "virtual")]
async fn a_timeout_never_fires_on_a_child_at_work() {
    let count = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done";
    let status = timeout(
        Duration::from_millis(1),
        Command::new("sh").args(["-c", count]).status(),
    )
    .await;
    assert!(status.unwrap().unwrap().success());
}

#[misfire::test(clock = "virtual")]
async fn a_timeout_never_fires_on_a_child_that_really_sleeps() {
    let status = timeout(QUARTER_HOUR, Command::new("sleep").arg("0.1").status()).await;
    assert!(status.unwrap().unwrap().success());
}

#[misfire::test(clock = "virtual")]
async fn a_timeout_never_fires_on_a_thread_that_really_sleeps() {
    let nap = tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(50)));
    assert!(timeout(QUARTER_HOUR, nap).await.is_ok());
}

#[misfire::test(clock = "virtual")]
async fn beside_a_real_timer_the_clock_runs_at_real_speed() {
    let mut child = Command::new("sleep").arg("3600").spawn().unwrap();
    let real = std::time::Instant::now();
    assert!(
        timeout(Duration::from_millis(50), child.wait())
            .await
            .is_err()
    );
    assert!(real.elapsed() >= Duration::from_millis(50));
    child.kill().await.unwrap();
}

#[misfire::test(clock = "virtual")]
async fn a_fixture_sleeps_on_this_clock(stage: Stage) {
    let server = stage.fixture("server", "on eof: sleep 10m, mark flushed");
    let mut child = Command::new(&server).stdin(Stdio::null()).spawn().unwrap();
    assert!(
        timeout(Duration::from_secs(599), child.wait())
            .await
            .is_err()
    );
    assert!(timeout(Duration::from_secs(2), child.wait()).await.is_ok());
    assert!(server.nth(1).has("mark flushed"));
}

#[misfire::test(clock = "virtual")]
fn a_fixture_sleeps_on_this_clock_with_no_runtime(stage: Stage) {
    let tool = stage.fixture("tool", "on start: sleep 1h, exit 4");
    assert_eq!(
        std::process::Command::new(tool).status().unwrap().code(),
        Some(4)
    );
}

#[misfire::test(clock = "virtual")]
async fn timers_fire_in_order_and_on_time() {
    let started = Instant::now();
    for millis in [1, 62, 1, 64, 4096, 86_400_000, 40 * 86_400_000] {
        let before = started.elapsed();
        sleep(Duration::from_millis(millis)).await;
        assert_eq!((started.elapsed() - before).as_millis(), millis.into());
    }
}

#[misfire::test(clock = "virtual")]
async fn settling_takes_no_time(stage: Stage) {
    let (timer, started) = (
        tokio::spawn(sleep(Duration::from_millis(1))),
        Instant::now(),
    );
    stage.settle().await;
    assert_eq!(
        (timer.is_finished(), started.elapsed()),
        (false, Duration::ZERO)
    );
}

#[misfire::test(clock = "virtual")]
async fn a_hold_never_stops_the_clock(stage: Stage) {
    let _hold = stage.hold("reply");
    assert!(timeout(QUARTER_HOUR, point_async!("reply")).await.is_err());
}

#[misfire::test(clock = "virtual")]
async fn last_goes_before_the_clock(stage: Stage) {
    stage.last("reply");
    assert!(
        timeout(Duration::from_millis(1), point_async!("reply"))
            .await
            .is_ok()
    );
}

async fn watchdog_and_exit(stage: &Stage) -> String {
    let notes = Notes::default();
    let mut child = Command::new(stage.fixture("server", "on start: exit 0"))
        .spawn()
        .unwrap();
    let exit = async {
        child.wait().await.unwrap();
        point_async!("exit").await;
        notes.add("exit");
    };
    let watchdog = async {
        sleep(Duration::from_secs(2)).await;
        notes.add("watchdog");
    };
    tokio::join!(exit, watchdog);
    notes.read()
}

#[misfire::test(clock = "virtual")]
async fn the_watchdog_can_beat_the_exit(stage: Stage) {
    stage.order(["@timer", "exit"]);
    assert_eq!(watchdog_and_exit(&stage).await, "watchdog exit");
}

#[misfire::test(clock = "virtual")]
async fn the_exit_can_beat_the_watchdog(stage: Stage) {
    stage.order(["exit", "@timer"]);
    assert_eq!(watchdog_and_exit(&stage).await, "exit watchdog");
}

#[misfire::test(clock = "virtual")]
async fn a_heartbeat_does_not_hold_the_clock_back() {
    let (mut heartbeat, mut beats) = (tokio::time::interval(Duration::from_secs(1)), 0);
    let beating = async {
        loop {
            heartbeat.tick().await;
            beats += 1;
        }
    };
    assert!(
        timeout(QUARTER_HOUR + Duration::from_millis(1), beating)
            .await
            .is_err()
    );
    assert_eq!(beats, 901);
}

/// At 63 ms the timer is just where tokio's wheel also stops of its own accord.
#[misfire::test(clock = "virtual")]
async fn a_timer_step_fires_one_timer(stage: Stage) {
    stage.order(["@timer", "woke", "other"]);
    let started = Instant::now();
    let sleeper = async {
        sleep(Duration::from_millis(63)).await;
        point_async!("woke").await;
    };
    let both = async { tokio::join!(sleeper, point_async!("other")) };
    assert!(timeout(QUARTER_HOUR, both).await.is_ok());
    assert_eq!(started.elapsed().as_millis(), 63);
}

/// The runtime's real timeout of 1 ms is shorter than a look at this many processes.
#[misfire::test(clock = "virtual")]
async fn idle_children_do_not_stall_the_clock() {
    let spawn = |_| Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let children = Vec::from_iter((0..200).map(spawn));
    for _ in 0..5 {
        sleep(Duration::from_millis(1)).await;
    }
    for mut child in children {
        child.wait().await.unwrap();
    }
}

#[misfire::test(clock = "virtual")]
#[ignore = "run by the test below"]
async fn takes_real_time_in_three_ways() {
    for _ in 0..100 {
        sleep(Duration::from_millis(1)).await;
    }
    std::thread::sleep(Duration::from_millis(500));
    let flusher = std::thread::Builder::new().name("flusher".into());
    flusher.spawn(|| std::thread::sleep(QUARTER_HOUR)).unwrap();
    sleep(Duration::from_millis(1)).await;
}

#[test]
fn the_report_says_why_real_time_passed() {
    finish(launch("clock::takes_real_time_in_three_ways").arg("--nocapture")).passed_saying(&[
        "the virtual clock skipped 100 times",
        "a plan's `sleep` (spec: sleeping)",
        "ran at real speed, since this wait could end first (spec, thread 'flusher': sleeping)",
    ]);
}

#[test]
fn the_clock_skips_without_sock_diag() {
    for test in [
        "clock::a_timeout_on_a_hung_child_fires_at_once",
        "clock::a_fixture_sleeps_on_this_clock",
    ] {
        run(test, &[("MISFIRE_WITHOUT", "sock_diag")]).passed_saying(&[]);
    }
}
