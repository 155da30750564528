//! `plans = STRATEGY`: runs the body once for each generated plan, each in a tree of its own.
//!
//! Generating and shrinking happen in the host, so a hang or a leak shrinks like an assertion.

use std::collections::HashMap;

use misfire_engine::env;
use misfire_engine::failure::Failure;
use misfire_engine::schedule::DEFAULT_SEED;
use misfire_fixtures::Plan;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{Host, SpecResult, merge_passes};

const MAX_SHRINKS: usize = 200;

impl Host<'_> {
    pub fn run_plans(
        &self,
        strategy: &impl Strategy<Value = Plan>,
        cases: u64,
    ) -> Result<SpecResult, String> {
        if let Ok(case) = std::env::var(env::CASE) {
            let plan = case.parse::<Plan>();
            let plan = plan.map_err(|error| error.within(env::CASE).to_string())?;
            return self.run_plan(&plan, self.shows_output);
        }
        let seed = self.seed(DEFAULT_SEED)?;
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let mut runner = TestRunner::new_with_rng(Config::default(), random);
        let mut passed = None;
        for case in 1..=cases {
            let plans = strategy.new_tree(&mut runner);
            let plans = plans.map_err(|why| format!("cannot generate a plan: {why}"))?;
            let result = self.run_plan(&plans.current(), false)?;
            if result.outcome.failure.is_some() {
                return self.shrink(
                    plans,
                    result,
                    &format!("plan {case} of {cases}, from seed {seed}"),
                );
            }
            passed = Some(merge_passes(passed, result.outcome));
        }
        println!("tried {cases} plans, from seed {seed}");
        Ok(passed.unwrap_or_default().into())
    }

    fn run_plan(&self, plan: &Plan, shows_output: bool) -> Result<SpecResult, String> {
        let host = Host {
            plan: Some(plan.to_string()),
            shows_output,
            sleeps: Default::default(),
            ..*self
        };
        let mut result = host.run_or_explore()?;
        result.replay.push((env::CASE, plan.to_string()));
        Ok(result)
    }

    fn shrink(
        &self,
        mut plans: impl ValueTree<Value = Plan>,
        found: SpecResult,
        origin: &str,
    ) -> Result<SpecResult, String> {
        let kind =
            |result: &SpecResult| result.outcome.failure.as_ref().map(|failure| failure.kind);
        let (mut best, mut plan) = (found, plans.current());
        // Many steps change only what has no effect on a plan, such as an action after `exit`.
        let mut tried = HashMap::from([(plan.to_string(), true)]);
        let mut has_next =
            best.outcome.failure.iter().any(Failure::is_worth_shrinking) && plans.simplify();
        for _ in 0..MAX_SHRINKS {
            if !has_next {
                break;
            }
            let candidate = plans.current();
            let text = candidate.to_string();
            if !tried.contains_key(&text) {
                let result = self.run_plan(&candidate, false)?;
                tried.insert(text.clone(), kind(&result) == kind(&best));
                if tried[&text] {
                    (best, plan) = (result, candidate);
                }
            }
            has_next = if tried[&text] {
                plans.simplify()
            } else {
                plans.complicate()
            };
        }
        if let Some(failure) = &mut best.outcome.failure {
            failure.evidence.push(format!("{origin}, shrunk: {plan}"));
        }
        Ok(best)
    }
}
