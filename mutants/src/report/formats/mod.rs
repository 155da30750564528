//! The formats of `--report FORMAT=PATH`.

mod github;
mod html;
mod junit;
mod markdown;
mod stryker;

use super::Report;
use super::page::Page;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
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
            Self::Json => super::to_json(report),
            Self::Stryker => stryker::render(report),
            _ => self
                .render_page(&Page::of_proof(report))
                .unwrap_or_default(),
        }
    }

    /// `None` for the formats that need more data than a page has.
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

/// Escapes text for an XML or HTML element or attribute, on one line.
fn escape(text: &str) -> String {
    escape_lines(&text::printable(text))
}

/// The same, but line breaks stay.
fn escape_lines(text: &str) -> String {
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
    let (first, rest) = word.split_at_checked(1).unwrap_or(("", word));
    first.to_uppercase() + rest
}
