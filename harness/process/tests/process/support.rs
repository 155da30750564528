//! Running shell scripts, and parts of this test binary, as programs.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use misfire_macros::needs_rest;
use misfire_process::{
    Backend, Backoff, Event, Launch, Limits, Look, Outcome, Rest, Tree, Watch, run,
};

/// Nothing should take this long. It only turns a hang of ours into a failure.
pub const BACKSTOP: Duration = Duration::from_secs(120);
pub const LIMITS: Limits = Limits {
    total: Some(BACKSTOP),
    quiet: None,
    deadlock: true,
};
pub const IS_PROGRAM: &str = "MISFIRE_TEST_IS_PROGRAM";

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
        std::process::exit(0);
    }
    let mut launch = Launch::new(this_binary());
    launch.args(own_arguments()).env(IS_PROGRAM, "1");
    launch
}

/// The arguments that run the calling test alone. With more threads, libtest keeps a timer.
pub fn own_arguments() -> [String; 4] {
    [
        "--exact",
        std::thread::current().name().unwrap(),
        "--test-threads=1",
        "--nocapture",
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

/// Spawns a program, and pumps until it has said `ready` on stderr.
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

/// For what another process does with no way to tell us.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    let mut backoff = Backoff::new();
    while !holds() {
        assert!(started.elapsed() < BACKSTOP, "it never came true");
        backoff.pause();
    }
}

/// Whether a process is running or stopped.
pub fn is_alive(pid: u32) -> bool {
    if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        return stat.is_ok_and(|stat| !stat.contains(") Z "));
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

/// The numbers in a program's output that follow the word `pid`.
pub fn pids_in(output: &str) -> Vec<u32> {
    output
        .split("pid ")
        .skip(1)
        .map(|rest| rest.split_whitespace().next().unwrap().parse().unwrap())
        .collect()
}

/// Signals a process, or with a minus a group, that the calling test started.
pub fn kill(signal: i32, target: i64) {
    // SAFETY: kill takes numbers.
    assert_eq!(unsafe { libc::kill(target.try_into().unwrap(), signal) }, 0);
}
