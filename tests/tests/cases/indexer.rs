//! Case 5: quarantine the culprit. Faults are injected at a point in the real worker.

use std::path::Path;
use std::time::Duration;

use misfire::Stage;
use misfire_tests::indexer::{End, Job, Pass, QUIET, Supervisor, Worker};
use tokio::process::Command;
use tokio::time::Instant;

type Fault<'a> = (&'a str, &'a str);

pub const CRASH: Fault = ("MISFIRE_CRASH_ON", r#"point parse "bad.txt""#);
pub const HANG: Fault = ("MISFIRE_HANG_ON", r#"point parse "bad.txt""#);

/// Holds `a.txt`, `bad.txt`, `c.txt` and `d.txt`.
pub fn project() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/project"))
}

pub fn indexer(faults: &[Fault]) -> Command {
    let mut indexer = Command::new(env!("CARGO_BIN_EXE_indexer"));
    indexer.envs(faults.iter().copied());
    indexer
}

/// A fault that does not fire would look like a fix, so each spec first runs it with no supervisor.
fn unsupervised(fault: Fault) -> Worker {
    Worker::spawn(indexer(&[fault]), &Job::of(project()).unwrap()).unwrap()
}

async fn assert_fails(fault: Fault<'_>, end: End) {
    assert_eq!(unsupervised(fault).finish(None).await.unwrap().end, end);
}

#[misfire::test(fails_without("supervise-worker", saying = "the host died"))]
async fn the_host_survives_a_crash() {
    assert_fails(CRASH, End::Crash).await;

    let host = indexer(&[CRASH]).arg(project()).output().await.unwrap();

    assert!(
        host.status.code().is_some(),
        "the host died: {}",
        host.status
    );
    let summary = String::from_utf8(host.stdout).unwrap();
    assert_eq!(
        summary,
        "indexed a.txt c.txt d.txt; skipped bad.txt (crash in extract)\n"
    );
}

#[misfire::test(clock = "virtual", fails_without("quiet-timeout", by = "hang"))]
async fn a_silent_worker_is_killed_and_its_file_skipped(stage: Stage) {
    stage.assert_blocked(unsupervised(HANG).finish(None)).await;

    let index = Supervisor::new(|| indexer(&[HANG])).index(project()).await;

    let expected = "indexed a.txt c.txt d.txt; skipped bad.txt (hang in extract)";
    assert_eq!(index.unwrap().to_string(), expected);
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(clock = "virtual")]
async fn a_slow_worker_that_keeps_logging_lives() {
    let plan = format!("on point parse: sleep {}s", QUIET.as_secs() - 1);
    let supervisor = Supervisor::new(|| indexer(&[("MISFIRE_PLAN", &plan)]));
    let began = Instant::now();

    let index = supervisor.index(project()).await.unwrap();

    assert_eq!(index.to_string(), "indexed a.txt bad.txt c.txt d.txt");
    assert!(began.elapsed() > QUIET, "the worker was not slow");
}

/// A spinning worker never rests, so the clock is real. Any timeout works once it spins.
#[misfire::test]
async fn a_spinning_worker_is_a_hang(stage: Stage) {
    let worker = unsupervised(("MISFIRE_PLAN", r#"on point parse "bad.txt": spin"#));
    stage.event("indexer#1", "spin").await;

    let run = worker.finish(Some(Duration::from_millis(1))).await.unwrap();

    assert_eq!(run.end, End::Hang);
}

/// While `bad.txt` is held, a second thread reads every other file.
#[misfire::test(
    clock = "virtual",
    fails_without("attribute-on-one-thread", saying = "blamed d.txt")
)]
async fn no_healthy_file_takes_the_blame(stage: Stage) {
    assert_fails(CRASH, End::Crash).await;
    stage.last("parse[bad.txt]");

    let index = Supervisor::new(|| indexer(&[CRASH]))
        .index(project())
        .await
        .unwrap();

    let blamed = &index.skipped[0].file;
    assert!(blamed == "bad.txt", "blamed {blamed}: {index}");
    assert_eq!(index.skipped.len(), 1, "{index}");
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(fails_without("skip-quarantined", saying = "bad.txt (crash in resolve)"))]
async fn no_later_pass_reads_a_quarantined_file() {
    assert_fails(CRASH, End::Crash).await;

    let index = Supervisor::new(|| indexer(&[CRASH]))
        .index(project())
        .await
        .unwrap();

    assert!(index.skipped.len() == 1, "{index}");
    assert_eq!(index.files["a.txt"][&Pass::Extract], ["open"]);
    // It also uses `broken`, which only the skipped file defines.
    assert_eq!(index.files["d.txt"][&Pass::Resolve], ["open", "close"]);
}

#[misfire::test(fails_without("partial-result", saying = "nothing was indexed"))]
async fn at_the_bound_what_is_known_good_is_returned() {
    let late_crash = ("MISFIRE_PLAN", r#"on point parse "d.txt" #2: crash"#);
    assert_fails(CRASH, End::Crash).await;
    assert_fails(late_crash, End::Crash).await;
    let mut supervisor = Supervisor::new(|| indexer(&[CRASH, late_crash]));
    supervisor.restarts = 1;

    let index = supervisor
        .index(project())
        .await
        .expect("nothing was indexed");

    let skipped = "skipped bad.txt (crash in extract); skipped d.txt (crash in resolve)";
    assert_eq!(
        index.to_string(),
        format!("partial: indexed a.txt c.txt; {skipped}")
    );
}

#[misfire::test]
async fn a_file_is_quarantined_with_its_pass_and_the_workers_end() {
    for (action, end) in [
        ("exit 3", End::Exit(3)),
        ("crash ABRT", End::Crash),
        ("crash KILL", End::Killed),
    ] {
        let plan = format!(r#"on point parse "c.txt" #2: {action}"#);
        let fault = ("MISFIRE_PLAN", plan.as_str());
        assert_fails(fault, end).await;

        let index = Supervisor::new(|| indexer(&[fault]))
            .index(project())
            .await
            .unwrap();

        let expected = format!("indexed a.txt bad.txt d.txt; skipped c.txt ({end} in resolve)");
        assert_eq!(index.to_string(), expected);
    }
}

#[misfire::test]
async fn with_no_worker_the_host_indexes_and_says_so() {
    let supervisor = Supervisor::new(|| Command::new("./missing"));

    let index = supervisor.index(project()).await.unwrap().to_string();

    let expected = "indexed a.txt bad.txt c.txt d.txt; in this process, since no worker started";
    assert!(index.starts_with(expected), "{index}");
}

/// The indexer links only `misfire-points`, so this covers the constructor in that crate.
#[misfire::test]
async fn an_armed_program_can_start_an_orphan() {
    let plan = r#"on point parse #1: orphan stderr { on start: write stderr "orphan\n", exit 0 }"#;

    let mut host = indexer(&[("MISFIRE_PLAN", plan)]);
    let output = host.arg(project()).output().await.unwrap();

    assert_eq!(output.stdout, b"indexed a.txt bad.txt c.txt d.txt\n");
    assert_eq!(output.stderr, b"orphan\n");
}
