//! The virtual clock.
//!
//! Only the director moves time. It reads the distance to the next timer from the kernel: an idle
//! tokio runtime waits in epoll for exactly that long.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use misfire_process::{Kind, Rest, Wait};

use crate::protocol::RuntimeStatus;

/// tokio's timer wheel also wakes, with nothing to fire, at multiples of this many milliseconds.
const WHEEL_SLOT: u128 = 64;
/// The most that one gap between looks counts for, since the tree may have been busy during it.
const LONGEST_GAP: Duration = Duration::from_millis(20);

pub(super) struct Clock {
    status: RuntimeStatus,
    /// The thread that drives the spec's runtime, while there is one.
    runtime_thread: Option<u32>,
    now: Duration,
    /// Since when the clock has been running at real speed.
    real_time_since: Option<Instant>,
    pub has_followed_real_time: bool,
    pub skips: u64,
    parks_before_look: u64,
}

/// The next virtual timer, and how the clock can get there from this rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NextTimer {
    None,
    /// It is this far away, and nothing can happen before it.
    Skip(Duration),
    /// It is this far away, but a real timer or an outside peer may come first.
    RealTime(Duration),
}

impl Clock {
    pub fn new(status: RuntimeStatus) -> Self {
        Self {
            status,
            runtime_thread: None,
            now: Duration::ZERO,
            real_time_since: None,
            has_followed_real_time: false,
            skips: 0,
            parks_before_look: 0,
        }
    }

    pub fn attach(&mut self, runtime_thread: u32) {
        self.runtime_thread = Some(runtime_thread);
    }

    pub fn detach(&mut self) {
        self.runtime_thread = None;
    }

    pub fn now(&self) -> Duration {
        self.now.max(self.status.time())
    }

    pub fn end_of_sleep(&self, time: Duration) -> Duration {
        // tokio's clock has whole milliseconds, and cannot hold `Duration::MAX`.
        let ms = time.as_nanos().div_ceil(1_000_000).min(1 << 40);
        self.now() + Duration::from_millis(ms as u64)
    }

    /// Gives the new time.
    pub fn advance(&mut self, step: Duration) -> Duration {
        self.now = self.now().saturating_add(step);
        self.now
    }

    /// Whether the last skip may have ended at a slot of the timer wheel, before the timer.
    pub fn may_be_short_of_timer(&self) -> bool {
        self.runtime_thread.is_some() && self.now().as_millis().is_multiple_of(WHEEL_SLOT)
    }

    pub fn before_look(&mut self) {
        self.parks_before_look = self.status.parks().load(Ordering::SeqCst);
    }

    fn is_idle_runtime(&self, wait: &Wait) -> bool {
        let parks = self.status.parks().load(Ordering::SeqCst);
        let is_blocked_in_a_task = parks.is_multiple_of(2) && parks == self.parks_before_look;
        self.runtime_thread == Some(wait.tid) && !is_blocked_in_a_task
    }

    pub fn is_blocked_runtime(&self, wait: &Wait) -> bool {
        self.runtime_thread == Some(wait.tid) && !self.is_idle_runtime(wait)
    }

    /// Whether this wait's timeout is the distance to a virtual timer.
    pub fn owns_timeout(&self, wait: &Wait) -> bool {
        wait.timeout.is_some() && self.is_idle_runtime(wait)
    }

    /// What could end this wait while the clock stands still.
    pub fn real_kind(&self, wait: &Wait) -> Kind {
        match self.owns_timeout(wait) {
            true => wait.kind_without_timeout,
            false => wait.kind,
        }
    }

    /// `next_sleep` is when the first of the fixtures' sleeps ends.
    pub fn next_timer(&self, rest: &Rest, next_sleep: Option<Duration>) -> NextTimer {
        let mut next = next_sleep.map(|end| end.saturating_sub(self.now()));
        let mut needs_real_time = false;
        for wait in rest.waits() {
            if self.owns_timeout(wait) {
                next = next.into_iter().chain(wait.timeout).min();
            }
            needs_real_time |= !matches!(self.real_kind(wait), Kind::Stuck | Kind::Listener);
        }
        match next {
            None => NextTimer::None,
            Some(next) if needs_real_time => NextTimer::RealTime(next),
            Some(next) => NextTimer::Skip(next),
        }
    }

    /// Advances by the real time spent at rest since the last call, up to `most`.
    ///
    /// Gives the new time, unless less than a millisecond has passed.
    pub fn follow_real_time(&mut self, most: Duration) -> Option<Duration> {
        let since = *self.real_time_since.get_or_insert_with(Instant::now);
        let gap = Duration::from_millis(since.elapsed().as_millis() as u64);
        if gap.is_zero() {
            return None;
        }
        let step = gap.min(LONGEST_GAP).min(most);
        self.real_time_since = Some(since + if gap > LONGEST_GAP { gap } else { step });
        self.has_followed_real_time = true;
        Some(self.advance(step))
    }

    pub fn leave_real_time(&mut self) {
        self.real_time_since = None;
    }
}
