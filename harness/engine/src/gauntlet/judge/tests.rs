use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_process::End;

use super::{Case, judge};
use crate::gauntlet::observation::Observation;
use crate::gauntlet::{Catalog, Verdict, Verdict::*};

const MIB: u64 = 1 << 20;

/// A run in which the driver exits 0 and says nothing, and the child starts and does these things.
fn observe(events: &[&str]) -> Observation {
    let entry = |words: &&str| {
        let (event, detail) = words.split_once(' ').unwrap_or((words, ""));
        Entry::new("child#1", event, detail)
    };
    Observation {
        end: End::Clean,
        is_deadlock: false,
        idle_hang: None,
        timeout: Duration::from_secs(30),
        stdout: String::new(),
        stderr: String::new(),
        events: ["start"].iter().chain(events).map(entry).collect(),
        injected: Vec::new(),
        was_launched: true,
        has_fired: true,
        leaks: Some(Vec::new()),
        inconclusive: None,
        hit_memory_cap: false,
        was_stopped_early: false,
        was_starved: false,
        peak_memory: Some(10 * MIB),
        written: 0,
    }
}

impl Observation {
    fn ends(self, end: End, stderr: &str) -> Self {
        let stderr = stderr.to_owned();
        Self {
            end,
            stderr,
            ..self
        }
    }

    fn leaves(self, actor: &str) -> Self {
        let leaks = Some(vec![(actor.to_owned(), "running")]);
        Self { leaks, ..self }
    }
}

/// Judges a built-in scenario's variant for no protocol, after a control that printed `control`.
#[track_caller]
fn check(name: &str, control: &str, run: Observation, verdict: Verdict, words: &str) {
    let catalog = Catalog::load(&[]).unwrap();
    let scenario = catalog.find(name).unwrap();
    let result = judge(&Case {
        expect: &scenario.expect,
        fault: &scenario.variant(None).fault,
        has_rules: true,
        run: &run,
        control: Some(&observe(&[]).ends(End::Clean, control)),
    });
    let is_right = result.verdict == verdict && result.why.contains(words);
    assert!(is_right, "{result:?} for {run:?}");
}

