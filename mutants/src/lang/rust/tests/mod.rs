mod changes;
mod knockouts;
mod pieces;
mod switches;

use super::syntax::RustFile;
use crate::lang::edit::{self, TextEdit};

#[track_caller]
fn parse(text: &str) -> RustFile {
    RustFile::parse(text).unwrap_or_else(|error| panic!("{error:?} in:\n{text}"))
}

/// `source` with `edits`, on one line. It must still parse.
#[track_caller]
fn apply<'a>(source: &RustFile, edits: impl IntoIterator<Item = &'a TextEdit>) -> String {
    let text = edit::apply(&source.text, edits).text;
    parse(&text);
    Vec::from_iter(text.split_whitespace()).join(" ")
}
