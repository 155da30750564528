use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_process::End;

use super::{Case, judge};
use crate::scenario::seen::Seen;
use crate::scenario::{Catalog, Verdict, Verdict::*};

const MIB: u64 = 1 << 20;

/// A run in which the driver exits 0 and says nothing, and the child starts and does these things.
fn run(events: &[&str]) -> Seen {
    let entry = |words: &&str| {
        let (event, detail) = words.split_once(' ').unwrap_or((words, ""));
        Entry::new("child#1", event, detail)
    };
    Seen {
        end: End::Clean,
        is_deadlock: false,
        timeout: Duration::from_secs(30),
        stdout: String::new(),
        stderr: String::new(),
        events: ["start"].iter().chain(events).map(entry).collect(),
        was_launched: true,
        has_fired: true,
        leaks: Some(Vec::new()),
        breakage: None,
        hit_memory_cap: false,
        was_cut_short: false,
        was_starved: false,
        peak_memory: Some(10 * MIB),
        written: 0,
    }
}

impl Seen {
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

/// Judges a built-in scenario's form for no protocol, after a control that printed `usual`.
#[track_caller]
fn check(name: &str, usual: &str, seen: Seen, verdict: Verdict, words: &str) {
    let catalog = Catalog::load(&[]).unwrap();
    let scenario = catalog.find(name).unwrap();
    let ruling = judge(&Case {
        expect: &scenario.expect,
        fault: &scenario.form(None).fault,
        has_rules: true,
        seen: &seen,
        usual: Some(&run(&[]).ends(End::Clean, usual)),
    });
    let is_right = ruling.0 == verdict && ruling.1.contains(words);
    assert!(is_right, "{ruling:?} for {seen:?}");
}

#[test]
fn an_error_with_exit_0_must_be_the_drivers_own_and_new() {
    for (usual, said, verdict) in [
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
        let seen = run(&["end crash SEGV"]).ends(End::Clean, said);
        check("crash", usual, seen, verdict, "");
    }
    let passed_through = run(&[r#"write stderr "fatal error\n""#, "end exit 1"]);
    let seen = passed_through.ends(End::Clean, "fatal error\n");
    check("early-exit", "", seen, Fail, "printed no error");
}

#[test]
fn a_warning_is_no_error_but_an_error_spoils_an_exit_0() {
    let seen = |said| run(&["orphan"]).ends(End::Clean, said);
    check("pipe-holder", "", seen("warning: drain error"), Pass, "");
    check(
        "pipe-holder",
        "",
        seen("error: timed out"),
        Fail,
        "reported",
    );
}

#[test]
fn runtimes_crash_with_exit_codes() {
    let traceback = "Traceback (most recent call last):\nBrokenPipeError";
    let node = "throw er; // Unhandled 'error' event";
    let seen = |code, said| run(&["close stdin"]).ends(End::Exit(code), said);
    for (seen, verdict) in [
        (seen(101, "thread 'main' panicked at a.rs"), Fail),
        (seen(2, "panic: x\n\ngoroutine 1"), Fail),
        (seen(1, node), Fail),
        (seen(1, traceback).leaves("child#1"), Fail),
        (seen(1, traceback), Pass),
        (seen(1, "broken pipe").leaves("child#1"), Pass),
        (seen(0, "").ends(End::Killed(libc::SIGPIPE), ""), Fail),
    ] {
        check("closed-stdin", "", seen, verdict, "");
    }
}

#[test]
fn last_words_that_meet_a_closed_pipe_are_lost() {
    let seen = run(&["write", "signal PIPE", "end killed PIPE"]);
    check("last-words", "", seen, Fail, "never showed");
}

#[test]
fn failing_clearly_takes_a_message() {
    let seen = |said| run(&["write"]).ends(End::Exit(1), said);
    check("banner", "hello", seen("hello"), Fail, "did not say why");
    check("banner", "hello", seen("not JSON"), Pass, "with a message");
}

#[test]
fn an_unfinished_child_names_what_stopped_it() {
    for (seen, verdict, words) in [
        (run(&["eof", "end killed"]), Fail, "SIGKILL"),
        (run(&["eof"]), Fail, "SIGKILL"),
        (run(&["end killed PIPE"]), Fail, "closed a pipe"),
        (run(&["eof", "sleep 100ms"]).leaves("child#1"), Pass, ""),
        (run(&[]).leaves("child#1"), Inconclusive, "nothing stopped"),
    ] {
        check("slow-flush", "", seen, verdict, words);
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
        let mut seen = run(&[work[0], work[1], "signal TERM", "end killed TERM"]);
        for (index, entry) in seen.events.iter_mut().enumerate() {
            let time = if index < 3 { 0 } else { signalled_at };
            entry.fields.insert("unix_ms".to_owned(), time.into());
        }
        check("slow-flush", "", seen, verdict, "");
    }
}

#[test]
fn what_cannot_be_seen_is_no_pass() {
    let (mut broken, mut blind) = (run(&["hang"]), run(&["hang"]));
    broken.breakage = Some("child#1 broke".to_owned());
    blind.leaks = None;
    check("silent", "", broken, Inconclusive, "broke");
    check("silent", "", blind, Inconclusive, "cannot be seen");

    let (mut no_meter, killed_early) = (run(&["flood"]), run(&["flood", "end killed TERM"]));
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
        let mut seen = run(&["flood", last]).ends(End::Clean, said);
        (seen.peak_memory, seen.written) = (Some((10 + grew) * MIB), took * MIB);
        check("endless-line", "", seen, verdict, "");
    }
    let mut capped = run(&["flood"]).ends(End::Killed(libc::SIGKILL), "");
    capped.hit_memory_cap = true;
    check("endless-line", "", capped, Fail, "at the cap");
}

#[test]
fn a_timeout_on_a_starved_machine_is_no_failure() {
    let late = |was_starved| Seen {
        was_starved,
        ..run(&["hang"]).ends(End::Hang, "")
    };
    check("silent", "", late(false), Fail, "had not ended");
    check("silent", "", late(true), Inconclusive, "too slow");
}
