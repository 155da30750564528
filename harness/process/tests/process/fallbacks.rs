//! The other tests again, on a machine that has less.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use misfire_process::{End, Hang, Limits, Watch, run};

use crate::support::*;

/// Once is enough for these.
const SLOW: [&str; 4] = ["--skip", "cpu_time", "--skip", "ignores_term"];

/// Runs the tests that `filters` select.
#[track_caller]
fn assert_suite_passes(filters: &[&str], prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let mut command = Command::new(this_binary());
    let output = prepare(command.args(filters).args(SLOW)).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && !said.contains(" 0 passed"),
        "{said}"
    );
}

#[needs_rest]
#[test]
fn without_the_syscall_file() {
    let filters = ["rest::", "waits::a_sleep", "waits::a_shell", "waits::stdin"];
    assert_suite_passes(&filters, |command| {
        command.env("MISFIRE_WITHOUT", "syscall")
    });
}

#[needs_rest]
#[test]
fn without_the_children_file() {
    // A scan of every process is too slow to see between the ticks of a short timer.
    let filters = [
        "rest::",
        "ending::",
        "descendants::",
        "waits::a_tokio",
        "--skip",
        "a_short_timer",
        "--skip",
        "cross_a_terminal",
        "--skip",
        "wake_each_other",
    ];
    assert_suite_passes(&filters, |command| {
        command.env("MISFIRE_WITHOUT", "children")
    });
}

#[needs_rest]
#[test]
fn without_copies_of_descriptors() {
    assert_suite_passes(&["terminal"], |command| {
        command.env("MISFIRE_WITHOUT", "pidfd_getfd")
    });
}

#[needs_rest]
#[test]
fn without_sock_diag() {
    assert_suite_passes(&["tcp"], |command| {
        command.env("MISFIRE_WITHOUT", "sock_diag")
    });
}

#[test]
fn on_the_portable_back_end() {
    assert_suite_passes(&["running::", "ending::"], |command| {
        command.env("MISFIRE_BACKEND", "portable")
    });
}

#[test]
fn as_an_ordinary_user() {
    const NOBODY: u32 = 65534;
    fn as_nobody(command: &mut Command) -> &mut Command {
        command
            .uid(NOBODY)
            .gid(NOBODY)
            .current_dir("/")
            .env("TMPDIR", "/tmp")
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
    }
    if as_nobody(&mut Command::new(this_binary()))
        .arg("--list")
        .output()
        .is_err()
    {
        return eprintln!("skipped: we cannot become another user, so the other tests cover this");
    }
    assert_suite_passes(&["--skip", "fallbacks::"], as_nobody);
}

#[test]
fn the_portable_back_end_says_what_it_cannot_tell() {
    let mut launch = program(|| {
        let error = Watch::below(1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("MISFIRE_BACKEND"), "{error}");
        assert!(finish(&sh("")).leaks_judged);
        assert!(!finish(&sh("sleep 1000 &")).leaks_judged);
        let limits = Limits {
            total: Some(std::time::Duration::from_millis(100)),
            ..LIMITS
        };
        assert_eq!(
            run(&sh("kill -STOP $$"), &limits).unwrap().hang,
            Some(Hang::Timeout)
        );
    });
    let outcome = finish(launch.env("MISFIRE_BACKEND", "portable"));
    assert_eq!(outcome.end, End::Clean, "{}", outcome.stderr);
}
