//! Renders the report for a terminal: the verdicts, the evidence and the next step.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anstyle::{AnsiColor, Style};

use super::{
    ClaimVerdict, Guard, GuardSource, GuardVerdict, Report, RevertedRuns, Tally, Test, TestId,
    TestVerdict,
};
use crate::text::{count, indent, printable, printable_lines};

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// Under one guard, tests that never failed get at most this many rows.
const MAX_PASSING_ROWS: usize = 4;
const MAX_DIFF_LINES: usize = 24;

/// The text contains colour codes. The caller strips them if the output is not a terminal.
pub fn render(report: &Report) -> String {
    let view = View::new(report);
    let mut sections = vec![view.guards(), view.tests()];
    sections.extend(
        report
            .guards
            .iter()
            .filter(|guard| guard.verdict != GuardVerdict::Pinned)
            .map(|guard| view.explain_guard(guard)),
    );
    sections.extend(
        report
            .tests
            .iter()
            .chain(&report.other_failures)
            .filter_map(|test| view.explain_test(test)),
    );
    sections.extend([view.claims(), view.notes(), view.summary()]);
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n") + "\n"
}

struct View<'a> {
    report: &'a Report,
    /// How many tests have each name.
    name_counts: HashMap<&'a str, usize>,
}

type Cell = (String, Style);

impl<'a> View<'a> {
    fn new(report: &'a Report) -> Self {
        let mut name_counts = HashMap::new();
        for test in report.tests.iter().chain(&report.other_failures) {
            *name_counts.entry(test.id.name.as_str()).or_default() += 1;
        }
        Self {
            report,
            name_counts,
        }
    }

    fn name(&self, id: &TestId) -> String {
        printable(&match self.name_counts.get(id.name.as_str()) {
            Some(2..) => format!("{} ({} {})", id.name, id.package, id.target),
            _ => id.name.clone(),
        })
    }

    fn guards(&self) -> String {
        let headers = [
            "guard",
            "verdict",
            "test",
            "fails intact",
            "fails reverted",
            "how",
        ];
        let rows = self.report.guards.iter().flat_map(|it| self.guard_rows(it));
        columns(&headers, rows.collect())
    }

    /// A row for each test, with the failing ones first. Only the first row names the guard.
    fn guard_rows(&self, guard: &Guard) -> Vec<Vec<Cell>> {
        let mut tests: Vec<_> = guard.tests.iter().collect();
        tests.sort_by_key(|RevertedRuns { id, tally, .. }| {
            let is_reliable = self.report.is_reliable(id);
            (tally.failed == 0, !is_reliable, Reverse(tally.failed))
        });
        let failing = tests.iter().filter(|test| test.tally.failed > 0).count();
        let mut rows: Vec<_> = tests.into_iter().map(|test| self.runs(test)).collect();
        let hidden = rows.len().saturating_sub(failing + MAX_PASSING_ROWS);
        if hidden > 1 {
            rows.truncate(rows.len() - hidden);
            rows.push(vec![(format!("{hidden} more that never failed"), PLAIN)]);
        }
        rows.resize(rows.len().max(1), Vec::new());
        let mut first_cells = [
            (printable(&guard.name), PLAIN),
            (guard.verdict.as_str().into(), self.style(guard)),
        ];
        for row in &mut rows {
            row.splice(..0, std::mem::take(&mut first_cells));
        }
        rows
    }

    fn runs(&self, test: &RevertedRuns) -> Vec<Cell> {
        let index = self.report.test_index(&test.id);
        let intact = index.map(|at| self.report.tests[at].intact.to_string());
        let mut how = vec![test.tally.how.map_or("", |how| how.as_str())];
        if let Some(failure) = &test.tally.failure {
            how.extend(failure.deadlock.then_some("(deadlock)"));
            how.extend(failure.memory_cap.then_some("(memory cap)"));
        }
        how.extend((!self.report.is_reliable(&test.id)).then_some("(not counted)"));
        [
            self.name(&test.id),
            intact.unwrap_or_default(),
            test.tally.to_string(),
            how.join(" ").trim().into(),
        ]
        .map(|text| (text, PLAIN))
        .into()
    }

    fn style(&self, guard: &Guard) -> Style {
        match guard.verdict {
            GuardVerdict::Pinned => GOOD,
            _ if self.report.must_be_pinned(guard.source) => BAD,
            _ => WARNING,
        }
    }

