//! The warden: a child process that starts a program, adopts its orphans, and ends its whole tree.
//!
//! This file and `config` run in the parent. `supervisor`, `root`, `kill` and `remove` run in the
//! warden, which is a fork, with no exec, of a process that may have other threads. Such a thread
//! may have held any lock at the fork, so that code never allocates, locks, prints or panics.

mod config;
mod kill;
mod message;
mod remove;
mod root;
mod supervisor;

use std::ffi::{CString, OsStr};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::{ForkResult, fork};

use crate::intercept::Tracer;
use crate::launch::Launch;
use crate::sys;
use config::Config;
pub(crate) use message::RootExit;
use message::{Message, Startup};

/// The parent's handle to a warden.
#[derive(Debug)]
pub(crate) struct Warden {
    pub pid: u32,
    pub root: u32,
    /// The warden sends its two messages here. It ends the tree when this socket is shut down.
    pub socket: UnixStream,
    /// The CPU time of the warden and of all that it reaped. Zero until it has exited.
    pub cpu: Duration,
    pub has_exited: bool,
    pub tracer: Option<Tracer>,
    scratch: Option<CString>,
}

impl Warden {
    /// Forks a warden, and waits until it has started the program with `stdio` as its streams.
    pub fn spawn(launch: &Launch, stdio: [RawFd; 3], exit_when_empty: bool) -> io::Result<Self> {
        let config = Config::new(launch, exit_when_empty)?;
        let (socket, warden_end) = UnixStream::pair()?;
        sys::reserve_descriptors(&warden_end);
        let fds = [stdio[0], stdio[1], stdio[2], warden_end.as_raw_fd()];

        // None of our handlers may run in the warden, so it starts with all signals blocked.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child only runs `run`, which makes async-signal-safe calls and never returns.
        // It is a new fork with all signals blocked, as `run` requires.
        let forked = unsafe {
            fork().map(|side| match side {
                ForkResult::Child => supervisor::run(&config, fds),
                ForkResult::Parent { child } => child,
            })
        };
        let _ = mask.thread_set_mask();
        drop(warden_end);

        let mut warden = Self {
            pid: forked?.as_raw().cast_unsigned(),
            root: 0,
            socket,
            cpu: Duration::ZERO,
            has_exited: false,
            tracer: None,
            scratch: config.scratch,
        };
        let mut startup = warden.receive().and_then(Startup::decode);
        if let (Some(Startup::AwaitsTracer(root)), Some(config)) = (startup, &launch.intercept) {
            let attached = Tracer::attach(config, root.cast_unsigned());
            warden.tracer = Some(attached.inspect_err(|_| _ = warden.stop())?);
            sys::write(warden.socket.as_raw_fd(), &[0]);
            startup = warden.receive().and_then(Startup::decode);
        }
        let error = match startup {
            Some(Startup::Running(root)) => {
                warden.root = root.cast_unsigned();
                return Ok(warden);
            }
            Some(Startup::BadCwd(code)) => {
                let error = io::Error::from_raw_os_error(code);
                let folder = launch.cwd.clone().unwrap_or_default();
                io::Error::new(error.kind(), format!("cannot enter {folder:?}: {error}"))
            }
            Some(Startup::Failed(code)) => exec_error(launch, code),
            None | Some(Startup::AwaitsTracer(_)) => {
                io::Error::other("its warden process was killed")
            }
        };
        warden.stop()?;
        Err(error)
    }

    fn receive(&mut self) -> Option<Message> {
        let mut message = Message::default();
        self.socket.read_exact(message.as_flattened_mut()).ok()?;
        Some(message)
    }

    /// Reads how the root ended. Call it once, when the socket is readable or the warden has exited.
    pub fn read_root_exit(&mut self) -> RootExit {
        if self.has_exited {
            // Another warden that was just forked may still hold the other end. Do not wait for it.
            let _ = self.socket.set_nonblocking(true);
        }
        // No message means that the warden was killed, and the root dies with it.
        let killed = RootExit {
            status: libc::SIGKILL,
            was_last: true,
            peak_memory: 0,
        };
        self.receive().map_or(killed, RootExit::decode)
    }

    /// Tells the warden to end the tree, and reaps it.
    pub fn stop(&mut self) -> io::Result<()> {
        self.tracer.iter().for_each(Tracer::stop_reporting);
        // The tracer quits last, since the warden can reap a process only after it has.
        let stopped = self.end_tree();
        stopped.and(self.tracer.as_ref().map_or(Ok(()), Tracer::quit))
    }

    fn end_tree(&mut self) -> io::Result<()> {
        // Unlike a close, a shutdown works even if another process has a copy of this descriptor.
        let _ = self.socket.shutdown(Shutdown::Write);
        self.has_exited = true;
        let (status, usage) = loop {
            match sys::wait4(self.pid.cast_signed(), libc::WUNTRACED) {
                // The warden is not reaped yet, so its pid cannot have been reused.
                Ok((_, status, _)) if libc::WIFSTOPPED(status) => {
                    let _ = sys::kill(self.pid, libc::SIGCONT);
                }
                Ok((_, status, usage)) => break (status, usage),
                // If SIGCHLD is ignored, the kernel reaps the warden and keeps no status.
                Err(_) => return Ok(()),
            }
        };
        let duration =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        self.cpu = duration(usage.ru_utime) + duration(usage.ru_stime);
        if libc::WIFSIGNALED(status) {
            if let Some(scratch) = &self.scratch {
                let _ = std::fs::remove_dir_all(OsStr::from_bytes(scratch.as_bytes()));
            }
            Err(io::Error::other(format!(
                "the warden (pid {}) was killed, so processes of its tree may still be running",
                self.pid
            )))
        } else if libc::WEXITSTATUS(status) == supervisor::EXIT_KILL_FAILED {
            Err(io::Error::other(
                "a process of the tree could not be killed: it belongs to another user, or is stuck in the kernel",
            ))
        } else {
            Ok(())
        }
    }
}

/// The error of a failed exec, with its usual cause.
fn exec_error(launch: &Launch, code: i32) -> io::Error {
    let error = io::Error::from_raw_os_error(code);
    let is_path = launch.program.as_bytes().contains(&b'/');
    let path = launch.cwd.clone().unwrap_or_default().join(&launch.program);
    let hint = match code {
        libc::ENOENT if !is_path => "it is not in PATH",
        libc::ENOENT if path.exists() => "the file exists, so its interpreter is missing",
        libc::EACCES => "it must be an executable file, on a file system not mounted noexec",
        libc::ENOEXEC => "a script needs a first line such as #!/bin/sh",
        _ => return error,
    };
    io::Error::new(error.kind(), format!("{error}; {hint}"))
}
