//! Each way for a spec to end, and its report.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use misfire::Stage;
use misfire_points::{point, point_async};

use crate::support::{fails, run};

#[misfire::test]
fn a_plain_function_is_a_spec() {
    assert!(std::env::var_os("MISFIRE_STAGE").is_some());
}

#[misfire::test(flavor = "multi_thread", worker_threads = 3)]
async fn the_flavour_is_tokios() -> Result<(), std::fmt::Error> {
    assert_eq!(tokio::runtime::Handle::current().metrics().num_workers(), 3);
    Ok(())
}

#[misfire::test]
#[ignore = "must fail"]
async fn loses_last_words(stage: Stage) {
    let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);
    stage.last("drain");
    let mut child = tokio::process::Command::new(&server)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let stderr = child.stderr.take();
    let drain = tokio::spawn(async move {
        point_async!("drain").await;
        drop(stderr);
    });
    child.wait().await.unwrap();
    drain.abort();
    assert!(drain.await.is_ok(), "expected bad token");
}

#[misfire::test(needs_rest)]
fn a_report_has_the_verdict_the_evidence_and_the_next_step() {
    let ran = run(
        "verdicts::loses_last_words",
        &[("MISFIRE_REVERT", "drain-before-reap")],
    );
    let (verdict, rest) = ran
        .between("verdicts::loses_last_words failed: ", "\n\n\n")
        .split_once("\n\n")
        .unwrap();
    assert!(
        verdict.starts_with("expected bad token\n  at harness/tests/specs/verdicts.rs:"),
        "{verdict}"
    );
    let expected = r#"  server#1  start
  server#1  write stderr "bad token\n"
  server#1  end: exit 1
  spec      held at drain (last)
  spec      dropped while held at drain

  server#1 wrote 10 bytes to stderr that nobody read
  run it again: MISFIRE_REVERT=drain-before-reap cargo test -p misfire verdicts::loses_last_words -- --exact --include-ignored"#;
    assert_eq!(rest, expected);
}

#[misfire::test]
#[ignore = "must fail"]
fn returns_an_error() -> Result<(), &'static str> {
    Err("no luck")
}

#[test]
fn an_error_fails() {
    fails(
        "verdicts::returns_an_error",
        &["failed: Error: \"no luck\"", "run it again:"],
    );
}

#[misfire::test]
#[ignore = "must fail"]
fn waits_for_a_hung_child(stage: Stage) {
    Command::new(stage.fixture("server", "on start: hang"))
        .status()
        .unwrap();
}

#[misfire::test(needs_rest)]
fn a_deadlock_says_who_waits_where() {
    fails(
        "verdicts::waits_for_a_hung_child",
        &[
            "hang: a deadlock",
            "server#1  hang",
            "\n  server#1: ",
            "waiting for a child",
        ],
    );
}

#[misfire::test(timeout = "300ms")]
#[ignore = "must fail"]
fn waits_on_a_timer() {
    let (_sender, receiver) = mpsc::channel::<()>();
    let _ = receiver.recv_timeout(Duration::from_secs(3600));
}

#[test]
fn a_wait_on_a_timer_is_left_to_the_timeout() {
    let ran = fails(
        "verdicts::waits_on_a_timer",
        &["failed: hang: ", "after 300ms"],
    );
    assert!(!ran.output.contains("deadlock"), "{}", ran.output);
}

#[misfire::test]
#[ignore = "must fail"]
async fn waits_for_ever() {
    std::future::pending::<()>().await;
}

#[misfire::test(needs_rest)]
fn a_switch_leaves_every_hang_to_the_timeout() {
    fails("verdicts::waits_for_ever", &["hang: a deadlock"]);
    run(
        "verdicts::waits_for_ever",
        &[("MISFIRE_DEADLOCK", "off"), ("MISFIRE_TIMEOUT", "200ms")],
    )
    .failed_saying(&["after 200ms"]);
}

#[misfire::test(timeout = "300ms")]
#[ignore = "must fail"]
fn spins(stage: Stage) {
    std::thread::spawn(|| {
        loop {
            std::hint::spin_loop();
        }
    });
    stage.settle().wait();
}

#[misfire::test(needs_rest)]
fn a_busy_loop_is_told_from_a_wait() {
    fails(
        "verdicts::spins",
        &["still busy after 300ms", "never blocks", "is running"],
    );
}

#[misfire::test]
#[ignore = "must fail"]
fn aborts(stage: Stage) {
    Command::new(stage.fixture("tool", "on start: mark before"))
        .status()
        .unwrap();
    std::process::abort();
}

#[misfire::test]
#[ignore = "must fail"]
fn exits_early() {
    std::process::exit(0);
}

