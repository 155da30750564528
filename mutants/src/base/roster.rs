//! The selected tests: which of them the change brought, and how each behaves with nothing reverted.

use std::collections::HashSet;
use std::path::Path;

use crate::backend::cargo::builder::{Builder, TestBuild};
use crate::backend::cargo::switched::SwitchedBuild;
use crate::cargo::TestCase;
use crate::discover::{DOCTEST_TARGET, Doctest, FileId, Plan};
use crate::error::{Error, Result};
use crate::exec::Trial;
use crate::lang::ChangedTest;
use crate::prove::Session;
use crate::prove::switched::{Baseline, Subject};
use crate::report::{Guard, Report, RunResult, Tally, TestId};

pub struct Roster {
    /// A test is `listed` if the change added or edited it.
    pub baseline: Baseline,
    /// In the baseline's order.
    cases: Vec<TestCase>,
}

impl Roster {
    pub fn measure(
        session: &Session,
        lab: &mut Builder,
        plan: &mut Plan,
        shared: &SwitchedBuild,
    ) -> Result<Self> {
        lab.build_again(&shared.edits)?;
        let lists = lab.list(&shared.suite)?;
        let all = shared
            .suite
            .binaries
            .iter()
            .zip(&lists)
            .flat_map(|(binary, list)| TestCase::all(binary, list));
        let all: Vec<_> = all.collect();
        note_absent_tests(lab, plan, &all);
        let filter = &session.args.filter;
        let (cases, ignored): (Vec<_>, Vec<_>) = all
            .into_iter()
            .filter(|case| filter.admits(&id(plan, case).name))
            .partition(|case| filter.include_ignored || !case.ignored);
        for case in &ignored {
            if novelty(lab, plan, case).is_some() {
                plan.notes.push(format!(
                    "{} is ignored, so it is not judged; --include-ignored runs it",
                    case.id.name
                ));
            }
        }
        if cases.is_empty() {
            return Err(Error::could_not_judge("there is nothing to judge: no test is selected").help(match filter.names.is_empty() {
                true => "add a test that fails without the fix, or choose more with -p, --workspace or --include-ignored",
                false => "`cargo test -- --list` shows the names; --exact needs a whole one, with its modules",
            }));
        }

        let trials = cases.iter().map(|case| Trial {
            test: id(plan, case),
            ..lab.adapt(case.trial())
        });
        let mut baseline = Baseline::measure_trials(session, trials)?;
        for (test, case) in baseline.tests.iter_mut().zip(&cases) {
            let novelty = novelty(lab, plan, case);
            (test.listed, test.added) = (novelty.is_some(), novelty == Some(Novelty::Added));
            if is_doctest(case) {
                test.trial.rerun = None;
            }
        }
        // An example that fails here may only need something that rustdoc gives it.
        let is_usable = |(test, case): &(Subject, TestCase)| {
            !is_doctest(case) || test.intact.tally.passed() > 0
        };
        let (tests, cases): (Vec<_>, Vec<_>) = baseline
            .tests
            .into_iter()
            .zip(cases)
            .filter(is_usable)
            .unzip();
        for doctest in plan
            .doctests
            .iter()
            .filter(|doctest| doctest.is_changed && filter.admits(&doctest.name))
        {
            if !tests.iter().any(|test| test.id().name == doctest.name) {
                plan.notes.push(format!(
                    "{} is not judged: it does not build and pass as an ordinary test here",
                    doctest.name
                ));
            }
        }
        let mut roster = Self {
            baseline: Baseline { tests },
            cases,
        };
        roster.baseline.run_intact(
            session,
            |_, test| if test.listed { session.args.runs } else { 0 },
        )?;
        Ok(roster)
    }

    /// The name of a test that never passes in the shared build, yet does in the user's own code.
    pub fn upset_by_switches(
        &self,
        session: &Session,
        lab: &mut Builder,
        plan: &mut Plan,
        shared: &SwitchedBuild,
    ) -> Result<Option<String>> {
        let tests = self.baseline.tests.iter().enumerate();
        let broken: Vec<_> = tests
            .filter(|(_, test)| !test.skipped && test.intact.tally.passed() == 0)
            .collect();
        if broken.is_empty() || shared.is_plain() {
            return Ok(None);
        }
        let plain = SwitchedBuild::plain(lab, plan)?;
        let trials: Vec<_> = broken
            .iter()
            .filter_map(|(index, _)| self.trial_in(session, lab, &plain.suite, *index))
            .collect();
        let passed = session.runner.map("Running intact", &trials, |trial| {
            Ok(session.runner.once(trial)?.result == RunResult::Passed)
        })?;
        Ok(trials
            .into_iter()
            .zip(passed)
            .find(|(_, passed)| *passed)
            .map(|(trial, _)| trial.test.name))
    }

    /// The trial of a test in another build, within the limits that its intact runs call for.
    pub fn trial_in(
        &self,
        session: &Session,
        lab: &Builder,
        suite: &TestBuild,
        test: usize,
    ) -> Option<Trial> {
        let case = &self.cases[test];
        let binary = suite
            .binaries
            .iter()
            .find(|it| (&it.package, &it.target) == (&case.id.package, &case.id.target))?;
        let Trial {
            program, args, env, ..
        } = lab.adapt(
            TestCase {
                binary: binary.clone(),
                ..case.clone()
            }
            .trial(),
        );
        Some(Trial {
            program,
            args,
            env,
            ..self.baseline.tests[test].limited(session)
        })
    }

