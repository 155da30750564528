//! The main loop of the warden process.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, killpg, raise};
use nix::unistd::{Pid, close, getppid, setpgid};

use super::config::{Config, SELF};
use super::message::{Message, RootExit, SOCKET, Startup};
use super::{remove, root};
use crate::sys::{self, PollFd};

/// The warden's exit code when it could not kill a process.
pub(super) const EXIT_KILL_FAILED: i32 = 3;
/// The process name, by which one warden recognises another.
pub(super) const NAME: &CStr = c"misfire-warden";
/// The most children reaped in one call, so that a fork bomb cannot stop the warden's other work.
pub(super) const REAP_BATCH: usize = 256;

pub(super) struct Supervisor<'a> {
    pub config: &'a Config,
    pub root: Pid,
    pub root_reaped: bool,
    /// Whether the tree is known to have no process left.
    pub empty: bool,
    /// The pipe on which signals arrive.
    signals: OwnedFd,
}

/// Starts the root, supervises the tree until told to stop, cleans up and exits.
///
/// `fds` are the root's stdin, stdout and stderr, and the socket to the parent.
///
/// # Safety
/// The caller is a new fork, with all signals blocked.
pub(super) unsafe fn run(config: &Config, fds: [RawFd; 4]) -> ! {
    let _ = sys::set_name(NAME);
    // In a group of its own, the warden survives a signal to the parent's group. With a terminal
    // it starts a session instead, which a group's leader cannot do.
    if !config.has_terminal {
        let _ = setpgid(SELF, SELF);
    }
    // SAFETY: a new fork has one thread, and this function never returns to a descriptor's owner.
    let started = unsafe {
        keep_only(fds);
        Supervisor::start(config)
    };
    let mut all_ended = true;
    match started {
        Ok(mut supervisor) => {
            send(Startup::Running(supervisor.root.as_raw()).encode());
            supervisor.wait_for_stop();
            all_ended = supervisor.empty || supervisor.kill_tree();
        }
        Err(failure) => send(failure.encode()),
    }
    if let Some(scratch) = &config.scratch {
        remove::folder(scratch);
    }
    if config.is_under_valgrind && all_ended {
        // At an exit, valgrind would report this fork's copy of the parent's heap as leaked.
        let argv = [
            c"sh".as_ptr(),
            c"-c".as_ptr(),
            c":".as_ptr(),
            std::ptr::null(),
        ];
        // SAFETY: the path ends in a NUL, and both lists end in a null pointer.
        unsafe { libc::execve(c"/bin/sh".as_ptr(), argv.as_ptr(), argv[3..].as_ptr()) };
    }
    // SAFETY: _exit runs none of the parent's destructors or exit handlers.
    unsafe { libc::_exit(if all_ended { 0 } else { EXIT_KILL_FAILED }) }
}

/// Moves `fds` to 0, 1, 2 and 3, and closes all others, which include other wardens' sockets.
///
/// # Safety
/// No owner of any descriptor in this process may use it again.
unsafe fn keep_only(fds: [RawFd; 4]) {
    // SAFETY: these calls take no pointers, and the caller guarantees the rest.
    unsafe {
        // First move them above 3, so that no `dup2` overwrites one that is still needed.
        let moved = fds.map(|fd| match fd <= SOCKET {
            true => libc::fcntl(fd, libc::F_DUPFD, SOCKET + 1),
            false => fd,
        });
        for (target, fd) in (0..).zip(moved) {
            libc::dup2(fd, target);
        }
        libc::fcntl(SOCKET, libc::F_SETFD, libc::FD_CLOEXEC);
        sys::close_from(SOCKET + 1);
    }
}

/// SIGPIPE is blocked, so this is harmless when the parent is gone.
fn send(message: Message) {
    sys::write(SOCKET, message.as_flattened());
}

