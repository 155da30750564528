//! The virtual clock.
//!
//! Only the director moves time. In an intercepted tree, the tracer keeps the time and knows every
//! deadline. Otherwise the clock is that of the spec's runtime, and the distance to the next timer
//! comes from the kernel: an idle tokio runtime waits in epoll for exactly that long.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use misfire_process::intercept::{Tracer, next_skip};
use misfire_process::{Kind, Rest, Wait};

use crate::protocol::RuntimeStatus;

/// tokio's timer wheel also wakes, with nothing to fire, at multiples of this many milliseconds.
const WHEEL_SLOT: u128 = 64;
/// The most that one gap between looks counts for, since the tree may have been busy during it.
const LONGEST_GAP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Clock {
    /// `None` for the clock of a whole tree.
    status: Option<RuntimeStatus>,
    /// That tree's tracer, once it has started.
    pub tracer: Option<Tracer>,
    /// The time at which the run counts as hung.
    pub limit: Option<Duration>,
    /// The thread that drives the spec's runtime, while there is one.
    runtime_thread: Option<u32>,
    now: Duration,
    /// Since when the clock has been running at real speed.
    real_time_since: Option<Instant>,
    pub has_followed_real_time: bool,
    pub skips: u64,
    /// The time from which the tracer repeats skips by itself.
    pub skipping_since: Option<Duration>,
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
    pub fn of_runtime(status: RuntimeStatus) -> Self {
        Self {
            status: Some(status),
            ..Self::default()
        }
    }

    pub fn of_tree(limit: Option<Duration>) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    pub fn covers_tree(&self) -> bool {
        self.status.is_none()
    }

    pub fn attach(&mut self, runtime_thread: u32) {
        self.runtime_thread = self.status.as_ref().map(|_| runtime_thread);
    }

    pub fn detach(&mut self) {
        self.runtime_thread = None;
    }

    pub fn now(&self) -> Duration {
        let of_runtime = self.status.as_ref().map(RuntimeStatus::time);
        let of_program = of_runtime.or_else(|| self.tracer.as_ref().map(Tracer::now));
        self.now.max(of_program.unwrap_or_default())
    }

    pub fn end_of_sleep(&self, time: Duration) -> Duration {
        // tokio's clock has whole milliseconds, and cannot hold `Duration::MAX`.
        let ms = time.as_nanos().div_ceil(1_000_000).min(1 << 40);
        self.now() + Duration::from_millis(ms as u64)
    }

    /// Gives the new time.
    pub fn advance(&mut self, step: Duration) -> Duration {
        self.now = self.now().saturating_add(step);
        self.now = self.now.min(self.limit.unwrap_or(Duration::MAX));
        (self.tracer.iter()).for_each(|tracer| tracer.advance_to(self.now));
        self.now
    }

    /// The whole milliseconds of a skip, unless they differ from run to run.
    pub fn skipped_millis(&self, now: Duration, step: Duration) -> Option<u64> {
        let half = Duration::from_micros(500);
        let rounded = |time: Duration| time.saturating_add(half).as_millis() as u64;
        let ms = match self.covers_tree() {
            true => rounded(now.saturating_add(step)) - rounded(now),
            false => step.as_millis() as u64,
        };
        (!self.has_followed_real_time).then_some(ms)
    }

    /// Whether the last skip may have ended at a slot of the timer wheel, before the timer.
    pub fn may_be_short_of_timer(&self) -> bool {
        self.covers_tree()
            || (self.runtime_thread.is_some() && self.now().as_millis().is_multiple_of(WHEEL_SLOT))
    }

    /// At the next rest: whether it did. Only a tracer can tell.
    pub fn was_short_of_timer(&self) -> bool {
        self.tracer
            .as_ref()
            .is_none_or(Tracer::stopped_short_of_timer)
    }

    fn parks(&self) -> u64 {
        (self.status.as_ref()).map_or(0, |status| status.parks().load(Ordering::SeqCst))
    }

    pub fn before_look(&mut self) {
        self.parks_before_look = self.parks();
    }

    fn is_idle_runtime(&self, wait: &Wait) -> bool {
        let parks = self.parks();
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

    pub fn needs_real_time(&self, rest: &Rest) -> bool {
        let mut kinds = rest.waits().iter().map(|wait| self.real_kind(wait));
        kinds.any(|kind| !matches!(kind, Kind::Stuck | Kind::Listener))
    }

    /// `next_sleep` is when the first of the fixtures' sleeps ends.
    pub fn next_timer(&self, rest: &Rest, next_sleep: Option<Duration>) -> NextTimer {
        let deadlines = self.tracer.iter().flat_map(Tracer::deadlines);
        let mut next = next_skip(self.now(), deadlines.map(|it| it.at).chain(next_sleep));
        for wait in rest.waits().iter().filter(|wait| self.owns_timeout(wait)) {
            next = next.into_iter().chain(wait.timeout).min();
        }
        match next {
            None => NextTimer::None,
            Some(next) if self.needs_real_time(rest) => NextTimer::RealTime(next),
            Some(next) => NextTimer::Skip(next),
        }
    }

    /// Advances by the real time spent at rest since the last call, up to `most`.
    ///
    /// Gives the new time, unless less has passed than the clock can show.
    pub fn follow_real_time(&mut self, most: Duration) -> Option<Duration> {
        let Some(since) = self.real_time_since else {
            self.real_time_since = Some(Instant::now());
            return None;
        };
        let gap = match self.covers_tree() {
            true => since.elapsed(),
            false => Duration::from_millis(since.elapsed().as_millis() as u64),
        };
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
