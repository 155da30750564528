//! `max_sleep`, `horizon`, `clock_limit`, and what a spec's output says about real time.

use std::time::Duration;

use misfire_engine::director::Interception;
use misfire_engine::env;
use misfire_engine::outcome::Outcome;
use misfire_engine::sleeps::SleepPolicy;

use super::{Host, output};

impl Host<'_> {
    pub(super) fn sleep_policy(&self) -> Result<SleepPolicy, String> {
        let mut policy = self.sleeps.borrow().clone();
        let own = self
            .settings
            .max_sleep
            .map(|text| ("`max_sleep`", text.to_owned()));
        let default = env::text(env::MAX_SLEEP).map(|text| (env::MAX_SLEEP, text));
        for (origin, text) in default.into_iter().chain(own) {
            policy.max_sleep = humantime::parse_duration(&text).map_err(|_| {
                format!("{origin} is {text:?}: write a duration such as \"2s\", or \"0s\" for none")
            })?;
        }
        Ok(policy)
    }

    pub(super) fn horizon(&self) -> Result<Duration, String> {
        let Some(text) = self.settings.horizon else {
            return Ok(Interception::default().horizon);
        };
        let help = "write a duration such as \"50ms\", or \"0s\" for none";
        humantime::parse_duration(text).map_err(|_| format!("`horizon` is {text:?}: {help}"))
    }

    pub(super) fn clock_limit(&self) -> Result<Option<Duration>, String> {
        let parse = |text| match humantime::parse_duration(text) {
            Ok(limit) if !limit.is_zero() => Ok(limit),
            _ => Err(format!(
                "`clock_limit` is {text:?}: write a duration such as \"2h\""
            )),
        };
        self.settings.clock_limit.map(parse).transpose()
    }

    /// Calls `run` until its result does not depend on a timeout that misfire made expire.
    ///
    /// Each repeat waits for less than the run before it, so there are few.
    pub(super) fn run_timed(&self, is_only_run: bool, run: impl Fn() -> Outcome) -> Outcome {
        loop {
            let mut outcome = run();
            let mut timing = std::mem::take(&mut outcome.timing);
            // Nobody can correct a generated plan.
            if self.plan.is_none() {
                timing.warnings.append(&mut outcome.plan_notes);
            }
            if let Some(policy) = timing.policy {
                self.sleeps.replace(policy);
            }
            if timing.must_repeat {
                if is_only_run {
                    println!(
                        "note: misfire held a point for a timer, which may have made a \
                         thread give up, so the body runs again without that wait"
                    );
                }
                continue;
            }
            let sentences = timing.warnings.iter().chain(&timing.notes);
            if let Some(failure) = &mut outcome.failure {
                failure.evidence.extend(sentences.cloned());
            } else if is_only_run {
                sentences.for_each(|sentence| println!("note: {sentence}"));
                for warning in timing.warnings.iter().filter(|_| self.revert.is_none()) {
                    output::print_past_capture(&format!(
                        "note: in {}, {warning}",
                        self.settings.name
                    ));
                }
            }
            return outcome;
        }
    }
}
