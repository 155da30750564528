//! Renders the report for a terminal: the verdicts, the evidence and the next step.

use std::cmp::Reverse;
use std::collections::HashMap;

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::{
    Claim, ClaimVerdict, Guard, GuardSource, GuardVerdict, Report, RevertedRuns, Tally, Test,
    TestId, TestVerdict,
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
const MAX_WIDTH: usize = 100;

/// The text contains colour codes. The caller strips them if the output is not a terminal.
pub fn render(report: &Report) -> String {
    let name_counts = report.all_tests().counts_by(|test| test.id.name.as_str());
    let view = View {
        report,
        name_counts,
    };
    let is_unpinned =
        |guard: &&Guard| guard.verdict != GuardVerdict::Pinned && !report.is_unjudged(guard);
    let unpinned = report.guards.iter().filter(is_unpinned);
    let mut sections = vec![view.guards(), view.tests()];
    sections.extend(unpinned.map(|guard| view.explain_guard(guard)));
    sections.extend(report.all_tests().filter_map(|it| view.explain_test(it)));
    sections.extend([view.claims(), view.notes(), view.summary()]);
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n") + "\n"
}

/// A guard's verdict, with the test that pins it or the reason.
pub fn one_line(report: &Report, guard: &Guard) -> String {
    let pins = |test: &&RevertedRuns| test.tally.always_failed() && report.is_reliable(&test.id);
    let deciding = guard
        .tests
        .iter()
        .rev()
        .filter(pins)
        .max_by_key(|it| it.tally.runs);
    let detail = match (deciding, &guard.reason) {
        (Some(test), _) => format!(" by {}", test.id.name),
        (None, Some(reason)) => format!(": {}", reason.lines().next().unwrap_or_default()),
        (None, None) => String::new(),
    };
    let runs = report
        .few_runs(guard)
        .map(|it| format!(" in {}", count(it as usize, "run")));
    let (verdict, runs) = (guard.verdict, runs.unwrap_or_default());
    printable(&format!("{} is {verdict}{runs}{detail}", guard.name))
}

struct View<'a> {
    report: &'a Report,
    /// How many tests have each name.
    name_counts: HashMap<&'a str, usize>,
}

type Cell = (String, Style);

