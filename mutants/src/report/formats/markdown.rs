//! Markdown for a pull-request comment or a job summary.
//!
//! The user's text is always formatted as code, so that it cannot add a link, a mention or markup.

use itertools::Itertools;

use super::capitalized;
use crate::report::page::{Page, Row, Status};
use crate::text;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
const MAX_CELL_CHARS: usize = 240;
const MAX_BLOCK_CHARS: usize = 4_000;

pub fn render(page: &Page) -> String {
    let fact = |(label, value): &(_, String)| format!("{label} {}", code(value));
    let mut document = Document::default();
    document.add(format!("## {}\n\n**{}**\n", page.title, page.headline));
    document.add(format!("\n{}\n", page.facts.iter().map(fact).join(" · ")));
    if !page.notes.is_empty() {
        document.add(format!("\n{}", block("text", &page.notes.join("\n"))));
    }
    for (index, section) in page.sections.iter().enumerate() {
        let heading = capitalized(section.noun);
        document.add(format!("\n| {heading} | Verdict | Why |\n|---|---|---|\n"));
        for row in section.rows.iter().sorted_by_key(|row| row.status) {
            // One long table must leave room for the findings of the next, and for details.
            let is_error = row.status < Status::Notice;
            let share = if is_error { index + 2 } else { 1 };
            let limit = MAX_BYTES * share / (page.sections.len() + 1);
            document.add_within(limit, table_row(row));
        }
    }
    for (_, row) in page.rows_by_status() {
        if row.status != Status::Success {
            document.add(details(row).unwrap_or_default());
        }
    }
    match document.left_out {
        0 => document.text,
        n => format!(
            "{}\n{n} more did not fit here. The HTML and JSON reports have everything.\n",
            document.text
        ),
    }
}

#[derive(Default)]
struct Document {
    text: String,
    left_out: usize,
}

impl Document {
    fn add(&mut self, piece: String) {
        self.add_within(MAX_BYTES, piece);
    }

    fn add_within(&mut self, limit: usize, piece: String) {
        match self.text.len() + piece.len() <= limit {
            true => self.text += &piece,
            false => self.left_out += 1,
        }
    }
}

fn table_row(row: &Row) -> String {
    let mark = match row.status {
        Status::Finding | Status::CouldNotJudge => "❌",
        Status::Notice => "⚠️",
        Status::Success => "✅",
    };
    let place = row.place().filter(|place| !place.starts_with(&row.name));
    let place = place.map_or(String::new(), |place| format!(" at {}", code(&place)));
    format!(
        "| {}{place} | {mark} {} | {} |\n",
        code(&row.name),
        row.verdict,
        code(row.why.lines().next().unwrap_or_default())
    )
}

fn details(row: &Row) -> Option<String> {
    let mut blocks = Vec::from_iter(row.why.contains('\n').then(|| block("text", &row.why)));
    blocks.extend(row.diff.as_ref().map(|diff| block("diff", diff)));
    if let Some(evidence) = row.evidence.first() {
        let (timeline, rerun) = (evidence.timeline_text(), evidence.rerun_hint());
        let parts = itertools::chain([&evidence.message, &timeline], &rerun);
        let mut parts = parts.map(|it| it.trim_end()).filter(|it| !it.is_empty());
        blocks.push(block("text", &parts.join("\n\n")));
    }
    let name = entities(&shortened(&text::printable(&row.name), MAX_CELL_CHARS));
    let summary = format!("<summary><code>{name}</code>: {}</summary>", row.verdict);
    let blocks = blocks.join("\n");
    (!blocks.is_empty()).then(|| format!("\n<details>{summary}\n\n{blocks}\n</details>\n"))
}

fn code(text: &str) -> String {
    let text = shortened(&text::printable(text), MAX_CELL_CHARS);
    match text.trim() {
        "" => String::new(),
        // Renderers disagree on these inside a code span in a table.
        text if text.contains(['`', '|', '<', '\\']) => format!("<code>{}</code>", entities(text)),
        text => format!("`{text}`"),
    }
}

fn entities(text: &str) -> String {
    let entity = |c: char| match c.is_ascii_punctuation() && !"-,/".contains(c) {
        true => format!("&#{};", c as u32),
        false => c.into(),
    };
    text.chars().map(entity).collect()
}

/// A fenced block, with a fence that nothing inside can close.
fn block(language: &str, text: &str) -> String {
    let text = shortened(text::printable_lines(text).trim_end(), MAX_BLOCK_CHARS);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}\n")
}

fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
