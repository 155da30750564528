//! What `misfire run` reports, and how the command is started.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use misfire_macros::needs_rest;
use serde_json::json;

use super::{leaks, run, sh, timeline};
use crate::support::{Project, Ran};

#[needs_rest]
#[test]
fn a_clean_run_is_one_document_and_exit_code_0() {
    let plan = r#"on eof: write stdout "out", write stderr "err", mark flushed"#;
    let event = |event, detail| json!({"actor": "child#1", "event": event, "detail": detail});
    let ran = run(plan, &[], &["{}"]).exits(0);
    assert_eq!(
        ran.json(),
        json!({
            "format": 1, "outcome": "clean", "code": 0, "signal": null,
            "stdout": "out", "stderr": "err", "stdout_dropped": 0, "stderr_dropped": 0,
            "timeline": [
                event("start", ""), event("eof", ""), event("write", "stdout \"out\""),
                event("write", "stderr \"err\""), event("mark", "flushed"), event("end", "exit 0"),
            ],
            "leaks": [], "leaks_judged": true, "hang": null, "inconclusive": null, "notes": [],
        })
    );
    assert_eq!(ran.stderr, "");
}

#[needs_rest]
#[test]
fn every_other_outcome_is_a_finding() {
    for (action, expected) in [
        ("exit 3", json!(["exit", 3, null])),
        ("crash", json!(["crash", null, "SEGV"])),
        ("crash KILL", json!(["killed", null, "KILL"])),
        ("hang", json!(["hang", null, null])),
    ] {
        let report = run(&format!("on start: {action}"), &[], &["{}"])
            .exits(1)
            .json();
        assert_eq!(
            json!([report["outcome"], report["code"], report["signal"]]),
            expected
        );
    }
}

#[needs_rest]
#[test]
fn parents_that_wait_for_the_wrong_thing_deadlock_at_once() {
    let python = "import subprocess, sys; p = subprocess.Popen(sys.argv[1], stdin=-1, stdout=-1)";
    let writes_first = format!("{python}; p.stdin.write(bytes(1 << 22))");
    let never_reads = format!("{python}; p.stdin.close(); p.wait()");
    let node = "require('child_process').execFile(process.argv[1], () => {})";
    let fills = r#"on start: fill stdout, write stdout "more""#;
    let holds = "on start: orphan stdout stderr, exit 0";
    for (plan, command, last) in [
        (fills, ["python3", "-c", &writes_first], "blocked stdout"),
        (
            "on eof: flood stdout",
            ["python3", "-c", &never_reads],
            "blocked stdout",
        ),
        (holds, ["node", "-e", node], "end exit 0"),
        (holds, ["sh", "-c", "said=$($0)"], "end exit 0"),
    ] {
        let ran = run(plan, &[], &[&command[..], &["{}"]].concat()).exits(1);
        assert_eq!(ran.json()["hang"]["deadlock"], true, "{ran}");
        assert!(timeline(&ran).ends_with(last), "{ran}");
    }
}

#[test]
fn a_wait_on_a_timer_is_left_to_the_timeout() {
    let ran = run("", &["--timeout", "200ms"], &["sleep", "600"]).exits(1);
    assert_eq!(ran.json()["outcome"], "hang");
    assert_eq!(ran.json()["hang"]["deadlock"], false);
}

#[needs_rest]
#[test]
fn a_child_that_waits_for_rest_loses_to_a_parent_that_never_rests() {
    let script = "import os, subprocess, sys
p = subprocess.Popen(sys.argv[1], stdin=subprocess.DEVNULL)
while '\"wait\"' not in open(os.environ['MISFIRE_JOURNAL']).read(): pass
sum(range(10 ** 6))
p.terminate()
p.wait()";
    let ran = run(
        "on eof: wait idle, mark flushed",
        &[],
        &["python3", "-c", script, "{}"],
    );
    assert_eq!(
        timeline(&ran),
        "start; eof; wait idle; signal TERM; end killed TERM"
    );
}

#[needs_rest]
#[test]
fn a_leak_is_named_even_if_it_spins_or_is_no_fixture() {
    let ran = sh("on start: spin", "{} & sleep 600 &").exits(1);
    assert_eq!(ran.json()["outcome"], "clean");
    assert_eq!(leaks(&ran), "child#1 running; sleep running");
}

#[needs_rest]
#[test]
fn a_child_that_ends_once_its_parent_has_is_no_leak() {
    let ran = sh("on eof: wait idle, mark flushed", "{} &").exits(0);
    assert!(
        timeline(&ran).ends_with("mark flushed; end exit 0"),
        "{ran}"
    );
}

#[test]
fn the_child_is_found_by_braces_variable_and_name() {
    let script = r#"{}; "$MISFIRE_FIXTURE"; git; env -i {} --any 'thing'; exit 0"#;
    let plan = r#"on start: write stdout "hi ""#;
    let ran = run(plan, &["--name", "git"], &["sh", "-c", script]).exits(0);
    assert_eq!(ran.json()["stdout"], "hi hi hi hi ");
    assert!(timeline(&ran).ends_with("git#4 end exit 0"), "{ran}");
}

#[test]
fn a_script_keeps_its_braces_when_the_path_is_an_argument() {
    let ran = run("", &[], &["printf", "%s\\n", "d = {}", "{}", "--at={}"]).exits(0);
    let report = ran.json();
    let lines: Vec<_> = report["stdout"].as_str().unwrap().lines().collect();
    assert!(lines[1].ends_with("/child"), "{ran}");
    assert_eq!(
        [lines[0], lines[2]],
        ["d = {}", &format!("--at={}", lines[1])]
    );
}

