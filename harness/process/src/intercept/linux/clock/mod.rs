//! One virtual clock for the whole tree. The director moves it, and the tracer carries that out.
//!
//! Programs read the time from a shared page ([`vdso`]) or with a call that the tracer answers
//! ([`reads`]). The kernel never gets a timeout ([`waits`], [`sockets`]) or a timer ([`timers`],
//! [`timerfd`]), so nothing in the tree wakes until the director moves the clock.

mod calls;
mod reads;
mod skipping;
mod sockets;
mod spin;
mod timerfd;
mod timers;
mod vdso;
mod waits;
mod wheel;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::errno::Errno;

use self::calls::{ClockCall, Unit, VIRTUAL_CLOCKS};
pub(super) use self::calls::{Condition, stops_if};
use self::skipping::Skipping;
use self::spin::Work;
pub(super) use self::timers::NewTimer;
use self::timers::{PosixTimer, Timer};
use self::vdso::Patch;
pub(super) use self::waits::Expiry;
use self::wheel::Woken;
use super::Tracer;
use super::decode::{bytes_of, word};
use super::entry::Progress;
use super::state::{Command, State};
use super::thread::{Hold, Phase, Result, Thread};
use crate::intercept::{Deadline, Operation};
use crate::sys::times::DATE_STEP;
use crate::sys::{self, ClockPage};

// Times are nanoseconds since the run began.
const SECOND: u64 = 1_000_000_000;
/// A deadline from here on never comes. Every clock can still show it.
const NEVER: u64 = 200 * 365 * 24 * 3600 * SECOND;

pub(super) struct Clock {
    page: ClockPage,
    /// How to patch the vDSO, once a program has shown it. The inner `None` means that we cannot.
    patch: Option<Option<Patch>>,
    /// By the number that is stored in the kernel's timerfd.
    timerfds: BTreeMap<u32, timerfd::Timerfd>,
    last_timerfd: u32,
    /// The timeouts for receiving and for sending, by the socket's inode. 0 is none.
    socket_timeouts: BTreeMap<u64, [u64; 2]>,
    /// What the latest move of the clock woke. A timer is `None`.
    woken: Vec<Option<Woken>>,
    skipping: Option<Skipping>,
    /// Whether a thread has started a wait since that last checked for rest.
    has_new_wait: bool,
    /// What `times` returned at the start.
    first_tick: Option<i64>,
    /// When [`Tracer::spin_time`] last measured. `None` after a rest.
    measured: Option<std::time::Instant>,
    /// The time of a spinning process that has been put off, because another was working.
    owed: Duration,
}

/// What the clock keeps for each process. A fork inherits none of it.
#[derive(Default)]
pub(super) struct ProcessClock {
    /// `alarm` and `ITIMER_REAL`.
    alarm: Timer,
    timers: BTreeMap<i32, PosixTimer>,
    /// The timerfds that one of its threads must fire.
    due_timerfds: Vec<u32>,
    /// The thread that is doing that.
    firing: Option<u32>,
    /// Where its vDSO has our code.
    code: u64,
    /// When it made its latest epoll sets.
    epoll_starts: Vec<u64>,
    work: Work,
}

impl Clock {
    pub fn new() -> io::Result<Self> {
        let page = ClockPage::new()?;
        for id in VIRTUAL_CLOCKS {
            // A coarse clock must not be behind the exact one that it stands for.
            let source = match id {
                libc::CLOCK_REALTIME_COARSE => libc::CLOCK_REALTIME,
                libc::CLOCK_MONOTONIC_COARSE => libc::CLOCK_MONOTONIC,
                id => id,
            };
            let starts = &page.times().starts;
            let start = match source == id {
                true => sys::clock_time(id).map_or(0, nanos),
                false => starts[source as usize].load(SeqCst),
            };
            starts[id as usize].store(start, SeqCst);
        }
        Ok(Self {
            page,
            patch: None,
            timerfds: BTreeMap::new(),
            last_timerfd: 0,
            socket_timeouts: BTreeMap::new(),
            woken: Vec::new(),
            skipping: None,
            has_new_wait: false,
            first_tick: None,
            measured: None,
            owed: Duration::ZERO,
        })
    }

