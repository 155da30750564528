//! Reverts guards that need no rebuild: learn which tests reach each, and run only those.

use std::collections::{BTreeSet, HashMap};

use super::Session;
use crate::cargo::TestCase;
use crate::error::Result;
use crate::exec::{Ending, Run, Runs, Series, Trial};
use crate::report::{Guard, GuardVerdict, Report, RunResult, Tally, Test, TestId};

/// With fewer runs, no two intact runs overlap, so nothing would show that a test bears it.
const RUNS_TO_OVERLAP: u32 = 4;

/// How each test behaves with nothing reverted.
pub struct Baseline {
    pub tests: Vec<Subject>,
}

pub struct Subject {
    pub trial: Trial,
    pub intact: Runs,
    /// List it in the report even if it reaches no guard.
    pub listed: bool,
    /// The change under `--base` added or changed it.
    pub added: bool,
    /// A spec that cannot run on this machine.
    pub skipped: bool,
    /// It outlasted a limit that was only a guess, and is not worth that wait again.
    given_up: bool,
}

impl Subject {
    pub fn id(&self) -> &TestId {
        &self.trial.test
    }

    /// Its trial, within the limits that its intact runs call for.
    pub fn limited(&self, session: &Session) -> Trial {
        if self.intact.tally.passed() == 0 {
            return self.trial.clone();
        }
        session.limit(self.trial.clone(), &self.intact)
    }

    fn never_passes(&self) -> bool {
        self.intact.tally.passed() == 0
    }
}

impl Baseline {
    /// Runs each test once, and all its runs if that one did not pass. `tests` keeps their order.
    pub fn measure(session: &Session, tests: &[TestCase]) -> Result<Self> {
        Self::measure_trials(session, tests.iter().map(TestCase::trial))
    }

    pub fn measure_trials(
        session: &Session,
        trials: impl IntoIterator<Item = Trial>,
    ) -> Result<Self> {
        let subject = |trial: Trial| Subject {
            trial: Trial {
                timeout: session.args.timeout.unwrap_or(trial.timeout),
                // Only under a cap is the whole tree measured, and later caps follow from that.
                memory_cap: Some(session.args.memory.unwrap_or(u64::MAX)),
                overlaps: trial.overlaps && session.args.runs >= RUNS_TO_OVERLAP,
                ..trial
            },
            intact: Runs::default(),
            listed: false,
            added: false,
            skipped: false,
            given_up: false,
        };
        let mut baseline = Self {
            tests: trials.into_iter().map(subject).collect(),
        };
        baseline.run_first(session)?;
        let runs = session.args.runs;
        baseline.run_intact(
            session,
            |_, test| if test.never_passes() { runs } else { 0 },
        )?;
        Ok(baseline)
    }

    fn run_first(&mut self, session: &Session) -> Result<()> {
        let trials: Vec<_> = self.tests.iter().map(|test| test.trial.clone()).collect();
        let trials: Vec<_> = trials.iter().map(|trial| (trial, 1)).collect();
        let mut deadlocked = Vec::new();
        session
            .runner
            .repeat_each("Running every test", &trials, |index, mut run| {
                let test = &mut self.tests[index];
                test.skipped = run.skipped;
                // A spec looks for its own deadlocks.
                test.trial.deadlock &= !run.is_spec;
                test.given_up = run.ending == Ending::TimedOut && session.args.timeout.is_none();
                if test.given_up {
                    remark(&mut run, "if it needs longer, raise --timeout");
                }
                match run.ending {
                    Ending::Deadlock(_) => deadlocked.push((index, run)),
                    _ => test.intact.record(run),
                }
            })?;
        let checked = session
            .runner
            .map("Checking deadlocks", &deadlocked, |(index, _)| {
                disprove_deadlock(session, &self.tests[*index].trial)
            })?;
        for ((index, deadlock), pass) in deadlocked.into_iter().zip(checked) {
            let test = &mut self.tests[index];
            test.trial.deadlock = pass.is_none();
            test.intact.record(pass.unwrap_or(deadlock));
        }
        Ok(())
    }

    /// Brings the intact runs of each test up to the number that `wanted` gives for it and its index.
    pub fn run_intact(
        &mut self,
        session: &Session,
        wanted: impl Fn(usize, &Subject) -> u32,
    ) -> Result<()> {
        let tests = self
            .tests
            .iter()
            .enumerate()
            .filter(|(_, test)| !test.skipped && !test.given_up);
        let missing = tests.map(|(index, test)| {
            (
                index,
                wanted(index, test).saturating_sub(test.intact.tally.runs),
            )
        });
        let work: Vec<_> = missing
            .filter(|(_, runs)| *runs > 0)
            .map(|(index, runs)| (index, self.tests[index].limited(session), runs))
            .collect();
        let trials: Vec<_> = work.iter().map(|(_, trial, runs)| (trial, *runs)).collect();
        session
            .runner
            .repeat_each("Running intact", &trials, |at, run| {
                self.tests[work[at].0].intact.record(run)
            })
    }

    pub fn reached(&self) -> BTreeSet<&str> {
        self.tests
            .iter()
            .flat_map(|test| &test.intact.reached)
            .map(String::as_str)
            .collect()
    }

