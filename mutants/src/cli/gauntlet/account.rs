//! What came of a gauntlet: as an exit code, as JSON, as a table and as a page.

use anstyle::{AnsiColor, Style};
use misfire::__private::scenario::{CONTROL, Course, Ruling, Verdict};
use serde::Serialize;

use crate::error::Exit;
use crate::report::FORMAT;
use crate::report::page::{Evidence, Page, Row, Section, Status, Step};
use crate::text::{count, printable, shell_quote};

pub struct Account {
    pub course: Course,
    pub rulings: Vec<Ruling>,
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
    grounds: Option<Grounds<'a>>,
}

#[derive(Serialize)]
struct Grounds<'a> {
    timeline: Vec<Event<'a>>,
    fix: Option<&'a str>,
    rerun: &'a str,
}

#[derive(Serialize)]
struct Event<'a> {
    actor: &'a str,
    event: &'a str,
    detail: &'a str,
}

fn status(ruling: &Ruling) -> Status {
    match ruling.verdict {
        Verdict::Inconclusive => Status::CouldNotJudge,
        Verdict::Fail if ruling.name == CONTROL => Status::CouldNotJudge,
        _ if ruling.is_finding() => Status::Finding,
        Verdict::Fail | Verdict::Skipped => Status::Notice,
        Verdict::Pass => Status::Success,
    }
}

impl Account {
    fn status(&self) -> Status {
        match self.rulings.iter().map(status).min() {
            _ if self.tally(Verdict::Skipped) == self.rulings.len() => Status::CouldNotJudge,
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

    fn tally(&self, verdict: Verdict) -> usize {
        let rulings = self.rulings.iter();
        rulings.filter(|ruling| ruling.verdict == verdict).count()
    }

    fn has_faulty_control(&self) -> bool {
        let is_faulty = |one: &Ruling| one.name == CONTROL && status(one) == Status::CouldNotJudge;
        self.rulings.iter().any(is_faulty)
    }

    fn headline(&self) -> String {
        if self.has_faulty_control() {
            return "Could not judge: the driver does not pass the control.".to_owned();
        }
        let expected = |verdict| {
            let rulings = self.rulings.iter().filter(|one| one.expected.is_some());
            rulings.filter(|one| one.verdict == verdict).count()
        };
        let parts = [
            (
                self.tally(Verdict::Pass) - expected(Verdict::Pass),
                "passed",
            ),
            (
                self.tally(Verdict::Fail) - expected(Verdict::Fail),
                "failed",
            ),
            (expected(Verdict::Pass), "passed though expected to fail"),
            (expected(Verdict::Fail), "failed as expected"),
            (self.tally(Verdict::Inconclusive), "inconclusive"),
            (self.tally(Verdict::Skipped), "skipped"),
        ];
        let parts = parts.iter().filter(|(number, _)| *number > 0);
        let parts: Vec<_> = parts.map(|(n, words)| format!("{n} {words}")).collect();
        let all = count(self.rulings.len(), "scenario");
        format!("{all}: {}.", parts.join(", "))
    }

    pub fn json(&self) -> String {
        let entries = self.rulings.iter().map(|ruling| Entry {
            name: &ruling.name,
            verdict: ruling.verdict.word(),
            why: &ruling.why,
            expected: ruling.expected.as_deref(),
            grounds: ruling.evidence.as_ref().map(|evidence| Grounds {
                timeline: Vec::from_iter(evidence.timeline.iter().map(|step| Event {
                    actor: &step.actor,
                    event: &step.event,
                    detail: &step.detail,
                })),
                fix: evidence.fix.as_deref(),
                rerun: &evidence.rerun,
            }),
        });
        let document = Document {
            format: FORMAT,
            scenarios: entries.collect(),
            notes: &self.notes,
        };
        serde_json::to_string_pretty(&document).expect("it holds only text and numbers") + "\n"
    }

    /// The account of each scenario that needs one, and then the table, which stays on the screen.
    pub fn table(&self) -> String {
        let bold = Style::new().bold();
        let mut text = String::new();
        for ruling in &self.rulings {
            if ruling.evidence.is_some() && status(ruling) < Status::Notice {
                let account = ruling.to_string();
                let (first, rest) = account.split_once('\n').unwrap_or_default();
                text += &format!("{bold}{}{bold:#}\n{rest}\n", printable(first));
            }
        }
        let names = self.rulings.iter().map(|one| one.name.chars().count());
        let name_width = names.max().unwrap_or(0);
        let words = self.rulings.iter().map(|one| one.verdict.word().len());
        let word_width = words.max().unwrap_or(0);
        for ruling in self.rulings.iter().filter(|_| !self.has_faulty_control()) {
            let style = match status(ruling) {
                Status::Finding => AnsiColor::Red.on_default().bold(),
                Status::CouldNotJudge | Status::Notice => AnsiColor::Yellow.on_default(),
                Status::Success => AnsiColor::Green.on_default(),
            };
            let (name, word, why) = (&ruling.name, ruling.verdict.word(), printable(&ruling.why));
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
        let words = self.course.command.iter();
        let words = words.map(|word| shell_quote(&word.to_string_lossy()).into_owned());
        let protocol = self.course.protocol.map(|protocol| protocol.to_string());
        Page {
            title: "misfire gauntlet".to_owned(),
            status: self.status(),
            headline: self.headline(),
            facts: vec![
                ("driver", Vec::from_iter(words).join(" ")),
                ("protocol", protocol.unwrap_or_else(|| "none".to_owned())),
            ],
            sections: vec![Section {
                noun: "scenario",
                rows: self.rulings.iter().map(row).collect(),
            }],
            notes: self.notes.clone(),
            ..Page::default()
        }
    }
}

fn row(ruling: &Ruling) -> Row {
    let evidence = ruling.evidence.iter().map(|evidence| {
        let fix = evidence.fix.iter();
        let fix = fix.map(|fix| format!("the usual fix: {fix}"));
        Evidence {
            title: match ruling.about.as_str() {
                "" => ruling.name.clone(),
                about => format!("the child {about}"),
            },
            message: Vec::from_iter(evidence.notes.iter().cloned().chain(fix)).join("\n"),
            output: evidence.output.join("\n"),
            timeline: Vec::from_iter(evidence.timeline.iter().map(|step| Step {
                actor: step.actor.clone(),
                text: step.text.clone(),
            })),
            rerun: Some(evidence.rerun.clone()),
        }
    });
    Row {
        name: ruling.name.clone(),
        verdict: ruling.verdict.word(),
        status: status(ruling),
        why: ruling.why.clone(),
        evidence: evidence.collect(),
        ..Row::default()
    }
}
