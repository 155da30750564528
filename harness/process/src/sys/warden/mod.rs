//! The warden's own life.
//!
//! A warden is a fork, with no exec, of a process that may have other threads. Any lock may be
//! held for ever, so nothing here allocates, locks, prints or panics.

mod message;
mod remove;
mod root;
mod sweep;

use std::ffi::{CStr, CString, c_char};
use std::os::fd::RawFd;
use std::time::Duration;

pub(crate) use message::Report;
pub(super) use message::{Message, Start};

use super::signal::{self, Mask};
use super::{PollFd, fd, os, poll, retry};

/// The warden's exit code when it had to give up on a process.
pub(super) const LEFT_SURVIVORS: i32 = 3;
/// The name by which one warden knows another.
const NAME: &CStr = c"misfire-warden";
const LIFELINE: RawFd = 3;
/// How many children are reaped in one go. A fork bomb must not keep us from everything else.
const BATCH: usize = 256;

/// All that a warden needs, prepared before the fork.
pub(super) struct Orders<'a> {
    pub candidates: &'a [CString],
    pub argv: &'a [*const c_char],
    pub envp: &'a [*const c_char],
    pub cwd: Option<&'a CStr>,
    pub scratch: Option<&'a CStr>,
    /// The root's stdin, stdout and stderr, and the lifeline.
    pub fds: [RawFd; 4],
    pub parent: libc::pid_t,
    /// The process group for the root to join, or 0 for one of its own.
    pub group: libc::pid_t,
    /// Whether to be a subreaper. If not, the tree is the root's process group.
    pub adopts: bool,
    pub lists_children: bool,
    pub leave_when_empty: bool,
}

struct Duty<'a> {
    orders: &'a Orders<'a>,
    root: libc::pid_t,
    root_reaped: bool,
    /// Whether the tree is known to have no process left.
    empty: bool,
    /// The pipe on which signals arrive.
    signals: RawFd,
}

/// Starts the root, looks after the tree until told to stop, and cleans up.
pub(super) fn serve(orders: &Orders<'_>) -> ! {
    os::set_name(NAME);
    // SAFETY: setpgid takes numbers. In a group of our own, we survive a signal to the parent's.
    unsafe { libc::setpgid(0, 0) };
    keep_only(orders.fds);

    let mut all_ended = true;
    match begin(orders) {
        Ok(mut duty) => {
            send(Start::Running(duty.root).encode());
            duty.attend();
            all_ended = duty.empty || duty.sweep();
        }
        Err(failure) => send(failure.encode()),
    }
    if let Some(scratch) = orders.scratch {
        remove::folder(scratch);
    }
    // SAFETY: _exit runs none of the parent's destructors or exit handlers.
    unsafe { libc::_exit(if all_ended { 0 } else { LEFT_SURVIVORS }) }
}

/// Moves `fds` to 0, 1, 2 and 3, and closes the rest: among them are other wardens' lifelines.
fn keep_only(fds: [RawFd; 4]) {
    // SAFETY: these calls take numbers, and no owner of a descriptor runs again in this process.
    unsafe {
        let out_of_the_way = fds.map(|fd| {
            if fd <= LIFELINE {
                libc::fcntl(fd, libc::F_DUPFD, LIFELINE + 1)
            } else {
                fd
            }
        });
        for (place, fd) in (0..).zip(out_of_the_way) {
            libc::dup2(fd, place);
        }
        libc::fcntl(LIFELINE, libc::F_SETFD, libc::FD_CLOEXEC);
        os::close_from(LIFELINE + 1);
    }
}

fn begin<'a>(orders: &'a Orders<'a>) -> Result<Duty<'a>, Start> {
    if orders.adopts && !os::become_subreaper() {
        return Err(Start::last_error());
    }
    os::allow_inspection_by(std::process::id());
    signal::reset_actions();
    let [signals, handler_end] = pipe()?;
    let _ = (
        fd::set_nonblocking(signals),
        fd::set_nonblocking(handler_end),
    );
    let root = root::start(orders)?;
    for stream in 0..LIFELINE {
        // SAFETY: the root has its copies, and a pipe's end must not depend on ours.
        unsafe { libc::close(stream) };
    }
    let [int, term, hup] = signal::INTERRUPTS;
    let handled = [libc::SIGCHLD, int, term, hup];
    for signal in handled {
        signal::forward(signal, handler_end, libc::SA_NOCLDSTOP);
    }
    Mask::all_but(&handled).install();
    Ok(Duty {
        orders,
        root,
        root_reaped: false,
        empty: false,
        signals,
    })
}

