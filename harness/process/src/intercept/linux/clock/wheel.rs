//! Recognises a wake-up of tokio's timer wheel at which no timer fired.
//!
//! tokio reaches a distant timer in steps. Each ends at a multiple of 64 ms since its runtime was
//! made, and the next is shorter than the greatest power of 64 that divides that time.

use super::super::Tracer;
use super::super::state::State;
use super::super::thread::{Result, Thread};
use crate::sys::Entry;

const MILLISECOND: u64 = 1_000_000;
const SLOT_BITS: u32 = 6;
const EPOLL_SETS_KEPT: usize = 8;

/// A thread whose wait ended at what may be a slot of the wheel.
pub(super) struct Woken {
    pid: u32,
    entry: Entry,
    /// The end of that slot.
    slot_end: u64,
}

impl State {
    /// A runtime makes its epoll set when it is made.
    pub(super) fn note_new_epoll(&mut self, thread: &Thread) -> Result {
        let now = self.now();
        let starts = &mut self.process(thread.pid)?.clock.epoll_starts;
        starts.insert(0, now);
        starts.truncate(EPOLL_SETS_KEPT);
        Ok(())
    }

    /// Call it when the thread's time is up. `None` if it is not at a slot.
    pub(super) fn woken(&self, tid: u32) -> Option<Woken> {
        let thread = self.threads.get(&tid)?;
        let at = thread.expiry().filter(|expiry| !expiry.is_sleep)?.at;
        // A runtime with no I/O is taken to be as old as its thread.
        let starts = match thread.call.decoded.set {
            Some(_) => &self.processes.get(&thread.pid)?.clock.epoll_starts[..],
            None => &[thread.started],
        };
        let ages = starts
            .iter()
            .map(|&start| at.saturating_sub(start) / MILLISECOND);
        let levels = ages
            .filter(|&age| age > 0)
            .map(|age| age.trailing_zeros() / SLOT_BITS);
        let level = levels.max().filter(|&level| level > 0)?;
        Some(Woken {
            pid: thread.pid,
            entry: thread.call.entry,
            slot_end: at.saturating_add(MILLISECOND << (level * SLOT_BITS)),
        })
    }
}

impl Tracer {
    /// At the rest after a move of the clock: whether that only took a runtime closer to its timer.
    pub fn stopped_short_of_timer(&self) -> bool {
        let state = self.state();
        let goes_on = |woken: &Woken| {
            // Another worker of the runtime may have taken over the wait.
            state.threads.values().any(|thread| {
                let entry = thread.call.entry;
                (thread.pid, entry.number, entry.args[0])
                    == (woken.pid, woken.entry.number, woken.entry.args[0])
                    && thread
                        .expiry()
                        .is_some_and(|expiry| expiry.at <= woken.slot_end)
            })
        };
        let woken = state.clock.as_ref().map_or(&[][..], |clock| &clock.woken);
        !woken.is_empty()
            && woken
                .iter()
                .all(|woken| woken.as_ref().is_some_and(goes_on))
    }
}
