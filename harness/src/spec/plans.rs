//! `plans = STRATEGY`: runs the body once for each generated plan, each in a tree of its own.
//!
//! Generating and shrinking happen in the host, so a hang or a leak shrinks like an assertion.

use std::collections::HashMap;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{Host, Spec, Verdict};
use crate::Plan;
use crate::failure::Failure;

const CASE: &str = "MISFIRE_CASE";
const MOST_SHRINKS: usize = 200;

impl Spec {
    /// The options `plans` and `cases`.
    pub fn plans(self, strategy: impl Strategy<Value = Plan> + 'static, cases: u64) -> Self {
        Self {
            generator: Some(Box::new(move |host| {
                try_plans(host, &strategy, cases).unwrap_or_else(Verdict::refused)
            })),
            ..self
        }
    }
}

fn try_plans(
    host: &Host<'_>,
    strategy: &impl Strategy<Value = Plan>,
    cases: u64,
) -> Result<Verdict, String> {
    if let Ok(case) = std::env::var(CASE) {
        return Ok(run(
            host,
            &case
                .parse::<Plan>()
                .map_err(|error| error.within(CASE).to_string())?,
            host.is_loud,
        ));
    }
    let seed = crate::explore::number_from_env("MISFIRE_SEED", 1)?;
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut runner = TestRunner::new_with_rng(Config::default(), random);
    let mut passed = None;
    for case in 1..=cases {
        let plans = strategy
            .new_tree(&mut runner)
            .map_err(|why| format!("cannot generate a plan: {why}"))?;
        let verdict = run(host, &plans.current(), false);
        match &verdict.trial.ending.failure {
            None => passed = Some(verdict.trial.after(passed)),
            Some(_) => {
                return Ok(shrink(
                    host,
                    plans,
                    verdict,
                    &format!("plan {case} of {cases}, from seed {seed}"),
                ));
            }
        }
    }
    println!("tried {cases} plans, from seed {seed}");
    Ok(Verdict {
        trial: passed.unwrap_or_default(),
        replay: Vec::new(),
    })
}

fn run(host: &Host<'_>, plan: &Plan, is_loud: bool) -> Verdict {
    let mut verdict = Host {
        plan: Some(plan.to_string()),
        is_loud,
        ..host.clone()
    }
    .try_one_plan();
    verdict.replay.push((CASE, plan.to_string()));
    verdict
}

fn shrink(
    host: &Host<'_>,
    mut plans: impl ValueTree<Value = Plan>,
    found: Verdict,
    origin: &str,
) -> Verdict {
    let how = |verdict: &Verdict| {
        verdict
            .trial
            .ending
            .failure
            .as_ref()
            .map(|failure| failure.how)
    };
    let (mut best, mut plan) = (found, plans.current());
    let mut tried = HashMap::from([(plan.to_string(), true)]);
    let mut has_next = best
        .trial
        .ending
        .failure
        .as_ref()
        .is_some_and(Failure::is_worth_shrinking)
        && plans.simplify();
    for _ in 0..MOST_SHRINKS {
        if !has_next {
            break;
        }
        let candidate = plans.current();
        // Many steps change only what no plan shows, such as an action after `exit`.
        let fails_alike = *tried.entry(candidate.to_string()).or_insert_with(|| {
            let verdict = run(host, &candidate, false);
            let fails_alike = how(&verdict) == how(&best);
            if fails_alike {
                (best, plan) = (verdict, candidate);
            }
            fails_alike
        });
        has_next = match fails_alike {
            true => plans.simplify(),
            false => plans.complicate(),
        };
    }
    if let Some(failure) = &mut best.trial.ending.failure {
        failure.evidence.push(format!("{origin}, shrunk: {plan}"));
    }
    best
}