/// A pipe that an exec closes.
fn pipe() -> Result<[RawFd; 2], Start> {
    let mut ends = [0; 2];
    // SAFETY: pipe writes two ints, and F_SETFD takes a number.
    unsafe {
        if libc::pipe(ends.as_mut_ptr()) < 0 {
            return Err(Start::last_error());
        }
        for end in ends {
            libc::fcntl(end, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
    Ok(ends)
}

/// SIGPIPE is blocked, so this is harmless when the parent is gone.
fn send(message: Message) {
    fd::write(LIFELINE, message.as_flattened());
}

impl Duty<'_> {
    /// Reaps until the lifeline ends, the parent dies, or a signal asks us to stop.
    fn attend(&mut self) {
        // A fork of the parent could keep the lifeline open after the parent's death.
        let parent = if self.orders.adopts {
            os::pidfd(self.orders.parent)
        } else {
            None
        };
        let parent_fd = parent.as_ref().map_or(-1, std::os::fd::AsRawFd::as_raw_fd);
        // SAFETY: getppid takes nothing. While it is unchanged, the pidfd is of the right process.
        while unsafe { libc::getppid() } == self.orders.parent {
            // Before the first wait too: BSD drops a SIGCHLD that comes before its handler is set.
            self.reap();
            if self.empty && self.orders.leave_when_empty {
                return;
            }
            let mut fds = [LIFELINE, parent_fd, self.signals].map(PollFd::readable);
            if poll(&mut fds, None).is_err()
                || fds[0].was_ready()
                || fds[1].was_ready()
                || self.take_signals()
            {
                return;
            }
        }
    }

    /// Empties the signal pipe, and tells whether an interrupt was in it.
    fn take_signals(&self) -> bool {
        fd::read(self.signals, &mut [0; 256])
            .iter()
            .any(|&signal| i32::from(signal) != libc::SIGCHLD)
    }

    /// Waits for a signal, for `limit` at most.
    fn pause(&self, limit: Duration) {
        let _ = poll(&mut [PollFd::readable(self.signals)], Some(limit));
        self.take_signals();
    }

    /// Reaps the children that have ended, reports the root if it is among them, and counts them.
    fn reap(&mut self) -> usize {
        let mut report = None;
        let mut count = 0;
        let childless = loop {
            let mut status = 0;
            // SAFETY: `rusage` is plain numbers, and wait4 writes one and an int.
            let (pid, usage) = unsafe {
                let mut usage = std::mem::zeroed();
                (
                    retry(|| {
                        libc::wait4(
                            -1,
                            &mut status,
                            libc::WNOHANG | os::WAIT_FOR_ALL,
                            &mut usage,
                        )
                    }),
                    usage,
                )
            };
            if pid <= 0 {
                break pid < 0;
            }
            if pid == self.root && !self.root_reaped {
                self.root_reaped = true;
                report = Some((status, peak_memory(&usage)));
            }
            count += 1;
            if count == BATCH {
                // SAFETY: it only runs our handler, which brings us back for the rest.
                unsafe { libc::raise(libc::SIGCHLD) };
                break false;
            }
        };
        if self.orders.adopts {
            self.empty = childless;
        } else if report.is_some() {
            self.empty = !self.anchor_group();
        }
        if let Some((status, peak_memory)) = report {
            send(
                Report {
                    status,
                    alone: self.empty,
                    peak_memory,
                }
                .encode(),
            );
        }
        count
    }

    /// Joins the root's group if it has members, so that its id cannot pass to a stranger.
    fn anchor_group(&self) -> bool {
        // SAFETY: both take numbers, and signal 0 is only a question.
        unsafe { libc::kill(-self.root, 0) == 0 && libc::setpgid(0, self.root) == 0 }
    }
}

/// A child's peak in bytes, or 0 if it may only be ours: the kernel carries a peak across an exec.
fn peak_memory(child: &libc::rusage) -> u64 {
    // SAFETY: `rusage` is plain numbers, and getrusage writes one.
    let own = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    if child.ru_maxrss > own.ru_maxrss {
        (child.ru_maxrss as u64).saturating_mul(os::MAX_RSS_UNIT)
    } else {
        0
    }
}
