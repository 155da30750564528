//! The verdict on one scenario, and how it reads: the verdict, the evidence, the next step.

use std::fmt;

use misfire_process::{Tail, printable};

use super::{CONTROL, Scenario};
use crate::run::Outcome;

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
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
            Self::Skipped => "skipped",
        }
    }
}

/// A verdict with its grounds. Its `Display` is the whole account of one that is no pass.
#[derive(Clone, Debug)]
pub struct Ruling {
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
}

/// What a run left behind, cut to what a person will read.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// What happened, in order.
    pub timeline: Vec<Step>,
    /// The end of the driver's stdout and stderr, each under a heading.
    pub output: Vec<String>,
    /// Who waited where, and what nobody read.
    pub notes: Vec<String>,
    /// The usual fix.
    pub fix: Option<String>,
    /// The command that repeats the run.
    pub rerun: String,
}

/// One line of a timeline.
#[derive(Clone, Debug)]
pub struct Step {
    /// Who it happened to. It is empty where events are left out.
    pub actor: String,
    /// What happened, such as `signal`.
    pub event: String,
    /// More about it, such as `TERM`.
    pub detail: String,
    /// Those two as people read them.
    pub text: String,
}

impl Ruling {
    /// One with no run behind it.
    pub fn new(scenario: &Scenario, verdict: Verdict, why: impl Into<String>) -> Self {
        Self {
            name: scenario.name.clone(),
            about: scenario.about.clone(),
            verdict,
            why: why.into(),
            expected: None,
            evidence: None,
        }
    }

    /// For a scenario that was not run, because the control did not pass.
    pub fn unjudged(scenario: &Scenario) -> Self {
        let why = format!("not judged, since the control ({CONTROL}) did not pass");
        Self::new(scenario, Verdict::Inconclusive, why)
    }

    /// Takes in the project's reason, if it has one, to expect a failure.
    #[must_use]
    pub fn expecting(mut self, reason: Option<&str>) -> Self {
        let Some(reason) = reason else { return self };
        match self.verdict {
            Verdict::Fail => self.why += &format!(" (expected: {reason})"),
            Verdict::Pass => {
                self.why = format!(
                    "it was expected to fail ({reason}): \
                     take it out of [gauntlet.expect-fail] in misfire.toml"
                );
            }
            _ => {}
        }
        self.expected = Some(reason.to_owned());
        self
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
        let step = |one: &crate::Event| Step {
            actor: one.actor().to_owned(),
            event: one.event().to_owned(),
            detail: one.detail().to_owned(),
            text: excerpt(&one.to_string()),
        };
        let mut timeline: Vec<_> = outcome.timeline.events().iter().map(step).collect();
        let left_out = timeline.len().saturating_sub(2 * EVENTS_KEPT);
        if left_out > 1 {
            let gap = Step {
                actor: String::new(),
                event: "left-out".to_owned(),
                detail: left_out.to_string(),
                text: format!("… {left_out} more events …"),
            };
            timeline.splice(EVENTS_KEPT..EVENTS_KEPT + left_out, [gap]);
        }
        let waits = outcome.hang.into_iter().flat_map(|hang| hang.waits);
        let streams = [("stdout", &outcome.stdout), ("stderr", &outcome.stderr)];
        Self {
            timeline,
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

/// The start of a line of someone else's text.
pub(super) fn excerpt(line: &str) -> String {
    match line.char_indices().nth(LINE_WIDTH) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.to_owned(),
    }
}

impl fmt::Display for Ruling {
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
            writeln!(f, "  here the child {}", printable(&self.about))?;
        }
        let actors = evidence.timeline.iter().map(|step| step.actor.len());
        let width = actors.max().unwrap_or(0);
        let step = |Step { actor, text, .. }: &Step| format!("{actor:width$}  {text}");
        let timeline: Vec<_> = evidence.timeline.iter().map(step).collect();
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
        // A script's line breaks must stay as they are, or the command would be another.
        let rerun: Vec<_> = evidence.rerun.split('\n').map(printable).collect();
        writeln!(f, "  run it again: {}", rerun.join("\n"))
    }
}