#[test]
fn a_body_that_never_returns_is_a_crash() {
    fails(
        "verdicts::aborts",
        &["failed: crash: ", "ABRT", "tool#1  mark before"],
    );
    fails("verdicts::exits_early", &["failed: crash: "]);
}

#[misfire::test]
#[ignore = "must fail"]
#[expect(clippy::zombie_processes, reason = "the leak is the point")]
fn leaks(stage: Stage) {
    Command::new(stage.fixture("server", "on start: orphan setsid, exit 0"))
        .status()
        .unwrap();
    Command::new(stage.fixture("frozen", "on start: stop"))
        .spawn()
        .unwrap();
    Command::new(stage.fixture("busy", "on start: spin"))
        .spawn()
        .unwrap();
    Command::new("sleep")
        .arg("3600")
        .env_clear()
        .process_group(0)
        .spawn()
        .unwrap();
}

#[misfire::test(needs_rest)]
fn a_leak_names_each_process() {
    let all = "leak: busy#1 is still running, frozen#1 is still stopped, server#1/orphan#1 is still running, sleep is still running";
    fails("verdicts::leaks", &[all, "stage.expect_leak(\"busy#1\")"]);
}

#[misfire::test]
fn an_expected_leak_passes(stage: Stage) {
    stage.expect_leak("server#1/orphan#1");
    let status = Command::new(stage.fixture("server", "on start: orphan, exit 0")).status();
    assert!(status.unwrap().success());
}

#[misfire::test]
async fn a_child_that_goes_with_the_runtime_is_no_leak(stage: Stage) {
    let server = stage.fixture("server", "on start: hang");
    let mut child = tokio::process::Command::new(&server)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    tokio::spawn(async move { child.wait().await });
    server.nth(1).event("hang").await;
}

#[misfire::test]
#[ignore = "must fail"]
fn misspells_a_point(stage: Stage) {
    let _hold = stage.hold("extarct");
    point!("extract");
}

#[misfire::test]
#[ignore = "must fail"]
async fn awaits_a_misspelt_point(stage: Stage) {
    stage.hold("drian").arrived().await;
}

#[test]
fn a_point_never_reached_is_inconclusive() {
    fails(
        "verdicts::misspells_a_point",
        &["is inconclusive: the point \"extarct\" was never reached; did you mean \"extract\"?"],
    );
}

#[misfire::test(needs_rest)]
fn a_wait_for_a_misspelt_point_says_so() {
    fails(
        "verdicts::awaits_a_misspelt_point",
        &[
            "spec waits for an arrival at drian",
            "did you mean \"drain\"?",
        ],
    );
}

#[misfire::test]
fn a_missing_occurrence_is_fine(stage: Stage) {
    let hold = stage.hold("extract#2");
    point!("extract");
    assert!(!hold.has_arrived());
}

#[misfire::test]
#[ignore = "must fail"]
fn fires_no_rule(stage: Stage) {
    Command::new(stage.fixture("server", "on signal TERM: ignore"))
        .stdin(Stdio::null())
        .status()
        .unwrap();
    stage.fixture("spare", "on start: crash");
}

#[test]
fn a_plan_that_never_fired_is_inconclusive() {
    fails(
        "verdicts::fires_no_rule",
        &[
            "is inconclusive: no rule of the fixture \"server\" ever fired",
            "\"spare\" ever fired: it was never started",
        ],
    );
}

#[misfire::test]
#[ignore = "must fail"]
fn misspells_a_plan(stage: Stage) {
    stage.fixture("server", "on start: crahs");
}

#[misfire::test(timeout = "soon")]
#[ignore = "must fail"]
fn misspells_the_timeout() {}

#[test]
fn wrong_input_is_inconclusive_and_placed() {
    fails(
        "verdicts::misspells_a_plan",
        &[
            "is inconclusive",
            "crahs",
            "crash",
            "at harness/tests/specs/verdicts.rs:",
        ],
    );
    fails(
        "verdicts::misspells_the_timeout",
        &[
            "`timeout` is \"soon\"",
            "at harness/tests/specs/verdicts.rs:",
        ],
    );
}

#[misfire::test]
#[ignore = "must fail"]
async fn blocks_its_runtime(stage: Stage) {
    let _hold = stage.hold("extract");
    let _ = tokio::spawn(async { point!("extract") }).await;
}

#[misfire::test]
#[ignore = "must fail"]
fn blocks_a_runtime_of_its_own(stage: Stage) {
    let _hold = stage.hold("extract");
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async { point!("extract") });
}

#[test]
fn a_blocking_point_on_a_current_thread_runtime_is_refused() {
    for spec in [
        "verdicts::blocks_its_runtime",
        "verdicts::blocks_a_runtime_of_its_own",
    ] {
        fails(
            spec,
            &[
                "is inconclusive: holding point!(\"extract\")",
                "use point_async!",
            ],
        );
    }
}
