//! The parent's side of a warden.

use std::ffi::{CString, OsStr, c_char};
use std::io::{self, IsTerminal, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;
use std::{path, ptr};

use super::signal::Mask;
use super::warden::{self, Orders, Report, Start};
use super::{errno, retry};
use crate::{Backend, Launch, Stdin, procfs};

/// A child process that owns a tree on our behalf.
#[derive(Debug)]
pub(crate) struct Warden {
    pub pid: u32,
    pub root: u32,
    /// It brings the warden's two messages, and its end tells the warden to end the tree.
    pub lifeline: UnixStream,
    /// The CPU time of the warden and all that it reaped, once it is gone.
    pub cpu: Duration,
    scratch: Option<PathBuf>,
    reaped: bool,
}

impl Warden {
    /// Forks a warden, and waits until it has started the program on `stdio`.
    pub fn spawn(launch: &Launch, stdio: [RawFd; 3], leave_when_empty: bool) -> io::Result<Self> {
        let environment = launch.environment();
        let candidates = c_strings(launch.candidates(&environment))?;
        let args = c_strings([&launch.program].into_iter().chain(&launch.args))?;
        let variables = c_strings(environment.into_iter().map(|(mut pair, value)| {
            pair.reserve(value.len() + 2);
            pair.push("=");
            pair.push(value);
            pair
        }))?;
        let cwd = c_strings(&launch.cwd)?.pop();
        let scratch_path = launch.scratch.as_ref().map(path::absolute).transpose()?;
        let scratch = c_strings(&scratch_path)?.pop();
        let adopts = Backend::current() == Backend::Linux;
        // Outside the terminal's foreground group, a read of it would stop the program.
        let reads_terminal = matches!(launch.stdin, Stdin::Inherit) && io::stdin().is_terminal();
        // SAFETY: getpgrp takes nothing and cannot fail.
        let own_group = unsafe { libc::getpgrp() };
        let (lifeline, far_end) = UnixStream::pair()?;
        let orders = Orders {
            candidates: &candidates,
            argv: &pointers(&args),
            envp: &pointers(&variables),
            cwd: cwd.as_deref(),
            scratch: scratch.as_deref(),
            fds: [stdio[0], stdio[1], stdio[2], far_end.as_raw_fd()],
            parent: std::process::id().cast_signed(),
            group: if adopts && reads_terminal {
                own_group
            } else {
                0
            },
            adopts,
            lists_children: adopts && procfs::lists_children(),
            leave_when_empty,
        };

        // None of our handlers may run in the warden, so it is born with all signals blocked.
        let mask = Mask::all_but(&[]).install();
        // SAFETY: the child only runs `serve`, which makes async-signal-safe calls and never returns.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            warden::serve(&orders);
        }
        let fork_error = errno();
        mask.install();
        drop(far_end);
        let pid = u32::try_from(pid).map_err(|_| io::Error::from_raw_os_error(fork_error))?;

        let mut warden = Self {
            pid,
            root: 0,
            lifeline,
            cpu: Duration::ZERO,
            scratch: scratch_path,
            reaped: false,
        };
        let error = match warden.receive().and_then(Start::decode) {
            Some(Start::Running(root)) => {
                warden.root = root.cast_unsigned();
                return Ok(warden);
            }
            Some(Start::NoFolder(code)) => {
                let error = io::Error::from_raw_os_error(code);
                let folder = launch.cwd.clone().unwrap_or_default();
                io::Error::new(error.kind(), format!("cannot enter {folder:?}: {error}"))
            }
            Some(Start::Failed(code)) => explain(launch, code),
            None => io::Error::other("its warden was killed"),
        };
        warden.dismiss()?;
        Err(error)
    }

    fn receive(&mut self) -> Option<warden::Message> {
        let mut message = warden::Message::default();
        self.lifeline
            .read_exact(message.as_flattened_mut())
            .ok()
            .map(|()| message)
    }

    /// Reads how the root ended. Call it once, when the lifeline is readable or the warden gone.
    pub fn read_report(&mut self) -> Report {
        if self.reaped {
            // A sibling warden, just forked, may still hold the far end: do not wait for that.
            let _ = self.lifeline.set_nonblocking(true);
        }
        // The root does not outlive a warden that was killed.
        self.receive().map_or(
            Report {
                status: libc::SIGKILL,
                alone: true,
                peak_memory: 0,
            },
            Report::decode,
        )
    }

    pub fn is_gone(&self) -> bool {
        self.reaped
    }

    /// Has the warden end the tree, and reaps it.
    pub fn dismiss(&mut self) -> io::Result<()> {
        // Unlike a close, a shutdown gets through whoever else holds a copy of this descriptor.
        let _ = self.lifeline.shutdown(Shutdown::Write);
        let pid = self.pid.cast_signed();
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers, and wait4 writes one and an int. Only a child that is
        // not reaped is signalled.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            while retry(|| libc::wait4(pid, &mut status, libc::WUNTRACED, &mut usage)) == pid
                && libc::WIFSTOPPED(status)
            {
                libc::kill(pid, libc::SIGCONT);
                status = 0;
            }
            usage
        };
        let duration =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        self.cpu = duration(usage.ru_utime) + duration(usage.ru_stime);
        self.reaped = true;
        if libc::WIFSIGNALED(status) {
            let _ = self.scratch.as_ref().map(std::fs::remove_dir_all);
            Err(io::Error::other(format!(
                "the warden (pid {pid}) was killed, so processes of its tree may survive"
            )))
        } else if libc::WEXITSTATUS(status) == warden::LEFT_SURVIVORS {
            Err(io::Error::other(
                "a process of the tree could not be killed: it belongs to another user, or is stuck in the kernel",
            ))
        } else {
            Ok(())
        }
    }
}

fn explain(launch: &Launch, code: i32) -> io::Error {
    let error = io::Error::from_raw_os_error(code);
    let is_path = launch.program.as_bytes().contains(&b'/');
    let exists = || {
        launch
            .cwd
            .clone()
            .unwrap_or_default()
            .join(&launch.program)
            .exists()
    };
    let hint = match code {
        libc::ENOENT if !is_path => "it is not in PATH",
        libc::ENOENT if exists() => "the file exists, so its interpreter is missing",
        libc::EACCES => "it must be an executable file, on a file system not mounted noexec",
        libc::ENOEXEC => "a script needs a first line such as #!/bin/sh",
        _ => return error,
    };
    io::Error::new(error.kind(), format!("{error}; {hint}"))
}

fn c_strings(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    let convert = |text: &OsStr| {
        CString::new(text.as_bytes()).map_err(|_| {
            io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{text:?} holds a NUL byte"),
            )
        })
    };
    texts
        .into_iter()
        .map(|text| convert(text.as_ref()))
        .collect()
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings
        .iter()
        .map(|string| string.as_ptr())
        .chain([ptr::null()])
        .collect()
}
