//! The extended set, and advice that depends on the evidence. `tests/supervisor` covers MCP.

use misfire_macros::needs_rest;

use super::{PLAIN, assert_ruling, gauntlet, only, python, ruling, shell};
use crate::support::{Project, Ran};

const EXTENDED: &str = "unended-banner,sigint,sigterm,straddled-reply,spawn-emfile,spawn-eagain";

#[needs_rest]
#[test]
fn a_sound_driver_passes_each_form() {
    let ran = python(&format!("--speak lsp --only {EXTENDED}"), "lsp").exits(0);
    assert_eq!(ran.verdicts("scenarios").len(), 6);
    let ran = python("--only sigterm,straddled-reply", "plain").exits(0);
    assert_ruling(&ran, "sigterm", "pass");
    assert_ruling(&ran, "straddled-reply", "skipped: it needs a protocol");
}

#[test]
fn the_set_runs_only_on_request_but_a_file_of_such_a_name_always_runs() {
    let project = Project::empty();
    project.write("sigint.toml", "plan = 'on start: exit 0'");
    // A driver that fails the control is run only once.
    let names = |options: &str| {
        let scenarios = shell(&project, options, "false").list("scenarios");
        let added = scenarios[19..]
            .iter()
            .map(|one| one["name"].as_str().unwrap());
        Vec::from_iter(added).join(",")
    };
    assert_eq!(names("--json"), "");
    assert_eq!(names("--json --extended"), EXTENDED);
    assert_eq!(names("--json sigint.toml"), "sigint");
}

#[needs_rest]
#[test]
fn a_driver_may_die_of_the_signal_but_must_not_leave_its_child() {
    let ran = python("--only sigterm", "plain no-handlers").exits(1);
    assert_ruling(&ran, "sigterm", "fail: the driver ended, and left child#1");

    let script = r#"trap 'kill -9 $!; trap - TERM; kill $$' TERM; "$0" </dev/null & wait $!"#;
    only("sigterm", script).exits(0);
    let crashes = script.replace("kill $$", "kill -USR1 $$");
    assert_ruling(
        &only("sigterm", &crashes),
        "sigterm",
        "fail: the driver died of SIGUSR1",
    );
}

#[needs_rest]
#[test]
fn a_signal_that_only_reaches_a_shell_in_between_is_no_pass() {
    let inner = r#"trap "kill -9 \$!; exit" TERM; "$0" & wait $!"#;
    let ran = only(
        "sigterm",
        &format!("sh -c '{inner}' \"$0\" </dev/null; exit $?"),
    );
    assert_ruling(
        &ran,
        "sigterm",
        "inconclusive: the signal went to the child's parent",
    );
}

#[needs_rest]
#[test]
fn a_failed_spawn_must_be_reported_with_its_cause() {
    let node = |on_start: &str| {
        let script = format!(
            "const child = require('child_process').spawn(process.argv[1]); {on_start}; \
             child.on('error', (error) => {{ console.error(error); process.exitCode = 1; }})"
        );
        let command = ["node", "-e", &script, "{}"];
        gauntlet(&Project::empty(), "--json --only spawn-emfile", &command)
    };
    node("child.stdin?.end()").exits(0);
    let ran = node("child.stdin.end()").exits(1);
    assert_ruling(
        &ran,
        "spawn-emfile",
        "fail: the driver never gave the cause",
    );

    let ran = only("spawn-eagain", r#"("$0" </dev/null) 2>/dev/null; true"#).exits(1);
    assert_ruling(&ran, "spawn-eagain", "fail: the driver exited 0");
}

#[needs_rest]
#[test]
fn a_system_point_that_never_comes_or_cannot_be_traced_is_no_pass() {
    let project = Project::empty();
    project.write("disk.toml", "plan = 'on @sync: fail EIO'");
    let ran = shell(&project, "--json --only disk disk.toml", PLAIN).exits(3);
    assert_ruling(&ran, "disk", "inconclusive: the fault never happened");

    let args = [
        "gauntlet",
        "--json",
        "--only",
        "spawn-eagain",
        "--",
        "sh",
        "-c",
        PLAIN,
        "{}",
    ];
    let ran = Ran::of(
        project
            .misfire_command(&args)
            .env("MISFIRE_WITHOUT", "ptrace"),
    )
    .exits(3);
    assert_ruling(&ran, "spawn-eagain", "inconclusive: cannot intercept");
}

#[needs_rest]
#[test]
fn a_driver_whose_limit_ends_its_reader_is_not_told_to_add_a_limit() {
    let script = "import subprocess as s, sys\n\
                  child = s.Popen(sys.argv[1], stdout=s.PIPE)\n\
                  child.stdout.readline(65536); child.wait()";
    let command = ["python3", "-Sc", script, "{}"];
    let ran = gauntlet(&Project::empty(), "--json --only endless-line", &command).exits(1);
    assert!(ruling(&ran, "endless-line").ends_with("waits for it to read stdout"));
    let fix = ran.json()["scenarios"][0]["fix"].to_string();
    assert!(fix.contains("The driver stopped reading"), "{fix}");
}
