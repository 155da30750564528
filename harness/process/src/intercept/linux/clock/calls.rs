//! Which system calls concern the clock, and where each has its time.

use super::super::thread::error;
use crate::sys::times::CLOCK_IDS;
use crate::sys::{Entry, arch};

/// The clocks that follow the virtual time. Those that count CPU time stay real.
pub(super) const VIRTUAL_CLOCKS: [i32; 9] = [
    libc::CLOCK_REALTIME,
    libc::CLOCK_MONOTONIC,
    libc::CLOCK_MONOTONIC_RAW,
    libc::CLOCK_REALTIME_COARSE,
    libc::CLOCK_MONOTONIC_COARSE,
    libc::CLOCK_BOOTTIME,
    libc::CLOCK_REALTIME_ALARM,
    libc::CLOCK_BOOTTIME_ALARM,
    libc::CLOCK_TAI,
];
const _: () = assert!(libc::CLOCK_TAI as usize + 1 == CLOCK_IDS);
/// The kernel refuses to sleep on the others, or needs a capability for it.
const SLEEP_CLOCKS: [i32; 4] = [
    libc::CLOCK_REALTIME,
    libc::CLOCK_MONOTONIC,
    libc::CLOCK_BOOTTIME,
    libc::CLOCK_TAI,
];

// Not every release of libc has these.
const SYS_FUTEX_WAITV: i64 = 449;
const SYS_FUTEX_WAIT: i64 = 455;
const FUTEX_LOCK_PI2: i32 = 13;
const FUTEX_OPERATION: i32 = 0x7F;
const FUTEX_WAITS: [i32; 5] = [
    libc::FUTEX_WAIT,
    libc::FUTEX_WAIT_BITSET,
    libc::FUTEX_WAIT_REQUEUE_PI,
    libc::FUTEX_LOCK_PI,
    FUTEX_LOCK_PI2,
];
/// `SO_RCVTIMEO` and `SO_SNDTIMEO`, in their old and new forms, which are alike on 64 bits.
pub(super) const TIMEOUT_OPTIONS: [i32; 4] = [20, 21, 66, 67];

/// The nanoseconds in one unit of the second member of a `timespec` or a `timeval`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Nanos = 1,
    Micros = 1000,
}

