//! Sending signals, and a handler that turns a signal into a byte on a pipe.

use std::os::fd::{IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::fd;

/// The signals that ask a process to stop.
pub(crate) const INTERRUPTS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

static PIPE: AtomicI32 = AtomicI32::new(-1);
static LAST: AtomicI32 = AtomicI32::new(0);

extern "C" fn write_to_pipe(signal: i32) {
    // The interrupted code must find its `errno` unchanged.
    let errno = Errno::last_raw();
    LAST.store(signal, Ordering::SeqCst);
    fd::write(PIPE.load(Ordering::SeqCst), &[signal as u8]);
    Errno::set_raw(errno);
}

/// With `flags`, makes the signal write to the pipe. Without, restores its default action.
fn set_action(signal: i32, flags: Option<i32>) {
    // SAFETY: all zeros is the default action, and `write_to_pipe` is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        if let Some(flags) = flags {
            action.sa_sigaction = write_to_pipe as extern "C" fn(i32) as libc::sighandler_t;
            action.sa_flags = flags | libc::SA_RESTART;
        }
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

pub(crate) fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid action, and this call only reads the current one into it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as i32, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes each signal write its number to `pipe`, which is never closed. A process has one such pipe.
pub(crate) fn forward_signals(
    signals: impl IntoIterator<Item = Signal>,
    pipe: OwnedFd,
    flags: i32,
) {
    PIPE.store(pipe.into_raw_fd(), Ordering::SeqCst);
    for signal in signals {
        set_action(signal as i32, Some(flags));
    }
}

pub(crate) fn last_forwarded_signal() -> Option<i32> {
    Some(LAST.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

/// Gives every signal its default action, including the real-time signals that nix's `Signal` lacks.
pub(crate) fn reset_signal_actions() {
    (1..=64).for_each(|signal| set_action(signal, None));
}

/// Signals one process, which the caller knows to be its own live descendant.
///
/// Signal 0 only checks that the process exists.
pub fn kill(pid: u32, signal: i32) -> io::Result<()> {
    // Lower numbers name groups of processes, or init.
    let pid = i32::try_from(pid).ok().filter(|&pid| pid > 1);
    let pid = Pid::from_raw(pid.ok_or(io::ErrorKind::InvalidInput)?);
    let signal = (signal != 0).then(|| Signal::try_from(signal));
    Ok(nix::sys::signal::kill(pid, signal.transpose()?)?)
}

/// Blocks every signal in the calling thread.
pub fn block_all_signals() {
    let _ = SigSet::all().thread_block();
}
