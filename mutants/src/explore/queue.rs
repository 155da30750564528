//! The attempts that remain, in the order in which to try them.

use std::collections::{HashSet, VecDeque};
use std::mem::take;

use itertools::Itertools;
use misfire_engine::recording::Recording;
use misfire_engine::schedule::mix;
use misfire_process::intercept::{History, Operation, SystemPoint};

use super::attempt::{Attempt, Settings};
use super::delays::Delays;
use crate::digest::digest;

/// How many other seeds are tried with no delay.
const SEEDS: u64 = 8;
/// How many random sets of delays are tried, each with a seed of its own.
const SAMPLES: u64 = 16;
const SAMPLE_SIZE: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Conflicts,
    Faults,
    Singles,
    Seeds,
    Pairs,
    Samples,
    /// Whatever disturbs a launcher, which can make far more calls than the program that it starts.
    Launcher,
}

pub struct Queue<'a> {
    settings: &'a Settings,
    undisturbed: Attempt,
    stages: [VecDeque<Attempt>; 7],
    /// The names of all attempts that were ever added, in any shard.
    known: HashSet<String>,
    /// The delays of the undisturbed runs: those of conflicting calls, and the others.
    pub main: Vec<SystemPoint>,
    pub others: Vec<SystemPoint>,
    turn: usize,
    /// Whether a recording had more than the queue can hold.
    pub is_truncated: bool,
}

impl<'a> Queue<'a> {
    /// `failing` is an undisturbed run that failed. It has the calls that only a failure makes.
    pub fn new(
        settings: &'a Settings,
        undisturbed: Attempt,
        passing: &[History],
        failing: Option<&History>,
    ) -> Self {
        let mut queue = Self {
            settings,
            known: HashSet::from([undisturbed.name()]),
            undisturbed,
            stages: Default::default(),
            main: Vec::new(),
            others: Vec::new(),
            turn: 0,
            is_truncated: false,
        };
        for (index, history) in passing.iter().chain(failing).enumerate() {
            let run = Recording::new(history);
            queue.is_truncated |= history.is_truncated;
            queue.add_delays(&run, index < passing.len());
            if settings.has_faults && index < passing.len() {
                queue.add_faults(&run);
            }
        }
        for later in 0..=SEEDS {
            let seed = settings.seed.wrapping_add(later);
            queue.add(Stage::Seeds, queue.undisturbed.with_seed(seed), true);
        }
        queue.add_samples();
        queue
    }

    fn is_allowed(&self, run: &Recording<'_>, at: usize) -> bool {
        let Settings { only, except, .. } = self.settings;
        let covers = |point: &SystemPoint| {
            let point = point.clone().before();
            point.matches(&run.records[at].call)
                && (point.nth().is_none() || run.matching(&point) == [at])
        };
        (only.is_empty() || only.iter().any(covers)) && !except.iter().any(covers)
    }

    /// Whether `--only` and `--except` allow every call that the point matches.
    fn allows(&self, run: &Recording<'_>, point: &SystemPoint) -> bool {
        let has_filter = !self.settings.only.is_empty() || !self.settings.except.is_empty();
        let calls = || run.matching(&point.clone().before());
        !has_filter || (!calls().is_empty() && calls().iter().all(|&at| self.is_allowed(run, at)))
    }

    fn delays(&self, run: &Recording<'_>) -> Delays {
        let mut delays = Delays::of(run, |at| self.is_allowed(run, at));
        delays.main.retain(|point| self.allows(run, point));
        for orders in [&mut delays.patterns, &mut delays.pairs] {
            orders.retain(|order| order.iter().all(|point| self.allows(run, point)));
        }
        delays
    }

    fn add_delays(&mut self, run: &Recording<'_>, has_passed: bool) {
        let mut delays = self.delays(run);
        // Most of what only a failed run does is to print its error.
        delays.others.retain(|_| has_passed);
        self.is_truncated |= !delays.has_all_pairs;
        let alone =
            |points: &[SystemPoint]| Vec::from_iter(points.iter().map(|it| vec![it.clone()]));
        for (stage, orders) in [
            (Stage::Conflicts, take(&mut delays.patterns)),
            (Stage::Conflicts, alone(&delays.main)),
            (Stage::Singles, alone(&delays.others)),
            (Stage::Pairs, take(&mut delays.pairs)),
        ] {
            for order in orders {
                self.add_from(run, stage, self.undisturbed.with_lasts(order));
            }
        }
        for points in [&mut delays.main, &mut delays.others] {
            points.retain(|point| !comes_only_in_launcher(run, point));
        }
        self.main = self.main.drain(..).chain(delays.main).unique().collect();
        let others = self.others.drain(..).chain(delays.others).unique();
        self.others = others.filter(|point| !self.main.contains(point)).collect();
    }

    fn add_faults(&mut self, run: &Recording<'_>) {
        for fault in run.faults(self.settings.has_check) {
            if self.allows(run, &fault.rule.point) {
                self.add_from(run, Stage::Faults, self.undisturbed.with_fault(fault));
            }
        }
    }

