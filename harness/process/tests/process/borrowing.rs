//! Where `pidfd_getfd` is forbidden, a process can lend its descriptors to its watcher.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use misfire_process::internal::{can_copy_descriptors, lend_descriptors};
use misfire_process::{Kind, Look, Watch};

use crate::support::*;
use crate::sys;

/// Runs `watcher` without `pidfd_getfd`. Its child runs `body`, with a lender if `lends`.
///
/// The watcher also gets the socket to the lender, and the child.
fn watch_child(lends: bool, body: fn(), watcher: fn(&mut Watch, UnixStream, &mut Child)) {
    let mut launch = program(|| {
        if env::var_os("IS_CHILD").is_some() {
            let socket = std::io::stdin().as_fd().try_clone_to_owned().unwrap();
            thread::spawn(move || {
                let tid = Watch::current_thread().to_ne_bytes();
                std::io::stderr().write_all(&tid).unwrap();
                if lends {
                    lend_descriptors(socket.into());
                }
                block()
            });
            return body();
        }
        assert!(!can_copy_descriptors());
        let (socket, child_end) = UnixStream::pair().unwrap();
        let mut command = Command::new(this_binary());
        command.args(own_arguments()).env("IS_CHILD", "1");
        command
            .stdin(OwnedFd::from(child_end))
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut tid = [0; 4];
        child.stderr.as_mut().unwrap().read_exact(&mut tid).unwrap();
        let mut watch = Watch::from(child.id()).unwrap();
        watcher(
            watch.ignore_thread(u32::from_ne_bytes(tid)),
            socket,
            &mut child,
        );
        child.kill().and_then(|()| child.wait()).unwrap();
    });
    assert_completes(launch.env("MISFIRE_WITHOUT", "pidfd_getfd"));
}

#[needs_rest]
#[test]
fn a_lent_socket_shows_its_timeout() {
    let body = || {
        let mut ends = UnixStream::pair().unwrap();
        ends.0.set_read_timeout(Some(BACKSTOP)).unwrap();
        ends.0.read_exact(&mut [0]).unwrap();
    };
    watch_child(true, body, |watch, socket, child| {
        let first_kind = |watch: &mut Watch| {
            let rest = await_rest(watch, thread::sleep);
            rest.waits().iter().map(|wait| wait.kind).min()
        };
        assert_eq!(first_kind(watch), Some(Kind::Unknown));
        watch.borrow_descriptors(child.id(), socket);
        // A reply that is late on a loaded machine gives `Unknown` again.
        eventually(|| first_kind(watch) == Some(Kind::Timer));
    });
}

#[needs_rest]
#[test]
fn a_lender_that_does_not_reply_prevents_rest_at_a_pty() {
    let body = || {
        let _sides = sys::terminal();
        block()
    };
    watch_child(false, body, |watch, socket, child| {
        await_rest(watch, thread::sleep);
        let look = watch.borrow_descriptors(child.id(), socket).look().unwrap();
        assert!(
            matches!(&look, Look::Busy(busy) if busy.why.contains("terminal")),
            "{look:?}"
        );
    });
}
