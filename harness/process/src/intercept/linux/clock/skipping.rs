//! Repeats a skip for the director, as long as it would do nothing else.
//!
//! A periodic timer brings the tree back to the same rest thousands of times, and a whole look at
//! each would be slow. The director gives a cheap check for that rest, and does not look meanwhile.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::super::Tracer;
use super::super::decode::WaitSet;
use super::super::state::{Command, State};
use super::super::thread::Thread;
use super::calls::ClockCall;
use super::{Expiry, NEVER, nanos};
use crate::backoff::Backoff;
use crate::intercept::{Check, Rechecked, next_skip};
use crate::sys::{self, CallStop, Entry};

/// How often to check a tree in which a thread is about to block. After that, the director asks again.
const MAX_CHECKS: u32 = 6;
/// With more threads, stopping at each call of the one that was woken is cheaper than reading them all.
const FEW_THREADS: usize = 12;

pub(super) struct Skipping {
    /// `None` once something else has happened.
    check: Option<Check>,
    limit: Duration,
    /// Whether every write of the tree wakes its reader before it returns.
    has_no_delays: bool,
    starts_and_ends: u64,
    count: u64,
    /// The thread that was [next to wake](State::is_next_to_wake), until it shows that it would block.
    trial: Option<u32>,
    /// The only thread that the last skip woke, while none of its calls can have woken another from a lock.
    alone: Option<u32>,
}

impl Tracer {
    /// Skips to the start of `times`, and then to the next deadline whenever `check` finds rest.
    ///
    /// It stays within `times`. The descriptor becomes readable if it has to stop.
    /// Only if the tree `has_no_delays`, as on a TCP connection, may a spec skip by itself.
    pub fn keep_skipping(&self, times: Range<Duration>, has_no_delays: bool, check: Check) {
        let mut state = self.state();
        let starts_and_ends = state.starts_and_ends;
        if let Some(clock) = &mut state.clock {
            clock.skipping = Some(Skipping {
                check: Some(check),
                limit: times.end,
                has_no_delays,
                starts_and_ends,
                count: 1,
                trial: None,
                alone: None,
            });
            clock.advance_to(nanos(times.start));
        }
        state.send(Command::Expire);
    }

    /// How many skips it has made, unless it has had to stop.
    pub fn skips_so_far(&self) -> Option<u64> {
        let state = self.state();
        let clock = state.clock.as_ref()?;
        let skipping = clock.skipping.as_ref().filter(|it| it.check.is_some())?;
        Some(skipping.count + clock.page.times().own_skips.load(SeqCst))
    }

    /// Makes it check again. It checks by itself only when a thread starts a wait with a timeout.
    pub fn recheck(&self) {
        let mut state = self.state();
        (state.clock.iter_mut()).for_each(|clock| clock.has_new_wait = true);
        state.send(Command::Expire);
    }

    /// Ends [`keep_skipping`](Self::keep_skipping), and says how many skips it has made.
    pub fn stop_skipping(&self) -> u64 {
        let mut state = self.state();
        state.end_own_skips();
        state.clock.as_mut().map_or(0, |clock| {
            let own = clock.page.times().own_skips.swap(0, SeqCst);
            own + clock.skipping.take().map_or(0, |skipping| skipping.count)
        })
    }
}

impl State {
    fn skipping(&mut self) -> Option<&mut Skipping> {
        let skipping = self.clock.as_mut()?.skipping.as_mut();
        skipping.filter(|skipping| skipping.check.is_some())
    }

    /// Call it at each stop: the spec has done more than to wait in its epoll set.
    pub fn end_own_skips(&self) {
        (self.clock.iter()).for_each(|clock| clock.page.times().end_own_skips());
    }

    /// After a skip for this thread: lets it make the next ones, if nothing else could wake or be woken.
    fn allow_own_skips(&mut self, thread: &Thread) {
        let is_alone = thread.call.decoded.set == Some(WaitSet::Epoll)
            && self
                .threads
                .keys()
                .all(|tid| self.ignored_threads.contains(tid))
            && self.deadlines().is_empty();
        let limit = (self.skipping().filter(|it| is_alone && it.has_no_delays)).map(|it| it.limit);
        if let Some((clock, limit)) = self.clock.as_ref().zip(limit) {
            let set = thread.call.entry.args[0] as i32;
            (clock.page.times()).allow_own_skips(set, nanos(limit).min(NEVER));
        }
    }

    /// The director must look at the tree before the clock moves again.
    pub fn end_skipping(&mut self) {
        self.end_own_skips();
        if self.skipping().and_then(|it| it.check.take()).is_some() {
            self.wake_director();
        }
    }

    /// `None` unless it is skipping. A thread that waits for the tracer counts as running.
    fn recheck(&mut self) -> Option<Rechecked> {
        let (starts_and_ends, is_called) = (self.starts_and_ends, !self.events.is_empty());
        let has_work = self.has_unhandled_stops || !self.commands.is_empty();
        let skipping = self.skipping()?;
        let found = match skipping.check.as_mut()? {
            _ if is_called || skipping.starts_and_ends != starts_and_ends => Rechecked::Changed,
            _ if has_work => Rechecked::Running,
            check => match check(skipping.alone) {
                Rechecked::Running => Rechecked::Running,
                _ if sys::has_uncollected_change() => Rechecked::Running,
                found => found,
            },
        };
        if found == Rechecked::Changed {
            self.end_skipping();
        }
        Some(found)
    }

