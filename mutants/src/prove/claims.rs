//! Checks the `fails_without` claims of specs. A claim is never evidence for a guard.

use misfire_engine::trace::{self, ClaimRecord};

use super::Pipeline;
use crate::backend::Variant;
use crate::error::Result;
use crate::report::{Claim, ClaimVerdict, Report, RunResult};

impl Pipeline<'_> {
    /// Runs each claim's generated test once, as `cargo test` would.
    pub(super) fn run_claims(&mut self, report: &mut Report) -> Result<Vec<Claim>> {
        let (mut tests, mut requests) = (Vec::new(), Vec::new());
        for spec in self.tests_where(|spec| !spec.is_left_out()) {
            for name in &self.tests[spec].test.claims {
                tests.push((spec, name));
                requests.push(self.request(spec, Variant::Claim(name.clone()), 1));
            }
        }
        let mut claims = Vec::new();
        if requests.is_empty() {
            return Ok(claims);
        }
        self.backend.run("Checking claims", &requests, &mut |at, test_run| {
            let (spec, name) = tests[at];
            let record = match (test_run.run.claim, test_run.run.result) {
                (Some(record), _) => record,
                (None, RunResult::Failed(_, failure)) => unfinished(name, failure.message),
                (None, RunResult::Inconclusive(reason)) => unfinished(name, reason),
                (None, RunResult::Passed) => {
                    return report.note(format!("{name} is left out: it is named like a claim, but misfire did not generate it"));
                }
            };
            let verdict = match record.verdict {
                trace::ClaimVerdict::Holds => ClaimVerdict::Holds,
                trace::ClaimVerdict::False => ClaimVerdict::False,
                trace::ClaimVerdict::Inconclusive => ClaimVerdict::Inconclusive,
            };
            claims.push(Claim {
                spec: self.tests[spec].test.id.clone(),
                test: name.clone(),
                guard: record.guard,
                verdict,
                reason: (verdict != ClaimVerdict::Holds).then_some(record.message),
            });
        })?;
        Ok(claims)
    }
}

/// For a generated test that ended before it wrote its result.
fn unfinished(test: &str, message: String) -> ClaimRecord {
    ClaimRecord {
        guard: crate::cargo::claimed_guard(test).into(),
        verdict: trace::ClaimVerdict::Inconclusive,
        message,
    }
}

/// A claim runs once, but its spec runs many times. One pass without the guard makes the claim false.
pub fn record(mut claims: Vec<Claim>, report: &mut Report) {
    for claim in &mut claims {
        let guards = report.guards.iter().filter(|it| it.name == claim.guard);
        let mut runs = guards.flat_map(|guard| &guard.tests);
        if claim.verdict == ClaimVerdict::Holds
            && let Some(runs) = runs.find(|runs| runs.id == claim.spec && runs.tally.passed() > 0)
        {
            let (passed, runs) = (runs.tally.passed(), runs.tally.runs);
            let reason = format!("the spec passed {passed} of {runs} runs without it");
            (claim.verdict, claim.reason) = (ClaimVerdict::False, Some(reason));
        }
    }
    report.claims.extend(claims);
}
