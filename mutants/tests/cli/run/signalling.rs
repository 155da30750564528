//! `signal parent` reaches the parent, and no other process.

use std::io::Read;
use std::process::Stdio;

use misfire_macros::needs_rest;

use super::{run, sh, timeline};
use crate::support::{Project, Ran};

#[test]
fn the_parent_gets_the_signal() {
    let ran = sh(
        "on start: signal parent USR1",
        "trap 'exit 7' USR1; {}; exit 0",
    );
    assert_eq!(ran.json()["code"], 7, "{ran}");
    assert_eq!(timeline(&ran), "start; signal-parent USR1; eof; end exit 0");
}

#[test]
fn the_warden_is_no_parent() {
    let ran = run("on start: signal parent KILL", &[], &["{}"]).exits(0);
    assert_eq!(timeline(&ran), "start; no-parent; eof; end exit 0");
}

#[needs_rest]
#[test]
fn a_process_that_adopts_a_fixture_is_not_its_parent() {
    let plan = "on start: orphan { on start: wait idle, signal parent KILL, exit 0 }, exit 0";
    // 36 is PR_SET_CHILD_SUBREAPER.
    let script = "import ctypes; ctypes.CDLL(None).prctl(36, 1); subprocess.run(child); os.wait()";
    let ran = super::python(plan, &[], script).exits(0);
    assert!(timeline(&ran).contains("/orphan#1 no-parent"), "{ran}");
}

#[test]
fn a_parent_outside_the_run_is_never_signalled() {
    let project = Project::empty();
    let script = "echo {} > path; read done";
    let args = [
        "run",
        "--plan",
        "on start: signal parent TERM",
        "--",
        "sh",
        "-c",
        script,
    ];
    let fifo = project.command("mkfifo").arg("path").status().unwrap();
    assert!(fifo.success());
    let mut command = project.misfire_command(&args);
    let mut run = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    let outside = Ran::of(
        project
            .command("sh")
            .args(["-c", r#""$(cat path)"; echo "lived $?""#]),
    );

    drop(run.stdin.take());
    let mut report = String::new();
    run.stdout
        .take()
        .unwrap()
        .read_to_string(&mut report)
        .unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3), "{report}");
    outside
        .exits(0)
        .says("lived 125")
        .says("misfire did not start its parent");
}

#[test]
fn a_fixture_with_no_stage_cannot_affect_its_parent() {
    let project = Project::empty();
    for plan in [
        "on eof: signal parent INT",
        "on eof: orphan { on start: foreground }",
    ] {
        let ran = project.misfire(&["fixture", "child", "--plan", plan]);
        ran.exits(2).says("misfire did not start");
    }
    project
        .misfire(&["fixture", "child", "--plan", ""])
        .exits(0);
    let mut shell = project.command("sh");
    shell.args(["-c", r#"./child; echo "lived $?""#]);
    let ran = Ran::of(shell.env("MISFIRE_PLAN", "on start: signal parent TERM"));
    ran.exits(0).says("lived 125");
}