    fn now(&self) -> u64 {
        // A program could write anything to the page.
        self.page.times().now().min(NEVER)
    }

    fn advance_to(&mut self, time: u64) {
        if self.page.times().advance_to(time.min(NEVER)) {
            self.woken.clear();
        }
    }

    /// What this clock showed when the run began. `None` for one that stays real.
    fn start_of(&self, id: i32) -> Option<u64> {
        let start = self.page.times().starts.get(usize::try_from(id).ok()?)?;
        Some(start.load(SeqCst)).filter(|&start| start != 0)
    }

    /// Reads a clock for a program.
    fn read(&self, id: i32) -> Option<u64> {
        if id == libc::CLOCK_REALTIME {
            self.page.times().starts[0].fetch_add(DATE_STEP, SeqCst);
        }
        let start = self.start_of(id)?;
        Some(start.saturating_add(self.page.times().read()))
    }

    /// The deadline for `time`, which is a reading of the clock `on` if that is given, or else a length.
    fn deadline(&self, time: u64, on: Option<i32>) -> Option<u64> {
        Some(match on {
            Some(id) => time.saturating_sub(self.start_of(id)?),
            None => self.now().saturating_add(time),
        })
    }
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Unit {
    /// `None` if the kernel would refuse it.
    fn parse(self, bytes: &[u8]) -> Option<u64> {
        let (seconds, fraction) = (word(bytes, 0), word(bytes, 1));
        let fraction = fraction
            .checked_mul(self as u64)
            .filter(|&it| it < SECOND)?;
        (seconds.cast_signed() >= 0)
            .then(|| seconds.saturating_mul(SECOND).saturating_add(fraction))
    }

    fn encode(self, time: u64) -> Vec<u8> {
        bytes_of(&[time / SECOND, time % SECOND / self as u64])
    }
}

impl Tracer {
    /// The virtual time since the run began. See [`Config::has_virtual_clock`](crate::intercept::Config).
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.state().now())
    }

    /// Every deadline that the tree has, in no order. It is complete while the tree is at rest.
    pub fn deadlines(&self) -> Vec<Deadline> {
        self.state().deadlines()
    }

    /// Moves the clock, unless it is past that time. By the next look, all that is due has woken.
    pub fn advance_to(&self, time: Duration) {
        let mut state = self.state();
        (state.clock.iter_mut()).for_each(|clock| clock.advance_to(nanos(time)));
        if state.has_due_deadline() {
            state.send(Command::Expire);
        }
    }

    /// How many threads and programs have started or ended.
    pub fn starts_and_ends(&self) -> u64 {
        self.state().starts_and_ends
    }

    pub(crate) fn has_virtual_clock(&self) -> bool {
        self.state().clock.is_some()
    }
}

impl State {
    pub fn now(&self) -> u64 {
        self.clock.as_ref().map_or(0, Clock::now)
    }

    fn clock(&mut self) -> Result<&mut Clock> {
        self.clock.as_mut().ok_or(Errno::ENOSYS)
    }

    fn deadlines(&mut self) -> Vec<Deadline> {
        self.forget_closed_timerfds();
        let waits = self.threads.values().filter_map(|thread| {
            let expiry = thread.expiry().filter(|expiry| expiry.at < NEVER)?;
            Some(Deadline {
                at: Duration::from_nanos(expiry.at),
                length: Duration::from_nanos(expiry.length),
                pid: thread.pid,
                tid: Some(thread.tid()),
                is_sleep: expiry.is_sleep,
                is_on_lock: expiry.is_on_lock,
            })
        });
        let timers = self.timers().filter_map(|(pid, timer)| {
            Some(Deadline {
                at: Duration::from_nanos(timer.next.filter(|&next| next < NEVER)?),
                length: Duration::from_nanos(timer.length),
                pid,
                tid: None,
                is_sleep: false,
                is_on_lock: false,
            })
        });
        waits.chain(timers).collect()
    }