    /// The last word of a test's name in its source.
    pub fn function(&self, test: usize) -> &str {
        self.cases[test]
            .id
            .name
            .rsplit("::")
            .next()
            .unwrap_or_default()
    }

    pub fn any_changed(&self) -> bool {
        self.baseline.tests.iter().any(|test| test.listed)
    }

    pub fn all_pass(&self) -> bool {
        self.baseline
            .tests
            .iter()
            .all(|test| test.skipped || test.intact.tally.passed() > 0)
    }

    /// Lists the tests that the change brought, and those that ran under one of `guards`.
    pub fn report(&mut self, lab: &Builder, guards: &[Guard], report: &mut Report) {
        let tried: HashSet<_> = guards
            .iter()
            .flat_map(|guard| &guard.tests)
            .map(|test| &test.id)
            .collect();
        // With the change untried, a test that ran under nothing would seem unable to fail.
        let has_change = guards
            .iter()
            .any(|guard| guard.source == crate::report::GuardSource::Change);
        for test in &mut self.baseline.tests {
            with_original_paths(lab, &mut test.intact.tally);
            if !test.skipped && (test.listed && has_change || tried.contains(test.id())) {
                report.add_test(
                    test.id().clone(),
                    test.intact.tally.clone(),
                    test.added && has_change,
                );
            }
        }
        self.baseline.report_others(report);
    }
}

pub fn with_original_paths(lab: &Builder, tally: &mut Tally) {
    if let Some(failure) = &mut tally.failure {
        for text in [&mut failure.message, &mut failure.output]
            .into_iter()
            .chain(&mut failure.rerun)
        {
            *text = lab.with_original_paths(text);
        }
    }
}

fn is_doctest(case: &TestCase) -> bool {
    case.id.target == DOCTEST_TARGET
}

fn id(plan: &Plan, case: &TestCase) -> TestId {
    match plan
        .doctests
        .iter()
        .find(|doctest| is_doctest(case) && doctest.test == case.id.name)
    {
        Some(doctest) => TestId {
            name: doctest.name.clone(),
            package: case.id.package.clone(),
            target: doctest.target.clone(),
        },
        None => case.id.clone(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Novelty {
    Edited,
    Added,
}

fn novelty(lab: &Builder, plan: &Plan, case: &TestCase) -> Option<Novelty> {
    // A new example is there to be read, so one that passes without the fix is no finding.
    if is_doctest(case) {
        let is_it = |doctest: &Doctest| doctest.is_changed && doctest.test == case.id.name;
        return plan.doctests.iter().any(is_it).then_some(Novelty::Edited);
    }
    let root = lab.original(&case.binary.source);
    if case.whole_binary {
        return plan
            .files
            .iter()
            .any(|file| file.is_test && file.path == root)
            .then_some(Novelty::Edited);
    }
    let found = plan
        .changed_tests
        .iter()
        .filter(|(file, test)| is_of(plan, *file, test, case, &root));
    found
        .map(|(_, test)| {
            if test.added {
                Novelty::Added
            } else {
                Novelty::Edited
            }
        })
        .max()
}

/// Whether `case`, of the crate whose root file is `root`, comes of `test` in the plan's `file`.
fn is_of(plan: &Plan, file: FileId, test: &ChangedTest, case: &TestCase, root: &Path) -> bool {
    let file = &plan.files[file];
    let name: Vec<_> = case.id.name.split("::").map(bare).collect();
    // A macro or a symlink hides which module the file is.
    if file.memberships.is_empty() {
        let path: Vec<_> = test.path.iter().map(|word| bare(word)).collect();
        let owner = plan.layout.owner(&file.path);
        return !test.is_guess
            && name.ends_with(&path)
            && owner.is_none_or(|it| it.name == case.id.package);
    }
    file.memberships
        .iter()
        .filter(|it| plan.layout.targets[it.target].root == root)
        .any(|membership| {
            let module: Vec<_> = membership.module.iter().map(|word| bare(word)).collect();
            name.strip_prefix(&module[..])
                .is_some_and(|rest| test.is_named(rest))
        })
}

/// Tells of each new test that is not among `cases`.
fn note_absent_tests(lab: &Builder, plan: &mut Plan, cases: &[TestCase]) {
    let roots: Vec<_> = cases
        .iter()
        .map(|case| lab.original(&case.binary.source))
        .collect();
    for (file, test) in plan
        .changed_tests
        .iter()
        .filter(|(_, test)| test.added && !test.is_guess)
    {
        if !cases
            .iter()
            .zip(&roots)
            .any(|(case, root)| is_of(plan, *file, test, case, root))
        {
            let (name, file) = (test.path.join("::"), &plan.files[*file].name);
            plan.notes.push(format!(
                "{name} in {file} is not judged: it is for another platform, feature or target"
            ));
        }
    }
}

fn bare(word: &str) -> &str {
    word.trim_start_matches("r#")
}
