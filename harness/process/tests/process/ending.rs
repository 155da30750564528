//! Nothing outlives a tree, however it ends.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use misfire_process::Cancel;
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;

use crate::support::*;

/// Two processes that ignore every interrupt.
pub const STUBBORN: &str =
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
fn a_scratch_folder_is_removed_whatever_it_contains() {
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

/// A program that owns a `STUBBORN` tree with the scratch folder `$SCRATCH`, and prints its pids.
pub fn own_a_tree() {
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
        (Signal::SIGKILL, false),
        (Signal::SIGKILL, true),
        (Signal::SIGINT, true),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        // It must not run below a warden, which would clean up for it.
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

        let target = parent.id().cast_signed() * if whole_group { -1 } else { 1 };
        signal::kill(Pid::from_raw(target), signal).unwrap();
        let expected = (signal == Signal::SIGINT).then_some(COMPLETED);
        assert_eq!(parent.wait().unwrap().code(), expected);
        eventually(|| !pids.iter().any(|&pid| is_alive(pid)));
        assert!(!scratch.path().exists());
    }
}

#[test]
fn a_stopped_warden_still_ends_its_tree() {
    let mut tree = spawn_ready(&sh(STUBBORN));
    kill(libc::SIGSTOP, tree.warden());
    tree.end().unwrap();
    assert_gone(&pids_in(&tree.stdout().text()));
}

#[test]
#[cfg(target_os = "linux")]
fn killing_the_warden_kills_the_root_and_is_an_error() {
    let scratch = tempfile::tempdir().unwrap();
    let mut tree = spawn_ready(sh("echo ready >&2; exec sleep 1000").scratch(&scratch));
    kill(libc::SIGKILL, tree.warden());
    assert!(tree.end().unwrap_err().to_string().contains("was killed"));
    eventually(|| !is_alive(tree.root()));
    assert!(!scratch.path().exists());
}
