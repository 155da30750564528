//! Sound drivers pass, and each flaw fails the scenario that is there for it.

use super::{MANUAL, PLAIN, assert_ruling, gauntlet, only, python, ruling, shell};
use crate::support::{Project, Ran, sees_rest};

#[test]
fn a_sound_driver_passes_every_form_of_every_scenario() {
    for (options, protocol) in [("", "plain"), ("--speak lsp", "lsp")] {
        let ran = python(options, protocol);
        assert_eq!(ran.json()["format"], 1);
        let verdicts = ran.verdicts("scenarios");
        assert_eq!(verdicts.len(), 19, "{ran}");
        assert!(!verdicts.iter().any(|one| one.ends_with("fail")), "{ran}");
        if sees_rest() {
            assert!(verdicts.iter().all(|one| one.ends_with(" pass")), "{ran}");
            ran.exits(0);
        }
    }
}

#[misfire_macros::needs_rest]
#[test]
fn on_the_virtual_clock_timeouts_take_no_time_and_the_limit_still_holds() {
    let on_clock = |seconds: u32| {
        let script = format!(r#"timeout -s KILL {seconds} "$0" </dev/null || exit 1"#);
        shell(
            &Project::empty(),
            "--json --clock virtual --only ignores-term",
            &script,
        )
    };
    assert_ruling(&on_clock(110), "ignores-term", "pass");
    let late = on_clock(130).exits(1);
    assert_ruling(
        &late,
        "ignores-term",
        "fail: the driver had not ended after 2m of virtual time",
    );
    late.says("--clock virtual --clock-limit 2m");
}

#[test]
fn a_driver_that_fails_the_control_is_not_judged() {
    let ran = only("crash", &format!("({PLAIN}); exit 7")).exits(3);
    assert_ruling(&ran, "behaves", "fail: the driver exited with code 7");
    assert_ruling(&ran, "crash", "inconclusive: not judged");
}

#[test]
fn a_driver_that_starts_no_child_passes_nothing() {
    let ran = shell(&Project::empty(), "--json", "true").exits(3);
    assert_ruling(&ran, "behaves", "inconclusive: the driver never started");
    let verdicts = ran.verdicts("scenarios");
    assert!(verdicts.iter().all(|one| one.ends_with("inconclusive")));

    let ran = only("banner --skip behaves", "true").exits(3);
    assert_ruling(&ran, "banner", "inconclusive: the driver never started");
}

#[test]
fn a_fault_that_never_happened_is_no_pass() {
    let never = "inconclusive: the fault never happened";
    let ran = only("early-exit --speak mcp", PLAIN).exits(3);
    assert_ruling(&ran, "early-exit", never);

    let options = "--speak jsonrpc --only ignores-eof,flood-at-exit";
    let ran = python(options, "jsonrpc keeps-stdin no-grace").exits(3);
    assert_ruling(&ran, "ignores-eof", never);
    assert_ruling(&ran, "flood-at-exit", never);
}

#[test]
fn a_signal_that_races_the_end_of_stdin_always_gives_one_verdict() {
    let options = "--speak jsonrpc --only ignores-eof,flood-at-exit,slow-flush";
    let ran = python(options, "jsonrpc no-grace").exits(1);
    assert_ruling(&ran, "ignores-eof", "pass");
    assert_ruling(&ran, "flood-at-exit", "fail: the driver sent SIGTERM");
    assert_ruling(&ran, "slow-flush", "fail: the driver sent SIGTERM");
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_is_killed_before_it_can_start_still_counts() {
    let script = "import os, sys; os.kill(os.posix_spawn(sys.argv[1], ['child'], os.environ, \
                  file_actions=[(os.POSIX_SPAWN_DUP2, os.pipe()[0], 0)]), 9); os.wait()";
    let command = ["python3", "-Sc", script, "{}"];
    let ran = gauntlet(&Project::empty(), "--json --only slow-flush", &command).exits(1);
    assert_ruling(&ran, "slow-flush", "fail");
}

#[test]
fn a_driver_that_never_rests_is_not_blamed_for_the_wait() {
    let ran = python("--only slow-flush", "plain spins").exits(0);
    assert_ruling(&ran, "slow-flush", "pass");
}

#[test]
fn an_error_counts_by_its_exit_code_or_by_its_words() {
    let options = "--only crash,early-exit,last-words";
    python(options, "plain exits-0").exits(0);

    let ran = python(options, "plain mute").exits(1);
    assert_ruling(&ran, "crash", "pass");
    assert_ruling(&ran, "last-words", "fail: the driver never showed");

    let ran = only("crash,early-exit", r#""$0" </dev/null; echo done"#).exits(1);
    assert_ruling(&ran, "crash", "fail: the driver exited 0");
    assert_ruling(&ran, "early-exit", "fail: the driver exited 0");
}

#[misfire_macros::needs_rest]
#[test]
fn a_buffer_with_no_limit_fails_and_a_slow_one_is_cut_short() {
    let keeps_all = "fail: the driver keeps all that the child writes";
    let ran = python("--only endless-line", "plain unbounded").exits(1);
    assert_ruling(&ran, "endless-line", keeps_all);
    ran.says("Set a limit on the length of a line");

    let script = "import subprocess as s, sys\n\
                  child, line = s.Popen(sys.argv[1], stdout=s.PIPE), b''\n\
                  while chunk := child.stdout.read(1 << 18): line += chunk";
    let command = ["python3", "-Sc", script, "{}"];
    let ran = gauntlet(&Project::empty(), "--json --only endless-line", &command);
    assert_ruling(&ran, "endless-line", keeps_all);
}

#[misfire_macros::needs_rest]
#[test]
fn only_the_childs_processes_are_leaks() {
    let ran = only("behaves,ignores-eof", r#"sleep 600 & "$0" </dev/null &"#).exits(1);
    assert_ruling(&ran, "behaves", "pass");
    let expected = "fail: the driver ended, and left child#1 running";
    assert_eq!(ruling(&ran, "ignores-eof"), expected);
}

#[misfire_macros::needs_rest]
#[test]
fn a_failure_gives_its_reason_its_evidence_and_a_line_that_repeats_it() {
    let project = Project::empty();
    let script = r#"said=$("$0" </dev/null); exit $?"#;
    let ran = shell(&project, "--only pipe-holder", script)
        .exits(1)
        .says("1 scenario: 1 failed.");
    let shown = MANUAL.split("```text\n").nth(1).unwrap();
    let shown = shown.lines().take_while(|line| *line != "```");
    // Shells differ in how they wait.
    for line in shown.filter(|line| !line.starts_with("  sh: ")) {
        assert!(ran.stdout.contains(line), "expected {line:?} in {ran}");
    }
    let mut lines = ran.stdout.lines();
    let line = lines.find_map(|line| line.strip_prefix("  run it again: misfire"));
    let again = format!(r#""$0" {}"#, line.unwrap());
    let mut sh = project.command("sh");
    sh.args(["-c", &again, env!("CARGO_BIN_EXE_misfire")]);
    Ran::of(&mut sh).exits(1).says("deadlock");
    assert_eq!(project.temporary_files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_driver_that_waits_on_a_timer_is_given_up_at_the_timeout() {
    let script = r#""$0" </dev/null || sleep 600"#;
    let options = ["gauntlet", "--json", "--timeout", "3s", "--skip", "behaves"];
    let rest = ["--only", "early-exit", "--", "sh", "-c", script, "{}"];
    let ran = Project::empty().misfire(&[&options[..], &rest].concat());
    assert_ruling(
        &ran,
        "early-exit",
        "fail: the driver had not ended after 3s",
    );
}
