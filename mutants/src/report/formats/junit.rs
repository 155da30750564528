//! JUnit XML. It has a failure or an error exactly when the exit code is not 0.

use super::{escape, escape_lines};
use crate::report::page::{Page, Row, Status};

pub fn render(page: &Page) -> String {
    let no_row_has_the_error = page.status != Status::Success
        && !page
            .sections
            .iter()
            .flat_map(|s| &s.rows)
            .any(|row| row.status < Status::Notice);
    let run_row = [Row {
        name: page.title.clone(),
        verdict: "not judged",
        status: page.status,
        why: page.headline.clone(),
        ..Row::default()
    }];
    let sections = page
        .sections
        .iter()
        .map(|section| (section.noun, &section.rows[..]));
    let sections: Vec<_> = sections
        .chain(no_row_has_the_error.then_some(("run", &run_row[..])))
        .collect();

    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!(
        "<testsuites name=\"{}\" {}>\n",
        escape(&page.title),
        totals(sections.iter().flat_map(|(_, rows)| *rows))
    );
    for (noun, rows) in sections {
        let skipped = rows
            .iter()
            .filter(|row| row.status == Status::Notice)
            .count();
        xml += &format!(
            "  <testsuite name=\"{noun}s\" {} skipped=\"{skipped}\">\n",
            totals(rows.iter())
        );
        xml.extend(rows.iter().map(|row| case(noun, row)));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn totals<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> String {
    let with = |status| rows.clone().filter(|row| row.status == status).count();
    format!(
        "tests=\"{}\" failures=\"{}\" errors=\"{}\"",
        rows.clone().count(),
        with(Status::Finding),
        with(Status::CouldNotJudge)
    )
}

fn case(noun: &str, row: &Row) -> String {
    let class = format!("{noun}s {}", row.kind).trim().replace(' ', ".");
    let mut xml = format!(
        "    <testcase name=\"{}\" classname=\"{}\"",
        escape(&row.name),
        escape(&class)
    );
    if let Some(site) = row.sites.first() {
        xml += &format!(
            " file=\"{}\" line=\"{}\"",
            escape(&site.file),
            site.lines[0]
        );
    }
    let message = escape(&format!("{}: {}", row.verdict, row.why));
    let (verdict, details) = (row.verdict, escape_lines(&details(row)));
    let body = match row.status {
        Status::Finding => {
            format!("<failure type=\"{verdict}\" message=\"{message}\">{details}</failure>")
        }
        Status::CouldNotJudge => {
            format!("<error type=\"{verdict}\" message=\"{message}\">{details}</error>")
        }
        Status::Notice => {
            format!("<skipped message=\"{message}\"/><system-out>{details}</system-out>")
        }
        Status::Success => format!("<system-out>{message}</system-out>"),
    };
    format!("{xml}>\n      {body}\n    </testcase>\n")
}

fn details(row: &Row) -> String {
    let mut paragraphs = vec![row.why.clone()];
    paragraphs.extend(row.diff.clone());
    for evidence in &row.evidence {
        paragraphs
            .extend([&evidence.title, &evidence.message, &evidence.output].map(String::clone));
        if !evidence
            .timeline
            .iter()
            .all(|step| evidence.output.contains(&step.text))
        {
            paragraphs.push(evidence.timeline_text());
        }
        paragraphs.extend(
            evidence
                .rerun
                .as_ref()
                .map(|command| format!("run it again: {command}")),
        );
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.dedup();
    paragraphs.join("\n\n")
}
