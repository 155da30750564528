//! What the director does only with the clock of an intercepted tree, whose every deadline it knows.

use std::fs::File;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use misfire_process::Rest;
use misfire_process::intercept::{Deadline, Rechecked, Tracer};

use super::turn::Turn;
use super::{Director, Phase};
use crate::protocol::WaitCondition;
use crate::schedule::{Intent, TIMER};

/// How often the clock moves once the verdict is known.
const REAL_SPEED_STEP: Duration = Duration::from_millis(1);

impl Director {
    /// The tracer, if it keeps the clock.
    pub(crate) fn tree_clock(&self) -> Option<&Tracer> {
        self.clock.as_ref()?.tracer.as_ref()
    }

    /// The tree's first deadline, unless a rule's `sleep` ends before it.
    fn first_deadline(&self) -> Option<Deadline> {
        let deadlines = self.tree_clock()?.deadlines().into_iter();
        let first = deadlines.min_by_key(|deadline| (deadline.at, deadline.is_sleep))?;
        let is_first = self.next_sleep().is_none_or(|end| first.at <= end);
        (is_first && self.phase == Phase::Running).then_some(first)
    }

    /// The clock stands still in a busy tree, except for what spins.
    pub(super) fn move_busy_clock(&mut self) {
        let Some(tracer) = self.tree_clock().cloned() else {
            return;
        };
        let Some(clock) = &mut self.clock else { return };
        clock.leave_real_time();
        let spin = tracer.spin_time();
        // Reading the clock moves it a little, so a timer may be due even with no step.
        let now = clock.advance(spin.as_ref().map_or(Duration::ZERO, |(step, _)| *step));
        if let Some((_, actor)) = spin {
            clock.has_followed_real_time = true;
            self.note_spinning(&actor);
        }
        let is_over = |condition: &_| matches!(condition, WaitCondition::Sleep(end) if *end <= now);
        if let Some(ticket) = self.first_waiter(is_over) {
            self.wake(ticket);
        }
    }

    /// While a system call is held, the timers within the horizon fire first.
    pub(super) fn fire_short_timer(&mut self, rest: &Rest) -> Option<Turn> {
        let now = self.tree_clock()?.now();
        let end = self.calls.as_mut()?.end_of_horizon(now)?;
        self.first_deadline().filter(|first| first.at <= end)?;
        let timer = self.next_timer(Some(rest));
        Some(
            self.step_clock(timer, false)
                .map_or(Turn::RealTime, |(_, turn)| turn),
        )
    }

    /// Whether the clock moves before an order gives up, since a thread may be sleeping on its way
    /// to the step that is missing.
    pub(super) fn skips_before(&mut self, intent: &Intent) -> bool {
        let (Intent::Yield(wanted) | Intent::FailStrictOrder(wanted)) = intent else {
            return false;
        };
        let first = (wanted != TIMER && self.failure.is_none()).then(|| self.first_deadline());
        first.flatten().is_some_and(|mut first| {
            // A fixture's only timer is its plan's `sleep`.
            first.is_sleep |= self.live_fixtures.contains(first.pid);
            self.sleeps
                .skips
                .allow(&first, self.sleeps.max_sleep(), self.spec.is_some())
        })
    }

    /// Makes this skip and lets the tracer repeat it, if only timers fire and nothing else is to decide.
    pub(super) fn keep_skipping(&mut self, rest: &Rest, step: Duration) -> bool {
        let (Some(tracer), Some(clock)) = (self.tree_clock().cloned(), &self.clock) else {
            return false;
        };
        let decides = self.has_work_at_rest()
            || self.schedule.may_fire_timers()
            || self.calls.iter().any(|calls| calls.holds_any());
        let (now, limit) = (clock.now(), clock.limit.unwrap_or(Duration::MAX));
        if decides || !self.idle.is_repeating(clock.skips) || now + step >= limit {
            return false;
        }
        // What is recorded next comes after all of these skips.
        self.log.start_skip(true);
        let journal = self
            .dir
            .as_ref()
            .and_then(|dir| File::open(dir.journal()).ok());
        let (Some(journal), Some(mut recheck)) = (journal, rest.recheck()) else {
            return false;
        };
        let size = move || journal.metadata().ok().map(|file| file.len());
        let first_size = size();
        tracer.keep_skipping(
            now + step..limit,
            recheck.has_no_delays(),
            Box::new(move |alone| match recheck.check(alone) {
                // The timeline must show the time between two events, and someone may wait for one.
                Rechecked::AtRest if size() != first_size => Rechecked::Changed,
                found => found,
            }),
        );
        if let Some(clock) = &mut self.clock {
            clock.skipping_since = Some(now);
            clock.leave_real_time();
        }
        true
    }

    /// How many skips the tracer has made, while it repeats them.
    pub(super) fn skips_so_far(&self) -> Option<u64> {
        self.clock.as_ref()?.skipping_since?;
        self.tree_clock()?.skips_so_far()
    }

    /// Call it before anything else is decided.
    pub(super) fn stop_skipping(&mut self) {
        if let Some(clock) = &mut self.clock
            && let Some((since, tracer)) = clock.skipping_since.take().zip(clock.tracer.clone())
        {
            clock.skips += tracer.stop_skipping();
            self.log
                .add_to_skip(clock.skipped_millis(since, clock.now() - since));
        }
    }

    /// Lets the clock run at real speed meanwhile, as a body needs that reports a hang or exits.
    pub(super) fn at_real_speed<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(tracer) = self.tree_clock() else {
            return work();
        };
        let (start, started) = (tracer.now(), Instant::now());
        std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(REAL_SPEED_STEP) == Err(mpsc::RecvTimeoutError::Timeout) {
                    tracer.advance_to(start + started.elapsed());
                }
            });
            work()
        })
    }
}
