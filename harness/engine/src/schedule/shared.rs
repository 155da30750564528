//! Arrivals that only their count tells apart. Between two rests, the kernel decides that count.

use super::{Incomplete, Parked, Pattern, Schedule};

/// Who arrives.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// Goes up in the order in which threads, tasks or processes were spawned.
    pub rank: u64,
    /// Whether holding it would stop every task of its runtime.
    pub blocks_all_tasks: bool,
}

impl Schedule {
    /// Numbers the new arrivals at each point by their ranks, so that every run has the same
    /// choices. That holds only if the actors were spawned in a fixed order, which is unknown.
    pub(super) fn renumber_new_arrivals(&mut self) {
        if !self.new_faults.is_empty() {
            self.new_faults.clear();
        }
        // Most choices follow a single arrival, and this runs at every step of a search.
        if self.new_arrivals.len() > 1 {
            self.renumber();
        }
        self.new_arrivals.clear();
    }

    fn renumber(&mut self) {
        let is_new = |parked: &&mut Parked| self.new_arrivals.contains(&parked.ticket);
        let mut new = Vec::from_iter(self.parked.iter_mut().filter(is_new));
        new.sort_by(|a, b| a.arrival.cmp(&b.arrival));
        let is_same_point = |a: &&mut Parked, b: &&mut Parked| {
            a.arrival.name == b.arrival.name && a.arrival.key == b.arrival.key
        };
        for group in new.chunk_by_mut(is_same_point).filter(|it| it.len() > 1) {
            let arrivals = Vec::from_iter(group.iter().map(|parked| parked.arrival.clone()));
            let (name, key, nth) = (arrivals[0].name.clone(), arrivals[0].key.clone(), None);
            if let Some(player) = &mut self.player {
                player.note_incomplete(Incomplete::Shared(Pattern { name, key, nth }.to_string()));
            }
            group.sort_by_key(|parked| parked.rank);
            for (parked, arrival) in group.iter_mut().zip(arrivals) {
                parked.arrival = arrival;
            }
        }
    }

    /// A fault is decided as it arrives, so it cannot be renumbered.
    pub(super) fn check_fault_is_unshared(&mut self, name: &str, key: Option<&str>, rank: u64) {
        if self.player.as_ref().is_some_and(|it| it.chooses_faults()) {
            let (name, key, nth) = (name.to_owned(), key.map(str::to_owned), None);
            let fault = Pattern { name, key, nth }.to_string();
            if *self.new_faults.entry(fault.clone()).or_insert(rank) != rank {
                self.note_incomplete(Incomplete::Shared(fault));
            }
        }
    }
}
