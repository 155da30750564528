//! Specs that name only system points, so that the code under test needs no `point!`.

use std::process::Stdio;

use misfire::Stage;
use misfire_tests::indexer::{End, Job, Supervisor, Worker};
use misfire_tests::last_words::Transport;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use crate::indexer::{indexer, project};

const CRASH: &str = "on @open[bad.txt]: crash";

#[misfire::test(
    intercept,
    clock = "virtual",
    fails_without("drain-before-reap", saying = "lost the line")
)]
async fn reaping_keeps_words_that_arrive_late(stage: Stage) {
    let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);
    stage.last("@read[server.stderr]");

    let error = Transport::connect(server.path()).await.unwrap_err();

    let error = error.to_string();
    assert!(error.contains("bad token"), "lost the line: {error}");
}

#[misfire::test(
    intercept,
    clock = "virtual",
    fails_without("drain-before-close", saying = "lost the line")
)]
async fn closing_keeps_words_that_arrive_late(stage: Stage) {
    let plan = r#"on start: write stderr "bad token\n", write stdout "refused\n", hang"#;
    let server = stage.fixture("server", plan);
    stage.last("@read[server.stderr]");

    let error = Transport::connect(server.path()).await.unwrap_err();

    let error = error.to_string();
    assert!(error.contains("bad token"), "lost the line: {error}");
}

#[misfire::test(intercept, fails_without("supervise-worker", saying = "the host died"))]
async fn the_host_survives_a_crash_on_opening_a_file(stage: Stage) {
    stage.inject(CRASH);

    let mut host = indexer(&[]);
    let host = host.arg(project()).stdin(Stdio::null()).output();
    let host = host.await.unwrap();

    let status = host.status;
    assert!(status.code().is_some(), "the host died: {status}");
    let expected = "indexed a.txt c.txt d.txt; skipped bad.txt (crash in extract)\n";
    assert_eq!(String::from_utf8(host.stdout).unwrap(), expected);
}

#[misfire::test(
    intercept,
    clock = "virtual",
    fails_without("quiet-timeout", by = "hang")
)]
async fn a_worker_that_hangs_on_opening_a_file_is_killed(stage: Stage) {
    stage.inject("on @open[bad.txt]: hang");

    let index = Supervisor::new(|| indexer(&[])).index(project()).await;

    let expected = "indexed a.txt c.txt d.txt; skipped bad.txt (hang in extract)";
    assert_eq!(index.unwrap().to_string(), expected);
}

#[misfire::test(
    intercept,
    clock = "virtual",
    fails_without("attribute-on-one-thread", saying = "blamed d.txt")
)]
async fn the_file_that_opens_last_takes_the_blame(stage: Stage) {
    stage.inject(CRASH);
    stage.last("@open[bad.txt]");

    let index = Supervisor::new(|| indexer(&[])).index(project()).await;

    let index = index.unwrap();
    let blamed = &index.skipped[0].file;
    assert!(blamed == "bad.txt", "blamed {blamed}: {index}");
    assert_eq!(index.skipped.len(), 1, "{index}");
}

#[misfire::test(
    intercept,
    fails_without("skip-quarantined", saying = "bad.txt (crash in resolve)")
)]
async fn no_later_pass_opens_a_quarantined_file(stage: Stage) {
    stage.inject(CRASH);
    let unsupervised = Worker::spawn(indexer(&[]), &Job::of(project()).unwrap()).unwrap();
    assert_eq!(unsupervised.finish(None).await.unwrap().end, End::Crash);

    let index = Supervisor::new(|| indexer(&[])).index(project()).await;

    let index = index.unwrap();
    assert!(index.skipped.len() == 1, "{index}");
}

#[misfire::test(intercept)]
async fn a_tokio_file_is_empty_until_it_is_flushed(stage: Stage) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.json");
    stage.last("@write[state.json]");

    let mut file = File::create(&path).await.unwrap();
    file.write_all(b"{}").await.unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"");

    file.flush().await.unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"{}");
}
