//! Calls with a timeout.
//!
//! The kernel runs each with none. When its time is up, the tracer interrupts it. The kernel still
//! prefers what the call was waiting for, and otherwise the tracer gives it its result.

use super::super::decode::WaitSet;
use super::super::entry::Progress;
use super::super::state::State;
use super::super::thread::{
    Hold, Phase, Purpose, RESTART_NO_HANDLER, Result, Thread, error, is_restart,
};
use super::calls::{Awaits, ClockCall, TimedWait, Unit};
use super::{Clock, SECOND};

/// No wait is shorter, as under the kernel's default timer slack. So a loop of tiny sleeps advances.
const SHORTEST: u64 = 50_000;
/// The result with which the kernel restarts a call even after a handler.
const RESTART_ALWAYS: i64 = -513;

/// The end of a call's timeout.
#[derive(Clone, Copy, Debug)]
pub(in super::super) struct Expiry {
    pub at: u64,
    pub length: u64,
    /// The call's result then.
    pub result: i64,
    pub is_sleep: bool,
    pub is_on_lock: bool,
}

impl Clock {
    pub(super) fn expiry(&self, at: u64, result: i64) -> Expiry {
        let now = self.now();
        let at = if at > now { at.max(now + SHORTEST) } else { at };
        Expiry {
            at,
            length: at.saturating_sub(now),
            result,
            is_sleep: false,
            is_on_lock: false,
        }
    }
}

impl Thread {
    /// The timeout of the call that it is blocked in.
    pub fn expiry(&self) -> Option<Expiry> {
        self.call.expiry.filter(|_| {
            matches!(
                self.phase,
                Phase::InCall | Phase::Injected(Purpose::PeekProbe, _) | Phase::Held(Hold::Gate(_))
            )
        })
    }

    /// `None` if the call has no timeout, or one that the kernel will refuse.
    fn timeout(&self, wait: TimedWait) -> Result<Option<u64>> {
        Ok(match (wait.unit, self.call.entry.args[wait.index]) {
            (None, millis) => u64::try_from(millis as i32).ok().map(|it| it * 1_000_000),
            (Some(_), 0) => None,
            (Some(unit), address) => self.tracee.read(address, 16)?.and_then(|bytes| {
                let micros = super::word(&bytes, 1);
                match unit {
                    // Only `select` accepts more than a second of microseconds.
                    Unit::Micros if micros.cast_signed() > 0 => {
                        let whole = unit.parse(&[&bytes[..8], &[0; 8]].concat())?;
                        Some(whole.saturating_add(micros.saturating_mul(SECOND / 1_000_000)))
                    }
                    _ => unit.parse(&bytes),
                }
            }),
        })
    }
}

impl State {
    pub(super) fn start_wait(
        &mut self,
        thread: &mut Thread,
        wait: TimedWait,
        args: &mut [u64; 6],
    ) -> Result<Progress> {
        // A call that was restarted keeps its deadline.
        if thread.call.expiry.is_none() {
            let clock = self.clock()?;
            let timeout = thread.timeout(wait)?;
            let at =
                (timeout.filter(|&time| time > 0)).and_then(|time| clock.deadline(time, wait.on));
            let Some(at) = at else {
                // It may be waiting for a timerfd.
                clock.has_new_wait |= timeout.is_none();
                return Ok(Progress::Passed);
            };
            let has_no_descriptors = match thread.call.decoded.set {
                Some(WaitSet::Poll) => args[1] as u32 == 0,
                Some(WaitSet::Select) => args[0] as u32 == 0,
                _ => false,
            };
            thread.call.expiry = Some(Expiry {
                is_sleep: wait.awaits == Awaits::Time || has_no_descriptors,
                is_on_lock: wait.awaits == Awaits::Lock,
                ..clock.expiry(at, wait.result)
            });
        }
        let expiry = thread.call.expiry;
        let is_next =
            expiry.is_some_and(|it| it.at > self.now() && self.is_next_to_wake(thread, it));
        if is_next && wait.awaits == Awaits::Time {
            self.skip(Some(thread));
            return thread.answer_with(0, &[], 0);
        }
        match is_next {
            true => self.start_trial(thread),
            false => self.clock()?.has_new_wait = true,
        }
        self.await_expiry(thread);
        if wait.awaits == Awaits::Time {
            // A sleep must have a length, but a wait for no descriptors need not.
            thread.replace(libc::SYS_ppoll, [0; 6])?;
            return Ok(Progress::Diverted);
        }
        args[wait.index] = if wait.unit.is_some() { 0 } else { u64::MAX };
        Ok(Progress::Passed)
    }

    /// Makes a call that has a timeout stop at its exit, and not block if its time is up.
    pub(super) fn await_expiry(&self, thread: &mut Thread) {
        if let Some(expiry) = thread.call.expiry {
            thread.phase = Phase::InCall;
            if expiry.at <= self.now() {
                thread.interrupt();
            }
        }
    }

    pub(super) fn after_timed_wait(
        &mut self,
        thread: &mut Thread,
        expiry: Expiry,
        result: i64,
    ) -> Result<i64> {
        let was_interrupted = result == error(libc::EINTR) || is_restart(result);
        self.end_trial(thread, was_interrupted);
        let left = expiry.at.saturating_sub(self.now());
        let wait = match ClockCall::of(thread.call.entry) {
            Some(ClockCall::Wait(wait)) => Some(wait),
            _ => None,
        };
        // A sleep says what is left only if it ends early.
        if let Some(TimedWait {
            left: Some(index),
            unit: Some(unit),
            awaits,
            ..
        }) = wait
            && let address @ 1.. = thread.call.entry.args[index]
            && (awaits != Awaits::Time || left > 0)
        {
            thread.tracee.write(address, &unit.encode(left))?;
        }
        if !was_interrupted {
            self.inherit_socket_timeouts(thread, result)?;
            return Ok(result);
        }
        if left == 0 {
            for (address, set) in &thread.call.select_sets {
                thread.tracee.write(*address, &vec![0; set.len()])?;
            }
            return Ok(expiry.result);
        }
        // With a timeout, most calls fail with EINTR after any handler.
        let keeps_restart =
            result == RESTART_ALWAYS || wait.is_some_and(|wait| wait.awaits == Awaits::Queue);
        Ok(if keeps_restart {
            result
        } else {
            RESTART_NO_HANDLER
        })
    }
}
