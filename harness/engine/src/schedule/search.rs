//! Which order to try next: depth-first until the budget is used, then a random sample.
//!
//! If the body uses the seed, the depth-first pass is repeated under further seeds.

use super::Pattern;
use super::incomplete::{Incomplete, Reasons};
use super::player::{DEFAULT_SEED, Decision, Played, Script, mix};

/// The settings of `explore(…)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub budget: u64,
    pub samples: u64,
    /// The first seed.
    pub seed: u64,
    /// How many seeds to try every order under, if the body uses the seed.
    pub seeds: u64,
    pub faults: u64,
    pub timers: u64,
    pub require_complete: bool,
    pub only: Vec<Pattern>,
    pub except: Vec<Pattern>,
}

impl Search {
    pub const DEFAULT: Self = Self {
        budget: 1000,
        samples: 500,
        seed: DEFAULT_SEED,
        seeds: 16,
        faults: 2,
        timers: 2,
        require_complete: false,
        only: Vec::new(),
        except: Vec::new(),
    };

    pub fn script(&self, seed: u64, decisions: Vec<Decision>) -> Script {
        Script {
            decisions,
            seed,
            max_faults: self.faults,
            max_timers: self.timers,
            only: self.only.clone(),
            except: self.except.clone(),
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
    /// Under how many seeds every order has run.
    pub passes: u64,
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
            passes: 0,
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

    fn varies_seed(&self) -> bool {
        self.incomplete.uses_seed() && self.search.seeds > 1
    }

    /// The next run's script, unless the search is over.
    pub fn script(&self) -> Option<Script> {
        let (search, start) = (&self.search, self.next.as_ref()?);
        let seed = search.seed.wrapping_add(self.passes);
        if self.next_depth_first().is_some() {
            return Some(search.script(seed, start.clone()));
        }
        let sample = self.runs - search.budget;
        let seed = seed.wrapping_add(if self.varies_seed() { sample + 1 } else { 0 });
        (sample < search.samples).then(|| Script {
            sample: Some(mix(search.seed, sample)),
            ..search.script(seed, Vec::new())
        })
    }

    /// Records the run that followed [`Self::script`].
    pub fn record(&mut self, played: &Played) {
        self.capped |= played.capped;
        let is_choice = |decision: &Decision| !matches!(decision, Decision::Pick { of: 1, .. });
        self.met_choice |= played.decisions.iter().any(is_choice);
        self.incomplete.add_all(&played.incomplete);
        if let Some(start) = self.next_depth_first() {
            let mut decisions = start.clone();
            match played.diverged {
                Some(_) => self.incomplete.add(Incomplete::Diverged),
                None => extend(&mut decisions, &played.decisions),
            }
            self.next = backtrack(decisions).or_else(|| {
                self.passes += 1;
                (self.varies_seed() && self.passes < self.search.seeds).then(Vec::new)
            });
        }
        self.runs += 1;
    }

    /// Why orders may have been missed. With `seeds = 1`, the spec asks about that seed alone.
    pub fn reasons(&self) -> Reasons {
        let mut reasons = self.incomplete.clone();
        (reasons.0).retain(|reason| *reason != Incomplete::UsesSeed || self.varies_seed());
        reasons
    }

    /// Whether there was a choice, and every order within the spec's own limits ran.
    pub fn is_complete(&self) -> bool {
        self.next.is_none() && self.met_choice && self.reasons().is_empty()
    }

    /// How many orders ran, whether that was all, and if not, why.
    pub fn summary(&self) -> String {
        match self.reasons() {
            reasons if reasons.is_empty() => self.extent(),
            reasons => format!("{}; the search is incomplete: {reasons}", self.extent()),
        }
    }

    /// The summary without its reasons.
    pub fn extent(&self) -> String {
        let Search { budget, seed, .. } = self.search;
        let orders = if self.runs == 1 { "order" } else { "orders" };
        let extent = match &self.next {
            None if self.varies_seed() => format!("under {} seeds, perhaps not all", self.passes),
            None if !self.reasons().is_empty() => "perhaps not all".to_owned(),
            None if !self.met_choice => {
                "and met no choice: no two points were ever waiting together".to_owned()
            }
            None => self.all_within_limits(),
            Some(_) if self.runs <= budget => "not all".to_owned(),
            Some(_) => format!(
                "not all: the first {budget}, then {} by partial order sampling (POS) from seed {seed}",
                self.runs - budget
            ),
        };
        format!("explored {} {orders}, {extent}", self.runs)
    }

    fn all_within_limits(&self) -> String {
        let Search {
            seed,
            faults,
            timers,
            only,
            except,
            ..
        } = &self.search;
        let is_filtered = !only.is_empty() || !except.is_empty();
        let limits = [
            is_filtered.then(|| " of the selected points".to_owned()),
            (self.capped)
                .then(|| format!(" with at most {faults} faults and {timers} early timers")),
            (self.incomplete.uses_seed()).then(|| format!(" under seed {seed}")),
        ];
        match String::from_iter(limits.into_iter().flatten()) {
            limits if limits.is_empty() => "all of them".to_owned(),
            limits => format!("all of those{limits}"),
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
                        aliases: Vec::new(),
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
        let (progress, distinct) = run_all(
            Search {
                budget: 5,
                samples: 8000,
                seed: 7,
                ..Search::DEFAULT
            },
            3,
            2,
            false,
        );
        assert_eq!(distinct, 90);
        assert!(
            progress
                .summary()
                .ends_with("the first 5, then 8000 by partial order sampling (POS) from seed 7")
        );
    }
}