#[derive(Clone, Copy)]
pub(super) enum ClockCall {
    Read(Read),
    Wait(TimedWait),
    Timer(TimerCall),
    /// `setsockopt` or `getsockopt`.
    SocketOption,
    NewEpoll,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Read {
    Clock,
    TimeOfDay,
    Seconds,
    /// `times`.
    Ticks,
    /// `sysinfo`.
    Uptime,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimerCall {
    Alarm,
    SetInterval,
    GetInterval,
    Create,
    Set,
    Get,
    GetOverrun,
    Delete,
    SetFd,
    GetFd,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Awaits {
    Time,
    Lock,
    /// A message queue, whose wait goes on after a handler with `SA_RESTART`.
    Queue,
    Other,
}

/// A call with a timeout among its arguments.
#[derive(Clone, Copy)]
pub(super) struct TimedWait {
    pub index: usize,
    /// `None` if the argument is a number of milliseconds, and not an address.
    pub unit: Option<Unit>,
    /// The clock that the timeout is a reading of. `None` if it is a length.
    pub on: Option<i32>,
    /// The result when the time is up.
    pub result: i64,
    /// The argument that points to where the time that is left is written.
    pub left: Option<usize>,
    pub awaits: Awaits,
}

impl ClockCall {
    #[expect(non_upper_case_globals)]
    pub fn of(entry: Entry) -> Option<Self> {
        use libc::*;

        let (number, args) = arch::modern(entry.number, entry.args);
        let original = Some(entry.number);
        let length = |index, errno| TimedWait {
            index,
            unit: Some(Unit::Nanos),
            on: None,
            result: error(errno),
            left: None,
            awaits: Awaits::Other,
        };
        let millis = |index| TimedWait {
            unit: None,
            ..length(index, 0)
        };
        let updated = |index| TimedWait {
            left: Some(index),
            ..length(index, 0)
        };
        let until = |index, on, awaits| TimedWait {
            on,
            awaits,
            ..length(index, ETIMEDOUT)
        };
        let sleep = |index, on: Option<i32>| TimedWait {
            on,
            left: on.is_none().then_some(index + 1),
            awaits: Awaits::Time,
            ..length(index, 0)
        };
        let int = |index: usize| args[index] as i32;
        let (read, timer) = (|it| Some(Self::Read(it)), |it| Some(Self::Timer(it)));
        Some(Self::Wait(match number {
            SYS_nanosleep => sleep(0, None),
            SYS_clock_nanosleep if SLEEP_CLOCKS.contains(&int(0)) => {
                sleep(2, (int(1) & TIMER_ABSTIME != 0).then_some(int(0)))
            }
            SYS_futex => {
                let on = match int(1) & FUTEX_OPERATION {
                    FUTEX_WAIT => None,
                    FUTEX_LOCK_PI => Some(CLOCK_REALTIME),
                    _ if int(1) & FUTEX_CLOCK_REALTIME != 0 => Some(CLOCK_REALTIME),
                    _ => Some(CLOCK_MONOTONIC),
                };
                until(3, on, Awaits::Lock)
            }
            SYS_FUTEX_WAITV => until(3, Some(int(4)), Awaits::Lock),
            SYS_FUTEX_WAIT => until(4, Some(int(5)), Awaits::Lock),
            SYS_mq_timedsend | SYS_mq_timedreceive => until(4, Some(CLOCK_REALTIME), Awaits::Queue),
            SYS_epoll_pwait => millis(3),
            SYS_epoll_pwait2 => length(3, 0),
            SYS_ppoll if original == arch::SYS_POLL => millis(2),
            SYS_ppoll => updated(2),
            SYS_pselect6 if original == arch::SYS_SELECT => TimedWait {
                unit: Some(Unit::Micros),
                ..updated(4)
            },
            SYS_pselect6 => updated(4),
            SYS_rt_sigtimedwait => length(2, EAGAIN),
            SYS_semtimedop => length(3, EAGAIN),
            SYS_io_getevents => length(4, 0),

            SYS_clock_gettime => return read(Read::Clock),
            SYS_gettimeofday => return read(Read::TimeOfDay),
            SYS_times => return read(Read::Ticks),
            SYS_sysinfo => return read(Read::Uptime),
            _ if original == arch::SYS_TIME => return read(Read::Seconds),

            _ if original == arch::SYS_ALARM => return timer(TimerCall::Alarm),
            SYS_setitimer if int(0) == ITIMER_REAL => return timer(TimerCall::SetInterval),
            SYS_getitimer if int(0) == ITIMER_REAL => return timer(TimerCall::GetInterval),
            SYS_timer_create => return timer(TimerCall::Create),
            SYS_timer_settime => return timer(TimerCall::Set),
            SYS_timer_gettime => return timer(TimerCall::Get),
            SYS_timer_getoverrun => return timer(TimerCall::GetOverrun),
            SYS_timer_delete => return timer(TimerCall::Delete),
            SYS_timerfd_settime => return timer(TimerCall::SetFd),
            SYS_timerfd_gettime => return timer(TimerCall::GetFd),

            SYS_setsockopt | SYS_getsockopt => return Some(Self::SocketOption),
            SYS_epoll_create1 => return Some(Self::NewEpoll),
            _ => return None,
        }))
    }
}

/// A test of the argument at an index, for a filter.
#[derive(Clone, Copy)]
pub(in super::super) enum Condition {
    /// Its bits in this mask are one of these values.
    OneOf(usize, i32, &'static [i32]),
    // These two are for an `int`.
    IsPositive(usize),
    IsNotZero(usize),
    IsNotNull(usize),
}

/// When a call must stop for the clock. `None` means never.
pub(in super::super) fn stops_if(number: i64) -> Option<Vec<Condition>> {
    use Condition::*;

    let entry = Entry {
        number,
        ..Entry::default()
    };
    let never_restarts = super::super::decode::decode(number, entry.args).never_restarts;
    Some(match ClockCall::of(entry)? {
        ClockCall::Read(Read::Clock) => vec![OneOf(0, !0, &VIRTUAL_CLOCKS)],
        ClockCall::Timer(TimerCall::SetInterval | TimerCall::GetInterval) => {
            vec![OneOf(0, !0, &[libc::ITIMER_REAL])]
        }
        ClockCall::SocketOption => vec![
            OneOf(1, !0, &[libc::SOL_SOCKET]),
            OneOf(2, !0, &TIMEOUT_OPTIONS),
        ],
        ClockCall::Wait(_) if number == libc::SYS_futex => {
            vec![OneOf(1, FUTEX_OPERATION, &FUTEX_WAITS), IsNotNull(3)]
        }
        // A call that never restarts must stop even if it waits for ever.
        ClockCall::Wait(wait) => match (wait.unit, never_restarts) {
            (None, true) => vec![IsNotZero(wait.index)],
            (None, false) => vec![IsPositive(wait.index)],
            (Some(_), true) => Vec::new(),
            (Some(_), false) => vec![IsNotNull(wait.index)],
        },
        _ => Vec::new(),
    })
}
