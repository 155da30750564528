//! The result of `explore`, which is also its JSON document.

mod merge;
mod page;
mod text;

use std::ffi::OsString;

use itertools::Itertools;
use misfire_engine::schedule::DEFAULT_SEED;
use misfire_process::intercept::{Operation, SystemPoint};
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::judge::Failure;
use super::subject::Subject;
use crate::error::Exit;
use crate::report::{FORMAT, Format, Rate, Shard, Site, Step, to_json};
use crate::text::{count, shell_join, shell_quote};

/// The `kind` that tells this document from that of `prove`.
const KIND: &str = "explore";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exploration {
    format: u32,
    kind: String,
    /// The runs of the search, which `--budget` limits for each test.
    runs: u32,
    /// The runs that measured a rate, or confirmed, shrank or explained a failure.
    replays: u32,
    complete: bool,
    pub findings: Vec<Finding>,
    pub tests: Vec<TestResult>,
    shard: Option<Shard>,
    /// Stands for the options. Shards can be merged only if it is the same in all.
    options: String,
    notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestResult {
    pub test: Option<String>,
    pub command: String,
    pub runs: u32,
    pub replays: u32,
    pub complete: bool,
    /// How many attempts the budget did not reach.
    pub untried: u32,
    pub interrupted: bool,
    pub undisturbed: Undisturbed,
    pub seconds_to_first_failure: Option<f64>,
    /// Why it could not be explored.
    pub problem: Option<String>,
    /// Other reasons why the search is not complete.
    pub gaps: Vec<String>,
    pub notes: Vec<String>,
    /// Stands for all attempts, of every shard.
    pub work: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Undisturbed {
    pub runs: u32,
    pub failed: u32,
    pub rate: Option<Rate>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    pub test: Option<String>,
    pub outcome: String,
    pub why: String,
    pub rerun: Vec<String>,
    /// The points of its `--last` options.
    pub order: Vec<String>,
    /// The rule that it adds to the plan.
    pub fault: Option<String>,
    pub seed: u64,
    /// The call that came early and the one that it overtook, or the call that got the fault.
    pub events: Vec<Event>,
    pub output: String,
    pub timeline: Vec<Step>,
    /// For Rust, the lines that do the same in a spec.
    pub spec: Vec<String>,
    /// How many replays confirmed it. All of them failed.
    pub replays: u32,
    /// The number of the first run that failed this way, and of the run that led to `rerun`.
    pub first_failure: u32,
    pub found_at: u32,
    /// How many other attempts failed the same way.
    pub merged: u32,
    /// Findings of two shards with the same one are merged.
    pub signature: String,
    #[serde(skip)]
    pub attempt: Option<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub point: String,
    pub source: Option<Site>,
}

impl Exploration {
    pub fn new(
        results: Vec<(TestResult, Vec<Finding>)>,
        notes: Vec<String>,
        shard: Option<Shard>,
        options: String,
    ) -> Self {
        let (tests, findings): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        Self {
            format: FORMAT,
            kind: KIND.to_owned(),
            runs: tests.iter().map(|test| test.runs).sum(),
            replays: tests.iter().map(|test| test.replays).sum(),
            complete: !tests.is_empty() && tests.iter().all(|test| test.complete),
            findings: findings.concat(),
            tests,
            shard,
            options,
            notes,
        }
    }

    fn findings_of<'a>(&'a self, test: &'a TestResult) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().filter(|it| it.test == test.test)
    }

    /// Whether the search can say nothing good about a test, though it found nothing.
    fn is_unjudged(&self, test: &TestResult) -> bool {
        let fails = test.problem.is_some() || test.undisturbed.failed > 0;
        fails && self.findings_of(test).next().is_none()
    }

    pub fn exit(&self) -> Exit {
        if self.tests.iter().any(|test| test.interrupted) {
            Exit::Interrupted
        } else if !self.findings.is_empty() {
            Exit::Finding
        } else if self.tests.is_empty() || self.tests.iter().any(|test| self.is_unjudged(test)) {
            Exit::CouldNotJudge
        } else {
            Exit::Success
        }
    }

    /// The result in two sentences. It contains none of the user's text.
    fn headline(&self) -> String {
        let runs = count(self.runs as usize, "run");
        let unjudged = self
            .tests
            .iter()
            .filter(|test| self.is_unjudged(test))
            .count();
        let result = match (self.findings.len(), unjudged, self.tests.len()) {
            (.., 0) => return "There was no test to explore.".to_owned(),
            (0, 1, 1) if self.tests[0].problem.is_some() => {
                return "Could not judge: it does not pass undisturbed.".to_owned();
            }
            (0, 1, 1) => format!("Could not judge: it is flaky, and {runs} did not show why."),
            (0, 0, _) => format!("No findings in {runs}."),
            (found, 0, _) => format!("{} in {runs}.", count(found, "finding")),
            (found, unjudged, _) => format!(
                "{} in {runs}, and {} could not be judged.",
                count(found, "finding"),
                count(unjudged, "test")
            ),
        };
        let untried = self.tests.iter().map(|test| test.untried as usize).sum();
        let shard = self.shard.map(|shard| format!(" for shard {shard}"));
        let extent = match untried {
            _ if self.exit() == Exit::Interrupted => "was interrupted".to_owned(),
            _ if self.complete => format!("is complete{}", shard.unwrap_or_default()),
            0 => "is not complete".to_owned(),
            _ => format!(
                "is not complete: raise --budget for {}",
                count(untried, "more run")
            ),
        };
        format!("{result} The search {extent}.")
    }

    pub fn render(&self, format: Format) -> String {
        let page = format.render_page(&self.page());
        page.unwrap_or_else(|| to_json(self))
    }
}

impl TestResult {
    pub fn new(subject: &Subject) -> Self {
        Self {
            test: subject.test.clone(),
            command: shell_join(&subject.command),
            ..Self::default()
        }
    }

    pub fn gap(&mut self, why: String) {
        if !self.gaps.contains(&why) {
            self.gaps.push(why);
        }
    }

    fn name(&self) -> &str {
        self.test.as_deref().unwrap_or(&self.command)
    }

    /// How often it fails undisturbed, if it does so only sometimes.
    fn flakiness(&self) -> Option<String> {
        let Undisturbed { runs, failed, rate } = self.undisturbed;
        let [low, high] = rate?.interval.map(|fraction| fraction * 100.0);
        Some(format!(
            "flaky: undisturbed, it failed {failed} of {runs} runs (95% interval {low:.0}% to {high:.0}%)"
        ))
    }
}

impl Finding {
    pub(super) fn describing(
        self,
        subject: &Subject,
        attempt: &Attempt,
        failure: &Failure,
    ) -> Self {
        let mut finding = Self {
            test: subject.test.clone(),
            order: attempt.lasts.iter().map(SystemPoint::to_string).collect(),
            fault: attempt.fault.as_ref().map(|fault| fault.rule.to_string()),
            seed: attempt.seed,
            attempt: Some(attempt.clone()),
            signature: crate::digest::digest([&failure.signature]),
            ..self
        };
        finding.explained_by(attempt, failure, Vec::new());
        finding
    }

    pub(super) fn set_rerun(&mut self, command: &[OsString]) {
        self.rerun = Vec::from_iter(command.iter().map(|word| word.to_string_lossy().into()));
    }

    pub(super) fn explained_by(
        &mut self,
        attempt: &Attempt,
        failure: &Failure,
        events: Vec<Event>,
    ) {
        let cause = match (&attempt.fault, &events[..], attempt.lasts.last()) {
            (Some(fault), ..) => format!("after `{}`", fault.rule),
            (_, [early, late], _) => {
                format!("when `{}` comes before `{}`", early.point, late.point)
            }
            (.., Some(point)) => format!("when `{point}` comes last"),
            _ => format!("with seed {}", attempt.seed),
        };
        self.why = format!("it {} {cause}", failure.what);
        (self.outcome, self.output) = (failure.outcome.to_owned(), failure.evidence.clone());
        let mut sources = events.iter().flat_map(|event| &event.source);
        if self.test.is_some() || sources.any(|site| site.file.ends_with(".rs")) {
            self.spec = spec_lines(attempt);
        }
        self.events = events;
    }

    pub fn rerun_text(&self) -> String {
        self.rerun.iter().map(|word| shell_quote(word)).join(" ")
    }

    /// A line for each event, with its role and its source.
    fn event_lines(&self) -> Vec<String> {
        let roles: &[&str] = match (&self.fault, self.events.len()) {
            (Some(_), _) => &["fault"],
            (None, 2) => &["first", "then"],
            _ => &["last"],
        };
        let width = self.events.iter().map(|it| it.point.chars().count()).max();
        let line = |(role, Event { point, source }): (&&str, &Event)| match source {
            Some(site) => format!("{role:5}  {point:0$}  at {site}", width.unwrap_or(0)),
            None => format!("{role:5}  {point}"),
        };
        roles.iter().zip(&self.events).map(line).collect()
    }

    fn confirmation(&self) -> String {
        let mut text = format!("it failed all {} replays", self.replays);
        if self.merged > 0 {
            text += &format!(
                "; {} failed the same way",
                count(self.merged as usize, "other run")
            );
        }
        text
    }
}

fn spec_lines(attempt: &Attempt) -> Vec<String> {
    let seed = (attempt.seed != DEFAULT_SEED).then(|| format!(", seed = {}", attempt.seed));
    let horizon = attempt.horizon.map(humantime::format_duration);
    let horizon = horizon.map(|time| format!(", horizon = \"{time}\""));
    let clock = attempt
        .has_virtual_clock
        .then(|| ", clock = \"virtual\"".to_owned());
    let options = seed.into_iter().chain(clock).chain(horizon).join("");
    let rule = attempt.fault.iter().map(|fault| fault.rule.to_string());
    let lasts = attempt.lasts.iter().map(SystemPoint::to_string);
    let counts_start_up = attempt.points().any(|point| {
        let is_common = matches!(
            point.operation(),
            Operation::Read | Operation::Write | Operation::Close
        );
        is_common && point.nth().is_some() && !point.has_key()
    });
    let warning =
        "// A spec counts from here, so lower `#N` by the calls that came before the test began.";
    [format!("#[misfire::test(intercept{options})]")]
        .into_iter()
        .chain(counts_start_up.then(|| warning.to_owned()))
        .chain(rule.map(|rule| format!("stage.inject({rule:?});")))
        .chain(lasts.map(|point| format!("stage.last({point:?});")))
        .collect()
}
