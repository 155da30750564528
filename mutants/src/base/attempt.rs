//! One mutant's way to be reverted, the tests to try it with, and their runs so far.

use std::collections::{BTreeMap, BTreeSet};

use super::roster::{self, Roster};
use crate::backend::cargo::builder::Builder;
use crate::backend::cargo::switched::SwitchedBuild;
use crate::discover::{MutantId, Plan, RevertId};
use crate::lang::rust::switch;
use crate::prove::Session;
use crate::report::{FailureKind, Guard, GuardSource, GuardVerdict, Report, Tally};
use crate::scratch::Edit;
use crate::text::shell_quote;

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
    pub guard: Guard,
    pub way: Way,
    pub reverts: BTreeSet<RevertId>,
    /// Its name in traces, if those tell which tests reach it.
    pub traced_as: Option<String>,
    /// The names of the test functions that do not compile under it.
    pub left_out: BTreeSet<String>,
    /// The tests that get every run, whatever the others show.
    pub first: Vec<usize>,
    pub others: Vec<usize>,
    pub tallies: BTreeMap<usize, Tally>,
}

impl Attempt {
    pub fn new(plan: &Plan, shared: &SwitchedBuild, id: MutantId, way: Way) -> Self {
        Self {
            guard: plan.describe(id),
            way,
            reverts: plan.mutants[id].reverts.clone(),
            traced_as: shared.is_traced(plan, id).then(|| switch::name(id)),
            left_out: plan.omitted_test_names(id).map(Into::into).collect(),
            first: Vec::new(),
            others: Vec::new(),
            tallies: BTreeMap::new(),
        }
    }

    pub fn reaches(&self, roster: &Roster, test: usize) -> bool {
        self.traced_as
            .as_ref()
            .is_none_or(|name| roster.baseline.tests[test].intact.reached.contains(name))
    }

    pub fn choose_tests(&mut self, roster: &Roster) {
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
        let is_guard = self.guard.source == GuardSource::File && self.traced_as.is_some();
        for (index, test) in tests.iter().enumerate().filter(|(_, test)| !test.skipped) {
            let reaches = reaching.binary_search(&index).is_ok();
            if test.listed && (reaches || self.guard.source == GuardSource::Change)
                || reaches && is_guard
            {
                self.first.push(index);
            } else if reaches && self.left_out.is_empty() {
                self.others.push(index);
            }
        }
    }

    pub fn timed_out(&self, test: usize) -> bool {
        self.tallies.get(&test).is_some_and(|tally| {
            tally.how == Some(FailureKind::Hang)
                && tally.failure.as_ref().is_some_and(|it| !it.deadlock)
        })
    }

    pub fn is_pinned(&self, roster: &Roster, runs: u32) -> bool {
        let pins = |(test, tally): (&usize, &Tally)| {
            tally.failed == runs && roster.baseline.tests[*test].intact.tally.always_passed()
        };
        self.tallies.iter().any(pins)
    }

    pub fn finish(
        self,
        session: &Session,
        lab: &Builder,
        roster: &Roster,
        report: &mut Report,
    ) -> Guard {
        let mut guard = self.guard;
        let mut is_noticed = false;
        for (test, mut tally) in self.tallies {
            // One run beside a test that pins it is too little to report.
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
            roster::with_original_paths(lab, &mut tally);
            if let Some(failure) = &mut tally.failure {
                failure.rerun = Some(rerun(session, &guard.name));
                is_noticed = true;
            }
            guard.add_runs(id.clone(), tally);
        }
        match self.way {
            Way::RuledOut(verdict, why) => guard.mark_not_run(verdict, why),
            Way::Build {
                lacks: Some(why), ..
            } if !is_noticed => guard.mark_not_run(GuardVerdict::Unbuildable, why),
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
    Vec::from_iter(words.iter().map(|word| shell_quote(word))).join(" ")
}
