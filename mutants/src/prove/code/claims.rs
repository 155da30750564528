//! The tests generated for `fails_without`, read as claims and never as evidence.

use std::collections::HashSet;

use crate::cargo::TestCase;
use crate::error::Result;
use crate::exec::{ClaimLine, Run, Trial};
use crate::prove::Session;
use crate::prove::switched::Baseline;
use crate::report::{Claim, ClaimVerdict, Guard, Report, RunResult};

/// A generated test to run: its spec's index, and its own name.
pub type Wanted<'a> = (usize, &'a str);

/// The claims about the `taken` guards. One about no `known` guard goes with the first shard.
pub fn wanted<'a, 'g>(
    session: &Session,
    tests: &'a [TestCase],
    known: &[String],
    taken: impl Iterator<Item = &'g str>,
) -> Vec<Wanted<'a>> {
    let known: HashSet<_> = known.iter().map(|name| as_identifier(name)).collect();
    let taken: HashSet<_> = taken.map(as_identifier).collect();
    let takes_strays =
        session.args.guards.is_empty() && session.args.shard.is_none_or(|shard| shard.index == 1);
    let all = tests
        .iter()
        .enumerate()
        .flat_map(|(spec, test)| test.claims.iter().map(move |claim| (spec, claim.as_str())));
    all.filter(|(_, claim)| !session.args.filter.skips(claim))
        .filter(|(_, claim)| {
            guard_of(claim, &known).map_or(takes_strays, |guard| taken.contains(guard))
        })
        .collect()
}

fn as_identifier(guard: &str) -> String {
    guard.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn suffix(claim: &str) -> &str {
    claim
        .rsplit_once("::fails_without_")
        .map_or(claim, |(_, guard)| guard)
}

/// A spec's second claim about one guard ends in `_2`.
fn guard_of<'a>(claim: &'a str, known: &HashSet<String>) -> Option<&'a str> {
    let whole = suffix(claim);
    let repeated = whole
        .rsplit_once('_')
        .filter(|(_, count)| count.parse::<u32>().is_ok())
        .map(|(guard, _)| guard);
    [Some(whole), repeated]
        .into_iter()
        .flatten()
        .find(|guard| known.contains(*guard))
}

/// Runs each claim once, as `cargo test` would.
pub fn run(
    session: &Session,
    baseline: &Baseline,
    tests: &[TestCase],
    wanted: &[Wanted<'_>],
    report: &mut Report,
) -> Result<Vec<Claim>> {
    let wanted: Vec<_> = wanted
        .iter()
        .filter(|(spec, _)| !baseline.tests[*spec].skipped)
        .collect();
    let trial = |(spec, claim): &&Wanted<'_>| Trial {
        args: tests[*spec].trial_named(claim).args,
        ..baseline.tests[*spec].limited(session)
    };
    let trials: Vec<_> = wanted.iter().map(trial).collect();
    let trials: Vec<_> = trials.iter().map(|trial| (trial, 1)).collect();
    let mut claims = Vec::new();
    session
        .runner
        .repeat_each("Checking claims", &trials, |index, run| {
            let (spec, test) = wanted[index];
            let Some(ClaimLine {
                guard,
                verdict,
                message,
            }) = read(test, run)
            else {
                return report.note(format!(
                    "{test} is left out: it is named like a claim, but is none"
                ));
            };
            claims.push(Claim {
                spec: tests[*spec].id.clone(),
                test: test.to_string(),
                guard,
                verdict,
                reason: (verdict != ClaimVerdict::Holds).then_some(message),
            });
        })?;
    Ok(claims)
}

/// `None` for a test that misfire did not generate.
fn read(test: &str, run: Run) -> Option<ClaimLine> {
    if run.claim.is_some() {
        return run.claim;
    }
    let message = match run.result {
        RunResult::Passed => return None,
        RunResult::Failed(_, failure) => failure.message,
        RunResult::Inconclusive(reason) => reason,
    };
    Some(ClaimLine {
        guard: suffix(test).to_owned(),
        verdict: ClaimVerdict::Inconclusive,
        message,
    })
}

/// A claim is tried once, and its spec many times: one pass without the guard refutes it.
pub fn check_against_runs(claims: &mut [Claim], guards: &[Guard]) {
    for claim in claims
        .iter_mut()
        .filter(|claim| claim.verdict == ClaimVerdict::Holds)
    {
        let mut runs = guards
            .iter()
            .filter(|guard| guard.name == claim.guard)
            .flat_map(|guard| &guard.tests);
        if let Some(runs) = runs.find(|runs| runs.id == claim.spec && runs.tally.passed() > 0) {
            claim.verdict = ClaimVerdict::False;
            claim.reason = Some(format!(
                "the spec passed {} of {} runs without it",
                runs.tally.passed(),
                runs.tally.runs
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_name_leads_to_its_guard() {
        let known = ["drain-cap", "retry-2"].map(as_identifier).into();
        let guards = ["drain_cap", "drain_cap_2", "retry_2", "drain_cup"].map(|name| {
            guard_of(&format!("m::spec::fails_without_{name}"), &known).map(str::to_owned)
        });
        assert_eq!(
            guards.each_ref().map(Option::as_deref),
            [Some("drain_cap"), Some("drain_cap"), Some("retry_2"), None]
        );
    }
}
