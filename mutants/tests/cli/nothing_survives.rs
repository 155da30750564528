//! However a test or `prove` ends, no process and no temporary file is left.

use std::io::Read;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use crate::support::{Project, Ran, sees_rest};

/// Its test leaves a temporary file and a child that ignores SIGTERM. The child holds a socket of
/// ours, whose end shows that it is gone.
fn leaky(reverted: &str) -> (Project, UnixListener) {
    let project = Project::guarded("");
    let socket = project.outside("socket");
    // Only the Linux back end can follow a child out of its process group.
    let detach = if sees_rest() { ".process_group(0)" } else { "" };
    let lib = format!(
        r#"#![allow(unused)]
        use std::os::{{fd::OwnedFd, unix::{{net::UnixStream, process::CommandExt}}}};
        extern "C" {{ fn signal(signal: i32, action: usize) -> usize; }}
        #[test] fn leaks() {{
            let held = misfire_points::guard!("g");
            unsafe {{ signal(15, 1) }};
            std::fs::write(std::env::temp_dir().join("litter"), "").unwrap();
            let mut socket = UnixStream::connect({socket:?}).unwrap();
            let output = OwnedFd::from(socket.try_clone().unwrap());
            std::process::Command::new("sleep").arg("600").stdout(output){detach}.spawn().unwrap();
            std::io::Write::write_all(&mut socket, &[held as u8]).unwrap();
            if !held {{ {reverted} }}
        }}"#
    );
    project.write("src/lib.rs", lib);
    (project, UnixListener::bind(socket).unwrap())
}

/// The next run's socket, and whether its guard held.
fn next_run(listener: &UnixListener) -> (UnixStream, bool) {
    let (mut stream, _) = listener.accept().unwrap();
    let mut held = [0];
    stream.read_exact(&mut held).unwrap();
    (stream, held == [1])
}

#[track_caller]
fn assert_gone(mut stream: UnixStream) {
    // On macOS this fails once the other end is closed, and then the read does not wait.
    let _ = stream.set_read_timeout(Some(Duration::from_secs(60)));
    assert_eq!(stream.read(&mut [0]).expect("a process survived"), 0);
}

#[test]
fn a_leak_is_ended_and_noted() {
    let (project, listener) = leaky("panic!()");
    let ran = project.misfire(&["prove", "--runs", "1"]).exits(0);
    if sees_rest() {
        ran.says("leaks left processes running");
    }
    for _ in ["intact", "reverted", "control"] {
        assert_gone(next_run(&listener).0);
    }
    assert!(
        project.temporary_files().is_empty(),
        "{:?}",
        project.temporary_files()
    );
}

fn signal_during_a_revert(signal: i32) -> (Project, Ran) {
    let (project, listener) = leaky("std::thread::sleep(std::time::Duration::from_secs(600))");
    Ran::of(project.command("cargo").arg("generate-lockfile")).exits(0);
    let before = project.snapshot();
    let mut command = project.misfire_command(&["prove", "--runs", "1", "--timeout", "10m"]);
    command
        .process_group(0)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let prove = command.spawn().unwrap();
    let group = prove.id() as i32;
    let socket = project.outside("socket");
    let waiter = std::thread::spawn(move || {
        let output = prove.wait_with_output().unwrap();
        // Should it end before its test has run, this fails the `accept` below instead of hanging it.
        drop(UnixStream::connect(socket));
        output
    });
    let (stream, _) = std::iter::repeat_with(|| next_run(&listener))
        .find(|(_, held)| !held)
        .unwrap();

    // SAFETY: the group is that of our own child, which is waiting for its test.
    assert_eq!(unsafe { libc::killpg(group, signal) }, 0);
    let ran = waiter.join().unwrap().into();
    assert_gone(stream);
    assert_eq!(project.snapshot(), before);
    (project, ran)
}

#[test]
fn ctrl_c_leaves_nothing() {
    let (project, ran) = signal_during_a_revert(libc::SIGINT);
    ran.exits(130).says("interrupted");
    assert!(
        project.temporary_files().is_empty(),
        "{:?}",
        project.temporary_files()
    );
}

#[test]
fn sigkill_leaves_no_process() {
    assert_eq!(signal_during_a_revert(libc::SIGKILL).1.code, None);
}
