//! The timers that send a signal: `alarm`, `ITIMER_REAL` and POSIX timers. The tracer sends it.

use super::super::entry::Progress;
use super::super::signals::Signals;
use super::super::state::State;
use super::super::thread::{Phase, Result, Thread};
use super::calls::{TimerCall, Unit};
use super::timerfd::Timerfd;
use super::{SECOND, word};
use crate::sys::Tracee;

/// The size of an `itimerspec` and of an `itimerval`.
pub(super) const SETTING_SIZE: usize = 32;

#[derive(Clone, Copy, Default)]
pub(super) struct Timer {
    /// When it fires, if it is set.
    pub next: Option<u64>,
    /// How far away that was.
    pub length: u64,
    interval: u64,
}

pub(in super::super) struct PosixTimer {
    pub(super) timer: Timer,
    clock: i32,
    /// `None` if the program only asks it for the time that is left.
    signal: Option<i32>,
    /// The thread that gets the signal, in place of the process.
    thread: Option<u32>,
    /// `None` stands for the timer's id.
    value: Option<u64>,
    /// Whether it has sent its signal since it was set.
    has_fired: bool,
    /// The periods that sent no signal since it last sent one.
    overrun: u64,
}

/// A timer that exists once its call has succeeded.
pub(in super::super) enum NewTimer {
    Posix(PosixTimer),
    Fd(u32, Timerfd),
}

impl Timer {
    /// Reads a setting, with `deadline` to convert its value. `None` if the kernel would refuse it.
    pub fn parse(
        bytes: &[u8],
        unit: Unit,
        now: u64,
        deadline: impl Fn(u64) -> Option<u64>,
    ) -> Option<Self> {
        let (interval, value) = (unit.parse(bytes)?, unit.parse(&bytes[16..])?);
        let next = deadline(value).filter(|_| value != 0);
        Some(Self {
            next,
            length: next.unwrap_or(0).saturating_sub(now),
            interval,
        })
    }

    /// A timer that is set never has zero left, since that would mean that it is not set.
    fn left(self, unit: Unit, now: u64) -> u64 {
        (self.next).map_or(0, |next| next.saturating_sub(now).max(unit as u64))
    }

    pub fn setting(self, unit: Unit, now: u64) -> Vec<u8> {
        [self.interval, self.left(unit, now)]
            .map(|time| unit.encode(time))
            .concat()
    }

    /// How often it has fired up to now, since this was last asked.
    pub fn take_expirations(&mut self, now: u64) -> u64 {
        let Some(next) = self.next.filter(|&next| next <= now) else {
            return 0;
        };
        let count = 1 + (now - next).checked_div(self.interval).unwrap_or(0);
        let after = next.saturating_add(self.interval.saturating_mul(count));
        (self.next, self.length) = ((self.interval > 0).then_some(after), self.interval);
        count
    }
}

impl PosixTimer {
    /// From a `sigevent`, which the kernel checks.
    fn new(clock: i32, event: Option<&[u8]>) -> Self {
        let half = |index, shift: u32| event.map(|event| (word(event, index) >> shift) as i32);
        let notify = half(1, 32).unwrap_or(libc::SIGEV_SIGNAL);
        Self {
            timer: Timer::default(),
            clock,
            signal: (notify != libc::SIGEV_NONE).then(|| half(1, 0).unwrap_or(libc::SIGALRM)),
            thread: (half(2, 0).filter(|_| notify == libc::SIGEV_THREAD_ID))
                .map(i32::cast_unsigned),
            value: event.map(|event| word(event, 0)),
            has_fired: false,
            overrun: 0,
        }
    }

    fn overrun(&self) -> i32 {
        self.overrun.try_into().unwrap_or(i32::MAX)
    }
}

impl State {
    pub(super) fn start_timer_call(
        &mut self,
        thread: &mut Thread,
        call: TimerCall,
        args: &mut [u64; 6],
    ) -> Result<Progress> {
        let progress = match call {
            TimerCall::Alarm | TimerCall::SetInterval | TimerCall::GetInterval => {
                self.answer_alarm_call(thread, call)
            }
            TimerCall::SetFd => return self.start_setting_timerfd(thread, args),
            TimerCall::GetFd => self.answer_timerfd_setting(thread),
            TimerCall::Create => {
                let event = (args[1] != 0).then(|| thread.tracee.read(args[1], 24));
                let (event, clock) = (event.transpose()?.flatten(), args[0] as i32);
                if self.clock()?.start_of(clock).is_some() {
                    let timer = PosixTimer::new(clock, event.as_deref());
                    thread.call.new_timer = Some(NewTimer::Posix(timer));
                    thread.phase = Phase::InCall;
                }
                Ok(Progress::Passed)
            }
            _ => self.answer_posix_timer_call(thread, call),
        };
        // It may have been set to a time that has passed.
        self.fire_signal_timers();
        progress
    }

