//! The result of a gauntlet: as an exit code, as JSON, as a table and as a page.

use anstyle::{AnsiColor, Style};
use misfire_engine::gauntlet::{CONTROL, ScenarioResult, ScenarioRunner, Verdict};
use serde::Serialize;

use crate::cli::run::JsonEvent;
use crate::error::Exit;
use crate::report::page::{Evidence, Page, Row, Section, Status, Step};
use crate::report::{FORMAT, to_json};
use crate::text::{count, printable, shell_join, truncate};

pub struct GauntletReport {
    pub runner: ScenarioRunner,
    pub results: Vec<ScenarioResult>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    scenarios: Vec<Entry<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    verdict: &'a str,
    why: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected: Option<&'a str>,
    #[serde(flatten)]
    details: Option<Details<'a>>,
}

#[derive(Serialize)]
struct Details<'a> {
    timeline: Vec<JsonEvent<'a>>,
    fix: Option<&'a str>,
    rerun: &'a str,
}

fn status(result: &ScenarioResult) -> Status {
    match result.verdict {
        Verdict::Inconclusive => Status::CouldNotJudge,
        Verdict::Fail if result.name == CONTROL => Status::CouldNotJudge,
        _ if result.is_finding() => Status::Finding,
        Verdict::Fail | Verdict::Skipped => Status::Notice,
        Verdict::Pass => Status::Success,
    }
}

impl GauntletReport {
    fn status(&self) -> Status {
        match self.results.iter().map(status).min() {
            _ if self.count(Verdict::Skipped) == self.results.len() => Status::CouldNotJudge,
            Some(Status::Notice) | None => Status::Success,
            Some(worst) => worst,
        }
    }

    pub fn exit(&self) -> Exit {
        match self.status() {
            Status::Finding => Exit::Finding,
            Status::CouldNotJudge => Exit::CouldNotJudge,
            Status::Notice | Status::Success => Exit::Success,
        }
    }

    fn count(&self, verdict: Verdict) -> usize {
        let results = self.results.iter();
        results.filter(|result| result.verdict == verdict).count()
    }

    fn has_faulty_control(&self) -> bool {
        let is_faulty =
            |one: &ScenarioResult| one.name == CONTROL && status(one) == Status::CouldNotJudge;
        self.results.iter().any(is_faulty)
    }

    fn headline(&self) -> String {
        if self.has_faulty_control() {
            return "Could not judge: the driver does not pass the control.".to_owned();
        }
        let expected = |verdict| {
            let results = self.results.iter().filter(|one| one.expected.is_some());
            results.filter(|one| one.verdict == verdict).count()
        };
        let (passed, failed) = (self.count(Verdict::Pass), self.count(Verdict::Fail));
        let parts = [
            (passed - expected(Verdict::Pass), "passed"),
            (failed - expected(Verdict::Fail), "failed"),
            (expected(Verdict::Pass), "passed though expected to fail"),
            (expected(Verdict::Fail), "failed as expected"),
            (self.count(Verdict::Inconclusive), "inconclusive"),
            (self.count(Verdict::Skipped), "skipped"),
        ];
        let parts = parts.iter().filter(|(number, _)| *number > 0);
        let parts: Vec<_> = parts.map(|(n, words)| format!("{n} {words}")).collect();
        let all = count(self.results.len(), "scenario");
        format!("{all}: {}.", parts.join(", "))
    }

    pub fn json(&self) -> String {
        let entries = self.results.iter().map(|result| Entry {
            name: &result.name,
            verdict: result.verdict.as_str(),
            why: &result.why,
            expected: result.expected.as_deref(),
            details: result.evidence.as_ref().map(|evidence| Details {
                timeline: evidence.timeline.iter().map(JsonEvent::from).collect(),
                fix: evidence.fix.as_deref(),
                rerun: &evidence.rerun,
            }),
        });
        to_json(&Document {
            format: FORMAT,
            scenarios: entries.collect(),
            notes: &self.notes,
        })
    }

    /// The report of each scenario that needs one, and then the table, which stays on the screen.
    pub fn table(&self) -> String {
        let bold = Style::new().bold();
        let mut text = String::new();
        for result in &self.results {
            if result.evidence.is_some() && status(result) < Status::Notice {
                let report = result.to_string();
                let (first, rest) = report.split_once('\n').unwrap_or_default();
                text += &format!("{bold}{}{bold:#}\n{rest}\n", printable(first));
            }
        }
        let names = self.results.iter().map(|one| one.name.chars().count());
        let name_width = names.max().unwrap_or(0);
        let words = self.results.iter().map(|one| one.verdict.as_str().len());
        let word_width = words.max().unwrap_or(0);
        for result in self.results.iter().filter(|_| !self.has_faulty_control()) {
            let style = match status(result) {
                Status::Finding => AnsiColor::Red.on_default().bold(),
                Status::CouldNotJudge | Status::Notice => AnsiColor::Yellow.on_default(),
                Status::Success => AnsiColor::Green.on_default(),
            };
            let (name, word) = (&result.name, result.verdict.as_str());
            let why = printable(&result.why);
            text += &format!("{name:name_width$}  {style}{word:word_width$}{style:#}  {why}\n");
        }
        if !self.has_faulty_control() {
            text.push('\n');
        }
        for note in &self.notes {
            text += &format!("note: {}\n", printable(note));
        }
        text + &format!("{bold}{}{bold:#}\n", self.headline())
    }

    pub fn page(&self) -> Page {
        let protocol = self.runner.protocol.map(|protocol| protocol.to_string());
        Page {
            title: "misfire gauntlet".to_owned(),
            status: self.status(),
            headline: self.headline(),
            facts: vec![
                ("driver", shell_join(&self.runner.command)),
                ("protocol", protocol.unwrap_or_else(|| "none".to_owned())),
            ],
            sections: vec![Section {
                noun: "scenario",
                rows: self.results.iter().map(row).collect(),
            }],
            notes: self.notes.clone(),
            ..Page::default()
        }
    }
}

fn row(result: &ScenarioResult) -> Row {
    let evidence = result.evidence.iter().map(|evidence| {
        let fix = evidence.fix.iter();
        let fix = fix.map(|fix| format!("the usual fix: {fix}"));
        Evidence {
            title: match result.about.as_str() {
                "" => result.name.clone(),
                about => format!("the child {about}"),
            },
            message: Vec::from_iter(evidence.notes.iter().cloned().chain(fix)).join("\n"),
            output: evidence.output.join("\n"),
            timeline: Vec::from_iter(evidence.timeline.iter().map(|step| Step {
                actor: step.actor().to_owned(),
                text: truncate(&step.to_string(), 200),
            })),
            rerun: Some(evidence.rerun.clone()),
        }
    });
    Row {
        name: result.name.clone(),
        verdict: result.verdict.as_str().into(),
        status: status(result),
        why: result.why.clone(),
        evidence: evidence.collect(),
        ..Row::default()
    }
}
