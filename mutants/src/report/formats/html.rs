//! One HTML file that loads nothing and runs nothing. It is also well-formed XML.

use itertools::Itertools;

use super::{capitalized, escape, escape_lines};
use crate::report::Tally;
use crate::report::page::{Evidence, Matrix, Page, Row, Section, Status, Step};
use crate::text::count;

const STYLE: &str = include_str!("html.css");

pub fn render(page: &Page) -> String {
    let (title, headline) = (escape(&page.title), escape(&page.headline));
    let facts = each(&page.facts, |(label, value)| {
        format!("<span>{label} <code>{}</code></span> ", escape(value))
    });
    let notes = each(&page.notes, |note| {
        format!("<p class=\"note\">{}</p>\n", escape_lines(note))
    });
    let matrix = each(&page.matrix, |cells| matrix(cells, &page.sections[0]));
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\"/>\n\
         <meta name=\"generator\" content=\"misfire\"/>\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\"/>\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/>\n\
         <title>{title}: {headline}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n\
         <header class=\"{}\">\n<h1>{title}</h1>\n<p class=\"headline\">{headline}</p>\n\
         <p class=\"facts\">{facts}</p>\n</header>\n{notes}{matrix}{}</body>\n</html>\n",
        class(page.status),
        each(&page.sections, section),
    )
}

fn each<T>(items: impl IntoIterator<Item = T>, render: impl FnMut(T) -> String) -> String {
    items.into_iter().map(render).collect()
}

fn class(status: Status) -> &'static str {
    match status {
        Status::Finding | Status::CouldNotJudge => "bad",
        Status::Notice => "doubtful",
        Status::Success => "good",
    }
}

fn badge(row: &Row) -> String {
    let class = class(row.status);
    format!("<span class=\"badge {class}\">{}</span>", row.verdict)
}

fn matrix(matrix: &Matrix, guards: &Section) -> String {
    let headers = each(&matrix.tests, |name| {
        let name = escape(name);
        let breakable = name.replace('_', "_<wbr/>").replace("::", "::<wbr/>");
        format!("<th scope=\"col\" title=\"{name}\"><span>{breakable}</span></th>")
    });
    let rows = each(matrix.cells.iter().enumerate(), |(index, cells)| {
        let guard = index.checked_sub(1).map(|at| (at, &guards.rows[at]));
        let head = match guard {
            Some((index, row)) => format!(
                "<a href=\"#guard-{index}\">{}</a></th><td class=\"verdict\">{}</td>",
                escape(&row.name),
                badge(row)
            ),
            None => "<i>nothing reverted</i></th><td class=\"verdict\"></td>".into(),
        };
        let cells = each(cells.iter().zip(&matrix.cells[0]), |(tally, intact)| {
            // A test that fails with nothing reverted cannot pin a guard.
            let is_reliable = intact.as_ref().is_some_and(Tally::always_passed);
            cell(tally.as_ref(), guard.is_some() && is_reliable)
        });
        format!("<tr><th scope=\"row\">{head}{cells}</tr>\n")
    });
    let left_out = match matrix.tests_left_out {
        0 => String::new(),
        n => format!(" The list below has {} more.", count(n, "test")),
    };
    format!(
        "<h2>Which test notices which guard</h2>\n<div class=\"scroll\"><table class=\"matrix\">\n\
         <thead><tr><td colspan=\"2\"></td>{headers}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>\n\
         <p class=\"facts\">Each cell shows failed runs / all runs, with that guard reverted. \
         An empty cell means that the test did not run. A ? means that a run was inconclusive.{left_out}</p>\n"
    )
}

fn cell(tally: Option<&Tally>, counts: bool) -> String {
    let Some(tally) = tally else {
        return "<td></td>".into();
    };
    let class = match tally.failed {
        0 if tally.inconclusive == 0 => "quiet",
        _ if counts && tally.always_failed() => "good",
        _ => "doubtful",
    };
    let mark = if tally.inconclusive > 0 { "?" } else { "" };
    let Tally { failed, runs, .. } = tally;
    format!("<td class=\"{class}\">{failed}/{runs}{mark}</td>")
}

