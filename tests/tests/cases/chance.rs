//! The same tests as they would be written with no order and no virtual clock.
//!
//! `cargo xtask bench cases` counts how often each notices its reverted guard, and times it. They
//! keep misfire's fixtures and its leak check, so that only the scheduling differs.

use std::time::Duration;

use misfire::Stage;
use misfire_tests::indexer::Supervisor;
use misfire_tests::last_words::Transport;
use misfire_tests::watchdog::{Cause, Deadline, run};

use crate::indexer::{CRASH, HANG, indexer, project};
use crate::session::Server;
use crate::shutdown::start;

async fn assert_keeps_last_words(stage: Stage, then: &str) {
    let plan = format!(r#"on start: write stderr "bad token\n", {then}"#);
    let server = stage.fixture("server", plan);

    let error = Transport::connect(server.path()).await.unwrap_err();

    assert!(error.to_string().contains("bad token"), "{error}");
}

#[misfire::test(flavor = "multi_thread")]
#[ignore = "for the benchmark"]
async fn reaping(stage: Stage) {
    assert_keeps_last_words(stage, "exit 1").await;
}

#[misfire::test(flavor = "multi_thread")]
#[ignore = "for the benchmark"]
async fn closing(stage: Stage) {
    assert_keeps_last_words(stage, r#"write stdout "refused\n", hang"#).await;
}

#[misfire::test]
#[ignore = "for the benchmark"]
async fn flood(stage: Stage) {
    let child = stage.fixture("child", "on eof: flood stderr, mark flushed");

    start(&child).0.close().await.unwrap();

    assert!(child.nth(1).has("mark flushed"));
}

#[misfire::test]
#[ignore = "for the benchmark"]
async fn ignored_sigterm(stage: Stage) {
    let child = stage.fixture("child", "on eof: ignore; on signal TERM: ignore");

    start(&child).0.close().await.unwrap();
}

#[misfire::test]
#[ignore = "for the benchmark"]
async fn silent_child(stage: Stage) {
    let child = stage.fixture("child", r#"on start: write stderr "disk full\n", hang"#);

    let report = run(child.path()).await.unwrap_err();

    assert_eq!(report.output, ["disk full"]);
}

/// Runs a child that does `actions` just as the watchdog fires, and returns how the run ended.
async fn at_the_limit(stage: Stage, actions: &str) -> Cause {
    let limit = Deadline::Ready.limit();
    let child = stage.fixture("child", format!("on start: sleep {limit:?}, {actions}"));
    run(child.path()).await.unwrap_err().cause
}

#[misfire::test]
#[ignore = "for the benchmark"]
async fn late_ready(stage: Stage) {
    let cause = at_the_limit(stage, r#"write stdout "ready\n", hang"#).await;

    assert!(matches!(cause, Cause::Killed(_)), "{cause:?}");
}

#[misfire::test]
#[ignore = "for the benchmark"]
async fn late_exit(stage: Stage) {
    let cause = at_the_limit(stage.clone(), "exit 3").await;

    // A fixture records its end just before it exits, and a kill can come between. So a failure
    // here may be a false alarm, and the count is an upper bound.
    let ended_by_itself = stage.timeline().to_string().contains("end: exit 3");
    assert!(
        !ended_by_itself || matches!(cause, Cause::Ended(_)),
        "{cause:?}"
    );
}

#[misfire::test]
#[ignore = "for the benchmark"]
fn late_call(stage: Stage) {
    let provider = stage.fixture("provider", "on start: hang");
    let mut server = Server::start("reject", &provider);
    server.call("first");
    provider.nth(1).event("hang").wait();

    server.call("late");
    server.terminate();

    server.answers();
}

/// A test cannot wait for the real timeout, so it uses a short one.
#[misfire::test]
#[ignore = "for the benchmark"]
async fn silent_worker() {
    let mut supervisor = Supervisor::new(|| indexer(&[HANG]));
    supervisor.quiet = Duration::from_secs(1);

    let index = supervisor.index(project()).await.unwrap();

    assert_eq!(index.skipped[0].file, "bad.txt");
}

#[misfire::test]
#[ignore = "for the benchmark"]
async fn blame() {
    let index = Supervisor::new(|| indexer(&[CRASH])).index(project()).await;

    assert_eq!(index.unwrap().skipped[0].file, "bad.txt");
}
