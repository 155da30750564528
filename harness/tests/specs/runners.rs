//! cargo's `runner`, and the exit status by which it or a sanitizer reports an error.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use misfire::Stage;
use misfire_points::point;
use misfire_process::Launch;

use crate::support::{Ran, fails, finish};

extern "C" fn fail_as_a_sanitizer_does() {
    point!("in-an-exit-handler");
    // SAFETY: it takes a number.
    unsafe { libc::_exit(23) }
}

#[misfire::test]
#[ignore = "must fail"]
fn fails_at_exit() {
    // SAFETY: the handler does not unwind.
    unsafe { libc::atexit(fail_as_a_sanitizer_does) };
}

#[misfire::test]
#[should_panic]
#[ignore = "must fail"]
fn panics_and_fails_at_exit() {
    // SAFETY: the handler does not unwind.
    unsafe { libc::atexit(fail_as_a_sanitizer_does) };
    panic!("expected");
}

#[test]
fn the_exit_status_counts() {
    for spec in [
        "runners::fails_at_exit",
        "runners::panics_and_fails_at_exit",
    ] {
        fails(
            spec,
            &["failed: crash: ", "after its body had ended (exit 23)"],
        );
    }
}

/// Runs a test as cargo does with a runner from `config.toml`, which stays alive as its parent.
fn under_a_runner(test: &str, variables: &[(&str, &str)]) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    let script = |name: &str, lines: &str| {
        let path = dir.path().join(name);
        std::fs::write(&path, format!("#!/bin/sh\n{lines}\n")).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    };
    let mut launch = Launch::new(script("cargo", "\"$@\"; exit $?"));
    launch
        .arg(script("runner", "RUNS=x$RUNS \"$@\" && exit ${FOUND:-0}"))
        .arg(std::env::current_exe().unwrap())
        .args([test, "--exact", "--include-ignored", "--nocapture"])
        .env("MISFIRE_TRACE", "")
        .envs(variables.iter().copied());
    finish(&launch)
}

#[misfire::test]
#[ignore = "run by the test beside it"]
#[expect(clippy::zombie_processes, reason = "it may be told to leak")]
fn uses_rest_and_a_fixture(stage: Stage) {
    println!("runs: {}.", std::env::var("RUNS").unwrap());
    let tool = stage.fixture("tool", "on start: wait idle, mark idle, hang");
    let mut child = Command::new(&tool).spawn().unwrap();
    stage.settle().wait();
    assert!(tool.nth(1).has("mark idle"));
    if std::env::var_os("LEAK").is_none() {
        child.kill().unwrap();
    }
}

#[misfire::test(needs_rest)]
fn a_runner_applies_to_the_body() {
    let spec = "runners::uses_rest_and_a_fixture";
    let ran = under_a_runner(spec, &[]).passed_saying(&["runs: xx."]);
    assert_eq!(
        ran.output.matches("test result").count(),
        1,
        "{}",
        ran.output
    );
    under_a_runner(spec, &[("LEAK", "1")]).failed_saying(&["leak: tool#1 is still running\n"]);
    under_a_runner(spec, &[("FOUND", "9")]).failed_saying(&["had ended (exit 9)"]);
    under_a_runner(spec, &[("MISFIRE_RUNNER", "off")]).passed_saying(&["runs: x."]);
    under_a_runner("libtest::a_message_can_be_expected", &[]).passed_saying(&[]);
}