    /// Gives each guard the runs of the tests that reach it, and lists those tests in `report`.
    ///
    /// A guard is switched off by its name in `MISFIRE_REVERT`. One that no test reaches is left as it was.
    pub fn revert_each(
        &mut self,
        session: &Session,
        guards: &mut [Guard],
        report: &mut Report,
    ) -> Result<()> {
        let runs = session.args.runs;
        let by_name: HashMap<String, usize> = guards
            .iter()
            .enumerate()
            .map(|(index, guard)| (guard.name.clone(), index))
            .collect();
        let matters = |test: &Subject| {
            test.listed
                || test.added
                || test
                    .intact
                    .reached
                    .iter()
                    .any(|name| by_name.contains_key(name))
        };
        self.run_intact(session, |_, test| if matters(test) { runs } else { 0 })?;

        let mut pairs = Vec::new();
        for (index, test) in self.tests.iter().enumerate() {
            for &guard in test
                .intact
                .reached
                .iter()
                .filter_map(|name| by_name.get(name))
            {
                if test.skipped {
                    guards[guard].verdict = GuardVerdict::Inconclusive;
                    guards[guard].reason.clone_from(&test.intact.tally.reason);
                } else {
                    pairs.push((index, guard));
                }
            }
        }
        let named: Vec<_> = pairs
            .iter()
            .map(|&(test, guard)| (test, guards[guard].name.as_str(), runs))
            .collect();
        let tallies = self.revert(session, &named, str::to_owned)?;
        for ((test, guard), tally) in pairs.into_iter().zip(tallies) {
            guards[guard].add_runs(self.tests[test].id().clone(), tally);
        }

        for test in self
            .tests
            .iter()
            .filter(|test| matters(test) && !test.skipped)
        {
            report.add_test(test.id().clone(), test.intact.tally.clone(), test.added);
        }
        Ok(())
    }

    /// Runs each test of `pairs` without the guard beside it, as often as it says. `shown` gives a
    /// guard's name for people.
    ///
    /// A control follows each revert: one more intact run. Failures that come of what an earlier run
    /// left behind, or of a machine in trouble, meet the control too, and then the test pins nothing.
    pub fn revert(
        &mut self,
        session: &Session,
        pairs: &[(usize, &str, u32)],
        shown: impl Fn(&str) -> String + Sync,
    ) -> Result<Vec<Tally>> {
        let trials: Vec<_> = self
            .tests
            .iter()
            .map(|test| test.limited(session))
            .collect();
        let series = pairs.iter().flat_map(|&(test, guard, runs)| {
            let runs = if self.tests[test].never_passes() {
                0
            } else {
                runs
            };
            [(Some(guard), runs), (None, u32::from(runs > 1))].map(|(revert, runs)| Series {
                trial: &trials[test],
                revert,
                runs,
            })
        });
        let series: Vec<_> = series.collect();
        let mut tallies = vec![Tally::default(); pairs.len()];
        session
            .runner
            .run_series("Reverting", &series, |at, mut run| {
                let ((test, guard, _), tally) = (pairs[at / 2], &mut tallies[at / 2]);
                if series[at].revert.is_some() {
                    tally.leaked += u32::from(run.leaked);
                    tally.record(due_to_revert(run, guard));
                } else if run.result != RunResult::Passed {
                    let when = format!(
                        "that was just after the runs without {}, which may leave something behind",
                        shown(guard)
                    );
                    remark(&mut run, &when);
                    self.tests[test].intact.record(run);
                }
            })?;
        Ok(tallies)
    }

    /// Tells of the tests that were skipped, or that failed with nothing reverted.
    pub fn report_others(&self, report: &mut Report) {
        for test in &self.tests {
            let Runs { tally, .. } = &test.intact;
            if test.skipped {
                report.note(format!(
                    "{} is left out: {}",
                    test.id().name,
                    tally.reason.as_deref().unwrap_or("skipped")
                ));
            } else if !tally.always_passed() {
                report
                    .other_failures
                    .push(Test::new(test.id().clone(), tally.clone(), false));
            }
        }
    }
}

/// Some waits, such as for an `alarm`, look like a deadlock. Gives a passing run if the test
/// passes when left alone, yet looks deadlocked again when watched. A real deadlock that comes only
/// now and then does not do both.
fn disprove_deadlock(session: &Session, trial: &Trial) -> Result<Option<Run>> {
    let patient = Trial {
        deadlock: false,
        timeout: session.timeout_after(Default::default()),
        ..trial.clone()
    };
    let run = session.runner.once(&patient)?;
    let disproved = run.result == RunResult::Passed
        && matches!(session.runner.once(trial)?.ending, Ending::Deadlock(_));
    Ok(disproved.then_some(run))
}

fn remark(run: &mut Run, words: &str) {
    if let RunResult::Failed(_, failure) = &mut run.result {
        failure.message += &format!("\n{words}");
    }
}

/// A run that failed before it ever asked the guard did not fail for want of it.
fn due_to_revert(run: Run, guard: &str) -> RunResult {
    match run.result {
        RunResult::Failed(_, failure) if !run.reached.contains(guard) => RunResult::Inconclusive(
            format!("it failed without reaching the guard: {}", failure.message),
        ),
        result => result,
    }
}
