//! Running shell scripts, and parts of this test binary, as programs.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use misfire_macros::needs_rest;
use misfire_process::{
    Backend, Backoff, End, Event, Launch, Limits, Look, Outcome, Rest, Tree, Watch, run,
};

/// Nothing should take this long. It only turns a hang into a failure.
pub const BACKSTOP: Duration = Duration::from_secs(120);
pub const LIMITS: Limits = Limits {
    total: Some(BACKSTOP),
    quiet: None,
    deadlock: true,
};
pub const IS_PROGRAM: &str = "MISFIRE_TEST_IS_PROGRAM";
/// The exit code of a [`program`] that ran to its end. libtest exits with 0 if it runs no test.
pub const COMPLETED: i32 = 42;

pub fn sh(script: &str) -> Launch {
    let mut launch = Launch::new("sh");
    launch.args(["-c", script]);
    launch
}

pub fn finish(launch: &Launch) -> Outcome {
    run(launch, &LIMITS).unwrap()
}

/// On Linux the link works even for a user who may not enter the target folder.
pub fn this_binary() -> PathBuf {
    if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe().unwrap()
    }
}

/// A launch of the calling test alone, in which this call runs `main` and exits.
pub fn program(main: impl FnOnce()) -> Launch {
    if std::env::var_os(IS_PROGRAM).is_some() {
        main();
        std::process::exit(COMPLETED);
    }
    let mut launch = Launch::new(this_binary());
    launch.args(own_arguments()).env(IS_PROGRAM, "1");
    launch
}

/// Runs a [`program`] that makes its own assertions.
#[track_caller]
pub fn assert_completes(launch: &Launch) {
    let Outcome {
        end, hang, stderr, ..
    } = finish(launch);
    assert_eq!(end, End::Exit(COMPLETED), "{hang:?} {stderr}");
}

/// The arguments that run the calling test alone. With more threads, libtest keeps a timer.
pub fn own_arguments() -> [String; 5] {
    [
        "--exact",
        std::thread::current().name().unwrap(),
        "--test-threads=1",
        "--nocapture",
        "--include-ignored",
    ]
    .map(String::from)
}

pub fn ready() {
    eprintln!("ready");
}

pub fn block() -> ! {
    loop {
        std::thread::park();
    }
}

/// Spawns a program, and pumps until it has printed `ready` on stderr.
pub fn spawn_ready(launch: &Launch) -> Tree {
    let mut tree = Tree::spawn(launch).unwrap();
    while !tree.stderr().text().contains("ready\n") {
        assert_eq!(
            tree.pump(BACKSTOP).unwrap(),
            Event::Output,
            "{}",
            tree.stderr()
        );
    }
    tree
}

pub fn rest_of(tree: &mut Tree) -> Rest {
    let mut watch = tree.watch().unwrap();
    await_rest(&mut watch, |pause| {
        let event = tree.pump(pause).unwrap();
        assert!(
            !matches!(event, Event::Ended(_)),
            "{event:?}: {}",
            tree.stderr()
        );
    })
}

pub fn await_rest(watch: &mut Watch, mut pause: impl FnMut(Duration)) -> Rest {
    let started = Instant::now();
    let mut backoff = Backoff::new();
    loop {
        match watch.look().unwrap() {
            Look::Rest(rest) => return rest,
            Look::Busy(busy) => assert!(started.elapsed() < BACKSTOP, "no rest: {busy}"),
        }
        pause(backoff.next_pause());
    }
}

/// Polls for a change in another process that sends no notification.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    let mut backoff = Backoff::new();
    while !holds() {
        assert!(
            started.elapsed() < BACKSTOP,
            "the condition never became true"
        );
        backoff.pause();
    }
}

/// Whether a process is running or stopped.
pub fn is_alive(pid: u32) -> bool {
    if cfg!(target_os = "linux") {
        return !misfire_process::internal::has_ended(pid);
    }
    let state = finish(&sh(&format!("ps -o stat= -p {pid}"))).stdout.text();
    !state.trim().is_empty() && !state.contains('Z')
}

/// Checks that processes of an ended tree are gone. Only the Linux back end can wait for that.
#[track_caller]
pub fn assert_gone(pids: &[u32]) {
    assert!(!pids.is_empty());
    if Backend::current() != Backend::Linux {
        eventually(|| !pids.iter().any(|&pid| is_alive(pid)));
    }
    assert_eq!(pids.iter().find(|&&pid| is_alive(pid)), None);
}

/// The numbers in a program's output that follow the word `pid`. There must be at least one.
#[track_caller]
pub fn pids_in(output: &str) -> Vec<u32> {
    let parse = |rest: &str| rest.split_whitespace().next().unwrap().parse().unwrap();
    let pids: Vec<_> = output.split("pid ").skip(1).map(parse).collect();
    assert!(!pids.is_empty(), "no pid in {output:?}");
    pids
}

/// Signals a process that the calling test started.
pub fn kill(signal: i32, pid: u32) {
    misfire_process::internal::kill(pid, signal).unwrap();
}
