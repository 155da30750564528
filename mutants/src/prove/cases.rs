//! Runs some cases of a suite without the rest.
//!
//! A case may need what another one leaves behind. If it passes in the whole suite and never without
//! it, later runs include the rest of its file, and then the whole suite.

use std::collections::BTreeSet;

use tracing::debug;

use super::Pipeline;
use super::results::Results;
use crate::backend::{Request, SomeCases, TestIndex, Variant};
use crate::error::Result;
use crate::lang::TestName;

/// How many more runs tell a case that needs the others from a flaky one.
const RUNS_APART: u32 = 3;

/// The smallest thing that can be run: a test, or one case of a suite that can select its cases.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub test: TestIndex,
    pub case: Option<TestName>,
}

impl From<TestIndex> for Unit {
    fn from(test: TestIndex) -> Self {
        Self { test, case: None }
    }
}

index_vec::define_index_type! {
    /// A position in [`Pipeline::case_sets`].
    pub struct CaseSetIndex = u32;
}

pub struct CaseSet {
    pub cases: BTreeSet<TestName>,
    /// They are most of the suite, so all of it runs.
    pub is_most: bool,
}

/// What runs when some cases are asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Width {
    #[default]
    Cases,
    Files,
    Suite,
}

impl Pipeline<'_> {
    /// Whether the tests are a suite whose cases can run alone.
    pub(super) fn runs_by_case(&self) -> bool {
        self.tests.iter().any(|it| it.intact.is_by_case)
    }

    /// `None` if `units`, which belong to one test, are that test itself.
    pub(super) fn case_set(&mut self, units: &[Unit]) -> Option<CaseSetIndex> {
        let cases = units.iter().map(|unit| unit.case.clone());
        let cases: BTreeSet<_> = cases.collect::<Option<_>>()?;
        let suite = &self.tests[units.first()?.test];
        let is_most = cases.len() * 2 > suite.intact.cases.len()
            && cases.len() > 1
            && cases.iter().any(|it| !suite.changed_cases.contains_key(it));
        Some(self.case_sets.push(CaseSet { cases, is_most }))
    }

    pub(super) fn only(&self, test: TestIndex, set: Option<CaseSetIndex>) -> Option<SomeCases> {
        let (set, width) = (&self.case_sets[set?], self.tests[test].width);
        (!set.is_most && width != Width::Suite).then(|| SomeCases {
            cases: set.cases.clone(),
            whole_files: width == Width::Files,
        })
    }

    /// No runs yet, for these cases of `test`.
    pub(super) fn empty_results(&self, test: TestIndex, set: Option<CaseSetIndex>) -> Results {
        let intact = &self.tests[test].intact;
        match set {
            Some(set) => intact.empty_for(&self.case_sets[set].cases),
            None => intact.empty_like(),
        }
    }

    /// Checks whether `results`, from intact runs of some cases, failed for lack of the others. If so,
    /// it makes later runs wider and returns true.
    pub(super) fn widen_if_needed(
        &mut self,
        test: TestIndex,
        set: Option<CaseSetIndex>,
        results: &Results,
    ) -> Result<bool> {
        let intact = &self.tests[test].intact;
        let never_pass = |results: &Results| {
            let cases = results.cases.iter();
            let failing =
                cases.filter(|(case, it)| it.passed() == 0 && intact.cases[case].always_passed());
            BTreeSet::from_iter(failing.map(|(case, _)| case.clone()))
        };
        let (suspects, only) = (never_pass(results), self.only(test, set));
        if suspects.is_empty() || only.is_none() {
            return Ok(false);
        }
        let mut again = self.empty_results(test, set);
        let request = Request {
            only,
            ..self.request(test, Variant::Intact, RUNS_APART)
        };
        let record = &mut |_, run| again.record(run);
        self.backend.run("Running intact", &[request], record)?;
        if suspects.is_disjoint(&never_pass(&again)) {
            return Ok(false);
        }
        let width = &mut self.tests[test].width;
        *width = match width {
            Width::Cases => Width::Files,
            _ => Width::Suite,
        };
        debug!(?width, "a test does not pass apart from the others");
        Ok(true)
    }
}