    /// Each timer, with its process.
    fn timers(&self) -> impl Iterator<Item = (u32, &Timer)> {
        let of_processes = self.processes.iter().flat_map(|(&pid, process)| {
            let posix = process.clock.timers.values().map(|posix| &posix.timer);
            (posix.chain([&process.clock.alarm])).map(move |timer| (pid, timer))
        });
        let timerfds = self.clock.iter().flat_map(|clock| clock.timerfds.values());
        of_processes.chain(timerfds.map(|timerfd| (timerfd.pid, &timerfd.timer)))
    }

    fn has_due_deadline(&self) -> bool {
        let now = self.now();
        let waits = self.threads.values().filter_map(|thread| thread.expiry());
        let timers = self.timers().filter_map(|(_, timer)| timer.next);
        (waits.map(|expiry| expiry.at).chain(timers)).any(|at| at <= now)
    }

    /// Ends the waits, and fires the timers, whose time has come.
    pub fn expire(&mut self) {
        let now = self.now();
        let is_due = |thread: &Thread| thread.expiry().is_some_and(|expiry| expiry.at <= now);
        let due = self.threads.values().filter(|thread| is_due(thread));
        let mut woken = Vec::new();
        for tid in Vec::from_iter(due.map(|thread| thread.tid())) {
            woken.push(self.woken(tid));
            match self.threads.get_mut(&tid) {
                // The data that it waits for is late.
                Some(thread) if matches!(thread.phase, Phase::Held(Hold::Gate(_))) => {
                    let result = thread.expiry().map_or(0, |expiry| expiry.result);
                    self.with_thread(tid, 0, |_, thread| thread.answer(result));
                }
                Some(thread) => thread.interrupt(),
                None => {}
            }
        }
        if self.fire_signal_timers() | self.queue_due_timerfds() {
            woken.push(None);
        }
        (self.clock.iter_mut()).for_each(|clock| clock.woken.append(&mut woken));
    }

    /// At the entry of a call that is past its points: answers it, or changes `args`.
    pub fn start_clock_call(
        &mut self,
        thread: &mut Thread,
        args: &mut [u64; 6],
    ) -> Result<Progress> {
        // Until the root runs its program, it has this process's vDSO.
        if !self.has_started {
            return Ok(Progress::Passed);
        }
        let operation = thread.call.decoded.operations.first();
        if let Some((Operation::Connect | Operation::Bind | Operation::Listen, _)) = operation {
            self.end_skipping();
        }
        match ClockCall::of(thread.call.entry) {
            Some(ClockCall::Read(read)) => self.start_read(thread, read, args),
            Some(ClockCall::Wait(wait)) => self.start_wait(thread, wait, args),
            Some(ClockCall::Timer(call)) => self.start_timer_call(thread, call, args),
            Some(ClockCall::SocketOption) => self.start_socket_option(thread, args),
            Some(ClockCall::NewEpoll) => self.note_new_epoll(thread).map(|()| Progress::Passed),
            None => {
                self.start_socket_timeout(thread)?;
                self.clock()?.has_new_wait |= thread.call.expiry.is_some();
                self.await_expiry(thread);
                Ok(Progress::Passed)
            }
        }
    }

    /// At the exit of a call: the result that the program is to get.
    pub fn after_clock_call(&mut self, thread: &mut Thread, result: i64) -> Result<i64> {
        if self.clock.is_none() {
            return Ok(result);
        }
        let new = match (thread.call.expiry, thread.call.new_timer.take()) {
            (Some(expiry), _) => self.after_timed_wait(thread, expiry, result)?,
            (_, Some(timer)) => self.add_timer(thread, timer, result).map(|()| result)?,
            _ => self.after_read(thread, result)?,
        };
        thread.call.is_edited |= new != result;
        Ok(new)
    }

    /// After an exec, of which only the alarm survives.
    pub fn start_program_clock(&mut self, thread: &mut Thread) -> Result {
        if self.clock.is_none() {
            return Ok(());
        }
        let clock = &mut self.process(thread.pid)?.clock;
        *clock = ProcessClock {
            alarm: clock.alarm,
            due_timerfds: std::mem::take(&mut clock.due_timerfds),
            ..ProcessClock::default()
        };
        thread.started = self.now();
        self.patch_vdso(thread)
    }
}
