//! Case 1: last words.
//!
//! The clock is virtual even where no timer should fire: on a busy machine, a real `DRAIN_CAP` could
//! run out while the drain is held.

use misfire::{SpawnState, Stage};
use misfire_tests::last_words::{DRAIN_CAP, TIMEOUT, Transport};
use tokio::time::{Instant, timeout};

#[misfire::test(
    clock = "virtual",
    fails_without("drain-before-reap", saying = "lost the line")
)]
async fn reaping_keeps_last_words(stage: Stage) {
    let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);
    stage.last("drain");

    let error = Transport::connect(server.path()).await.unwrap_err();

    let error = error.to_string();
    assert!(error.contains("bad token"), "lost the line: {error}");
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(
    clock = "virtual",
    fails_without("drain-before-close", saying = "lost the line")
)]
async fn closing_with_no_grace_keeps_last_words(stage: Stage) {
    let plan = r#"on start: write stderr "bad token\n", write stdout "refused\n", hang"#;
    let server = stage.fixture("server", plan);
    stage.order(["close", "drain"]);

    let error = Transport::connect(server.path()).await.unwrap_err();

    let error = error.to_string();
    assert!(error.contains("bad token"), "lost the line: {error}");
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(clock = "virtual", fails_without("drain-cap", by = "hang"))]
async fn a_grandchild_cannot_hang_close(stage: Stage) {
    let server = stage.fixture(
        "server",
        r#"on start: orphan stderr, write stdout "ready\n""#,
    );
    stage.expect_leak("server#1/orphan#1");
    let transport = Transport::connect(server.path()).await.unwrap();
    stage.settle().await;
    let began = Instant::now();

    let ended = transport.close(TIMEOUT).await.unwrap();

    assert!(ended.status.success(), "{ended}");
    assert_eq!(began.elapsed(), DRAIN_CAP);
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(clock = "virtual", fails_without("drain-cap", saying = "Zombie"))]
async fn a_grandchild_cannot_keep_the_server_unreaped(stage: Stage) {
    let server = stage.fixture("server", "on start: orphan stderr, exit 1");
    stage.expect_leak("server#1/orphan#1");

    let _ = timeout(TIMEOUT, Transport::connect(server.path())).await;

    assert_eq!(server.nth(1).state(), SpawnState::Reaped);
}

#[misfire::test(clock = "virtual", fails_without("drain-cap", by = "hang"))]
async fn a_silent_server_is_killed_and_its_stderr_is_kept(stage: Stage) {
    let plan = r#"on start: orphan stderr, write stderr "no licence\n", hang"#;
    let server = stage.fixture("server", plan);
    stage.expect_leak("server#1/orphan#1");
    let began = Instant::now();

    let error = Transport::connect(server.path()).await.unwrap_err();

    assert!(
        error.to_string().ends_with("(SIGKILL), saying: no licence"),
        "{error}"
    );
    assert_eq!(began.elapsed(), TIMEOUT + DRAIN_CAP);
}

#[misfire::test(
    clock = "virtual",
    fails_without("drain-before-reap", saying = "lost the line")
)]
async fn a_healthy_server_answers_and_its_stderr_is_kept(stage: Stage) {
    let plan = r#"on start: write stdout "ready\n"
                  on line "ping": write stdout "pong\n"
                  on eof: write stderr "bye\n""#;
    let server = stage.fixture("server", plan);
    stage.last("drain");
    let mut transport = Transport::connect(server.path()).await.unwrap();

    transport.send("ping").await.unwrap();
    assert_eq!(transport.receive().await.as_deref(), Some("pong"));
    let ended = transport.close(TIMEOUT).await.unwrap();

    assert!(ended.status.success(), "{ended}");
    assert_eq!(ended.last_words, "bye", "lost the line");
}

/// The line that the search below prints with its guard reverted, pasted as it asks.
#[misfire::test(
    clock = "virtual",
    fails_without("drain-before-reap", saying = "lost the line")
)]
async fn the_order_that_explore_found_keeps_last_words(stage: Stage) {
    stage.order(["close#1", "reap#1", "drain#1"]);
    let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);

    let error = Transport::connect(server.path()).await.unwrap_err();

    let error = error.to_string();
    assert!(error.contains("bad token"), "lost the line: {error}");
}

/// With `timers = 0` the search never lets `DRAIN_CAP` run out first, which may lose the line.
#[misfire::test(
    clock = "virtual",
    explore(timers = 0),
    fails_without("drain-before-reap", saying = "lost the line")
)]
async fn search_every_order_keeps_last_words(stage: Stage) {
    let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);

    let error = Transport::connect(server.path()).await.unwrap_err();

    let error = error.to_string();
    assert!(error.contains("bad token"), "lost the line: {error}");
}
