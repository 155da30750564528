//! The result of `explore` for the formats of `--report`.

use itertools::Itertools;

use super::{Exploration, Finding, TestResult};
use crate::error::Exit;
use crate::report::page::{Evidence, Page, Row, Section, Status};
use crate::text::count;

impl Exploration {
    pub(super) fn page(&self) -> Page {
        let findings = self.tests.iter().flat_map(|test| {
            self.findings_of(test)
                .map(|finding| finding_row(test, finding))
        });
        let others = self
            .tests
            .iter()
            .filter(|it| self.findings_of(it).next().is_none());
        let section = |noun, rows| Section { noun, rows };
        let mut sections = vec![
            section("finding", findings.collect()),
            section("test", others.map(|test| self.test_row(test)).collect()),
        ];
        sections.retain(|section| !section.rows.is_empty());
        let notes = self.tests.iter().flat_map(|test| {
            let notes = test
                .flakiness()
                .into_iter()
                .chain(test.notes.iter().cloned());
            notes.map(|note| format!("{}: {note}", test.name()))
        });
        Page {
            title: "misfire explore".to_owned(),
            status: match self.exit() {
                _ if !self.findings.is_empty() => Status::Finding,
                Exit::Success => Status::Success,
                _ => Status::CouldNotJudge,
            },
            headline: self.headline(),
            facts: [("runs", self.runs), ("replays", self.replays)]
                .map(|(label, runs)| (label, runs.to_string()))
                .into_iter()
                .chain(self.shard.map(|shard| ("shard", shard.to_string())))
                .collect(),
            sections,
            notes: notes.chain(self.notes.iter().cloned()).collect(),
            matrix: None,
        }
    }

    fn test_row(&self, test: &TestResult) -> Row {
        let (verdict, status) = match (self.is_unjudged(test), test.complete) {
            (true, _) => ("not judged", Status::CouldNotJudge),
            (false, false) => ("incomplete", Status::Notice),
            (false, true) => ("complete", Status::Success),
        };
        let runs = format!("no finding in {}", count(test.runs as usize, "run"));
        let untried =
            (test.untried > 0).then(|| format!("{} more need a higher --budget", test.untried));
        let why = [test.problem.clone().unwrap_or(runs)].into_iter();
        Row {
            name: test.name().to_owned(),
            verdict: verdict.to_owned(),
            status,
            why: why
                .chain(untried)
                .chain(test.gaps.iter().cloned())
                .join("; "),
            ..Row::default()
        }
    }
}

fn finding_row(test: &TestResult, finding: &Finding) -> Row {
    let sources = finding.events.iter().rev();
    let message = [finding.event_lines().join("\n"), finding.spec.join("\n")];
    Row {
        name: test.name().to_owned(),
        verdict: finding.outcome.clone(),
        status: Status::Finding,
        why: finding.why.clone(),
        sites: sources
            .filter_map(|event| event.source.clone())
            .dedup()
            .collect(),
        evidence: vec![Evidence {
            title: finding.confirmation(),
            message: message.iter().filter(|it| !it.is_empty()).join("\n\n"),
            output: finding.output.clone(),
            timeline: finding.timeline.clone(),
            rerun: Some(finding.rerun_text()),
        }],
        ..Row::default()
    }
}
