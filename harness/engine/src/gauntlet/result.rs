//! The verdict on one scenario, and its report: the verdict, the evidence and the next step.

use std::collections::BTreeSet;
use std::fmt;

use misfire_process::Tail;
use misfire_process::internal::printable;

use super::{CONTROL, Scenario};
use crate::failure::{Failure, FailureKind};
use crate::outcome::Outcome;
use crate::text::truncate;
use crate::timeline::{Event, format_lines, shorten};

/// This many lines are kept from each end of a timeline.
const EVENTS_KEPT: usize = 20;
/// This many are kept from the end of each of the driver's streams, and of its waits.
const LINES_KEPT: usize = 8;
const LINE_WIDTH: usize = 200;

/// What a scenario showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The fault happened, and the driver did all that was expected.
    Pass,
    /// The driver did not.
    Fail,
    /// The run proves nothing either way.
    Inconclusive,
    /// It was not run.
    Skipped,
}

impl Verdict {
    /// `pass`, `fail`, `inconclusive` or `skipped`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
            Self::Skipped => "skipped",
        }
    }
}

/// A verdict with its evidence. Its `Display` is the full report.
#[derive(Clone, Debug)]
pub struct ScenarioResult {
    /// The scenario's name.
    pub name: String,
    /// What its child does.
    pub about: String,
    /// What it showed.
    pub verdict: Verdict,
    /// The reason, in a sentence.
    pub why: String,
    /// Why the project expects it to fail, if it does.
    pub expected: Option<String>,
    /// For a run that did not pass.
    pub evidence: Option<Evidence>,
    /// The guards that the driver reached, if one was reverted.
    pub guards: BTreeSet<String>,
}

/// What a run left behind, shortened for a report.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// What happened, in order.
    pub timeline: Vec<Event>,
    /// The end of the driver's stdout and stderr, each under a heading.
    pub output: Vec<String>,
    /// Who waited where, and what nobody read.
    pub notes: Vec<String>,
    /// The usual fix.
    pub fix: Option<String>,
    /// The command that repeats the run.
    pub rerun: String,
}

impl ScenarioResult {
    /// A result with no evidence.
    pub fn new(scenario: &Scenario, verdict: Verdict, why: impl Into<String>) -> Self {
        Self {
            name: scenario.name.clone(),
            about: scenario.about.clone(),
            verdict,
            why: why.into(),
            expected: None,
            evidence: None,
            guards: BTreeSet::new(),
        }
    }

    /// For a scenario that was not run, because the control did not pass.
    pub fn not_judged(scenario: &Scenario) -> Self {
        let why = format!("not judged, since the control ({CONTROL}) did not pass");
        Self::new(scenario, Verdict::Inconclusive, why)
    }

    /// Applies the project's reason to expect a failure, if it has one.
    #[must_use]
    pub fn expecting(mut self, reason: Option<&str>) -> Self {
        let Some(reason) = reason else { return self };
        match self.verdict {
            Verdict::Fail => self.why += &format!(" (expected: {reason})"),
            Verdict::Pass => {
                self.why = format!(
                    "it was expected to fail ({reason}): \
                     remove it from [gauntlet.expect-fail] in misfire.toml"
                );
            }
            _ => {}
        }
        self.expected = Some(reason.to_owned());
        self
    }

    /// The verdict as a `fails_without` needs it.
    pub fn failure(&self) -> Option<Failure> {
        match self.verdict {
            Verdict::Pass => None,
            Verdict::Fail => Some(Failure::new(FailureKind::Assertion, &self.why)),
            Verdict::Inconclusive | Verdict::Skipped => Some(Failure::inconclusive(&self.why)),
        }
    }

    /// Whether it failed, or passed though it was expected to fail.
    pub fn is_finding(&self) -> bool {
        match self.expected {
            None => self.verdict == Verdict::Fail,
            Some(_) => self.verdict == Verdict::Pass,
        }
    }
}

impl Evidence {
    pub(super) fn of(outcome: Outcome) -> Self {
        let timeline = outcome.timeline.events().to_vec();
        let waits = outcome.hang.into_iter().flat_map(|hang| hang.waits);
        let streams = [("stdout", &outcome.stdout), ("stderr", &outcome.stderr)];
        Self {
            timeline: shorten(timeline, EVENTS_KEPT, EVENTS_KEPT),
            output: streams.into_iter().flat_map(last_lines).collect(),
            notes: waits.take(LINES_KEPT).chain(outcome.unread).collect(),
            ..Self::default()
        }
    }
}

fn last_lines((stream, tail): (&str, &Tail)) -> Vec<String> {
    let text = tail.text();
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let heading = match lines.len() {
        0 => return Vec::new(),
        1..=LINES_KEPT if tail.dropped() == 0 => format!("the driver's {stream}:"),
        _ => format!("the end of the driver's {stream}:"),
    };
    let kept = lines[lines.len().saturating_sub(LINES_KEPT)..].iter();
    let kept = kept.map(|line| format!("  {}", excerpt(line)));
    [heading].into_iter().chain(kept).collect()
}

/// The start of a line that the driver or the child wrote.
pub(super) fn excerpt(line: &str) -> String {
    truncate(line, LINE_WIDTH)
}

impl fmt::Display for ScenarioResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Pass => "passed",
            Verdict::Fail => "failed",
            Verdict::Inconclusive => "is inconclusive",
            Verdict::Skipped => "was skipped",
        };
        writeln!(f, "{} {verdict}: {}", self.name, printable(&self.why))?;
        let Some(evidence) = &self.evidence else {
            return Ok(());
        };
        if !self.about.is_empty() {
            writeln!(f, "  in this scenario the child {}", printable(&self.about))?;
        }
        let timeline = format_lines(&evidence.timeline);
        let timeline: Vec<_> = timeline.iter().map(|line| excerpt(line)).collect();
        for lines in [&timeline, &evidence.output, &evidence.notes] {
            if !lines.is_empty() {
                writeln!(f)?;
            }
            for line in lines {
                writeln!(f, "  {}", printable(&line.replace('\t', "    ")))?;
            }
        }
        writeln!(f)?;
        if let Some(fix) = &evidence.fix {
            writeln!(f, "  the usual fix: {}", printable(fix))?;
        }
        // A script's line breaks must stay as they are, or it would be a different command.
        let rerun: Vec<_> = evidence.rerun.split('\n').map(printable).collect();
        writeln!(f, "  run it again: {}", rerun.join("\n"))
    }
}
