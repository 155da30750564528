//! Lets short real timers fire before a held system call goes on.
//!
//! Some programs need a timer to make progress beside a blocked call. Go's runtime uses one to give
//! other goroutines a thread, and Python's `wait(timeout=…)` polls. Without this, such a tree would
//! seem to be at rest, and the held call would not be last.

use std::collections::BTreeMap;
use std::time::Duration;

use misfire_process::Wait;

/// Each turn of a faster timer counts for this much, since a look misses most of its turns.
const SHORTEST_TURN: Duration = Duration::from_millis(1);

/// It adds up the timers that it has seen fire, and never reads the time, so load cannot shorten it.
pub(in crate::director) struct Horizon {
    length: Duration,
    threads: BTreeMap<u32, Turns>,
    /// Its start on a tree's virtual clock.
    virtual_start: Option<Duration>,
}

struct Turns {
    /// Identifies the thread's current wait.
    switches: u64,
    /// That wait's timer when first seen, if it is short. A long one does not become short later.
    current: Option<Duration>,
    fired: Duration,
}

impl Horizon {
    pub fn new(length: Duration) -> Self {
        Self {
            length,
            threads: BTreeMap::new(),
            virtual_start: None,
        }
    }

    pub fn virtual_end(&mut self, now: Duration) -> Option<Duration> {
        let start = self.virtual_start.get_or_insert(now);
        (!self.length.is_zero()).then(|| start.saturating_add(self.length) + SHORTEST_TURN)
    }

    /// Whether some thread has a short timer, and has had less than the horizon of them.
    pub fn has_pending<'a>(&mut self, waits: impl Iterator<Item = &'a Wait>) -> bool {
        let mut any = false;
        for wait in waits {
            let timer = wait.timer.map(|timer| timer.length);
            let timer = timer.or(wait.has_woken.then_some(Duration::ZERO));
            let short = timer.filter(|&timer| timer <= self.length + SHORTEST_TURN);
            let turns = self.threads.entry(wait.tid).or_insert(Turns {
                switches: wait.switches,
                current: short,
                fired: Duration::ZERO,
            });
            if turns.switches != wait.switches {
                turns.fired += turns
                    .current
                    .map_or(Duration::ZERO, |turn| turn.max(SHORTEST_TURN));
                (turns.switches, turns.current) = (wait.switches, short);
            }
            any |= (turns.current.is_some() || wait.has_woken) && turns.fired < self.length;
        }
        any
    }

    /// Call it when something else has happened, to which the timers must get a chance to react.
    pub fn restart(&mut self) {
        self.threads.clear();
        self.virtual_start = None;
    }
}