fn section(section: &Section) -> String {
    let mut rows: Vec<_> = section.rows.iter().enumerate().collect();
    rows.sort_by_key(|(_, row)| row.status);
    let rows = each(rows, |(index, row)| {
        entry(&format!("{}-{index}", section.noun), row)
    });
    format!("<h2>{}s</h2>\n{rows}", capitalized(section.noun))
}

fn entry(id: &str, row: &Row) -> String {
    let failures = row.evidence.iter().enumerate();
    let about = escape(&format!("{} {}", row.kind, row.place().unwrap_or_default()));
    format!(
        "<section id=\"{id}\">\n<h3>{} <code>{}</code> <small>{about}</small></h3>\n<p>{}</p>\n{}{}</section>\n",
        badge(row),
        escape(&row.name),
        escape_lines(&row.why),
        each(&row.diff, |text| diff(text)),
        each(failures, |(index, failure)| evidence(failure, index == 0)),
    )
}

fn diff(diff: &str) -> String {
    let lines: Vec<&str> = diff.lines().collect();
    // A deleted `-- comment` looks like a file header, but no `+++` follows it.
    let names_files = |at: usize| matches!(lines.get(at..at + 2), Some([from, to]) if from.starts_with("--- ") && to.starts_with("+++ "));
    let lines = each(lines.iter().enumerate(), |(at, line)| {
        let class = match line.as_bytes() {
            _ if names_files(at) || names_files(at.saturating_sub(1)) => "quiet",
            [b'@', ..] => "quiet",
            [b'+', ..] => "good",
            [b'-', ..] => "bad",
            _ => "",
        };
        format!("<span class=\"{class}\">{}\n</span>", escape_lines(line))
    });
    format!(
        "<details open=\"\"><summary>The revert</summary><pre class=\"diff\">{lines}</pre></details>\n"
    )
}

fn evidence(evidence: &Evidence, open: bool) -> String {
    let unless_empty = |text: &str, before: &str, after: &str| match text.trim() {
        "" => String::new(),
        _ => format!("{before}<pre>{}</pre>{after}\n", escape_lines(text)),
    };
    format!(
        "<details{}><summary>{}</summary>\n{}{}{}{}</details>\n",
        if open { " open=\"\"" } else { "" },
        escape(&evidence.title),
        unless_empty(&evidence.message, "", ""),
        lanes(&evidence.timeline),
        unless_empty(
            &evidence.output,
            "<details><summary>Output</summary>",
            "</details>"
        ),
        each(&evidence.rerun, |command| format!(
            "<p>Run it again: <code>{}</code></p>\n",
            escape(command)
        )),
    )
}

/// A column for each actor, with time running down.
fn lanes(timeline: &[Step]) -> String {
    let actors = timeline.iter().map(|step| step.actor.as_str());
    let actors = actors.filter(|it| !it.is_empty()).unique().collect_vec();
    if actors.is_empty() {
        return String::new();
    }
    let headers = each(&actors, |actor| {
        format!("<th scope=\"col\">{}</th>", escape(actor))
    });
    let mut number = 0;
    let rows = each(timeline, |step| {
        if step.actor.is_empty() {
            let (width, text) = (actors.len(), escape(&step.text));
            return format!(
                "<tr><th></th><td class=\"quiet\" colspan=\"{width}\">{text}</td></tr>\n"
            );
        }
        number += 1;
        let cells = each(&actors, |actor| match *actor == step.actor {
            true => format!("<td class=\"step\">{}</td>", escape(&step.text)),
            false => "<td></td>".into(),
        });
        format!("<tr><th scope=\"row\">{number}</th>{cells}</tr>\n")
    });
    format!(
        "<div class=\"scroll\"><table class=\"lanes\">\n<thead><tr><th></th>{headers}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>\n"
    )
}