    fn add_samples(&mut self) {
        let points = [&self.main[..], &self.others[..]].concat();
        for sample in (1..=SAMPLES).filter(|_| points.len() > 1) {
            let seed = self.settings.seed.wrapping_add(SEEDS + sample);
            let key = |&at: &usize| mix(seed, at as u64);
            let chosen = (0..points.len()).k_smallest_by_key(SAMPLE_SIZE, key);
            let attempt =
                (self.undisturbed.with_seed(seed)).with_lasts(chosen.map(|at| points[at].clone()));
            self.add(Stage::Samples, attempt, true);
        }
    }

    /// Recording slows a run. It is needed to check a fault, and to [learn](Self::learn) from a main delay.
    pub fn needs_history(&self, attempt: &Attempt) -> bool {
        attempt.fault.is_some() || matches!(&attempt.lasts[..], [only] if self.main.contains(only))
    }

    /// Adds the conflicting calls that the program made only because of one delay, each after it.
    pub fn learn(&mut self, attempt: &Attempt, history: &History) {
        let ([first], None) = (&attempt.lasts[..], &attempt.fault) else {
            return;
        };
        let run = Recording::new(history);
        let mut points = self.delays(&run).main;
        points.retain(|point| !comes_only_in_launcher(&run, point));
        for point in points {
            let is_known = |known: &SystemPoint| is_same_call(known, &point);
            if !self.main.iter().chain(&self.others).any(is_known) {
                // No other shard knows of it.
                self.add(
                    Stage::Pairs,
                    attempt.with_lasts([first.clone(), point]),
                    false,
                );
            }
        }
    }

    fn add_from(&mut self, run: &Recording<'_>, stage: Stage, attempt: Attempt) {
        let is_early = attempt
            .points()
            .any(|point| comes_only_in_launcher(run, point));
        let stage = if is_early { Stage::Launcher } else { stage };
        self.add(stage, attempt, true);
    }

    fn add(&mut self, stage: Stage, attempt: Attempt, is_shared: bool) {
        let name = attempt.name();
        let position = u64::from_str_radix(&digest([&name]), 16).map_or(0, |hash| mix(hash, 0));
        let shard = self.settings.shard.filter(|_| is_shared);
        if self.known.insert(name) && shard.is_none_or(|shard| shard.owns(position as usize)) {
            self.stages[stage as usize].push_back(attempt);
        }
    }

    /// Stands for all attempts so far. Shards have shared the same work only if theirs are equal.
    pub fn digest(&self) -> String {
        digest(self.known.iter().sorted())
    }

    /// Adding another delay to one that breaks the program alone would show nothing new.
    pub fn note_failing(&mut self, attempt: &Attempt) {
        if let ([point], None) = (&attempt.lasts[..], &attempt.fault) {
            for stage in &mut self.stages {
                stage.retain(|other| other.fault.is_some() || !other.lasts.contains(point));
            }
        }
    }

    /// The stages go in order. Once half of the budget is spent they take turns, so that each gets some.
    pub fn next(&mut self, runs: u32) -> Option<Attempt> {
        use Stage::*;
        let all: &[&[Stage]] = match runs < self.settings.budget / 2 {
            true => &[
                &[Conflicts],
                &[Faults, Singles, Seeds],
                &[Pairs],
                &[Samples],
                &[Launcher],
            ],
            false => &[&[
                Conflicts, Faults, Conflicts, Singles, Conflicts, Faults, Seeds, Conflicts, Pairs,
                Faults, Samples, Launcher,
            ]],
        };
        let has_some = |stage: &&Stage| !self.stages[**stage as usize].is_empty();
        let mut open = all
            .iter()
            .map(|it| Vec::from_iter(it.iter().filter(has_some)));
        let open = open.find(|stages| !stages.is_empty())?;
        self.turn += 1;
        self.stages[*open[self.turn % open.len()] as usize].pop_front()
    }

    pub fn len(&self) -> usize {
        self.stages.iter().map(VecDeque::len).sum()
    }

    /// How many of the attempts disturb a launcher.
    pub fn len_of_launcher(&self) -> usize {
        self.stages[Stage::Launcher as usize].len()
    }
}

/// Whether the point's call comes only before the root has become the program under test.
fn comes_only_in_launcher(run: &Recording<'_>, point: &SystemPoint) -> bool {
    let calls = run.matching(&point.clone().before());
    // A program's start has no call before it, so its end stands for it.
    let end = || {
        let mut exits = run
            .of(Operation::Exit)
            .map(|at| (at, &run.records[at].call));
        let exit = exits.rfind(|(_, call)| point.covers(&call.actor, call.is_fixture));
        exit.map(|(at, _)| at)
    };
    let last = calls.last().copied().or_else(end);
    last.is_some_and(|last| last < run.launch())
}

/// Whether two points differ at most in their count, their actor and their side of the call.
pub fn is_same_call(one: &SystemPoint, other: &SystemPoint) -> bool {
    let plain = |point: &SystemPoint| match point.has_key() {
        true => point.clone().before().with_nth(None).without_actor(),
        false => point.clone().before().with_nth(None),
    };
    plain(one) == plain(other)
}
