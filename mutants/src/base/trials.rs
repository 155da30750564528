//! Runs tests under mutants: first those that the change brought, and the others only for a mutant
//! that those miss.

use std::collections::{BTreeMap, BTreeSet};

use super::describe;
use super::lab::Lab;
use super::plan::Plan;
use super::roster::{self, Roster};
use super::shared::Shared;
use crate::error::Result;
use crate::prove::Session;
use crate::report::{Guard, GuardVerdict, Report, RunResult, Source, Tally};
use crate::runner::{Run, Trial};
use crate::rust::switch;
use crate::scratch::Edit;
use crate::text::shell_word;

/// How many older tests are tried at first. Each further batch is that many times larger. A mutant
/// that makes every test hang is then pinned after a few timeouts.
const BATCH: usize = 4;

pub enum Way {
    Switch,
    /// `lacks` says why some tests are not in that build.
    Build {
        edits: Vec<Edit>,
        lacks: Option<String>,
    },
    RuledOut(GuardVerdict, String),
}

pub struct Attempt {
    guard: Guard,
    way: Way,
    cuts: BTreeSet<usize>,
    /// Its name in traces, if those tell which tests reach it.
    traced_as: Option<String>,
    /// The names of the test functions that do not compile under it.
    left_out: BTreeSet<String>,
    /// The tests that get every run, whatever the others show.
    first: Vec<usize>,
    others: Vec<usize>,
    tallies: BTreeMap<usize, Tally>,
}

impl Attempt {
    pub fn new(plan: &Plan, shared: &Shared, id: usize, way: Way) -> Self {
        Self {
            guard: describe::guard(plan, id),
            way,
            cuts: plan.mutants[id].cuts.clone(),
            traced_as: shared.is_traced(plan, id).then(|| switch::name(id)),
            left_out: plan.left_out(id).map(Into::into).collect(),
            first: Vec::new(),
            others: Vec::new(),
            tallies: BTreeMap::new(),
        }
    }

    fn reaches(&self, roster: &Roster, test: usize) -> bool {
        self.traced_as
            .as_ref()
            .is_none_or(|name| roster.baseline.tests[test].intact.reached.contains(name))
    }

    fn choose_tests(&mut self, roster: &Roster) {
        let tests = &roster.baseline.tests;
        let reaching: Vec<_> = (0..tests.len())
            .filter(|test| self.reaches(roster, *test))
            .collect();
        if reaching.iter().all(|test| tests[*test].skipped) {
            self.way = match reaching
                .first()
                .and_then(|test| tests[*test].intact.tally.reason.clone())
            {
                Some(why) => Way::RuledOut(GuardVerdict::Inconclusive, why),
                None => Way::RuledOut(
                    GuardVerdict::Unreached,
                    "it is compiled, but no selected test runs it".into(),
                ),
            };
            return;
        }
        let is_guard = self.guard.source == Source::File && self.traced_as.is_some();
        for (index, test) in tests.iter().enumerate().filter(|(_, test)| !test.skipped) {
            let reaches = reaching.binary_search(&index).is_ok();
            if test.listed && (reaches || self.guard.source == Source::Change)
                || reaches && is_guard
            {
                self.first.push(index);
            } else if reaches && self.left_out.is_empty() {
                self.others.push(index);
            }
        }
    }

    fn is_pinned(&self, roster: &Roster, runs: u32) -> bool {
        let pins = |(test, tally): (&usize, &Tally)| {
            tally.failed == runs && roster.baseline.tests[*test].intact.tally.always_passed()
        };
        self.tallies.iter().any(pins)
    }

