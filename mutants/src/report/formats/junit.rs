//! JUnit XML. It has a failure or an error exactly when the exit code is not 0.

use super::{escape, escape_lines};
use crate::report::page::{Page, Row, Status, Step};

pub fn render(page: &Page) -> String {
    let has_error_row = page
        .rows_by_status()
        .any(|(_, row)| row.status < Status::Notice);
    let no_row_has_the_error = page.status != Status::Success && !has_error_row;
    let run_row = [Row {
        name: page.title.clone(),
        verdict: "not judged".into(),
        status: page.status,
        why: page.headline.clone(),
        ..Row::default()
    }];
    let mut sections = Vec::from_iter(page.sections.iter().map(|it| (it.noun, &it.rows[..])));
    sections.extend(no_row_has_the_error.then_some(("run", &run_row[..])));

    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!(
        "<testsuites name=\"{}\" {}>\n",
        escape(&page.title),
        totals(sections.iter().flat_map(|(_, rows)| *rows))
    );
    for (noun, rows) in sections {
        let (totals, skipped) = (totals(rows.iter()), count(rows.iter(), Status::Notice));
        xml += &format!("  <testsuite name=\"{noun}s\" {totals} skipped=\"{skipped}\">\n");
        xml.extend(rows.iter().map(|row| case(noun, row)));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn count<'a>(rows: impl Iterator<Item = &'a Row>, status: Status) -> usize {
    rows.filter(|row| row.status == status).count()
}

fn totals<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> String {
    let failures = count(rows.clone(), Status::Finding);
    let errors = count(rows.clone(), Status::CouldNotJudge);
    let tests = rows.count();
    format!("tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\"")
}

fn case(noun: &str, row: &Row) -> String {
    let class = format!("{noun}s {}", row.kind).trim().replace(' ', ".");
    let (name, class) = (escape(&row.name), escape(&class));
    let mut xml = format!("    <testcase name=\"{name}\" classname=\"{class}\"");
    if let Some(site) = row.sites.first() {
        let (file, line) = (escape(&site.file), site.lines[0]);
        xml += &format!(" file=\"{file}\" line=\"{line}\"");
    }
    let message = escape(&format!("{}: {}", row.verdict, row.why));
    let (verdict, details) = (&row.verdict, escape_lines(&details(row)));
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
        let is_in_output = |step: &Step| evidence.output.contains(&step.text);
        if !evidence.timeline.iter().all(is_in_output) {
            paragraphs.push(evidence.timeline_text());
        }
        paragraphs.extend(evidence.rerun_hint());
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.dedup();
    paragraphs.join("\n\n")
}
