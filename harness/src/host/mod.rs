//! The side of a spec that libtest sees. It runs the body as often as needed, and reports.

mod explore;
mod launch;
mod output;
#[cfg(feature = "proptest")]
mod plans;
mod report;
mod runner;
mod timing;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use misfire_engine::claim::Claim;
use misfire_engine::failure::{Failure, FailureKind};
use misfire_engine::outcome::Outcome;
use misfire_engine::schedule::DEFAULT_SEED;
use misfire_engine::sleeps::SleepPolicy;
use misfire_engine::timeline::Event;
use misfire_engine::trace::SpecRecord;
use misfire_engine::{env, sites};
use misfire_fixtures::text::nearest;
use misfire_points::armed;
use misfire_process::Backend;

use self::launch::Mode;
use self::report::{Report, Rerun, shown_events};
use crate::settings::Settings;

/// Runs a spec with each of its generated plans. An error is a mistake in a setting.
pub(crate) type PlanRunner = Box<dyn Fn(&Host<'_>) -> Result<SpecResult, String>>;

pub(crate) struct Host<'a> {
    settings: &'a Settings,
    plans: Option<&'a PlanRunner>,
    /// The guard of a `fails_without`.
    revert: Option<&'a str>,
    /// Whether the body's output is printed even if the result is as expected.
    shows_output: bool,
    /// Whether even an order of a search says where it hangs.
    wants_stacks: bool,
    /// The generated plan to run with.
    plan: Option<String>,
    /// What earlier runs have learnt about the spec's timers.
    sleeps: RefCell<SleepPolicy>,
}

/// A spec's only run, or the one of many that decides its verdict.
pub(crate) struct SpecResult {
    outcome: Outcome,
    /// The variables that repeat only that run.
    replay: Vec<(&'static str, String)>,
}

impl From<Outcome> for SpecResult {
    fn from(outcome: Outcome) -> Self {
        let replay = Vec::new();
        Self { outcome, replay }
    }
}

impl<'a> Host<'a> {
    pub fn new(settings: &'a Settings, plans: Option<&'a PlanRunner>) -> Self {
        Self {
            settings,
            plans,
            revert: None,
            shows_output: true,
            wants_stacks: false,
            plan: None,
            sleeps: RefCell::default(),
        }
    }

    /// Runs the spec, and returns or panics as libtest expects.
    pub fn test(self) {
        let mut result = self.result();
        self.find_stacks(&mut result);
        output::print_tails(&result.outcome);
        let failure = result.outcome.failure.take();
        let mut failure = failure.or_else(|| misspelt_revert(&result.outcome.guards));
        let expected_panic = self.apply_should_panic(&mut failure);
        let failure = failure.or(result.outcome.exit_failure.take());
        let Some(failure) = failure else {
            SpecRecord::default().write();
            return expected_panic.map_or((), fail);
        };
        let row = |event: &Event| (event.actor().to_owned(), event.to_string());
        let record = SpecRecord {
            failure: Some(failure.kind),
            message: failure.message.clone(),
            timeline: shown_events(&result.outcome.timeline)
                .iter()
                .map(row)
                .collect(),
        };
        record.write();
        self.print_report(self.settings.name, &failure, &result);
        // Under `should_panic`, the test fails by returning.
        if self.settings.should_panic.is_none() {
            fail(failure.message);
        }
    }

    /// Runs one `fails_without`.
    pub fn test_claim(mut self, claim: &'a Claim) {
        let (name, guard) = (self.settings.name, claim.guard.as_str());
        (self.revert, self.shows_output) = (Some(guard), false);
        let mut result = self.result();
        let mut failure = result.outcome.failure.take();
        self.apply_should_panic(&mut failure);
        let mut failure = failure.or(result.outcome.exit_failure.take());
        if let Some(why) = &result.outcome.guards_lost
            && !result.outcome.guards.contains(guard)
        {
            failure = Some(Failure::inconclusive(why));
        }
        match claim.check(failure, &result.outcome.guards) {
            Ok(message) => println!("with {guard} reverted, {name} failed: {message}"),
            Err(why) => {
                output::print_tails(&result.outcome);
                self.print_report(&format!("{name} without {guard}"), &why, &result);
                fail(why.message);
            }
        }
    }

    fn result(&self) -> SpecResult {
        if let Err(mut failure) = self.check_settings() {
            failure.location = Some(format!("{}:{}", self.settings.file, self.settings.line));
            return Outcome::failed(failure).into();
        }
        let result = self
            .plans
            .map_or_else(|| self.run_or_explore(), |plans| plans(self));
        let mut result =
            result.unwrap_or_else(|why| Outcome::failed(Failure::inconclusive(why)).into());
        let mut unused = std::mem::take(&mut result.outcome.unused).into_iter();
        match &mut result.outcome.failure {
            // A misspelt name is the most likely cause of a wait that never ends.
            Some(failure) => failure.evidence.extend(unused),
            none => {
                *none = unused
                    .next()
                    .map(|first| Failure::inconclusive(first).with(unused))
            }
        }
        result
    }