#[test]
fn a_wrapped_program_gets_our_stdin_until_a_rule_steps_in() {
    let project = Project::empty();
    project.write("input", "a\nb\n");
    let wrap = r#"sh -c 'tr a-z A-Z; exit "$0"'"#;
    let args = [
        "run",
        "--json",
        "--plan",
        r#"on line "a": ignore"#,
        "--wrap",
        wrap,
        "--",
        "{}",
        "9",
    ];
    let input = std::fs::File::open(project.root().join("input")).unwrap();
    let report = Ran::of(project.misfire_command(&args).stdin(input))
        .exits(1)
        .json();
    assert_eq!(json!([report["stdout"], report["code"]]), json!(["B\n", 9]));
}

#[test]
fn a_descriptor_that_the_parent_leaks_is_reported() {
    let ran = sh("on start: descriptors stdout", "{} 7</dev/null");
    assert_eq!(ran.json()["stdout"], "inherited descriptors: 7 (device)\n");
}

#[test]
fn output_is_bounded_and_says_what_was_dropped() {
    let report = run("on start: flood stdout 3MiB", &[], &["{}"])
        .exits(0)
        .json();
    assert_eq!(report["stdout"].as_str().unwrap().len(), 1 << 20);
    assert_eq!(report["stdout_dropped"], 2 << 20);
}

#[test]
fn an_action_that_can_have_no_effect_gets_a_note() {
    let plan = "on start: reply split";
    let note = "`reply split` in `on start` answers nothing";
    sh(plan, "{}").exits(0).says(note);
    let made = Project::empty().misfire(&["fixture", "child", "--plan", plan]);
    made.exits(0).says(note);
}

#[test]
fn a_run_that_tested_nothing_says_so() {
    sh("on eof: hang", "true")
        .exits(0)
        .says("never started child");
    sh("on signal TERM: hang", "{}")
        .exits(0)
        .says("no rule fired");
    // The limit kills it once the kernel has loaded it, before it can record its start.
    sh("on eof: hang", "ulimit -c 0; ulimit -f 0; {}; true")
        .exits(0)
        .says("child was killed before a rule fired");
    sh("on point extract: hang", "{}").exits(0).says("is armed");
}

#[test]
fn a_child_that_cannot_follow_its_plan_is_not_a_finding() {
    let plan = r#"on request: reply result '"${/method}"'"#;
    let ran = sh(plan, r#"echo '{"id":1,"method":"m"}' | {}"#).exits(3);
    assert!(
        ran.json()["inconclusive"]
            .as_str()
            .unwrap()
            .contains("not JSON"),
        "{ran}"
    );
}

#[needs_rest]
#[test]
fn people_get_the_verdict_and_then_the_evidence() {
    let plan = r#"on start: write stderr "\x1b[2Jbad\n", orphan, exit 1"#;
    let ran = Project::empty().misfire(&["run", "--plan", plan, "--", "{}"]);
    assert_eq!(
        ran.exits(1).stdout,
        r#"exit: child exited with code 1, and left a process behind

  child#1           start
  child#1           write stderr "\x1b[2Jbad\n"
  child#1           orphan
  child#1/orphan#1  start
  child#1           end: exit 1

  stderr:
    \u{1b}[2Jbad

  child#1/orphan#1 is still running
"#
    );
}

#[test]
fn the_text_shows_only_the_ends_of_a_long_timeline() {
    let plan = r#"on line: write stdout "a\n""#;
    let script = "yes | head -n 200 | {}";
    let ran = Project::empty().misfire(&["run", "--plan", plan, "--", "sh", "-c", script]);
    let ran = ran
        .says("… 203 more events …")
        .says("stdout, the end of 400 bytes");
    assert!(ran.stdout.lines().count() < 230, "{ran}");
}

#[test]
fn an_interrupted_run_leaves_nothing() {
    let project = Project::empty();
    let listener = UnixListener::bind(project.root().join("alive")).unwrap();
    let script = "import socket, time
s = socket.socket(socket.AF_UNIX); s.connect('alive'); time.sleep(600)";
    let mut command = project.misfire_command(&[
        "run",
        "--timeout",
        "9m",
        "--plan",
        "",
        "--",
        "python3",
        "-c",
        script,
    ]);
    let misfire = command.stderr(Stdio::piped()).spawn().unwrap();
    let (alive, _) = listener.accept().unwrap();
    Ran::of(
        project
            .command("sh")
            .args(["-c", "kill $0", &misfire.id().to_string()]),
    )
    .exits(0);
    Ran::from(misfire.wait_with_output().unwrap()).exits(130);
    alive.set_nonblocking(true).unwrap();
    assert_eq!(BufReader::new(alive).fill_buf().unwrap(), b"");
    assert!(project.temporary_files().is_empty());
}

#[needs_rest]
#[test]
fn unread_bytes_are_noted_on_pipes_and_a_later_writer_still_sees_the_pipe_break() {
    let plan = r#"on start: write stdout "a\nb\n", wait consumed stdout, write stdout "lost""#;
    let ran = sh(
        plan,
        "{} | { read a; read b; until grep -q '\"end\"' \"$MISFIRE_JOURNAL\"; do :; done; }",
    );
    assert_eq!(
        ran.json()["notes"],
        json!(["child#1 wrote 4 bytes to stdout that nobody read"])
    );

    let ran = sh(
        r#"on start: write stdout "a\n""#,
        "{ {}; yes; } | head -n 2",
    )
    .exits(0);
    assert_eq!(ran.json()["notes"], json!([]));
}
