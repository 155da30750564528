//! Records the end of a fixture that died of SIGKILL, which it cannot record itself.

use std::collections::BTreeMap;

use misfire_fixtures::journal::{Entry, event};
use misfire_process::internal::EndWatch;

use super::Director;

/// The fixtures that have started, and have no end in the journal.
#[derive(Default)]
pub(super) struct LiveFixtures {
    by_pid: BTreeMap<u32, (String, EndWatch)>,
    entries_seen: usize,
}

impl LiveFixtures {
    pub fn contains(&self, pid: u32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    fn update(&mut self, entries: &[Entry]) {
        for entry in &entries[self.entries_seen..] {
            match entry.event.as_str() {
                event::START | event::PROBE => self
                    .by_pid
                    .insert(entry.pid, (entry.actor.clone(), EndWatch::new(entry.pid))),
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
        Some(self.live_fixtures.by_pid.get(&pid)?.0.clone())
    }

    /// Records `end: killed` for each fixture that is gone and recorded no end.
    pub(super) fn record_ends(&mut self) {
        self.live_fixtures.update(self.log.read());
        let gone = EndWatch::ended(self.live_fixtures.by_pid.values().map(|(_, end)| end));
        if gone.is_empty() {
            return;
        }
        // One of them may have recorded its own end since the last read.
        self.live_fixtures.update(self.log.read());
        for pid in gone {
            if let Some((actor, _)) = self.live_fixtures.by_pid.remove(&pid) {
                let mut entry = Entry::new(&actor, event::END, "killed");
                entry.pid = pid;
                self.log.write(|| entry);
            }
        }
    }
}
