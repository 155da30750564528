//! Signal masks, and handlers that turn a signal into a byte on a pipe.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, mem, ptr};

use super::{fd, os};

/// The signals that ask a process to stop what it does.
pub(super) const INTERRUPTS: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

static PIPE: AtomicI32 = AtomicI32::new(-1);
static LAST: AtomicI32 = AtomicI32::new(0);

extern "C" fn forward_to_pipe(signal: i32) {
    let errno = os::errno_location();
    // SAFETY: it points at this thread's errno, which the interrupted code must find unchanged.
    let saved = unsafe { *errno };
    LAST.store(signal, Ordering::SeqCst);
    fd::write(PIPE.load(Ordering::SeqCst), &[signal as u8]);
    // SAFETY: as above.
    unsafe { *errno = saved };
}

fn set_action(signal: i32, handler: libc::sighandler_t, flags: i32) {
    // SAFETY: all zeros is a valid action with an empty mask, and our handler is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = flags;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: sigaction only writes the old action, which is plain data.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes `signal` write its number to `pipe`. A process has one such pipe.
pub(super) fn forward(signal: i32, pipe: RawFd, flags: i32) {
    PIPE.store(pipe, Ordering::SeqCst);
    set_action(
        signal,
        forward_to_pipe as extern "C" fn(i32) as libc::sighandler_t,
        flags | libc::SA_RESTART,
    );
}

/// Makes the first of each interrupt write to `pipe`, which must stay open.
pub(crate) fn forward_interrupts(pipe: RawFd) {
    for signal in INTERRUPTS.into_iter().filter(|&signal| !is_ignored(signal)) {
        forward(signal, pipe, libc::SA_RESETHAND);
    }
}

pub(crate) fn last_interrupt() -> Option<i32> {
    Some(LAST.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

/// Gives every signal its default action. Numbers that the system lacks just fail.
pub(super) fn reset_actions() {
    (1..=64).for_each(|signal| set_action(signal, libc::SIG_DFL, 0));
}

/// Signals one process, which the caller knows to be its own live descendant.
pub fn kill(pid: u32, signal: i32) -> io::Result<()> {
    let pid = libc::pid_t::try_from(pid).ok().filter(|&pid| pid > 1);
    // SAFETY: it takes no pointers, and a pid above 1 names one process.
    match unsafe { libc::kill(pid.ok_or(io::ErrorKind::InvalidInput)?, signal) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Blocks every signal in the calling thread.
pub fn block_all_signals() {
    Mask::all_but(&[]).install();
}

/// A thread's signal mask.
pub(super) struct Mask(libc::sigset_t);

impl Mask {
    pub fn empty() -> Self {
        // SAFETY: a set is plain data, which sigemptyset initialises.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            Self(set)
        }
    }

    pub fn all_but(signals: &[i32]) -> Self {
        let mut mask = Self::empty();
        // SAFETY: both calls only change the set.
        unsafe {
            libc::sigfillset(&mut mask.0);
            for &signal in signals {
                libc::sigdelset(&mut mask.0, signal);
            }
        }
        mask
    }

    /// Makes this the calling thread's mask, and gives the one before.
    pub fn install(&self) -> Self {
        let mut before = Self::empty();
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, &mut before.0) };
        before
    }
}
