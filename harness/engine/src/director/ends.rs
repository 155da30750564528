//! Records the end of a fixture that died of SIGKILL, which it cannot record itself.

use std::collections::BTreeMap;

use misfire_fixtures::journal::{Entry, event};
use misfire_process::internal::has_ended;

use super::Director;

/// The fixtures that have started, and have no end in the journal.
#[derive(Default)]
pub(super) struct LiveFixtures {
    by_pid: BTreeMap<u32, String>,
    entries_seen: usize,
}

impl LiveFixtures {
    pub fn contains(&self, pid: u32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    fn update(&mut self, entries: &[Entry]) {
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

impl Director {
    /// A live fixture's name in the journal.
    pub(super) fn fixture_name(&mut self, pid: u32) -> Option<String> {
        self.live_fixtures.update(self.log.read());
        self.live_fixtures.by_pid.get(&pid).cloned()
    }

    /// Records `end: killed` for each fixture that is gone and recorded no end.
    pub(super) fn record_ends(&mut self) {
        self.live_fixtures.update(self.log.read());
        let pids = self.live_fixtures.by_pid.keys().copied();
        let gone: Vec<u32> = pids.filter(|&pid| has_ended(pid)).collect();
        if gone.is_empty() {
            return;
        }
        // One of them may have recorded its own end since the last read.
        self.live_fixtures.update(self.log.read());
        for pid in gone {
            if let Some(actor) = self.live_fixtures.by_pid.remove(&pid) {
                let mut entry = Entry::new(&actor, event::END, "killed");
                entry.pid = pid;
                self.log.write(|| entry);
            }
        }
    }
}