    /// At the entry of a wait: whether the tree is at rest if this thread blocks, with its deadline next.
    ///
    /// The thread then need not block at all, which saves waiting for it to do so.
    pub(super) fn is_next_to_wake(&mut self, thread: &Thread, expiry: Expiry) -> bool {
        let Some(limit) = self.skipping().map(|skipping| skipping.limit) else {
            return false;
        };
        let is_next = |(end, _): (Duration, _)| expiry.at <= nanos(end) && end < limit;
        self.next_skip(Some((thread.tid(), expiry)))
            .is_some_and(is_next)
            && self.recheck() == Some(Rechecked::AtRest)
            && !thread.tracee.has_pending_signal()
    }

    /// Lets such a thread's call return at once.
    pub(super) fn start_trial(&mut self, thread: &mut Thread) {
        self.skipping()
            .into_iter()
            .for_each(|it| it.trial = Some(thread.tid()));
        thread.interrupt();
    }

    /// At the exit of a wait: skips if it was a trial, and found nothing.
    pub(super) fn end_trial(&mut self, thread: &Thread, would_block: bool) {
        let trial = self.skipping().and_then(|skipping| skipping.trial.take());
        if trial == Some(thread.tid()) && would_block {
            self.skip(Some(thread));
            self.allow_own_skips(thread);
        }
    }

    /// Call it when all stops have been handled.
    pub fn skip_again(&mut self) {
        let has_blocked =
            (self.clock.as_mut()).is_some_and(|it| std::mem::take(&mut it.has_new_wait));
        let (mut backoff, checks) = (Backoff::new(), if has_blocked { MAX_CHECKS } else { 0 });
        for _ in 0..checks {
            match self.recheck() {
                Some(Rechecked::AtRest) => return self.skip(None),
                Some(Rechecked::Running) if !sys::has_uncollected_change() => backoff.pause(),
                _ => return,
            }
        }
    }

    /// `own` is the timeout of the thread whose stop is being handled. Gives the time of the next
    /// skip, and the thread that it wakes if there is only one.
    fn next_skip(&mut self, own: Option<(u32, Expiry)>) -> Option<(Duration, Option<u32>)> {
        let now = Duration::from_nanos(self.now());
        let own = own.filter(|(_, own)| own.at < NEVER);
        let own = own.map(|(tid, own)| (Duration::from_nanos(own.at), Some(tid)));
        let all = Vec::from_iter(self.deadlines().iter().map(|it| (it.at, it.tid)).chain(own));
        let end = now + next_skip(now, all.iter().map(|&(at, _)| at))?;
        let mut woken = all.iter().filter(|&&(at, _)| at <= end);
        Some((end, woken.next()?.1.filter(|_| woken.next().is_none())))
    }

    pub(super) fn skip(&mut self, thread: Option<&Thread>) {
        let next = self.next_skip(thread.and_then(|it| Some((it.tid(), it.call.expiry?))));
        let is_large = self.threads.len() > FEW_THREADS;
        let Some((skipping, (end, alone))) = self
            .skipping()
            .zip(next)
            .filter(|(it, (end, _))| *end < it.limit)
        else {
            return self.end_skipping();
        };
        skipping.count += 1;
        skipping.alone = alone.filter(|_| is_large);
        (self.clock.iter_mut()).for_each(|clock| clock.advance_to(nanos(end)));
        if alone.is_none() || alone != thread.map(Thread::tid) {
            self.expire();
        }
    }

    /// If so, it must stop at the entry and the exit of every call.
    pub fn runs_alone(&self, thread: &Thread) -> bool {
        let skipping = self
            .clock
            .as_ref()
            .and_then(|clock| clock.skipping.as_ref());
        skipping.is_some_and(|skipping| skipping.alone == Some(thread.tid()))
    }

    /// Call it at each stop in a call.
    pub fn follow_alone(&mut self, thread: &Thread, stop: &CallStop) {
        let Some(skipping) = self.skipping().filter(|it| it.alone.is_some()) else {
            return;
        };
        let is_harmless = match *stop {
            CallStop::Entry(entry) | CallStop::Filter(entry, _) => is_harmless(entry),
            // That is how many threads it woke.
            CallStop::Exit(result) => thread.call.entry.number != libc::SYS_futex || result <= 0,
            CallStop::Foreign => false,
        };
        skipping.alone = skipping
            .alone
            .filter(|&tid| tid == thread.tid() && is_harmless);
    }
}

/// Whether a call can wake only threads that wait for descriptors, unless its result says otherwise.
#[expect(non_upper_case_globals)]
fn is_harmless(entry: Entry) -> bool {
    use libc::*;

    match entry.number {
        SYS_futex => {
            let operation = entry.args[1] as i32 & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
            matches!(operation, FUTEX_WAIT | FUTEX_WAIT_BITSET | FUTEX_WAKE)
        }
        SYS_read | SYS_write | SYS_wait4 | SYS_sched_yield | SYS_getrusage => true,
        _ => matches!(
            ClockCall::of(entry),
            Some(ClockCall::Read(_) | ClockCall::Wait(_))
        ),
    }
}
