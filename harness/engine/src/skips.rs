//! Which timers the clock of an intercepted tree skips to, before an order yields.
//!
//! A sleep may lead to the step that is missing. But a timeout, or a loop of sleeps, may be waiting
//! for a point that is held, and must not expire. A spec can find out: if no point follows, its body
//! runs again, and the clock does not move at that step. A command runs once, so it gets only short sleeps.

use std::collections::BTreeSet;
use std::time::Duration;

use misfire_process::intercept::Deadline;

/// A thread that is still sleeping after this many is a ticker.
const MAX_SKIPS: u32 = 2000;
/// Runtimes round a timeout up to whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct Skips {
    /// The steps at which an earlier run found that the clock must not move.
    needless: BTreeSet<u64>,
    /// How many arrivals were held, and how many moves were made.
    step: u64,
    /// How often the clock has moved at this step, and from which time.
    current: Option<(u32, Duration)>,
    /// The first step at which it moved, and no point followed.
    first_needless: Option<u64>,
    /// The first step at which a timeout on a lock expired.
    first_lock_timeout: Option<u64>,
}

impl Skips {
    /// Whether the clock goes on to this deadline.
    pub fn allow(&mut self, deadline: &Deadline, max_sleep: Duration, can_repeat: bool) -> bool {
        let set_at = deadline.at.saturating_sub(deadline.length);
        let (count, since) = self.current.unwrap_or((0, set_at));
        let is_short = |time: Duration| time <= max_sleep.saturating_add(ROUNDING);
        let is_allowed = match can_repeat {
            _ if max_sleep.is_zero() || count >= MAX_SKIPS => false,
            true if self.needless.contains(&self.step) => false,
            true => deadline.is_sleep || is_short(deadline.length),
            false => deadline.is_sleep && is_short(deadline.at.saturating_sub(since)),
        };
        if is_allowed {
            self.current = Some((count + 1, since));
            if deadline.is_on_lock {
                self.first_lock_timeout.get_or_insert(self.step);
            }
        }
        is_allowed
    }

    pub fn on_held_arrival(&mut self) {
        self.current = None;
        self.step += 1;
    }

    /// Call it whenever no point has followed the skips.
    pub fn stop(&mut self) {
        self.first_needless = (self.first_needless).or(self.current.take().map(|_| self.step));
        self.current = None;
    }

    pub fn on_move(&mut self) {
        self.stop();
        self.step += 1;
    }

    /// What the next run starts with, and whether this one must be repeated.
    pub fn finish(&self, has_failed: bool) -> (Self, bool) {
        let step = (self.first_needless).or(self.first_lock_timeout.filter(|_| has_failed));
        let next = Self {
            needless: self.needless.iter().copied().chain(step).collect(),
            ..Self::default()
        };
        (next, step.is_some())
    }
}