impl View<'_> {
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
        let table = columns(&headers, rows.collect());
        match (self.report.guards.iter()).any(|it| self.report.few_runs(it).is_some()) {
            true => format!("{table}\n* in fewer than {} runs", self.report.runs),
            false => table,
        }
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
        if hidden > 1 || guard.more_passed > 0 {
            rows.truncate(rows.len() - hidden);
            let hidden = hidden + guard.more_passed as usize;
            rows.push(vec![(format!("{hidden} more that never failed"), PLAIN)]);
        }
        rows.resize(rows.len().max(1), Vec::new());
        let limit = match self.report.few_runs(guard) {
            _ if guard.order.is_some() => " in one order",
            Some(_) => "*",
            None => "",
        };
        let mut first_cells = [
            (printable(&guard.name), PLAIN),
            (format!("{}{limit}", guard.verdict), self.style(guard)),
        ];
        for row in &mut rows {
            row.splice(..0, std::mem::take(&mut first_cells));
        }
        rows
    }

    fn runs(&self, test: &RevertedRuns) -> Vec<Cell> {
        let index = self.report.test_index(&test.id);
        let intact = index.map(|at| self.report.tests[at].intact.to_string());
        let mut how = Vec::from_iter(test.tally.how.map(|how| how.to_string()));
        if let Some(failure) = &test.tally.failure {
            how.extend(failure.deadlock.then(|| "(deadlock)".into()));
            how.extend(failure.memory_cap.then(|| "(memory cap)".into()));
        }
        how.extend((!self.report.is_reliable(&test.id)).then(|| "(not counted)".into()));
        [
            self.name(&test.id),
            intact.unwrap_or_default(),
            test.tally.to_string(),
            how.join(" "),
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
        let is_judged_as_table =
            |test: &Test| matches!(test.verdict, TestVerdict::CanFail | TestVerdict::CannotFail);
        let row = |test: &Test| {
            let style = match test.verdict {
                TestVerdict::CanFail => GOOD,
                TestVerdict::Flaky | TestVerdict::CannotFail if !test.added => WARNING,
                _ => BAD,
            };
            let style = match test.verdict {
                TestVerdict::CannotFail | TestVerdict::Inconclusive if test.control => GOOD,
                _ => style,
            };
            let marks = [(test.added, "added"), (test.control, "control")];
            let name = match &test.table {
                Some(table) if is_judged_as_table(test) => printable(table),
                _ => self.name(&test.id),
            };
            vec![
                (name, PLAIN),
                (test.verdict.to_string(), style),
                (
                    marks.iter().filter(|it| it.0).map(|it| it.1).join(", "),
                    PLAIN,
                ),
            ]
        };
        let tests = self.report.tests.iter().filter(|test| match test.verdict {
            TestVerdict::CanFail => test.added,
            _ => self.report.is_worth_listing(test),
        });
        let tests = tests.sorted_by_key(|test| test.table.is_some() && !test.added);
        let tests = tests.unique_by(|it| (it.unit(), (!is_judged_as_table(it)).then_some(&it.id)));
        columns(&["test", "verdict"], tests.map(row).collect())
    }

    fn explain_guard(&self, guard: &Guard) -> String {
        let mut lines = vec![format!("at {}", printable(&guard.first_site().to_string()))];
        lines.extend(guard.reason.clone());
        let is_reliable = |test: &&RevertedRuns| self.report.is_reliable(&test.id);
        let reliable = guard.tests.iter().filter(is_reliable);
        let best = reliable.max_by_key(|test| test.tally.failed);
        match (guard.verdict, best) {
            (GuardVerdict::Flaky, Some(best)) => {
                let test = self.name(&best.id);
                lines.extend(best.rate.map(|it| format!("{test} catches it in {it}")));
                lines.extend(evidence(&best.tally));
            }
            (GuardVerdict::Unpinned, _) => {
                lines.push(format!(
                    "{} ran with it reverted, and no reliable test failed",
                    count(guard.tests.len() + guard.more_passed as usize, "test")
                ));
            }
            _ => {}
        }
        if guard.source != GuardSource::Change
            && let Some(diff) = &guard.diff
        {
            let mut body = diff.lines().skip_while(|line| !line.starts_with("@@"));
            let shown = body.by_ref().take(MAX_DIFF_LINES);
            lines.extend(shown.map(|line| format!("  {line}")));
            if let hidden @ 1.. = body.count() {
                lines.push(format!("  ({} more in --json)", count(hidden, "line")));
            }
        }
        let title = format!("{} is {}", printable(&guard.name), guard.verdict);
        paragraph(&title, self.style(guard), &lines)
    }

    fn explain_test(&self, test: &Test) -> Option<String> {
        let tally = &test.intact;
        let not_passed = tally.runs - tally.passed();
        if test.verdict == TestVerdict::Inconclusive && self.report.is_finding(test) {
            let title = format!("{} is {}", self.name(&test.id), test.verdict);
            return Some(paragraph(
                &title,
                BAD,
                &[self.report.why_test_is_open(test).into()],
            ));
        } else if not_passed == 0 {
            return None;
        }
        let mut lines = evidence(tally);
        if test.verdict == TestVerdict::Flaky {
            lines.push("its results are not counted; if it shares a file or a port with other runs, try --jobs 1".into());
        }
        let title = format!(
            "{} is {}: {not_passed} of {} runs did not pass with nothing reverted",
            self.name(&test.id),
            test.verdict,
            tally.runs
        );
        let style = match test.verdict {
            TestVerdict::Broken => BAD,
            _ => WARNING,
        };
        Some(paragraph(&title, style, &lines))
    }

    fn claims(&self) -> String {
        let explain = |claim: &Claim| {
            let (spec, guard, verdict) = (self.name(&claim.spec), &claim.guard, claim.verdict);
            let title = format!("{spec}'s fails_without({guard:?}) is {verdict}");
            paragraph(&title, BAD, claim.reason.as_slice())
        };
        let claims = self.report.claims.iter();
        let not_holding = claims.filter(|claim| claim.verdict != ClaimVerdict::Holds);
        not_holding.map(explain).join("\n\n")
    }

    fn notes(&self) -> String {
        let report = self.report;
        let intact = report.tests.iter().map(|test| (&test.id, &test.intact));
        let reverted = report.guards.iter().flat_map(|guard| &guard.tests);
        let tallies = intact.chain(reverted.map(|test| (&test.id, &test.tally)));
        let leaky = tallies.filter_map(|(id, tally)| (tally.leaked > 0).then_some(id));
        let leak_note = |id| self.name(id) + " left processes running, which misfire killed";
        let notes = report.notes.iter().map(|it| printable_lines(it));
        let notes = notes.chain(leaky.sorted().dedup().map(leak_note));
        notes.map(|note| format!("note: {note}")).join("\n")
    }

    fn summary(&self) -> String {
        let report = self.report;
        let mut totals = report.pinned_summary();
        totals.extend(report.shard.map(|shard| format!(" in shard {shard}")));
        let reverted = report.guards.iter().flat_map(|guard| &guard.tests);
        let runs = reverted
            .map(|test| test.tally.runs as usize)
            .filter(|runs| *runs > 0);
        match runs.minmax().into_option() {
            Some((least, most)) if least < most => {
                totals += &format!(", {least} to {most} runs each")
            }
            Some((_, all)) => totals += &format!(", {} each", count(all, "run")),
            None => {}
        }
        if let Some(why) = report.stopped {
            let unjudged = report
                .guards
                .iter()
                .filter(|it| report.is_unjudged(it))
                .count();
            return format!("{totals}: {BAD}{unjudged} {}{BAD:#}", why.reason());
        }
        let (verdict, style) = match (report.why_not_judged(), report.finding_count()) {
            (None, 0) => ("no findings".into(), GOOD),
            (None, findings) => (count(findings, "finding"), BAD),
            (Some(why), _) => (format!("could not judge, because {why}"), BAD),
        };
        format!("{totals}: {style}{verdict}{style:#}")
    }
}

