//! Case 3: the watchdog that says what it killed.

use std::path::Path;
use std::time::Duration;

use misfire::{SpawnState, Stage};
use misfire_tests::watchdog::{Cause, Deadline, run};
use tokio::time::Instant;

#[misfire::test(
    clock = "virtual",
    fails_without("one-failure-report", saying = "no output in")
)]
async fn the_report_of_a_kill_holds_the_output(stage: Stage) {
    let child = stage.fixture("child", r#"on start: write stderr "disk full\n", hang"#);

    let report = run(child.path()).await.unwrap_err();

    assert!(report.output == ["disk full"], "no output in: {report}");
    assert!(matches!(report.cause, Cause::Killed(Deadline::Ready)));
    assert_eq!(child.nth(1).state(), SpawnState::Reaped);
    insta::assert_snapshot!(stage.timeline());
}

/// With the fix there is no second timer, so the order yields.
#[misfire::test(
    clock = "virtual",
    fails_without("ignore-late-ready", saying = "did not finish within 1s")
)]
async fn a_ready_line_after_the_kill_starts_nothing(stage: Stage) {
    let child = stage.fixture("child", r#"on start: write stdout "ready\n", hang"#);
    stage.order(["@timer", "ready", "@timer", "exit"]);

    let report = run(child.path()).await.unwrap_err();

    assert!(
        matches!(report.cause, Cause::Killed(Deadline::Ready)),
        "{report}"
    );
    assert_eq!(report.output, ["ready"]);
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(
    clock = "virtual",
    fails_without("blame-only-if-killed", saying = "killed: it was not ready")
)]
async fn a_child_that_exits_as_the_watchdog_fires_was_not_killed(stage: Stage) {
    let limit = Deadline::Ready.limit();
    let child = stage.fixture("child", format!("on start: sleep {limit:?}, exit 3"));
    stage.last("kill");

    let report = run(child.path()).await.unwrap_err().to_string();

    assert!(report.contains("by itself with exit status: 3"), "{report}");
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(
    clock = "virtual",
    fails_without("blame-only-if-killed", saying = "killed: it was not ready")
)]
async fn a_sigkill_from_elsewhere_is_not_blamed_on_the_watchdog(stage: Stage) {
    let child = stage.fixture("child", "on start: crash KILL");
    stage.order(["@timer", "exit"]);

    let report = run(child.path()).await.unwrap_err();

    assert!(matches!(report.cause, Cause::Ended(_)), "{report}");
}

#[misfire::test(
    clock = "virtual",
    fails_without("one-failure-report", saying = "no output in")
)]
async fn a_child_that_is_ready_must_also_finish(stage: Stage) {
    let child = stage.fixture("child", r#"on start: write stdout "ready\n", hang"#);
    let began = Instant::now();

    let report = run(child.path()).await.unwrap_err();

    assert!(report.output == ["ready"], "no output in: {report}");
    assert!(matches!(report.cause, Cause::Killed(Deadline::Finish)));
    assert_eq!(began.elapsed(), Deadline::Finish.limit());
}

#[misfire::test(clock = "virtual")]
async fn a_child_under_backpressure_is_drained_and_passes(stage: Stage) {
    let plan = r#"on start: fill stderr, write stdout "ready\n", write stderr "done\n""#;
    let child = stage.fixture("child", plan);

    run(child.path()).await.unwrap();

    assert!(child.nth(1).has("blocked stderr"));
}

#[misfire::test(clock = "virtual")]
async fn a_child_that_cannot_start_gets_the_same_report() {
    let began = Instant::now();

    let report = run(Path::new("./missing")).await.unwrap_err().to_string();

    assert!(
        report.starts_with(r#"cannot run "./missing": No such file"#),
        "{report}"
    );
    assert!(report.ends_with("its last output: []"), "{report}");
    // A watchdog left armed would be a task, or would have moved the clock.
    let runtime = tokio::runtime::Handle::current();
    assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    assert_eq!(began.elapsed(), Duration::ZERO);
}
