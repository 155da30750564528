//! Answers the system calls that read a clock.

use super::super::entry::Progress;
use super::super::state::State;
use super::super::thread::{Phase, Result, Thread, error};
use super::SECOND;
use super::calls::{ClockCall, Read, Unit};

/// The unit of `times`, which is the same on every system that we trace.
const TICK: u64 = SECOND / 100;

impl Thread {
    /// At an entry: the call writes these bytes, unless the address is null, and has this result.
    pub(super) fn answer_with(
        &mut self,
        address: u64,
        bytes: &[u8],
        result: i64,
    ) -> Result<Progress> {
        let is_written = address == 0 || self.tracee.write(address, bytes)?;
        self.answer(if is_written {
            result
        } else {
            error(libc::EFAULT)
        })?;
        Ok(Progress::Diverted)
    }
}

impl State {
    pub(super) fn start_read(
        &mut self,
        thread: &mut Thread,
        read: Read,
        args: &mut [u64; 6],
    ) -> Result<Progress> {
        let id = match read {
            Read::Clock => args[0] as i32,
            Read::TimeOfDay | Read::Seconds => libc::CLOCK_REALTIME,
            Read::Ticks | Read::Uptime => {
                thread.phase = Phase::InCall;
                return Ok(Progress::Passed);
            }
        };
        let Some(time) = self.clock()?.read(id) else {
            return Ok(Progress::Passed);
        };
        match read {
            Read::Clock if args[1] == 0 => Ok(Progress::Passed),
            Read::Clock => thread.answer_with(args[1], &Unit::Nanos.encode(time), 0),
            Read::TimeOfDay if args[1] == 0 => {
                thread.answer_with(args[0], &Unit::Micros.encode(time), 0)
            }
            Read::TimeOfDay => {
                // The kernel adds the time zone.
                if args[0] != 0 && thread.tracee.write(args[0], &Unit::Micros.encode(time))? {
                    args[0] = 0;
                }
                Ok(Progress::Passed)
            }
            _ => {
                let seconds = (time / SECOND).cast_signed();
                thread.answer_with(args[0], &seconds.to_ne_bytes(), seconds)
            }
        }
    }

    /// Corrects the time in a result that has other things in it too.
    pub(super) fn after_read(&mut self, thread: &mut Thread, result: i64) -> Result<i64> {
        let clock = self.clock()?;
        match ClockCall::of(thread.call.entry) {
            Some(ClockCall::Read(Read::Ticks)) if result != error(libc::EFAULT) => {
                let ticks = (clock.now() / TICK).cast_signed();
                Ok(*clock.first_tick.get_or_insert(result - ticks) + ticks)
            }
            Some(ClockCall::Read(Read::Uptime)) if result == 0 => {
                let uptime = clock
                    .read(libc::CLOCK_BOOTTIME)
                    .unwrap_or(0)
                    .div_ceil(SECOND);
                (thread.tracee).write(thread.call.entry.args[0], &uptime.to_ne_bytes())?;
                Ok(result)
            }
            _ => Ok(result),
        }
    }
}