    fn answer_alarm_call(&mut self, thread: &mut Thread, call: TimerCall) -> Result<Progress> {
        let (now, [first, new, old, ..]) = (self.now(), thread.call.entry.args);
        let alarm = &mut self.process(thread.pid)?.clock.alarm;
        let before = *alarm;
        let setting = match call {
            TimerCall::GetInterval if new == 0 => return Ok(Progress::Passed),
            TimerCall::GetInterval => {
                return thread.answer_with(new, &before.setting(Unit::Micros, now), 0);
            }
            TimerCall::Alarm => {
                let time = u64::from(first as u32) * SECOND;
                Some([0, time].map(|time| Unit::Micros.encode(time)).concat())
            }
            _ if new == 0 => Some(vec![0; SETTING_SIZE]),
            _ => thread.tracee.read(new, SETTING_SIZE)?,
        };
        let after_now = |time| Some(now.saturating_add(time));
        let Some(timer) = setting.and_then(|it| Timer::parse(&it, Unit::Micros, now, after_now))
        else {
            return Ok(Progress::Passed);
        };
        *alarm = timer.next.map_or_else(Timer::default, |_| timer);
        if call == TimerCall::SetInterval {
            return thread.answer_with(old, &before.setting(Unit::Micros, now), 0);
        }
        let seconds = match before.left(Unit::Nanos, now) {
            0 => 0,
            left => (left.saturating_add(SECOND / 2) / SECOND).max(1),
        };
        thread.answer_with(0, &[], (seconds as u32).into())
    }

    fn answer_posix_timer_call(
        &mut self,
        thread: &mut Thread,
        call: TimerCall,
    ) -> Result<Progress> {
        let (now, [id, second, new, old, ..]) = (self.now(), thread.call.entry.args);
        let (Some(clock), Some(process)) = (&self.clock, self.processes.get_mut(&thread.pid))
        else {
            return Ok(Progress::Passed);
        };
        let Some(posix) = process.clock.timers.get_mut(&(id as i32)) else {
            return Ok(Progress::Passed);
        };
        let before = posix.timer.setting(Unit::Nanos, now);
        match call {
            TimerCall::Get if second != 0 => return thread.answer_with(second, &before, 0),
            TimerCall::GetOverrun => return thread.answer_with(0, &[], posix.overrun().into()),
            TimerCall::Delete => drop(process.clock.timers.remove(&(id as i32))),
            TimerCall::Set => {
                let on = (second as i32 & libc::TIMER_ABSTIME != 0).then_some(posix.clock);
                let parse = |it: Vec<u8>| {
                    Timer::parse(&it, Unit::Nanos, now, |time| clock.deadline(time, on))
                };
                if let Some(timer) = thread.tracee.read(new, SETTING_SIZE)?.and_then(parse) {
                    posix.timer = timer.next.map_or_else(Timer::default, |_| timer);
                    (posix.has_fired, posix.overrun) = (false, 0);
                    return thread.answer_with(old, &before, 0);
                }
            }
            _ => {}
        }
        Ok(Progress::Passed)
    }

    pub(super) fn add_timer(&mut self, thread: &Thread, timer: NewTimer, result: i64) -> Result {
        match timer {
            _ if result != 0 => {}
            NewTimer::Posix(timer) => {
                let id = thread.tracee.read(thread.call.entry.args[2], 4)?;
                let id = id.and_then(|id| Some(i32::from_ne_bytes(*id.first_chunk()?)));
                (self.process(thread.pid)?.clock.timers).extend(id.map(|id| (id, timer)));
            }
            NewTimer::Fd(number, timerfd) => {
                self.clock()?.timerfds.insert(number, timerfd);
                self.queue_due_timerfds();
            }
        }
        Ok(())
    }

    /// Sends the signals of the timers that are due, and says whether there were any.
    pub(super) fn fire_signal_timers(&mut self) -> bool {
        let (now, mut any) = (self.now(), false);
        for (&pid, process) in &mut self.processes {
            let mut signals = Vec::new();
            for (&id, posix) in &mut process.clock.timers {
                let (count @ 1.., Some(signal)) = (posix.timer.take_expirations(now), posix.signal)
                else {
                    continue;
                };
                any = true;
                // The kernel queues one signal at most for each timer.
                let is_queued =
                    posix.has_fired && Signals::of(posix.thread.unwrap_or(pid)).is_pending(signal);
                posix.overrun = if is_queued {
                    posix.overrun + count
                } else {
                    count - 1
                };
                posix.has_fired = true;
                let value = posix.value.unwrap_or(id.cast_unsigned().into());
                signals.extend((!is_queued).then_some((
                    posix.thread,
                    signal,
                    [id, posix.overrun()],
                    value,
                )));
            }
            for (thread, signal, timer, value) in signals {
                Tracee(pid).signal_from_timer(thread, signal, timer, value);
            }
            if process.clock.alarm.take_expirations(now) > 0 {
                Tracee(pid).signal_process(libc::SIGALRM);
                any = true;
            }
        }
        any
    }
}
