//! The report as a terminal shows it: the verdicts, the evidence, the next step.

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
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// Under one guard, tests that never failed get at most this many rows.
const QUIET_ROWS: usize = 4;
const DIFF_LINES: usize = 24;

/// The text holds colour codes, for a writer that strips them where they are not wanted.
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
    intact: HashMap<&'a TestId, &'a Tally>,
    /// How many tests have each name.
    namesakes: HashMap<&'a str, usize>,
}

type Cell = (String, Style);

impl<'a> View<'a> {
    fn new(report: &'a Report) -> Self {
        let mut namesakes = HashMap::new();
        for test in report.tests.iter().chain(&report.other_failures) {
            *namesakes.entry(test.id.name.as_str()).or_default() += 1;
        }
        Self {
            report,
            intact: report
                .tests
                .iter()
                .map(|test| (&test.id, &test.intact))
                .collect(),
            namesakes,
        }
    }

    fn name(&self, id: &TestId) -> String {
        printable(&match self.namesakes.get(id.name.as_str()) {
            Some(2..) => format!("{} ({} {})", id.name, id.package, id.target),
            _ => id.name.clone(),
        })
    }

    fn is_evidence(&self, test: &RevertedRuns) -> bool {
        self.intact
            .get(&test.id)
            .is_some_and(|intact| intact.always_passed())
    }

    fn guards(&self) -> String {
        let mut rows = Vec::new();
        for guard in &self.report.guards {
            let mut tests: Vec<_> = guard.tests.iter().collect();
            tests.sort_by_key(|test| {
                (
                    test.tally.failed == 0,
                    !self.is_evidence(test),
                    std::cmp::Reverse(test.tally.failed),
                )
            });
            let mut shown = tests.iter().filter(|test| test.tally.failed > 0).count() + QUIET_ROWS;
            shown += usize::from(tests.len() == shown + 1);
            let mut cells: Vec<Vec<Cell>> = tests
                .iter()
                .take(shown)
                .map(|test| self.runs(test))
                .collect();
            if tests.len() > shown {
                cells.push(vec![(
                    format!("{} more that never failed", tests.len() - shown),
                    PLAIN,
                )]);
            }
            cells.resize(cells.len().max(1), Vec::new());
            let mut lead = vec![
                (printable(&guard.name), PLAIN),
                (guard.verdict.as_str().into(), self.style(guard)),
            ];
            for cells in cells {
                rows.push(
                    [
                        std::mem::replace(&mut lead, vec![Cell::default(); 2]),
                        cells,
                    ]
                    .concat(),
                );
            }
        }
        columns(
            &[
                "guard",
                "verdict",
                "test",
                "fails intact",
                "fails reverted",
                "how",
            ],
            rows,
        )
    }

    fn runs(&self, test: &RevertedRuns) -> Vec<Cell> {
        let intact = self
            .intact
            .get(&test.id)
            .map(|tally| out_of(tally))
            .unwrap_or_default();
        let mut how = vec![test.tally.how.map_or("", |how| how.as_str())];
        if let Some(failure) = &test.tally.failure {
            how.extend(failure.deadlock.then_some("(deadlock)"));
            how.extend(failure.memory_cap.then_some("(memory cap)"));
        }
        how.extend((!self.is_evidence(test)).then_some("(no evidence)"));
        [
            self.name(&test.id),
            intact,
            out_of(&test.tally),
            how.join(" ").trim().into(),
        ]
        .map(|text| (text, PLAIN))
        .into()
    }

    fn style(&self, guard: &Guard) -> Style {
        match guard.verdict {
            GuardVerdict::Pinned => GOOD,
            _ if self.report.must_be_pinned(guard.source) => BAD,
            _ => DOUBTFUL,
        }
    }