    pub fn finish(
        self,
        session: &Session,
        lab: &Lab,
        roster: &Roster,
        report: &mut Report,
    ) -> Guard {
        let mut guard = self.guard;
        let mut is_noticed = false;
        for (test, mut tally) in self.tallies {
            // One pass beside a test that pins it is too little to report.
            if (1..session.args.runs).contains(&tally.runs) {
                continue;
            }
            let id = roster.baseline.tests[test].id();
            if let Way::Build { lacks: Some(_), .. } = &self.way
                && self.left_out.contains(roster.function(test))
            {
                report.note(format!(
                    "{} does not compile without the fix, so nothing shows that it can fail",
                    id.name
                ));
                continue;
            }
            roster::in_original_terms(lab, &mut tally);
            if let Some(failure) = &mut tally.failure {
                failure.rerun = Some(rerun(session, &guard.name));
                is_noticed = true;
            }
            guard.add_runs(id.clone(), tally);
        }
        match self.way {
            Way::RuledOut(verdict, why) => guard.rule_out(verdict, why),
            Way::Build {
                lacks: Some(why), ..
            } if !is_noticed => guard.rule_out(GuardVerdict::Unbuildable, why),
            _ => {}
        }
        guard
    }
}

fn rerun(session: &Session, guard: &str) -> String {
    let args = session.args;
    let mut words: Vec<String> = ["cargo", "misfire", "prove"].map(Into::into).into();
    let mut flag = |name: &str, value: &str| words.extend([name.into(), value.into()]);
    args.base.iter().for_each(|base| flag("--base", base));
    args.change
        .test_path
        .iter()
        .for_each(|pattern| flag("--test-path", pattern.as_str()));
    args.change
        .fix_path
        .iter()
        .for_each(|pattern| flag("--fix-path", pattern.as_str()));
    args.rust
        .files
        .iter()
        .for_each(|file| flag("--file", &file.to_string_lossy()));
    args.rust
        .functions
        .iter()
        .for_each(|function| flag("--function", function));
    flag("--guard", guard);
    for flag in [
        args.cargo.common_flags(),
        args.cargo.selection_flags(),
        args.cargo.build_flags(),
    ]
    .concat()
    {
        words.extend(flag.to_string_lossy().splitn(2, '=').map(Into::into));
    }
    Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")
}

pub struct Trials<'a, 'lab> {
    pub session: &'a Session<'a>,
    pub lab: &'a mut Lab<'lab>,
    pub shared: &'a Shared,
    pub tests: &'a mut Roster,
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
            it.guard.source == Source::Change
                && it.left_out.is_empty()
                && !matches!(it.way, Way::RuledOut(..))
        });
        let is_twin = |it: &Attempt| {
            it.guard.source == Source::Part
                && change.is_some_and(|change| attempts[change].cuts == it.cuts)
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
        self.run(attempts, false, runs, |attempt| attempt.first.clone())?;
        let (mut tried, mut batch) = (0, BATCH);
        while attempts
            .iter()
            .any(|attempt| attempt.others.len() > tried && !attempt.is_pinned(self.tests, runs))
        {
            self.run(attempts, true, 1, |attempt| {
                attempt
                    .others
                    .iter()
                    .skip(tried)
                    .take(batch)
                    .copied()
                    .collect()
            })?;
            self.run(attempts, false, runs, |attempt| {
                attempt
                    .tallies
                    .iter()
                    .filter(|(_, tally)| !tally.always_passed())
                    .map(|(test, _)| *test)
                    .collect()
            })?;
            (tried, batch) = (tried + batch, batch * BATCH);
        }
        self.run(attempts, true, runs, |attempt| attempt.others.clone())
    }

    /// Brings the tests that `choose` gives for each attempt up to `runs` runs under it.
    fn run(
        &mut self,
        attempts: &mut [&mut Attempt],
        only_unpinned: bool,
        runs: u32,
        choose: impl Fn(&Attempt) -> Vec<usize>,
    ) -> Result<()> {
        let all_runs = self.session.args.runs;
        let mut orders: Vec<Order> = Vec::new();
        for (index, attempt) in attempts.iter_mut().enumerate() {
            if only_unpinned && attempt.is_pinned(self.tests, all_runs) {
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
