//! The process through which other threads wake a tracer.

use std::ffi::c_void;
use std::ptr;

use nix::errno::Errno;

use super::{OWN, Tracee, peek};

/// A child of the calling thread that only sleeps. Dropping it kills and reaps it.
///
/// A thread cannot wait for tracees and for a descriptor at once. So it traces a sleeper too, and
/// others wake it by signalling that.
pub(crate) struct Sleeper {
    pub tracee: Tracee,
    _stack: Vec<u128>,
}

impl Sleeper {
    /// The one signal that it does not block. It must not be ignored by default: resetting such a
    /// signal's action would discard one that was sent before the sleeper first ran.
    pub const SIGNAL: i32 = libc::SIGPWR;

    /// The calling thread blocks all signals.
    pub fn start() -> nix::Result<Self> {
        extern "C" fn sleep(_: *mut c_void) -> i32 {
            let (default_action, mask) = ([0_u64; 4], !(1_u64 << (Sleeper::SIGNAL - 1)));
            // SAFETY: each pointer is to a value of the size that its call reads. No call fails, so
            // none writes to `errno`, which is the parent's.
            unsafe {
                libc::syscall(
                    libc::SYS_prctl,
                    libc::PR_SET_PDEATHSIG,
                    libc::SIGKILL as usize,
                );
                libc::syscall(
                    libc::SYS_prctl,
                    libc::PR_SET_NAME,
                    c"misfire-tracer".as_ptr(),
                );
                libc::syscall(
                    libc::SYS_rt_sigaction,
                    Sleeper::SIGNAL,
                    &default_action,
                    0_usize,
                    8_usize,
                );
                loop {
                    libc::syscall(libc::SYS_rt_sigsuspend, &mask, 8_usize);
                }
            }
        }
        let mut stack = vec![0_u128; 2048];
        // It shares our descriptors, so that it keeps none open. It sends no signal when it ends.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS;
        // SAFETY: it uses only its own stack, which lives until it has been reaped, and runs no handler.
        let pid = unsafe {
            libc::clone(
                sleep,
                stack.as_mut_ptr_range().end.cast(),
                flags,
                ptr::null_mut(),
            )
        };
        Ok(Self {
            tracee: Tracee(Errno::result(pid)?.cast_unsigned()),
            _stack: stack,
        })
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        // If it is not our child any more, it was killed and reaped, and its id may be another's.
        if peek(libc::P_PID, self.tracee.0, OWN | libc::WNOHANG).is_ok() {
            self.tracee.signal_process(libc::SIGKILL);
            let wait = || crate::sys::wait4(self.tracee.0.cast_signed(), OWN);
            while wait().is_ok_and(|(_, status, _)| libc::WIFSTOPPED(status)) {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys;

    #[test]
    fn a_signal_that_comes_before_the_sleeper_has_run_is_not_lost() {
        let try_once = || {
            sys::block_all_signals();
            let sleeper = Sleeper::start().unwrap();
            sleeper.tracee.seize().unwrap();
            sleeper.tracee.signal_process(Sleeper::SIGNAL);
            let path = format!("/proc/{}/status", sleeper.tracee.0);
            let is_asleep = || {
                std::fs::read_to_string(&path)
                    .unwrap()
                    .contains("State:\tS")
            };
            // The signal has woken it already, so it sleeps only if the signal was lost.
            while !sleeper.tracee.has_uncollected_change() {
                assert!(!is_asleep());
                std::thread::yield_now();
            }
        };
        (0..20).for_each(|_| std::thread::spawn(try_once).join().unwrap());
    }
}