    /// The runs of a search leave out the slow search for stacks, so the deadlock is run once more.
    fn find_stacks(&self, result: &mut SpecResult) {
        let plan = result.replay.iter().find(|(name, _)| *name == env::CASE);
        let host = Host {
            plan: plan.map(|(_, plan)| plan.clone()),
            wants_stacks: true,
            sleeps: self.sleeps.clone(),
            ..*self
        };
        let outcome = &mut result.outcome;
        if outcome.is_deadlock()
            && !is_under_runner()
            && let Some(script) = outcome.script.take()
            && let Some(again) = host.run(Mode::Order(script)).hang
            && let Some(hang) = &mut outcome.hang
        {
            hang.stacks = again.stacks;
        }
    }

    fn run_or_explore(&self) -> Result<SpecResult, String> {
        if let Some(search) = &self.settings.search {
            return self.explore(search);
        }
        let outcome = self.run(Mode::Once(self.seed(DEFAULT_SEED)?));
        let replay = Vec::from_iter(env::text(env::SEED).map(|seed| (env::SEED, seed)));
        Ok(SpecResult { outcome, replay })
    }

    /// The seed from the environment, or else from the attribute.
    fn seed(&self, default: u64) -> Result<u64, String> {
        env::number(env::SEED, self.settings.seed.unwrap_or(default))
    }

    fn check_settings(&self) -> Result<(), Failure> {
        let settings = self.settings;
        if !settings.has_debug_assertions && !armed::IN_RELEASE {
            return Err(Failure::inconclusive(
                "points and guards do nothing without debug assertions, so that no release binary \
                 is armed by accident: test with a profile that has them, or turn on misfire's \
                 `arm-release` feature and ship nothing from that build",
            ));
        }
        if let Err(why) = Backend::current().require_rest()
            && (settings.needs_rest || settings.has_virtual_clock || settings.search.is_some())
        {
            return Err(Failure::new(FailureKind::Skipped, why.to_string()));
        }
        self.sleep_policy().map_err(Failure::inconclusive)?;
        self.timeout().map(drop).map_err(Failure::inconclusive)
    }

    /// Inverts the result under `should_panic`, and gives the message of an expected failure.
    ///
    /// Only a panic satisfies a bare `should_panic`, so that it cannot hide a hang or a leak.
    fn apply_should_panic(&self, failure: &mut Option<Failure>) -> Option<String> {
        let expected = self.settings.should_panic?;
        let Some(found) = failure else {
            *failure = Some(Failure::new(
                FailureKind::Assertion,
                "it should panic, and did not",
            ));
            return None;
        };
        let is_expected = match expected {
            "" => found.kind == FailureKind::Assertion,
            _ => found.message.contains(expected),
        };
        if is_expected {
            return failure.take().map(|failure| failure.message);
        }
        (found.evidence).push("that is not the panic that `should_panic` expects".to_owned());
        None
    }

    fn print_report(&self, test: &str, failure: &Failure, result: &SpecResult) {
        let settings = self.settings;
        let reverted = self
            .revert
            .map_or_else(|| armed::reverted().join(","), str::to_owned);
        let reverted = (!reverted.is_empty()).then_some((env::REVERT, reverted));
        // Tests run in their package's directory, and `file` is relative to the workspace's.
        let is_member = !Path::new(settings.file).exists();
        let rerun = Rerun {
            variables: reverted.into_iter().chain(result.replay.clone()).collect(),
            package: std::env::var("CARGO_PKG_NAME").ok().filter(|_| is_member),
            test: settings.name,
            is_ignored: settings.is_ignored,
            is_release: !settings.has_debug_assertions && armed::IN_RELEASE,
        };
        let timeline = &result.outcome.timeline;
        eprint!(
            "{}",
            Report {
                test,
                failure,
                timeline,
                stacks: result
                    .outcome
                    .hang
                    .as_ref()
                    .map_or(&[], |hang| &hang.stacks),
                rerun
            }
        );
    }
}

/// Fails the test without the panic hook, whose location and backtrace would be misfire's own.
fn fail(message: String) {
    std::panic::resume_unwind(Box::new(message))
}

/// Combines a run that passed with those that passed before it.
fn merge_passes(earlier: Option<Outcome>, mut latest: Outcome) -> Outcome {
    let Some(mut earlier) = earlier else {
        return latest;
    };
    // A point or a plan is unused only if no run used it.
    latest
        .unused
        .retain(|unused| earlier.unused.contains(unused));
    latest.guards.append(&mut earlier.guards);
    Outcome {
        unused: latest.unused,
        guards: latest.guards,
        guards_lost: latest.guards_lost.or(earlier.guards_lost),
        timeline: latest.timeline,
        ..Outcome::default()
    }
}

/// Whether `misfire prove`, or another runner, reads this process's trace.
fn is_under_runner() -> bool {
    env::text(env::TRACE).is_some()
}

/// A name in `MISFIRE_REVERT` may belong to another binary, so only a likely typo is an error.
fn misspelt_revert(reached: &BTreeSet<String>) -> Option<Failure> {
    let mut unknown = armed::reverted();
    unknown.retain(|name| !reached.contains(name));
    if is_under_runner() || unknown.is_empty() {
        return None;
    }
    let sites = sites::own_sites();
    unknown.retain(|name| sites.iter().all(|site| site.name != *name));
    unknown.iter().find_map(|name| {
        let near = nearest(name, reached.iter().map(String::as_str))?;
        let variable = env::REVERT;
        let why =
            format!("{variable} names {name:?}, which is not a guard here; did you mean {near:?}?");
        Some(Failure::inconclusive(why))
    })
}
