//! The formats of `--report FORMAT=PATH`.

mod github;
mod html;
mod junit;
mod markdown;
mod stryker;

use super::Report;
use super::page::Page;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Markdown,
    Junit,
    Github,
    Stryker,
    Html,
}

impl Format {
    pub fn render(self, report: &Report) -> String {
        match self {
            Self::Json => report.to_json(),
            Self::Stryker => stryker::render(report, stryker::source_on_disk),
            _ => self
                .render_page(&Page::of_proof(report))
                .unwrap_or_default(),
        }
    }

    /// `None` for the formats that hold data which a page does not.
    pub fn render_page(self, page: &Page) -> Option<String> {
        match self {
            Self::Json | Self::Stryker => None,
            Self::Markdown => Some(markdown::render(page)),
            Self::Junit => Some(junit::render(page)),
            Self::Github => Some(github::render(page)),
            Self::Html => Some(html::render(page)),
        }
    }
}

/// Text for an XML or HTML element or attribute, on one line.
fn markup(text: &str) -> String {
    markup_lines(&text::printable(text))
}

/// The same, with its line breaks.
fn markup_lines(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text::printable_lines(text).chars() {
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&#39;",
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => escaped.extend(c.escape_default()),
            c => escaped.push(c),
        }
    }
    escaped
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}
