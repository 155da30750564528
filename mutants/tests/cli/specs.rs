//! `prove` on real specs and tokio tests.

use serde_json::json;

use crate::support::{Project, Ran, sees_rest};

const LIB: &str = r#"use std::path::Path;
use std::process::Stdio;

use misfire_points::{guard, point, point_async};
use tokio::io::AsyncReadExt;

pub async fn last_words(server: &Path) -> String {
    let mut child = tokio::process::Command::new(server).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = child.stderr.take().unwrap();
    let drain = tokio::spawn(async move {
        point_async!("drain").await;
        let mut said = String::new();
        stderr.read_to_string(&mut said).await.unwrap();
        said
    });
    child.wait().await.unwrap();
    if !guard!("drain-before-reap") {
        drain.abort();
    }
    drain.await.unwrap_or_default()
}

pub fn close(mut child: std::process::Child) {
    if guard!("kill") {
        child.kill().unwrap();
    }
    child.wait().unwrap();
}

pub fn step() {
    if guard!("has-point") {
        point!("step");
    }
}

pub fn idle() -> bool {
    guard!("idle")
}
"#;

const SPECS: &str = r##"use misfire::Stage;
use misfire_points::guard;

#[misfire::test(fails_without("drain-before-reap", saying = "bad token"))]
async fn keeps_last_words(stage: Stage) {
    let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);
    stage.last("drain");
    let said = sample::last_words(server.path()).await;
    assert!(said.contains("bad token"), "expected bad token in {said:?}");
}

#[misfire::test(fails_without("kill", by = "hang"))]
async fn close_returns(stage: Stage) {
    let server = stage.fixture("server", "on start: hang");
    let child = std::process::Command::new(server.path()).spawn().unwrap();
    stage.settle().await;
    sample::close(child);
}

#[misfire::test(fails_without("reap", by = "leak"))]
async fn leaves_nothing(stage: Stage) {
    let server = stage.fixture("server", "on start: hang");
    let mut child = std::process::Command::new(server.path()).spawn().unwrap();
    stage.settle().await;
    if guard!("reap") {
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}

#[misfire::test(fails_without("no-abort", by = "crash"))]
fn survives() {
    if !guard!("no-abort") {
        std::process::abort();
    }
}

#[misfire::test(fails_without("in-a-child"))]
fn runs_the_program() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_sample")).output().unwrap();
    assert_eq!(output.stdout, b"true");
}

#[misfire::test]
#[should_panic(expected = "refused")]
fn refuses() {
    assert!(!guard!("refuse"), "refused");
}

#[tokio::test]
async fn plain_tokio() {
    assert!(tokio::spawn(async { guard!("in-a-task") }).await.unwrap());
}

mod doubtful {
    use super::*;

    #[misfire::test]
    fn misses_its_point(stage: Stage) {
        stage.last("step");
        sample::step();
    }

    #[misfire::test(fails_without("idle"))]
    fn cannot_fail() {
        sample::idle();
    }

    #[misfire::test(fails_without("no-abrot"))]
    fn misspells() {}

    #[misfire::test(fails_without("worded", saying = "other words"))]
    fn says_something_else() {
        assert!(guard!("worded"), "these words");
    }
}

#[misfire::test(fails_without("idle"))]
#[ignore]
fn always_fails() {
    sample::idle();
    panic!("always");
}
"##;

/// `"guard verdict"` for each claim, sorted.
fn claims(ran: &Ran) -> Vec<String> {
    let line = |claim: &serde_json::Value| format!("{} {}", claim["guard"], claim["verdict"]);
    let mut lines: Vec<_> = ran
        .list("claims")
        .iter()
        .map(|claim| line(claim).replace('"', ""))
        .collect();
    lines.sort();
    lines
}

#[test]
fn specs_are_evidence_and_their_claims_are_checked() {
    let project = Project::with_specs(LIB);
    project.write("tests/specs.rs", SPECS).write(
        "src/main.rs",
        r#"fn main() { print!("{}", misfire_points::guard!("in-a-child")); }"#,
    );
    if !sees_rest() {
        let ran = project.prove(&["--guard", "no-abort,reap"]).exits(1);
        assert_eq!(
            ran.verdicts("guards"),
            ["no-abort pinned", "reap unreached"]
        );
        return;
    }

    let ran = project.prove(&["--runs", "5", "--timeout", "5m"]).exits(1);
    for (guard, test, how) in [
        ("drain-before-reap", "keeps_last_words", "assertion"),
        ("kill", "close_returns", "hang"),
        ("reap", "leaves_nothing", "leak"),
        ("no-abort", "survives", "crash"),
        ("in-a-child", "runs_the_program", "assertion"),
        ("refuse", "refuses", "assertion"),
        ("in-a-task", "plain_tokio", "assertion"),
        ("worded", "doubtful::says_something_else", "assertion"),
    ] {
        let guard = ran.guard(guard);
        let [runs] = &guard["tests"].as_array().unwrap()[..] else {
            panic!("a claim is no row: {guard}")
        };
        assert_eq!(
            json!([
                guard["verdict"],
                runs["name"],
                runs["runs"],
                runs["failed"],
                runs["how"]
            ]),
            json!(["pinned", test, 5, 5, how]),
            "{guard}"
        );
    }
    assert_eq!(ran.guard("kill")["tests"][0]["failure"]["deadlock"], true);
    assert_eq!(ran.guard("has-point")["verdict"], "inconclusive");
    assert_eq!(ran.guard("idle")["verdict"], "unpinned");
    let mut others = ran.verdicts("tests");
    others.retain(|line| !line.ends_with(" can-fail"));
    assert_eq!(
        others,
        [
            "doubtful::cannot_fail cannot-fail",
            "doubtful::misses_its_point cannot-fail",
            "doubtful::misspells cannot-fail"
        ]
    );
    assert_eq!(
        claims(&ran),
        [
            "drain-before-reap holds",
            "idle false",
            "in-a-child holds",
            "kill holds",
            "no-abort holds",
            "no-abrot false",
            "reap holds",
            "worded false"
        ]
    );

    let html = "--report=html=../proof.html";
    project
        .prove(&["--guard", "drain-before-reap,reap", html])
        .exits(0);
    let html = project.read("../proof.html");
    let server_lane = r#"<th scope="col">server#1</th>"#;
    assert!(html.contains(server_lane), "{html}");
    project
        .misfire(&["prove", "--runs", "1", "--guard", "worded"])
        .exits(1)
        .says("1 of 1 guard pinned")
        .says("expected it to fail saying");
    project
        .prove(&["--guard", "worded", "--skip", "fails_without"])
        .exits(0);
    let ran = project
        .prove(&["--guard", "idle", "--include-ignored", "always_fails"])
        .exits(3);
    assert_eq!(claims(&ran), ["idle inconclusive"]);
    assert_eq!(project.temporary_files(), [] as [std::path::PathBuf; 0]);
}