fn evidence(tally: &Tally) -> Vec<String> {
    let Some(failure) = &tally.failure else {
        return tally.reason.iter().cloned().collect();
    };
    let rerun = failure.rerun.iter().map(|it| format!("run it again: {it}"));
    [failure.message.clone()].into_iter().chain(rerun).collect()
}

fn paragraph(title: &str, style: Style, lines: &[String]) -> String {
    let body = indent(&printable_lines(&lines.join("\n")), "  ");
    format!("{style}{title}{style:#}\n{body}").trim_end().into()
}

/// Cuts out the middle, since names differ most at their ends.
fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let cuts = text.char_indices().map(|(at, _)| at);
    // The line number in a name such as `src/lib.rs:4:body` matters more than its folder.
    let has_line = text.split(':').skip(1).any(|it| it.parse::<u32>().is_ok());
    let head = if has_line { 0 } else { width / 3 };
    let start = cuts
        .clone()
        .take_while(|&at| text[..at].width() <= head)
        .last();
    let start = &text[..start.unwrap_or(0)];
    let end = cuts
        .rev()
        .take_while(|&at| start.width() + text[at..].width() < width)
        .last();
    format!("{start}…{}", &text[end.unwrap_or(text.len())..])
}

fn columns(headers: &[&str], mut rows: Vec<Vec<Cell>>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let header = headers.iter().map(|text| (text.to_string(), BOLD));
    rows.insert(0, header.collect());
    let cells = rows.iter().flat_map(|row| row.iter().enumerate());
    let widths = cells.map(|(column, (text, _))| (column, text.width()));
    let mut widths = widths.into_grouping_map().max();
    while widths.values().map(|width| width + 2).sum::<usize>() > MAX_WIDTH + 2 {
        let widest = widths
            .iter_mut()
            .max_by_key(|(column, width)| (**width, **column));
        *widest.expect("there is a header").1 -= 1;
    }
    let pad = |(column, (text, style)): (usize, &Cell)| {
        let text = shorten(text, widths[&column]);
        let padding = " ".repeat(widths[&column] - text.width() + 2);
        format!("{style}{text}{style:#}{padding}")
    };
    let line = |row: &Vec<Cell>| row.iter().enumerate().map(pad).join("");
    rows.iter()
        .map(|row| line(row).trim_end().to_owned())
        .join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_the_width_and_keeps_both_ends_of_a_name() {
        let long = format!("start{}end", "界".repeat(80));
        let row = [&long, "pinned", &long].map(|text| (text.to_owned(), PLAIN));
        let table = columns(&["guard", "verdict", "test"], vec![row.into()]);
        let line = table.lines().last().unwrap();
        assert!((96..=MAX_WIDTH).contains(&line.width()), "{line}");
        assert!(line.starts_with("start") && line.ends_with("end"), "{line}");
    }
}
