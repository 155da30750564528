//! The side of a spec that libtest sees.

use std::path::Path;
use std::time::Duration;

use misfire_points::armed::{self, trace};
use misfire_process::Backend;

use super::{Mode, Spec, Trial};
use crate::explore;
use crate::failure::{Failure, How};
use crate::report::{Report, Rerun};
use crate::sites;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs a spec's body, as often as it takes.
#[derive(Clone)]
pub(crate) struct Host<'a> {
    pub(super) spec: &'a Spec,
    /// The guard of a `fails_without`.
    pub(super) revert: Option<&'a str>,
    pub(super) timeout: Duration,
    /// Whether the body's output is wanted even if all goes as it should.
    pub(super) is_loud: bool,
    pub(super) plan: Option<String>,
}

/// A spec's result: its one run, or the one that matters of many.
#[derive(Default)]
pub(crate) struct Verdict {
    pub trial: Trial,
    /// What to set, so as to run just that one again.
    pub replay: Vec<(&'static str, String)>,
}

impl Verdict {
    pub fn of(trial: Trial) -> Self {
        Self {
            trial,
            replay: Vec::new(),
        }
    }

    pub fn refused(why: String) -> Self {
        Self::of(Trial::failed(Failure::inconclusive(why)))
    }
}

/// Runs the spec, and returns or panics as libtest expects.
pub(super) fn judge(spec: &Spec) {
    let mut verdict = verdict(spec, None);
    verdict.trial.print_output();
    if verdict.trial.ending.failure.is_none() {
        verdict.trial.ending.failure = misspelt_revert(&verdict.trial.guards);
    }
    let panicked = spec.apply_should_panic(&mut verdict.trial.ending.failure);
    let Some(failure) = &verdict.trial.ending.failure else {
        trace::append(&trace::line(["spec", "pass", ""]));
        return panicked.map_or((), fail);
    };
    trace::append(&trace::line(["spec", failure.how.word(), &failure.message]));
    eprint!("{}", spec.report(spec.name, failure, &verdict, None));
    // Under `should_panic` it is returning that fails the test.
    if spec.should_panic.is_none() {
        fail(failure.message.clone());
    }
}

/// Fails the test without the panic hook, whose location and backtrace would be misfire's own.
pub(super) fn fail(message: String) {
    std::panic::resume_unwind(Box::new(message))
}

pub(super) fn verdict(spec: &Spec, revert: Option<&str>) -> Verdict {
    let timeout = match spec.check_build().and_then(|()| spec.backstop()) {
        Ok(timeout) => timeout,
        Err(failure) => {
            let location = Some(format!("{}:{}", spec.file, spec.line));
            return Verdict::of(Trial::failed(Failure {
                location,
                ..failure
            }));
        }
    };
    Host {
        spec,
        revert,
        timeout,
        is_loud: revert.is_none(),
        plan: None,
    }
    .verdict()
}

impl Host<'_> {
    pub(super) fn try_one_plan(&self) -> Verdict {
        match self.spec.search {
            Some(search) => explore::search(self, search),
            None => Verdict::of(self.run(Mode::Once)),
        }
    }

    fn verdict(&self) -> Verdict {
        let mut verdict = self
            .spec
            .generator
            .as_ref()
            .map_or_else(|| self.try_one_plan(), |generator| generator(self));
        let ending = &mut verdict.trial.ending;
        let mut unmet = ending.unmet.drain(..);
        match &mut ending.failure {
            // A misspelt name is the likeliest cause of a wait that never ends.
            Some(failure) if failure.how.catch() == Some("hang") => failure.evidence.extend(unmet),
            Some(_) => drop(unmet),
            none => {
                *none = unmet
                    .next()
                    .map(|first| Failure::inconclusive(first).with(unmet))
            }
        }
        verdict
    }

    /// Whether guards are traced for this host, and not for a runner above it.
    pub(super) fn keeps_trace(&self) -> bool {
        self.revert.is_some() || !is_under_runner()
    }

    pub(crate) fn is_replay(&self) -> bool {
        explore::replay_token().is_some()
    }
}

