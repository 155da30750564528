//! Ends that only the stage can see: a fixture that dies of SIGKILL records none.

use std::collections::BTreeMap;

use misfire_fixtures::journal::{Entry, event};

use super::State;
use crate::sys;

/// The fixtures that have started, and have no end on record.
#[derive(Default)]
pub(crate) struct Unended {
    by_pid: BTreeMap<u32, String>,
    entries_seen: usize,
}

impl Unended {
    fn catch_up(&mut self, entries: &[Entry]) {
        for entry in &entries[self.entries_seen..] {
            match entry.event.as_str() {
                event::START | event::PROBE => self.by_pid.insert(entry.pid, entry.actor.clone()),
                event::END | event::BROKE => self.by_pid.remove(&entry.pid),
                _ => None,
            };
        }
        self.entries_seen = entries.len();
    }
}

impl State {
    /// Records `end: killed` for each fixture that has gone without a word.
    pub fn note_ends(&mut self) {
        self.unended.catch_up(self.log.read());
        let pids = self.unended.by_pid.keys().copied();
        let gone: Vec<u32> = pids.filter(|&pid| sys::has_ended(pid)).collect();
        if gone.is_empty() {
            return;
        }
        // One of them may have recorded its own end since the last read.
        self.unended.catch_up(self.log.read());
        for pid in gone {
            if let Some(actor) = self.unended.by_pid.remove(&pid) {
                let mut entry = Entry::new(&actor, event::END, "killed");
                entry.pid = pid;
                self.log.write(|| entry);
            }
        }
    }
}
