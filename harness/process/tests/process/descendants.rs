//! What needs the Linux back end, where the warden adopts every orphan.

use std::os::fd::AsRawFd;
use std::time::Duration;

use misfire_process::internal::{open_pipe, writer_has_closed};
use misfire_process::{End, Event, State, Tree};

use crate::ending::{STUBBORN, own_a_tree};
use crate::support::*;
use crate::sys;

const MIB: u64 = 1 << 20;

#[needs_rest]
#[test]
fn leaks_are_found_in_other_sessions_and_when_stopped() {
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
fn a_slow_child_is_not_a_leak_but_one_that_spins_is() {
    for (background, timeout, leaks) in [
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
        assert_eq!(tree.leaks(timeout).unwrap().len(), leaks, "{background}");
    }
}

/// Every process holds stdout, so that pipe closes only when none is left.
#[needs_rest]
#[test]
fn processes_that_keep_forking_are_all_ended() {
    let launch = program(|| {
        // Each chain forks and exits, in a new session each time. The bound keeps even a broken
        // warden from filling the machine's process table.
        for _ in 0..8 {
            sys::fork(|| sys::fork_repeatedly(200));
        }
        ready();
        block()
    });
    let mut tree = spawn_ready(&launch);
    let pipe = open_pipe(tree.root(), 1).unwrap();
    tree.end().unwrap();
    assert!(writer_has_closed(pipe.as_raw_fd()));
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
            kill(libc::SIGSTOP, pids[2]);
        }
        tree.end().unwrap();
        assert_gone(&pids);
        assert!(!scratch.path().exists());
    }
}

#[needs_rest]
#[test]
fn a_tree_ends_with_its_parent_even_if_a_fork_holds_the_wardens_socket() {
    let launch = program(|| {
        let tree = spawn_ready(&sh(STUBBORN));
        sys::fork(sys::pause);
        eprintln!("{} ready", tree.stdout().text().trim());
        block()
    });
    let tree = spawn_ready(&launch);
    let pids = pids_in(&tree.stderr().text());
    assert_eq!(pids.iter().filter(|&&pid| is_alive(pid)).count(), 2);
    kill(libc::SIGKILL, tree.root());
    eventually(|| !pids.iter().any(|&pid| is_alive(pid)));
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
        ready();
        block()
    });
    let mut tree = spawn_ready(launch.memory_cap(80 * MIB));
    // Samples are at most 50 ms apart, so a longer pump takes one that includes all the forks.
    while tree.pump(Duration::from_millis(60)).unwrap() != Event::TimedOut {}
    let peak = tree.peak_memory();
    assert!(peak > Some(30 * MIB) && !tree.memory_cap_hit(), "{peak:?}");
}

/// A warden inside the tree gets SIGTERM first. This process only has a warden's name.
#[needs_rest]
#[test]
fn an_inner_warden_that_ignores_term_is_killed() {
    let script = "trap '' TERM; printf misfire-warden >/proc/$$/comm; echo ready >&2; sleep 1000";
    let mut tree = spawn_ready(&sh(script));
    tree.end().unwrap();
    assert_eq!(tree.ended(), Some(End::Killed(libc::SIGKILL)));
}