#[test]
fn an_error_with_exit_0_must_be_the_drivers_own_and_new() {
    for (control, said, verdict) in [
        ("", "", Fail),
        ("", "RuntimeError('gone')", Pass),
        ("", "the server died", Pass),
        ("exited with 0", "exited with -11", Pass),
        ("error count: 0", "error count: 0", Fail),
        ("took 12 ms in /tmp/ab", "took 345 ms in /tmp/cd", Fail),
        ("", "Segmentation fault (core dumped)", Fail),
        ("", "a.sh: line 3: 77 Segmentation fault \"$1\"", Fail),
        ("", "hmm", Inconclusive),
    ] {
        let run = observe(&["end crash SEGV"]).ends(End::Clean, said);
        check("crash", control, run, verdict, "");
    }
    let passed_through = observe(&[r#"write stderr "fatal error\n""#, "end exit 1"]);
    let run = passed_through.ends(End::Clean, "fatal error\n");
    check("early-exit", "", run, Fail, "printed no error");
}

#[test]
fn a_warning_is_no_error_but_an_error_spoils_an_exit_0() {
    let run = |said| observe(&["orphan"]).ends(End::Clean, said);
    check("pipe-holder", "", run("warning: drain error"), Pass, "");
    check("pipe-holder", "", run("error: timed out"), Fail, "reported");
}

#[test]
fn runtimes_crash_with_exit_codes() {
    let traceback = "Traceback (most recent call last):\nBrokenPipeError";
    let node = "throw er; // Unhandled 'error' event";
    let run = |code, said| observe(&["close stdin"]).ends(End::Exit(code), said);
    for (run, verdict) in [
        (run(101, "thread 'main' panicked at a.rs"), Fail),
        (run(2, "panic: x\n\ngoroutine 1"), Fail),
        (run(1, node), Fail),
        (run(1, traceback).leaves("child#1"), Fail),
        (run(1, traceback), Pass),
        (run(1, "broken pipe").leaves("child#1"), Pass),
        (run(0, "").ends(End::Killed(libc::SIGPIPE), ""), Fail),
    ] {
        check("closed-stdin", "", run, verdict, "");
    }
}

#[test]
fn last_words_that_meet_a_closed_pipe_are_lost() {
    let run = observe(&["write", "signal PIPE", "end killed PIPE"]);
    check("last-words", "", run, Fail, "never showed");
}

#[test]
fn failing_clearly_takes_a_message() {
    let run = |said| observe(&["write"]).ends(End::Exit(1), said);
    check("banner", "hello", run("hello"), Fail, "did not say why");
    check("banner", "hello", run("not JSON"), Pass, "with a message");
}

#[test]
fn an_unfinished_child_names_what_stopped_it() {
    for (run, verdict, words) in [
        (observe(&["eof", "end killed"]), Fail, "SIGKILL"),
        (observe(&["eof"]), Fail, "SIGKILL"),
        (observe(&["end killed PIPE"]), Fail, "closed a pipe"),
        (observe(&["eof", "sleep 100ms"]).leaves("child#1"), Pass, ""),
        (
            observe(&[]).leaves("child#1"),
            Inconclusive,
            "nothing stopped",
        ),
    ] {
        check("slow-flush", "", run, verdict, words);
    }
}

#[test]
fn a_grace_that_the_machine_used_up_is_not_held_against_the_driver() {
    for (work, signalled_at, verdict) in [
        (["wait idle", "sleep 100ms"], 5, Fail),
        (["wait idle", "sleep 100ms"], 2000, Inconclusive),
        (["wait idle", "flood stderr"], 2000, Inconclusive),
        (["wait idle", "sleep 5s"], 2000, Fail),
        (["flood stderr", "blocked stderr"], 2000, Fail),
        (["request ping", "reply ping"], 2000, Fail),
    ] {
        let mut run = observe(&[work[0], work[1], "signal TERM", "end killed TERM"]);
        for (index, entry) in run.events.iter_mut().enumerate() {
            let time = if index < 3 { 0 } else { signalled_at };
            entry.fields.insert("unix_ms".to_owned(), time.into());
        }
        check("slow-flush", "", run, verdict, "");
    }
}

#[test]
fn what_cannot_be_seen_is_no_pass() {
    let (mut broken, mut blind) = (observe(&["hang"]), observe(&["hang"]));
    broken.inconclusive = Some("child#1 broke".to_owned());
    blind.leaks = None;
    check("silent", "", broken, Inconclusive, "broke");
    check("silent", "", blind, Inconclusive, "cannot be seen");

    let (mut no_meter, killed_early) =
        (observe(&["flood"]), observe(&["flood", "end killed TERM"]));
    (no_meter.peak_memory, no_meter.written) = (None, 192 * MIB);
    check("endless-line", "", no_meter, Inconclusive, "cannot be");
    check("flood-at-start", "", killed_early, Inconclusive, "never");
}

#[test]
fn a_buffer_is_told_from_garbage_and_a_limit_from_a_clock() {
    for (grew, took, said, last, verdict) in [
        (200, 192, "", "end exit 1", Fail),
        (60, 192, "", "end exit 1", Pass),
        (130, 16, "line too long", "end killed TERM", Pass),
        (64, 64, "line too long", "end killed TERM", Pass),
        (64, 64, "timed out", "blocked stdout", Pass),
        (64, 64, "timed out", "end killed TERM", Fail),
        (64, 64, "", "end killed TERM", Fail),
        (10, 10, "timed out", "end killed TERM", Inconclusive),
    ] {
        let mut run = observe(&["flood", last]).ends(End::Clean, said);
        (run.peak_memory, run.written) = (Some((10 + grew) * MIB), took * MIB);
        check("endless-line", "", run, verdict, "");
    }
    let mut capped = observe(&["flood"]).ends(End::Killed(libc::SIGKILL), "");
    capped.hit_memory_cap = true;
    check("endless-line", "", capped, Fail, "at the memory cap");
}

#[test]
fn a_timeout_on_a_starved_machine_is_no_failure() {
    let late = |was_starved| Observation {
        was_starved,
        ..observe(&["hang"]).ends(End::Hang, "")
    };
    check("silent", "", late(false), Fail, "had not ended");
    check("silent", "", late(true), Inconclusive, "too slow");
}
