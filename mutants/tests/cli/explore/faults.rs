//! `--faults`, `--setup` and `--check`.

use misfire_macros::needs_rest;

use super::{assert_complete_and_clean, explore, finding, programs};
use crate::support::Project;

/// Each program's twin gets the same faults, and must give no finding.
#[needs_rest]
#[test]
fn each_kind_of_fault_finds_its_bug() {
    let project = programs();
    for (name, only, outcome, fault) in [
        (
            "one_read",
            "@read",
            "exit",
            "on @read[child#1.stdout] in main: short 1",
        ),
        (
            "no_retry",
            "@wait",
            "exit",
            "on @wait[child#1]#1 in main: fail EINTR",
        ),
        (
            "kept_pipe",
            "@write in child",
            "hang",
            "on @write[stdout]#1 in child#1: crash KILL",
        ),
    ] {
        let options = ["--faults", "--only", only];
        let found = finding(&project, explore(&project, &options, name, "bug"));
        assert_eq!([&found["outcome"], &found["fault"]], [outcome, fault]);
        assert_complete_and_clean(explore(&project, &options, name, "fix"));
    }
    explore(&project, &["--only", "@read"], "one_read", "bug").exits(0);
}

#[needs_rest]
#[test]
fn a_program_may_give_up_after_a_harsh_fault() {
    let project = programs();
    let ran = explore(&project, &["--faults", "--verbose"], "kept_pipe", "fix");
    assert_complete_and_clean(
        ran.says("fail EMFILE")
            .says("fail EAGAIN")
            .says("end=exit 2"),
    );
}

#[needs_rest]
#[test]
fn a_handler_that_only_dies_of_sigterm_counts_as_none() {
    let (project, options) = (programs(), ["--faults", "--only", "@kill[KILL]"]);
    let found = finding(
        &project,
        explore(&project, &options, "forgets_child", "bug"),
    );
    assert_eq!(found["outcome"], "leak");
    let ran = explore(&project, &options, "forgets_child", "fix");
    assert_complete_and_clean(ran.says("as any program without a handler"));
}

#[needs_rest]
#[test]
fn the_check_must_hold_after_a_kill_at_each_change() {
    let project = programs();
    let options = [
        "--faults",
        "--setup",
        "echo old >state",
        "--check",
        "test -s state",
    ];
    let ran = explore(&project, &options, "save", "bug");

    let found = finding(&project, ran);
    assert_eq!(found["outcome"], "check");
    assert_eq!(found["fault"], "on @write[state]#1 in main: crash KILL");
    assert_complete_and_clean(explore(&project, &options, "save", "fix"));
}

#[needs_rest]
#[test]
fn run_reports_a_failed_check_and_stops_at_a_failed_setup() {
    let run = |hook: &str| {
        let args = ["run", "--seed", "1", hook, "echo no; false", "--", "true"];
        Project::empty().misfire(&args)
    };
    run("--check").exits(1).says("check: no");
    run("--setup").exits(3).says("--setup failed");
}