impl<'a> Supervisor<'a> {
    /// # Safety
    /// The caller has one thread and all signals blocked, and nothing owns descriptors 0 to 2.
    unsafe fn start(config: &'a Config) -> Result<Self, Startup> {
        // Like a shell, the warden leads the session. The kernel never stops a leader's own group.
        if config.has_terminal {
            sys::terminal::lead_session()?;
        }
        if config.is_subreaper {
            sys::set_child_subreaper(true)?;
        }
        // A tree may watch itself from inside, and must then be able to inspect its warden.
        sys::allow_inspection_by(std::process::id());
        sys::reset_signal_actions();
        let [signals, handler_end] = sys::pipe()?;
        for end in [&signals, &handler_end] {
            let _ = sys::set_nonblocking(end.as_raw_fd());
        }
        // SAFETY: no handler is set any more, and the caller guarantees the rest.
        let root = unsafe { root::start(config) }?;
        // The root has its own copies. Ours would keep its pipes open after it has ended.
        for stream in 0..SOCKET {
            let _ = close(stream);
        }
        let [int, term, hup] = sys::INTERRUPTS;
        let handled = [Signal::SIGCHLD, int, term, hup];
        sys::forward_signals(handled, handler_end, libc::SA_NOCLDSTOP);
        let _ = SigSet::from_iter(handled).thread_unblock();
        Ok(Self {
            config,
            root,
            root_reaped: false,
            empty: false,
            signals,
        })
    }

    /// Reaps children until the socket is shut down, the parent dies, or an interrupt arrives.
    fn wait_for_stop(&mut self) {
        // A fork of the parent could keep the socket open after the parent's death.
        let parent = (self.config.is_subreaper)
            .then(|| sys::pidfd(self.config.parent.as_raw().cast_unsigned()));
        let parent = parent.flatten();
        let parent_fd = parent.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        // While our parent is unchanged, the pidfd refers to the right process.
        while getppid() == self.config.parent {
            // Before the first wait too: BSD drops a SIGCHLD that comes before its handler is set.
            self.reap();
            if self.empty && self.config.exit_when_empty {
                return;
            }
            let mut fds = [SOCKET, parent_fd, self.signals.as_raw_fd()].map(PollFd::readable);
            if matches!(sys::poll(&mut fds, None), Err(_) | Ok(Some(0 | 1))) || self.read_signals()
            {
                return;
            }
        }
    }

    /// Empties the signal pipe, and returns whether it held an interrupt.
    fn read_signals(&self) -> bool {
        sys::read(&self.signals, &mut [0; 256])
            .iter()
            .any(|&signal| i32::from(signal) != libc::SIGCHLD)
    }

    pub fn wait_for_signal(&self, timeout: Duration) {
        let signals = PollFd::readable(self.signals.as_raw_fd());
        let _ = sys::poll(&mut [signals], Some(timeout));
        self.read_signals();
    }

    /// Reaps the children that have ended, and counts them. If one is the root, tells the parent.
    pub fn reap(&mut self) -> usize {
        let mut root_exit = None;
        let mut count = 0;
        let childless = loop {
            let (pid, status, usage) = match sys::wait4(-1, libc::WNOHANG | sys::WAIT_FOR_ALL) {
                Ok((0, ..)) => break false,
                Ok(child) => child,
                Err(_) => break true,
            };
            if pid == self.root.as_raw() && !self.root_reaped {
                self.root_reaped = true;
                root_exit = Some((status, peak_memory(&usage)));
            }
            count += 1;
            if count == REAP_BATCH {
                // This wakes the main loop, which then reaps the others.
                let _ = raise(Signal::SIGCHLD);
                break false;
            }
        };
        if self.config.is_subreaper {
            self.empty = childless;
        } else if root_exit.is_some() {
            self.empty = !self.join_root_group();
        }
        if let Some((status, peak_memory)) = root_exit {
            let exit = RootExit {
                status,
                was_last: self.empty,
                peak_memory,
            };
            send(exit.encode());
        }
        count
    }

    /// Joins the root's group if it still has members, so that its id cannot be reused.
    fn join_root_group(&self) -> bool {
        killpg(self.root, None).is_ok() && setpgid(SELF, self.root).is_ok()
    }
}

/// A child's peak memory in bytes. The kernel keeps a peak across an exec, so a value that is no
/// higher than the warden's may be the warden's own, and gives 0.
fn peak_memory(child: &libc::rusage) -> u64 {
    let mut own = *child;
    // SAFETY: getrusage writes one `rusage`.
    unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut own) };
    match child.ru_maxrss > own.ru_maxrss {
        true => (child.ru_maxrss as u64).saturating_mul(sys::MAX_RSS_UNIT),
        false => 0,
    }
}
