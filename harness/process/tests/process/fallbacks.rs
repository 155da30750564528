//! The other tests again, with a kernel feature or a privilege missing.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use misfire_process::{Hang, Limits, Watch, run};

use crate::support::*;
use crate::sys;

/// These are slow, and do not depend on a fallback.
const SLOW: [&str; 2] = ["cpu_time", "ignores_term"];

/// Runs the tests that match one of `filters` and none of `skipped`. Each filter must match.
#[track_caller]
fn assert_suite_passes(command: &mut Command, filters: &[&str], skipped: &[&str]) {
    let skipped = skipped.iter().chain(&SLOW);
    command
        .args(filters)
        .args(skipped.flat_map(|name| ["--skip", name]));
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{stdout}");
    for filter in filters {
        let passed = |line: &str| line.contains(filter) && line.ends_with("... ok");
        assert!(stdout.lines().any(passed), "no `{filter}` in {stdout}");
    }
}

fn suite_with(variable: &str, value: &str) -> Command {
    let mut command = Command::new(this_binary());
    command.env(variable, value);
    command
}

fn suite_without(feature: &str) -> Command {
    suite_with("MISFIRE_WITHOUT", feature)
}

#[needs_rest]
#[test]
fn without_the_syscall_file() {
    let filters = ["rest::", "waits::a_sleep", "waits::a_shell", "waits::stdin"];
    assert_suite_passes(&mut suite_without("syscall"), &filters, &[]);
}

#[needs_rest]
#[test]
fn without_the_children_file() {
    let filters = ["rest::", "ending::", "descendants::", "waits::a_tokio"];
    // A scan of every process is too slow for a short timer, and for tests that look very often.
    let skipped = [
        "a_short_timer",
        "cross_a_terminal",
        "wake_each_other",
        "many_watches",
        "earlier_looks",
    ];
    assert_suite_passes(&mut suite_without("children"), &filters, &skipped);
}

#[needs_rest]
#[test]
fn without_copies_of_descriptors() {
    let filters = ["terminal", "a_socket_timeout", "a_tcp_listener"];
    assert_suite_passes(&mut suite_without("pidfd_getfd"), &filters, &[]);
}

#[needs_rest]
#[test]
fn without_schedstat() {
    assert_suite_passes(&mut suite_without("schedstat"), &["rest::"], &[]);
}

#[needs_rest]
#[test]
fn without_sock_diag() {
    assert_suite_passes(
        &mut suite_without("sock_diag"),
        &["tcp", "datagram", "a_unix_listener"],
        &[],
    );
}

#[needs_rest]
#[test]
fn a_kernel_that_cannot_show_rest_gets_the_portable_back_end() {
    let mut launch = program(|| {
        let error = Watch::below(1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("where a thread is"), "{error}");
        assert!(!finish(&sh("sleep 1000 &")).leaks_judged);
    });
    assert_completes(launch.env("MISFIRE_WITHOUT", "syscall,wchan"));
}

#[test]
fn on_the_portable_back_end() {
    let mut suite = suite_with("MISFIRE_BACKEND", "portable");
    assert_suite_passes(&mut suite, &["running::", "ending::"], &[]);
}

#[test]
fn as_an_ordinary_user() {
    let mut suite = suite_with("TMPDIR", "/tmp");
    suite
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .current_dir("/");
    if sys::is_root() {
        suite.uid(sys::NOBODY).gid(sys::NOBODY);
    }
    // A kernel may allow io_uring for root only.
    assert_suite_passes(&mut suite, &["::"], &["fallbacks::", "io_uring"]);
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
    assert_completes(launch.env("MISFIRE_BACKEND", "portable"));
}
