mod changes;
mod knockouts;
mod pieces;
mod switches;

use super::edit::{self, Edit};
use super::syntax::Source;

#[track_caller]
fn parse(text: &str) -> Source {
    Source::parse(text).unwrap_or_else(|error| panic!("{error:?} in:\n{text}"))
}

/// `source` with `edits`, on one line. It must still parse.
#[track_caller]
fn with<'a>(source: &Source, edits: impl IntoIterator<Item = &'a Edit>) -> String {
    let text = edit::apply(&source.text, 0..source.text.len(), edits).text;
    parse(&text);
    Vec::from_iter(text.split_whitespace()).join(" ")
}