fn is_under_runner() -> bool {
    std::env::var_os("MISFIRE_TRACE").is_some_and(|path| !path.is_empty())
}

/// A name in `MISFIRE_REVERT` may belong to another binary, so only a near miss is refused.
fn misspelt_revert(reached: &[String]) -> Option<Failure> {
    let reverted = armed::reverted();
    if is_under_runner() || reverted.iter().all(|name| reached.contains(name)) {
        return None;
    }
    let sites = sites::own_sites();
    let is_known =
        |name: &&String| reached.contains(name) || sites.iter().any(|site| site.name == **name);
    reverted
        .iter()
        .filter(|name| !is_known(name))
        .find_map(|name| {
            let near = misfire_fixtures::text::nearest(name, reached.iter().map(String::as_str))?;
            Some(Failure::inconclusive(format!(
                "MISFIRE_REVERT names {name:?}, which is no guard here; did you mean {near:?}?"
            )))
        })
}

impl Spec {
    fn check_build(&self) -> Result<(), Failure> {
        if !self.has_debug_assertions && !armed::IN_RELEASE {
            return Err(Failure::inconclusive(
                "points and guards are inert without debug assertions, so that no release binary is \
                 armed by accident: test with a profile that has them, or name misfire's \
                 `arm-release` feature and ship nothing from that build",
            ));
        }
        match Backend::current().require_rest() {
            Err(why) if self.has_virtual_clock || self.search.is_some() => {
                Err(Failure::new(How::Skipped, why.to_string()))
            }
            _ => Ok(()),
        }
    }

    fn backstop(&self) -> Result<Duration, Failure> {
        let parse = |origin: &str, text: &str| match humantime::parse_duration(text) {
            Ok(time) if !time.is_zero() => Ok(time),
            _ => Err(Failure::inconclusive(format!(
                "{origin} is {text:?}: write a duration such as \"30s\" or \"500ms\""
            ))),
        };
        let own = self
            .timeout
            .map_or(Ok(DEFAULT_TIMEOUT), |text| parse("`timeout`", text))?;
        match std::env::var("MISFIRE_TIMEOUT") {
            Ok(cap) if !cap.is_empty() => Ok(own.min(parse("MISFIRE_TIMEOUT", &cap)?)),
            _ => Ok(own),
        }
    }

    /// Turns the result round under `should_panic`, and gives the message of an expected failure.
    ///
    /// A bare `should_panic` is met only by a panic, so that it cannot hide a hang or a leak.
    pub(super) fn apply_should_panic(&self, failure: &mut Option<Failure>) -> Option<String> {
        let expected = self.should_panic?;
        let Some(found) = failure else {
            *failure = Some(Failure::new(How::Assertion, "it should panic, and did not"));
            return None;
        };
        let is_expected = if expected.is_empty() {
            found.how == How::Assertion
        } else {
            found.message.contains(expected)
        };
        if !is_expected {
            found
                .evidence
                .push("that is not the panic that `should_panic` expects".to_owned());
        }
        failure
            .take_if(|_| is_expected)
            .map(|failure| failure.message)
    }

    pub(super) fn report(
        &self,
        test: &str,
        failure: &Failure,
        verdict: &Verdict,
        revert: Option<&str>,
    ) -> String {
        let reverted = revert.map_or_else(|| armed::reverted().join(","), str::to_owned);
        let reverted = Some(("MISFIRE_REVERT", reverted)).filter(|(_, names)| !names.is_empty());
        // Tests run in their package's folder, and `file` starts from the workspace's.
        let is_member = !Path::new(self.file).exists();
        let rerun = Rerun {
            variables: reverted.into_iter().chain(verdict.replay.clone()).collect(),
            package: std::env::var("CARGO_PKG_NAME").ok().filter(|_| is_member),
            test: self.name,
            is_ignored: self.is_ignored,
            is_release: !self.has_debug_assertions && armed::IN_RELEASE,
        };
        Report {
            test,
            failure,
            timeline: &verdict.trial.ending.timeline,
            rerun,
        }
        .to_string()
    }
}
