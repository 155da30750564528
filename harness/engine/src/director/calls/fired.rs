//! Notices the real timers that fire while a call is held, since they may be the program's timeouts.

use std::collections::{BTreeMap, BTreeSet};

use misfire_process::{Timer, Wait};

use crate::outcome::HeldTimers;

#[derive(Default)]
pub(in crate::director) struct TimerWatch {
    /// The timed waits of the last rest by thread and switches, unless the director has acted since.
    pending: BTreeMap<(u32, u64), Timer>,
    have_slept: BTreeSet<u32>,
    result: HeldTimers,
}

impl TimerWatch {
    /// From one rest to the next with no move between, only a timer can have woken a thread.
    pub fn on_rest(&mut self, waits: &[Wait]) {
        let timed =
            (waits.iter()).filter_map(|wait| Some(((wait.tid, wait.switches), wait.timer?)));
        let mut ended = std::mem::replace(&mut self.pending, timed.collect());
        ended.retain(|wait, _| !self.pending.contains_key(wait));
        // The first to fire may have woken the others.
        if let Some(((tid, _), timer)) = ended.into_iter().min_by_key(|(_, timer)| timer.length) {
            // A thread that sleeps again may be polling until a deadline.
            self.result.may_have_expired |= !timer.is_sleep || !self.have_slept.insert(tid);
        }
    }

    pub fn on_move(&mut self) {
        let timers = std::mem::take(&mut self.pending).into_values();
        let sleeps = timers.filter(|timer| timer.is_sleep);
        let longest = &mut self.result.longest_pending_sleep;
        *longest = sleeps.map(|timer| timer.length).fold(*longest, Ord::max);
    }

    pub fn finish(&mut self) -> HeldTimers {
        self.on_rest(&[]);
        self.result
    }
}
