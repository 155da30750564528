//! Which order to try next: depth-first until the budget is used, then a random sample.

use super::incomplete::{Incomplete, Reasons};
use super::player::{Decision, Played, Script, mix};

/// The settings of `explore(…)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Search {
    pub budget: u64,
    pub samples: u64,
    pub seed: u64,
    pub faults: u64,
    pub timers: u64,
    pub require_complete: bool,
}

impl Search {
    /// The seed is fixed, so that a spec gives the same verdict on every run.
    pub const DEFAULT: Self = Self {
        budget: 1000,
        samples: 500,
        seed: 1,
        faults: 2,
        timers: 2,
        require_complete: false,
    };

    pub const fn budget(self, budget: u64) -> Self {
        Self { budget, ..self }
    }

    pub const fn samples(self, samples: u64) -> Self {
        Self { samples, ..self }
    }

    pub const fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub const fn faults(self, faults: u64) -> Self {
        Self { faults, ..self }
    }

    pub const fn timers(self, timers: u64) -> Self {
        Self { timers, ..self }
    }

    pub const fn require_complete(mut self) -> Self {
        self.require_complete = true;
        self
    }

    pub fn script(&self, decisions: Vec<Decision>) -> Script {
        Script {
            decisions,
            max_faults: self.faults,
            max_timers: self.timers,
            ..Script::default()
        }
    }
}

/// How far a search has come. Its size is that of one order, however many have run.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub search: Search,
    /// The first decisions of the next depth-first order, or `None` once all have run.
    pub next: Option<Vec<Decision>>,
    pub runs: u64,
    pub capped: bool,
    /// Whether any run had more than one way to go on.
    pub met_choice: bool,
    pub incomplete: Reasons,
}

impl Progress {
    pub fn new(search: Search) -> Self {
        Self {
            search,
            next: Some(Vec::new()),
            runs: 0,
            capped: false,
            met_choice: false,
            incomplete: Reasons::default(),
        }
    }

    fn next_depth_first(&self) -> Option<&Vec<Decision>> {
        self.next
            .as_ref()
            .filter(|_| self.runs < self.search.budget)
    }

    /// The next run's script, unless the search is over.
    pub fn script(&self) -> Option<Script> {
        let start = self.next.as_ref()?;
        if self.next_depth_first().is_some() {
            return Some(self.search.script(start.clone()));
        }
        let sample = self.runs - self.search.budget;
        let seed = Some(mix(self.search.seed, sample));
        (sample < self.search.samples).then(|| Script {
            seed,
            ..self.search.script(Vec::new())
        })
    }

    /// Records the run that followed [`Self::script`].
    pub fn record(&mut self, played: &Played) {
        if let Some(start) = self.next_depth_first() {
            let mut decisions = start.clone();
            match played.diverged {
                Some(_) => self.incomplete.add(Incomplete::Diverged),
                None => extend(&mut decisions, &played.decisions),
            }
            self.next = backtrack(decisions);
        }
        self.runs += 1;
        self.capped |= played.capped;
        let is_choice = |decision: &Decision| !matches!(decision, Decision::Pick { of: 1, .. });
        self.met_choice |= played.decisions.iter().any(is_choice);
        self.incomplete.add_all(&played.incomplete);
    }

    /// Whether every order within the limits on faults and timers ran, and there was a choice.
    pub fn is_complete(&self) -> bool {
        self.next.is_none() && self.met_choice && self.incomplete.is_empty()
    }

    /// How many orders ran, and whether that was all.
    pub fn summary(&self) -> String {
        let Search {
            budget,
            seed,
            faults,
            timers,
            ..
        } = self.search;
        let orders = if self.runs == 1 { "order" } else { "orders" };
        let extent = match &self.next {
            None if !self.incomplete.is_empty() => "perhaps not all".to_owned(),
            None if !self.met_choice => {
                "and met no choice: no two points were ever waiting together".to_owned()
            }
            None if self.capped => {
                format!("all of those with at most {faults} faults and {timers} early timers")
            }
            None => "all of them".to_owned(),
            Some(_) if self.runs <= budget => "not all".to_owned(),
            Some(_) => format!(
                "not all: the first {budget}, then {} by partial order sampling (POS) from seed {seed}",
                self.runs - budget
            ),
        };
        let summary = format!("explored {} {orders}, {extent}", self.runs);
        match self.incomplete.is_empty() {
            true => summary,
            false => format!("{summary}; the search is incomplete: {}", self.incomplete),
        }
    }
}

/// Adds what a run decided beyond the script that it followed.
fn extend(script: &mut Vec<Decision>, played: &[Decision]) {
    let is_pick = |decision: &&Decision| matches!(decision, Decision::Pick { .. });
    let (scripted, mut picks_to_skip) = (script.len(), script.iter().filter(is_pick).count());
    for decision in played {
        match decision {
            Decision::Pick { .. } if picks_to_skip > 0 => picks_to_skip -= 1,
            Decision::Fault { .. } if script[..scripted].contains(decision) => {}
            _ => script.push(*decision),
        }
    }
}

/// Changes the latest decision that has an option left, and drops those after it.
fn backtrack(mut decisions: Vec<Decision>) -> Option<Vec<Decision>> {
    loop {
        let next = match decisions.pop()? {
            Decision::Pick {
                chosen,
                of,
                checksum,
            } if chosen + 1 < of => Decision::Pick {
                chosen: chosen + 1,
                of,
                checksum,
            },
            Decision::Fault { id, fails: false } => Decision::Fault { id, fails: true },
            _ => continue,
        };
        decisions.push(next);
        return Some(decisions);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::schedule::{Arrival, Player};

    /// Actors that each pass `points` points, and after each meet a fault if `faulty`.
    fn run_all(search: Search, actors: usize, points: usize, faulty: bool) -> (Progress, usize) {
        let (mut progress, mut seen) = (Progress::new(search), BTreeSet::new());
        while let Some(script) = progress.script() {
            let (mut player, mut passed) = (Player::new(script), vec![0; actors]);
            for step in 1..=(actors * points) as u64 {
                let waiting: Vec<_> = (0..actors)
                    .filter(|&actor| passed[actor] < points)
                    .collect();
                let options = waiting
                    .iter()
                    .map(|&actor| format!("{actor}.{}", passed[actor]));
                let actor = waiting[player.pick(options.collect(), false)];
                passed[actor] += 1;
                if faulty {
                    player.fails(&Arrival {
                        name: "f".into(),
                        key: None,
                        nth: step,
                        nth_of_name: step,
                    });
                }
            }
            let played = player.record();
            progress.record(&played);
            seen.insert((played.order, played.faults));
        }
        (progress, seen.len())
    }

    #[test]
    fn visits_each_order_once() {
        let (progress, distinct) = run_all(Search::DEFAULT, 3, 2, false);
        assert_eq!(
            (progress.summary().as_str(), distinct),
            ("explored 90 orders, all of them", 90)
        );
    }

    #[test]
    fn tries_every_small_set_of_faults_in_every_order() {
        let (progress, distinct) = run_all(Search::DEFAULT, 2, 2, true);
        assert_eq!((progress.runs, distinct), (6 * (1 + 4 + 6), 66));
        assert!(progress.summary().contains("at most 2 faults"));
    }

    #[test]
    fn samples_once_the_budget_is_used() {
        let (progress, distinct) =
            run_all(Search::DEFAULT.budget(5).samples(8000).seed(7), 3, 2, false);
        assert_eq!(distinct, 90);
        assert!(
            progress
                .summary()
                .ends_with("the first 5, then 8000 by partial order sampling (POS) from seed 7")
        );
    }
}
