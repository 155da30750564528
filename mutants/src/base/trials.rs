//! Runs tests under mutants: first those that the change brought, and the others only for a mutant
//! that those miss.

use std::collections::BTreeSet;

use super::attempt::{Attempt, Way};
use super::roster::Roster;
use crate::backend::cargo::builder::Builder;
use crate::backend::cargo::switched::SwitchedBuild;
use crate::error::Result;
use crate::exec::{Run, Trial};
use crate::prove::Session;
use crate::report::{GuardSource, RunResult};
use crate::scratch::Edit;

/// How many older tests are tried at first. Each further batch is that many times larger. A mutant
/// that makes every test hang is then pinned after a few timeouts.
const BATCH: usize = 4;

pub struct Trials<'a, 'lab> {
    pub session: &'a Session<'a>,
    pub lab: &'a mut Builder<'lab>,
    pub shared: &'a SwitchedBuild,
    pub tests: &'a mut Roster,
}

#[derive(Clone, Copy, PartialEq)]
enum Among {
    All,
    Unpinned,
}

/// An attempt's index, a test, and how many runs it is to have under that attempt.
type Order = (usize, usize, u32);

impl Trials<'_, '_> {
    pub fn run_all(&mut self, attempts: &mut [Attempt]) -> Result<()> {
        for attempt in attempts
            .iter_mut()
            .filter(|attempt| !matches!(attempt.way, Way::RuledOut(..)))
        {
            attempt.choose_tests(self.tests);
        }
        // A part that is the whole fix needs no runs of its own.
        let change = attempts.iter().position(|it| {
            it.guard.source == GuardSource::Change
                && it.left_out.is_empty()
                && !matches!(it.way, Way::RuledOut(..))
        });
        let is_twin = |it: &Attempt| {
            it.guard.source == GuardSource::Part
                && change.is_some_and(|change| attempts[change].reverts == it.reverts)
        };
        let twin = attempts.iter().position(is_twin);

        let mut switched = Vec::new();
        for (index, attempt) in attempts.iter_mut().enumerate() {
            match attempt.way {
                _ if Some(index) == twin => {}
                Way::Switch => switched.push(attempt),
                Way::Build { .. } => self.judge(&mut [attempt])?,
                Way::RuledOut(..) => {}
            }
        }
        self.judge(&mut switched)?;
        if let Some((change, twin)) = change.zip(twin) {
            let mut tallies = attempts[change].tallies.clone();
            tallies.retain(|test, _| attempts[twin].reaches(self.tests, *test));
            attempts[twin].tallies = tallies;
        }
        Ok(())
    }

    /// All of `attempts` are in one build.
    fn judge(&mut self, attempts: &mut [&mut Attempt]) -> Result<()> {
        let runs = self.session.args.runs;
        let may_save_timeouts = |attempt: &Attempt| {
            attempt.first.len() > 1
                && matches!(
                    attempt.guard.source,
                    GuardSource::Part | GuardSource::Knockout
                )
        };
        self.run(attempts, Among::All, 1, |attempt| {
            Vec::from_iter(
                attempt
                    .first
                    .iter()
                    .copied()
                    .filter(|_| may_save_timeouts(attempt)),
            )
        })?;
        self.run(attempts, Among::All, runs, |attempt| {
            Vec::from_iter(
                attempt
                    .first
                    .iter()
                    .copied()
                    .filter(|test| !attempt.timed_out(*test)),
            )
        })?;
        self.repeat_timeouts(attempts)?;

        let (mut tried, mut batch) = (0, BATCH);
        while attempts
            .iter()
            .any(|attempt| attempt.others.len() > tried && !attempt.is_pinned(self.tests, runs))
        {
            self.run(attempts, Among::Unpinned, 1, |attempt| {
                attempt
                    .others
                    .iter()
                    .skip(tried)
                    .take(batch)
                    .copied()
                    .collect()
            })?;
            self.run(attempts, Among::All, runs, |attempt| {
                let failing = attempt
                    .tallies
                    .iter()
                    .filter(|(test, tally)| !tally.always_passed() && !attempt.timed_out(**test));
                failing.map(|(test, _)| *test).collect()
            })?;
            self.repeat_timeouts(attempts)?;
            (tried, batch) = (tried + batch, batch * BATCH);
        }
        self.run(attempts, Among::Unpinned, runs, |attempt| {
            attempt.others.clone()
        })
    }

    /// Each of these runs takes a whole timeout, so tests take turns, and only until one pins.
    fn repeat_timeouts(&mut self, attempts: &mut [&mut Attempt]) -> Result<()> {
        let runs = self.session.args.runs;
        let next = |attempt: &Attempt| {
            let unfinished = attempt
                .tallies
                .iter()
                .find(|(test, tally)| tally.runs < runs && attempt.timed_out(**test));
            Vec::from_iter(unfinished.map(|(test, _)| *test))
        };
        while attempts
            .iter()
            .any(|attempt| !attempt.is_pinned(self.tests, runs) && !next(attempt).is_empty())
        {
            self.run(attempts, Among::Unpinned, runs, next)?;
        }
        Ok(())
    }

