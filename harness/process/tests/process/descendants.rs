//! What only a warden that sees every descendant can do.

use std::thread;
use std::time::Duration;

use misfire_process::{End, State, Tree};

use crate::ending::{STUBBORN, own_a_tree};
use crate::support::*;
use crate::sys;

const MIB: u64 = 1 << 20;

#[needs_rest]
#[test]
fn leaks_are_found_wherever_they_hide() {
    let outcome = finish(&sh(
        "(env -i setsid sleep 1000 & echo pid $!); sh -c 'kill -STOP $$' & echo pid $!",
    ));
    let pids = pids_in(&outcome.stdout.text());
    let leak = |pid| outcome.leaks.iter().find(|leak| leak.pid == pid).unwrap();
    assert_eq!(
        (outcome.end, outcome.leaks.len(), outcome.leaks_judged),
        (End::Clean, 2, true)
    );
    assert_eq!(
        (leak(pids[0]).state, leak(pids[1]).state),
        (State::Running, State::Stopped)
    );
    assert_gone(&pids);
}

#[needs_rest]
#[test]
fn a_child_that_is_merely_late_is_no_leak_and_one_that_spins_is() {
    for (background, patience, leaks) in [
        (
            "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done",
            BACKSTOP,
            0,
        ),
        ("while :; do :; done", Duration::from_millis(50), 1),
    ] {
        let mut tree = Tree::spawn(&sh(&format!("({background}) &"))).unwrap();
        while tree.ended().is_none() {
            tree.pump(None).unwrap();
        }
        assert_eq!(tree.leaks(patience).unwrap().len(), leaks, "{background}");
    }
}

/// Every member holds stdout, so the end of that pipe proves that none is left.
#[needs_rest]
#[test]
fn processes_that_keep_forking_are_all_ended() {
    let launch = program(|| {
        // Each line forks and exits, in a new session each time. The bound keeps even a broken
        // warden from filling the machine's process table.
        for _ in 0..8 {
            sys::fork(|| sys::hop(200));
        }
        ready();
        block()
    });
    let mut tree = spawn_ready(&launch);
    let pipe = sys::reopen(&format!("/proc/{}/fd/1", tree.root()));
    tree.end().unwrap();
    assert!(sys::is_hung_up(&pipe));
}

#[needs_rest]
#[test]
fn an_inner_warden_gets_to_clean_up() {
    let mut launch = program(own_a_tree);
    for stop_it in [false, true] {
        let scratch = tempfile::tempdir().unwrap();
        let mut tree = spawn_ready(launch.env("SCRATCH", scratch.path()));
        let pids = pids_in(&tree.stderr().text());
        if stop_it {
            kill(libc::SIGSTOP, pids[2].into());
        }
        tree.end().unwrap();
        assert_gone(&pids);
        assert!(!scratch.path().exists());
    }
}

#[needs_rest]
#[test]
fn a_fork_that_keeps_the_lifeline_does_not_keep_the_tree() {
    let launch = program(|| {
        let tree = spawn_ready(&sh(STUBBORN));
        sys::fork(sys::pause);
        eprintln!("{} ready", tree.stdout().text().trim());
        block()
    });
    let tree = spawn_ready(&launch);
    kill(libc::SIGKILL, tree.root().into());
    eventually(|| !pids_in(&tree.stderr().text()).into_iter().any(is_alive));
}

#[needs_rest]
#[test]
fn the_memory_cap_holds_for_the_sum_of_a_tree() {
    // Each `tail` holds its one endless line: under the cap alone, over it together.
    let hog = "{ head -c 24000000 /dev/zero; sleep 1000; } | tail -n 1";
    let outcome = finish(sh(&format!("{hog} & {hog} & {hog}")).memory_cap(48 * MIB));
    assert_eq!(
        (outcome.end, outcome.memory_cap_hit),
        (End::Killed(libc::SIGKILL), true)
    );
    assert!(outcome.peak_memory > Some(48 * MIB));
}

#[needs_rest]
#[test]
fn memory_shared_by_forks_counts_once() {
    let mut launch = program(|| {
        std::hint::black_box(vec![1u8; 32 << 20].leak());
        for _ in 0..4 {
            sys::fork(sys::pause);
        }
        // Time for many samples. A slow machine makes the test weaker, never wrong.
        thread::sleep(Duration::from_millis(100));
    });
    let outcome = finish(launch.memory_cap(80 * MIB));
    assert_eq!(
        (outcome.end, outcome.memory_cap_hit),
        (End::Clean, false),
        "{:?}",
        outcome.peak_memory
    );
}

/// A warden within the tree is asked first. This one only has the name, and does not listen.
#[needs_rest]
#[test]
fn an_inner_warden_that_ignores_term_is_killed() {
    let script = "trap '' TERM; printf misfire-warden >/proc/$$/comm; echo ready >&2; sleep 1000";
    let mut tree = spawn_ready(&sh(script));
    tree.end().unwrap();
    assert_eq!(tree.ended(), Some(End::Killed(libc::SIGKILL)));
}
