//! Case 2: flood during shutdown.

use std::sync::{Arc, Mutex};

use misfire::{Cancellation, Fixture, Plan, Plans, SpawnState, Stage, Stream};
use misfire_tests::shutdown::{FINAL_DRAIN, GRACE, Subprocess};
use tokio::time::Instant;

/// What the callback was given, call by call.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Vec<u8>>>>);

impl Log {
    fn lines(&self) -> Vec<String> {
        let lines = self.0.lock().unwrap();
        lines
            .iter()
            .map(|line| String::from_utf8_lossy(line).into_owned())
            .collect()
    }

    fn bytes(&self) -> u64 {
        self.0.lock().unwrap().iter().map(Vec::len).sum::<usize>() as u64
    }
}

pub fn start(child: &Fixture) -> (Subprocess, Log) {
    let log = Log::default();
    let lines = Arc::clone(&log.0);
    let on_line = move |line: &[u8]| lines.lock().unwrap().push(line.to_vec());
    (Subprocess::spawn(child.path(), on_line).unwrap(), log)
}

#[misfire::test(
    clock = "virtual",
    fails_without("read-through-grace", saying = "killed unflushed, and 0 bytes")
)]
async fn a_child_that_floods_stderr_gets_to_flush(stage: Stage) {
    let child = stage.fixture("child", "on eof: flood stderr, mark flushed");
    let (mut process, log) = start(&child);

    process.close().await.unwrap();

    let (child, read) = (child.nth(1), log.bytes());
    assert!(
        child.has("mark flushed"),
        "killed unflushed, and {read} bytes arrived"
    );
    assert_eq!(read, child.bytes_written(Stream::Stderr));
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(clock = "virtual", fails_without("bounded-final-drain", by = "hang"))]
async fn a_grandchild_cannot_hang_close(stage: Stage) {
    let child = stage.fixture("child", "on start: orphan stderr");
    stage.expect_leak("child#1/orphan#1");
    let (mut process, _) = start(&child);
    let began = Instant::now();

    process.close().await.unwrap();

    assert_eq!(began.elapsed(), FINAL_DRAIN);
    insta::assert_snapshot!(stage.timeline());
}

/// The child delays `close` at each of its steps, and the orphan can write after any of them.
#[misfire::test(
    clock = "virtual",
    fails_without("stop-reader-on-cancel", saying = "the callback fired on")
)]
async fn cancelling_at_any_await_stops_the_reader(stage: Stage) {
    let orphan = r#"orphan stderr { on start: wait released, write stderr "late\n", exit 0 }"#;
    let plan = format!("on start: {orphan}, hang; on signal TERM: ignore");
    let child = stage.fixture("child", plan);

    let round = async |cancellation: Cancellation| {
        let (mut process, log) = start(&child);
        cancellation.run(process.close()).await;
        let child = child.spawns().pop().unwrap();
        child.orphan(1).release();
        stage.settle().await;
        assert!(log.bytes() == 0, "the callback fired on: {:?}", log.lines());

        process.close().await.unwrap();
        assert_eq!(child.state(), SpawnState::Reaped);
    };

    // Two graces, the wait after SIGKILL, and the final drain.
    assert!(stage.each_cancellation(round).await >= 4);
}

#[misfire::test(
    clock = "virtual",
    fails_without("flush-partial-line", saying = "lost the tail")
)]
async fn a_last_line_with_no_newline_arrives_once(stage: Stage) {
    let child = stage.fixture("child", r#"on eof: write stderr "saving\nsaved""#);
    let (mut process, log) = start(&child);

    process.close().await.unwrap();
    process.close().await.unwrap();

    let lines = log.lines();
    assert!(lines.len() > 1, "lost the tail: {lines:?}");
    assert_eq!(lines, ["saving\n", "saved"]);
}

#[misfire::test(
    clock = "virtual",
    fails_without("flush-partial-line", saying = "lost the tail")
)]
async fn the_tail_arrives_though_a_grandchild_holds_the_pipe(stage: Stage) {
    let child = stage.fixture("child", r#"on eof: orphan stderr, write stderr "saved""#);
    stage.expect_leak("child#1/orphan#1");
    let (mut process, log) = start(&child);

    process.close().await.unwrap();

    assert_eq!(log.lines(), ["saved"], "lost the tail");
}

#[misfire::test(clock = "virtual", fails_without("escalate-to-kill", by = "hang"))]
async fn sigkill_follows_an_ignored_sigterm(stage: Stage) {
    let child = stage.fixture("child", "on eof: ignore; on signal TERM: ignore");
    let (mut process, _) = start(&child);

    let status = process.close().await.unwrap();

    assert_eq!(status.to_string(), "signal: 9 (SIGKILL)");
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(
    clock = "virtual",
    fails_without("read-through-grace", saying = "lost the line")
)]
async fn a_second_close_finishes_the_job(stage: Stage) {
    let plan = r#"on eof: write stderr "saving, ", wait released, write stderr "saved""#;
    let child = stage.fixture("child", plan);
    let (mut process, log) = start(&child);
    stage.assert_blocked(process.close()).await;
    child.nth(1).release();

    let status = process.close().await.unwrap();

    assert!(status.success(), "{status}");
    assert_eq!(log.lines(), ["saving, saved"], "lost the line");
}

/// `fill` is left out since it never ends while the reader keeps up; `flood` does.
#[misfire::test(
    clock = "virtual",
    plans = Plans::new().with("orphan").without("fill"),
    cases = 48,
    fails_without("escalate-to-kill", by = "hang")
)]
async fn search_close_ends_any_child_in_time_and_loses_nothing(stage: Stage, plan: Plan) {
    let child = stage.fixture("child", plan);
    stage.expect_leak("child#1/orphan");
    let (mut process, log) = start(&child);
    let began = Instant::now();

    process.close().await.unwrap();

    assert!(began.elapsed() <= 2 * GRACE + FINAL_DRAIN);
    assert_eq!(child.nth(1).state(), SpawnState::Reaped);
    assert_eq!(log.bytes(), child.nth(1).bytes_written(Stream::Stderr));
}