    /// Brings the tests that `choose` gives for each attempt up to `runs` runs under it.
    fn run(
        &mut self,
        attempts: &mut [&mut Attempt],
        among: Among,
        runs: u32,
        choose: impl Fn(&Attempt) -> Vec<usize>,
    ) -> Result<()> {
        let all_runs = self.session.args.runs;
        let mut orders: Vec<Order> = Vec::new();
        for (index, attempt) in attempts.iter_mut().enumerate() {
            if among == Among::Unpinned && attempt.is_pinned(self.tests, all_runs) {
                continue;
            }
            for test in choose(attempt) {
                let missing = runs.saturating_sub(attempt.tallies.entry(test).or_default().runs);
                let can_pass = self.tests.baseline.tests[test].intact.tally.passed() > 0;
                orders.extend((missing > 0 && can_pass).then_some((index, test, missing)));
            }
        }
        if orders.is_empty() {
            return Ok(());
        }
        if runs == all_runs {
            self.complete_intact(&orders)?;
        }
        match &attempts[0].way {
            Way::Build { edits, .. } => self.run_built(&edits.clone(), attempts[0], &orders),
            _ => self.run_switched(attempts, &orders),
        }
    }

    fn complete_intact(&mut self, orders: &[Order]) -> Result<()> {
        let runs = self.session.args.runs;
        let baseline = &mut self.tests.baseline;
        let tests = orders.iter().map(|(_, test, _)| *test);
        let short: BTreeSet<_> = tests
            .filter(|test| baseline.tests[*test].intact.tally.runs < runs)
            .collect();
        if !short.is_empty() {
            self.lab.build_again(&self.shared.edits)?;
            baseline.run_intact(
                self.session,
                |test, _| if short.contains(&test) { runs } else { 0 },
            )?;
        }
        Ok(())
    }

    fn run_switched(&mut self, attempts: &mut [&mut Attempt], orders: &[Order]) -> Result<()> {
        self.lab.build_again(&self.shared.edits)?;
        let names: Vec<_> = attempts
            .iter()
            .map(|attempt| attempt.traced_as.clone().unwrap_or_default())
            .collect();
        let reverts: Vec<_> = orders
            .iter()
            .map(|&(attempt, test, runs)| (test, names[attempt].as_str(), runs))
            .collect();
        let shown = |name: &str| {
            names
                .iter()
                .position(|it| it == name)
                .map_or(name.into(), |at| attempts[at].guard.name.clone())
        };
        let tallies = self.tests.baseline.revert(self.session, &reverts, shown)?;
        for (&(attempt, test, _), tally) in orders.iter().zip(tallies) {
            attempts[attempt]
                .tallies
                .entry(test)
                .or_default()
                .add(tally);
        }
        Ok(())
    }

    fn run_built(&mut self, edits: &[Edit], attempt: &mut Attempt, orders: &[Order]) -> Result<()> {
        let suite = self.lab.build_again(edits)?;
        let mut work: Vec<(usize, Trial, u32)> = Vec::new();
        for &(_, test, runs) in orders {
            match self.tests.trial_in(self.session, self.lab, &suite, test) {
                Some(trial) if !attempt.left_out.contains(self.tests.function(test)) => {
                    work.push((test, trial, runs))
                }
                _ => {
                    let absent = (0..runs)
                        .map(|_| RunResult::Inconclusive("the test is not in this build".into()));
                    attempt
                        .tallies
                        .entry(test)
                        .or_default()
                        .add(absent.collect());
                }
            }
        }
        let trials: Vec<_> = work.iter().map(|(_, trial, runs)| (trial, *runs)).collect();
        let mut failed = BTreeSet::new();
        let label = format!("Reverting {}", attempt.guard.name);
        let tallies = &mut attempt.tallies;
        self.session
            .runner
            .repeat_each(&label, &trials, |at, run: Run| {
                let tally = tallies.entry(work[at].0).or_default();
                tally.leaked += u32::from(run.leaked);
                tally.record(run.result);
                failed.extend((tally.failed > 1).then_some(work[at].0));
            })?;
        self.control(&failed)
    }

    /// One more intact run of tests that failed. If what failed them is something that a run left
    /// behind, or the machine, this fails too, and then they pin nothing.
    fn control(&mut self, tests: &BTreeSet<usize>) -> Result<()> {
        if tests.is_empty() {
            return Ok(());
        }
        self.lab.build_again(&self.shared.edits)?;
        let subjects = &mut self.tests.baseline.tests;
        let trials: Vec<_> = tests
            .iter()
            .map(|test| (*test, subjects[*test].limited(self.session)))
            .collect();
        let once: Vec<_> = trials.iter().map(|(_, trial)| (trial, 1)).collect();
        self.session
            .runner
            .repeat_each("Running intact", &once, |at, run| {
                if run.result != RunResult::Passed {
                    subjects[trials[at].0].intact.record(run);
                }
            })
    }
}