    /// The table of tests. It leaves out old tests that can fail, which the table of guards shows.
    fn tests(&self) -> String {
        let row = |test: &Test| {
            let style = match test.verdict {
                TestVerdict::CanFail => GOOD,
                TestVerdict::Flaky | TestVerdict::CannotFail if !test.added => WARNING,
                _ => BAD,
            };
            let added = if test.added { "added" } else { "" };
            vec![
                (self.name(&test.id), PLAIN),
                (test.verdict.as_str().into(), style),
                (added.into(), PLAIN),
            ]
        };
        // An old test that ran only for parts and knockouts is not expected to fail.
        let (parts, others): (Vec<_>, Vec<_>) = (self.report.guards.iter())
            .partition(|guard| matches!(guard.source, GuardSource::Part | GuardSource::Knockout));
        let ran_under = |guards: Vec<&'a Guard>| -> HashSet<_> {
            guards
                .into_iter()
                .flat_map(|guard| &guard.tests)
                .map(|test| &test.id)
                .collect()
        };
        let only_in_parts = &ran_under(parts) - &ran_under(others);
        let tests = self.report.tests.iter().filter(|test| match test.verdict {
            TestVerdict::CanFail => test.added,
            TestVerdict::CannotFail => test.added || !only_in_parts.contains(&test.id),
            _ => true,
        });
        columns(&["test", "verdict"], tests.map(row).collect())
    }

    fn explain_guard(&self, guard: &Guard) -> String {
        let mut lines = vec![format!("at {}", printable(&guard.first_site().to_string()))];
        lines.extend(guard.reason.clone());
        let best = guard
            .tests
            .iter()
            .filter(|test| self.report.is_reliable(&test.id))
            .max_by_key(|test| test.tally.failed);
        match (guard.verdict, best) {
            (GuardVerdict::Flaky, Some(best)) => {
                lines.extend(
                    best.rate
                        .map(|rate| format!("{} catches it in {rate}", self.name(&best.id))),
                );
                lines.extend(evidence(&best.tally));
            }
            (GuardVerdict::Unpinned, _) => {
                lines.push(format!(
                    "{} ran with it reverted, and no reliable test failed",
                    count(guard.tests.len(), "test")
                ));
            }
            _ => {}
        }
        if guard.source != GuardSource::Change
            && let Some(diff) = &guard.diff
        {
            let body: Vec<_> = diff
                .lines()
                .skip_while(|line| !line.starts_with("@@"))
                .collect();
            lines.extend(
                body.iter()
                    .take(MAX_DIFF_LINES)
                    .map(|line| format!("  {line}")),
            );
            lines.extend((body.len() > MAX_DIFF_LINES).then(|| {
                format!(
                    "  ({} more in --json)",
                    count(body.len() - MAX_DIFF_LINES, "line")
                )
            }));
        }
        paragraph(
            &format!("{} is {}", printable(&guard.name), guard.verdict.as_str()),
            self.style(guard),
            &lines,
        )
    }

    fn explain_test(&self, test: &Test) -> Option<String> {
        let tally = &test.intact;
        let not_passed = tally.runs - tally.passed();
        if not_passed == 0 {
            return None;
        }
        let mut lines = evidence(tally);
        if test.verdict == TestVerdict::Flaky {
            lines.push("its results are not counted; if it shares a file or a port with other runs, try --jobs 1".into());
        }
        let title = format!(
            "{} is {}: {not_passed} of {} runs did not pass with nothing reverted",
            self.name(&test.id),
            test.verdict.as_str(),
            tally.runs
        );
        Some(paragraph(
            &title,
            if test.verdict == TestVerdict::Broken {
                BAD
            } else {
                WARNING
            },
            &lines,
        ))
    }

    fn claims(&self) -> String {
        let not_holding = self
            .report
            .claims
            .iter()
            .filter(|claim| claim.verdict != ClaimVerdict::Holds)
            .map(|claim| {
                let title = format!(
                    "{}'s fails_without({:?}) is {}",
                    self.name(&claim.spec),
                    claim.guard,
                    claim.verdict.as_str()
                );
                paragraph(&title, BAD, claim.reason.as_slice())
            });
        not_holding.collect::<Vec<_>>().join("\n\n")
    }

    fn notes(&self) -> String {
        let reverted = self
            .report
            .guards
            .iter()
            .flat_map(|guard| &guard.tests)
            .map(|test| (&test.id, &test.tally));
        let tallies = self
            .report
            .tests
            .iter()
            .map(|test| (&test.id, &test.intact))
            .chain(reverted);
        let leaky: std::collections::BTreeSet<_> = tallies
            .filter(|(_, tally)| tally.leaked > 0)
            .map(|(id, _)| id)
            .collect();
        let leaks = leaky.into_iter().map(|id| {
            format!(
                "{} left processes running, which misfire killed",
                self.name(id)
            )
        });
        let notes = self
            .report
            .notes
            .iter()
            .map(|note| printable_lines(note))
            .chain(leaks);
        notes
            .map(|note| format!("note: {note}"))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn summary(&self) -> String {
        let report = self.report;
        let shard = report
            .shard
            .map(|shard| format!(" in shard {shard}"))
            .unwrap_or_default();
        let totals = format!(
            "{}{shard}, {} each",
            report.pinned_summary(),
            count(report.runs as usize, "run")
        );
        let (verdict, style) = match (report.broken_tests().count(), report.finding_count()) {
            (0, 0) => ("no findings".into(), GOOD),
            (0, findings) => (count(findings, "finding"), BAD),
            _ => (
                "could not judge, because a test does not pass even with nothing reverted".into(),
                BAD,
            ),
        };
        format!("{totals}: {style}{verdict}{style:#}")
    }
}

fn evidence(tally: &Tally) -> Vec<String> {
    let Some(failure) = &tally.failure else {
        return tally.reason.iter().cloned().collect();
    };
    let rerun = failure
        .rerun
        .iter()
        .map(|command| format!("run it again: {command}"));
    [failure.message.clone()].into_iter().chain(rerun).collect()
}

fn paragraph(title: &str, style: Style, lines: &[String]) -> String {
    format!(
        "{style}{title}{style:#}\n{}",
        indent(&printable_lines(&lines.join("\n")), "  ")
    )
    .trim_end()
    .into()
}

fn columns(headers: &[&str], mut rows: Vec<Vec<Cell>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.insert(
        0,
        headers
            .iter()
            .map(|head| (head.to_string(), BOLD))
            .collect(),
    );
    let width = |(text, _): &Cell| unicode_width::UnicodeWidthStr::width(text.as_str());
    let widest = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(width)
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(widest)
        .collect();
    let line = |row: &Vec<Cell>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell @ (text, style), column_width)| {
                format!(
                    "{style}{text}{style:#}{}",
                    " ".repeat(column_width - width(cell) + 2)
                )
            });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
