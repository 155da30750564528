//! Nothing outlives a tree, however it ends.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use misfire_process::{Cancel, End, State, Tree};

use crate::support::*;

const STUBBORN: &str =
    "trap '' TERM INT HUP; sleep 1000 & echo pid $! pid $$; echo ready >&2; wait";

#[test]
fn dropping_a_tree_ends_it() {
    let scratch = tempfile::tempdir().unwrap();
    let tree = spawn_ready(sh(STUBBORN).scratch(&scratch));
    let mut pids = pids_in(&tree.stdout().text());
    let mut survivors: Vec<_> = tree
        .survivors()
        .unwrap()
        .iter()
        .map(|process| process.pid)
        .collect();
    pids.sort();
    survivors.sort();
    assert_eq!(survivors, pids);
    pids.push(tree.warden());
    drop(tree);
    assert_gone(&pids);
    assert!(!scratch.path().exists());
}

#[test]
fn leaks_are_found_wherever_they_hide() {
    needs_linux!();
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

#[test]
fn a_child_that_is_merely_late_is_no_leak_and_one_that_spins_is() {
    needs_linux!();
    for (background, patience, leaks) in [
        (
            "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done",
            BACKSTOP,
            0,
        ),
        (
            "while :; do :; done",
            std::time::Duration::from_millis(50),
            1,
        ),
    ] {
        let mut tree = Tree::spawn(&sh(&format!("({background}) &"))).unwrap();
        while tree.ended().is_none() {
            tree.pump(None).unwrap();
        }
        assert_eq!(tree.leaks(patience).unwrap().len(), leaks, "{background}");
    }
}

/// Every member holds stdout, so the end of that pipe proves that none is left.
#[test]
#[cfg(target_os = "linux")]
fn processes_that_keep_forking_are_all_ended() {
    use crate::sys;
    needs_linux!();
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

#[test]
fn a_scratch_folder_goes_whatever_it_holds() {
    let (scratch, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(outside.path().join("keep"), "").unwrap();
    symlink(&outside, scratch.path().join("link")).unwrap();
    fs::create_dir_all(scratch.path().join("d/".repeat(150))).unwrap();
    for index in 0..300 {
        fs::write(scratch.path().join(format!("d/file-{index}")), "").unwrap();
    }
    for (folder, mode) in [("d/d/d", 0o000), ("d", 0o500)] {
        fs::set_permissions(
            scratch.path().join(folder),
            fs::Permissions::from_mode(mode),
        )
        .unwrap();
    }
    finish(sh("").scratch(&scratch));
    assert!(!scratch.path().exists());
    assert!(outside.path().join("keep").exists());
}

/// A program that owns a stubborn tree with the scratch folder `$SCRATCH`, and names its pids.
fn own_a_tree() {
    let cancel = Cancel::on_interrupt().unwrap();
    let mut tree = spawn_ready(
        sh(STUBBORN)
            .scratch(std::env::var("SCRATCH").unwrap())
            .cancel(&cancel),
    );
    eprintln!(
        "{} pid {} ready",
        tree.stdout().text().trim(),
        tree.warden()
    );
    assert_eq!(tree.pump(None).unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(Cancel::interrupted_by(), Some(libc::SIGINT));
}

#[test]
fn nothing_outlives_a_parent_that_is_killed_or_interrupted() {
    program(own_a_tree);
    for (signal, whole_group) in [
        (libc::SIGKILL, false),
        (libc::SIGKILL, true),
        (libc::SIGINT, true),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        // No warden of ours is around it, which would clean up in its stead.
        let mut command = Command::new(this_binary());
        command
            .args(own_arguments())
            .env(IS_PROGRAM, "1")
            .env("SCRATCH", scratch.path());
        // SAFETY: signal is async-signal-safe. A shell's background job inherits SIGINT ignored.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut parent = command
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(parent.stderr.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let pids = pids_in(&line);
        assert_eq!(pids.len(), 3, "{line}");

        kill(
            signal,
            i64::from(parent.id()) * if whole_group { -1 } else { 1 },
        );
        assert_eq!(parent.wait().unwrap().success(), signal == libc::SIGINT);
        eventually(|| !pids.iter().any(|&pid| is_alive(pid)));
        assert!(!scratch.path().exists());
    }
}

#[test]
fn an_inner_warden_gets_to_clean_up() {
    needs_linux!();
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

#[test]
fn a_stopped_warden_still_ends_its_tree() {
    let mut tree = spawn_ready(&sh(STUBBORN));
    kill(libc::SIGSTOP, tree.warden().into());
    tree.end().unwrap();
    assert_gone(&pids_in(&tree.stdout().text()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_warden_takes_the_root_along_and_is_an_error() {
    let scratch = tempfile::tempdir().unwrap();
    let mut tree = spawn_ready(sh("echo ready >&2; exec sleep 1000").scratch(&scratch));
    kill(libc::SIGKILL, tree.warden().into());
    assert!(tree.end().unwrap_err().to_string().contains("was killed"));
    eventually(|| !is_alive(tree.root()));
    assert!(!scratch.path().exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_fork_that_keeps_the_lifeline_does_not_keep_the_tree() {
    needs_linux!();
    let launch = program(|| {
        let tree = spawn_ready(&sh(STUBBORN));
        crate::sys::fork(crate::sys::pause);
        eprintln!("{} ready", tree.stdout().text().trim());
        block()
    });
    let tree = spawn_ready(&launch);
    kill(libc::SIGKILL, tree.root().into());
    eventually(|| !pids_in(&tree.stderr().text()).into_iter().any(is_alive));
}