    /// The tests that the table of guards does not already vouch for.
    fn tests(&self) -> String {
        let row = |test: &Test| {
            let style = match test.verdict {
                TestVerdict::CanFail => GOOD,
                TestVerdict::Flaky | TestVerdict::CannotFail if !test.added => DOUBTFUL,
                _ => BAD,
            };
            let added = if test.added { "added" } else { "" };
            vec![
                (self.name(&test.id), PLAIN),
                (test.verdict.as_str().into(), style),
                (added.into(), PLAIN),
            ]
        };
        // Older tests that were only tried on what the new ones missed were never meant to notice it.
        let (pieces, wholes): (Vec<_>, Vec<_>) = (self.report.guards.iter())
            .partition(|guard| matches!(guard.source, GuardSource::Part | GuardSource::Knockout));
        let ran_under = |guards: Vec<&'a Guard>| -> HashSet<_> {
            guards
                .into_iter()
                .flat_map(|guard| &guard.tests)
                .map(|test| &test.id)
                .collect()
        };
        let bystanders = &ran_under(pieces) - &ran_under(wholes);
        let tests = self.report.tests.iter().filter(|test| match test.verdict {
            TestVerdict::CanFail => test.added,
            TestVerdict::CannotFail => test.added || !bystanders.contains(&test.id),
            _ => true,
        });
        columns(&["test", "verdict"], tests.map(row).collect())
    }

    fn explain_guard(&self, guard: &Guard) -> String {
        let mut lines = vec![format!("at {}", place(guard))];
        lines.extend(guard.reason.clone());
        let best = guard
            .tests
            .iter()
            .filter(|test| self.is_evidence(test))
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
                    "{} ran without it, and none that passes intact failed",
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
            lines.extend(body.iter().take(DIFF_LINES).map(|line| format!("  {line}")));
            lines.extend((body.len() > DIFF_LINES).then(|| {
                format!(
                    "  ({} more in --json)",
                    count(body.len() - DIFF_LINES, "line")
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
        let missed = tally.runs - tally.passed();
        if missed == 0 {
            return None;
        }
        let mut lines = evidence(tally);
        if test.verdict == TestVerdict::Flaky {
            lines.push("it is evidence for nothing; if it shares a file or a port with other runs, try --jobs 1".into());
        }
        let title = format!(
            "{} is {}: {missed} of {} runs did not pass with nothing reverted",
            self.name(&test.id),
            test.verdict.as_str(),
            tally.runs
        );
        Some(paragraph(
            &title,
            if test.verdict == TestVerdict::Broken {
                BAD
            } else {
                DOUBTFUL
            },
            &lines,
        ))
    }

    fn claims(&self) -> String {
        let doubted = self
            .report
            .claims
            .iter()
            .filter(|claim| claim.verdict != ClaimVerdict::Holds)
            .map(|claim| {
                let word = match claim.verdict {
                    ClaimVerdict::False => "false",
                    _ => "inconclusive",
                };
                let title = format!(
                    "{}'s fails_without({:?}) is {word}",
                    self.name(&claim.spec),
                    claim.guard
                );
                paragraph(&title, BAD, claim.reason.as_slice())
            });
        doubted.collect::<Vec<_>>().join("\n\n")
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
                "{} left processes running, which misfire ended",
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
        let pinned = report
            .guards
            .iter()
            .filter(|guard| guard.verdict == GuardVerdict::Pinned)
            .count();
        let shard = report
            .shard
            .map(|shard| format!(" in shard {shard}"))
            .unwrap_or_default();
        let totals = format!(
            "{pinned} of {} pinned{shard}, {} each",
            count(report.guards.len(), "guard"),
            count(report.runs as usize, "run")
        );
        let findings = report.findings();
        let (verdict, style) = match (report.broken_tests().count(), findings.len()) {
            (0, 0) => ("all holds".into(), GOOD),
            (0, findings) => (count(findings, "finding"), BAD),
            _ => (
                "could not judge, since the untouched tree does not pass".into(),
                BAD,
            ),
        };
        format!("{totals}: {style}{verdict}{style:#}")
    }
}

fn place(guard: &Guard) -> String {
    let [first, last] = guard.lines;
    let file = printable(&guard.file);
    if first == last {
        format!("{file}:{first}")
    } else {
        format!("{file}:{first}-{last}")
    }
}

fn out_of(tally: &Tally) -> String {
    match (tally.runs, tally.inconclusive) {
        (0, _) => "not run".into(),
        (runs, 0) => format!("{}/{runs}", tally.failed),
        (runs, unclear) => format!("{}/{runs}, {unclear} unclear", tally.failed),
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

fn columns(heads: &[&str], mut rows: Vec<Vec<Cell>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.insert(
        0,
        heads.iter().map(|head| (head.to_string(), BOLD)).collect(),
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
        let cells = row.iter().zip(&widths).map(|(cell @ (text, style), room)| {
            format!(
                "{style}{text}{style:#}{}",
                " ".repeat(room - width(cell) + 2)
            )
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
