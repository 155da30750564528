//! Notices the real timers that fire while a call is held, since they may be the program's timeouts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use misfire_process::{Timer, Wait};

use crate::outcome::HeldTimers;

#[derive(Default)]
pub(in crate::director) struct TimerWatch {
    /// The timed waits of the last rest by thread and switches, unless the director has acted since.
    pending: BTreeMap<(u32, u64), Timer>,
    last_sleeps: BTreeMap<u32, Duration>,
    last_tick: Option<Instant>,
    result: HeldTimers,
}

impl TimerWatch {
    /// From one rest to the next with no move between, only a timer can have woken a thread.
    pub fn on_rest(&mut self, waits: &[Wait]) {
        let mut ended = std::mem::take(&mut self.pending);
        for wait in waits {
            // The first look is nearest to the timer's whole length.
            let id = (wait.tid, wait.switches);
            self.pending
                .extend(ended.remove(&id).or(wait.timer).map(|timer| (id, timer)));
        }
        // The first to fire may have woken the others.
        let Some(((tid, _), timer)) = ended.into_iter().min_by_key(|(_, it)| it.length) else {
            return;
        };
        let HeldTimers {
            longest_timeout,
            longest_poll,
            ..
        } = &mut self.result;
        if !timer.is_sleep {
            *longest_timeout = Some(timer.length).max(*longest_timeout);
        } else if let Some(earlier) = self.last_sleeps.insert(tid, timer.length) {
            *longest_poll = Some(timer.length.max(earlier)).max(*longest_poll);
        }
    }

    pub fn on_move(&mut self) {
        let timers = std::mem::take(&mut self.pending).into_values();
        let sleeps = timers.filter(|timer| timer.is_sleep);
        let longest = &mut self.result.longest_pending_sleep;
        *longest = sleeps.map(|timer| timer.length).fold(*longest, Ord::max);
    }

    /// Call it at each turn of the director's loop, before new arrivals.
    pub fn tick(&mut self, is_holding: bool) {
        let last = self
            .last_tick
            .replace(Instant::now())
            .filter(|_| is_holding);
        self.result.held_for += last.map(|last| last.elapsed()).unwrap_or_default();
        self.result.is_still_held = is_holding;
    }

    pub fn finish(&mut self, is_holding: bool) -> HeldTimers {
        self.tick(is_holding);
        self.on_rest(&[]);
        self.result
    }
}
