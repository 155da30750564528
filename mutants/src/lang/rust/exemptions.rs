//! `// misfire: skip REASON`, which keeps code from being reverted.

use std::ops::RangeInclusive;

use super::syntax::RustFile;
use crate::lang::{Exemption, SyntaxError};

/// After code, the comment exempts its own line. Alone on its line, it exempts the whole statement
/// or item that follows.
pub fn find(source: &RustFile) -> Result<Vec<Exemption>, SyntaxError> {
    let mut found = Vec::new();
    for (at, _) in source.text.match_indices("misfire:") {
        let (before, after) = (&source.text[..at], &source.text[at + "misfire:".len()..]);
        let start = before.trim_end_matches([' ', '\t']).strip_suffix("//");
        let start = start.map(str::len);
        let rest_of_line = after.lines().next().unwrap_or_default();
        let line = source.line_of(at);
        let reason = Exemption::reason(rest_of_line, line);
        let Some((start, reason)) = start.filter(|it| starts_comment(source, *it)).zip(reason)
        else {
            continue;
        };
        let covers = match source.indent_before(start) {
            Some(_) => lines_of_what_follows(source, at),
            None => line..=line,
        };
        found.push(Exemption {
            line,
            covers,
            reason: reason?,
        });
    }
    Ok(found)
}

/// Whether the `//` at `at` starts a plain comment, and is not inside a string or another comment.
fn starts_comment(source: &RustFile, at: usize) -> bool {
    let code_end = source.tokens(&(0..at)).last().map_or(0, |it| it.range.end);
    let on_its_line = source
        .text
        .get(code_end..at)
        .and_then(|it| it.rsplit('\n').next());
    on_its_line.is_some_and(|it| !it.contains("//")) && !source.text[..at].ends_with('/')
}

fn lines_of_what_follows(source: &RustFile, at: usize) -> RangeInclusive<u32> {
    let Some(next) = source.tokens(&(at..source.text.len())).first() else {
        return 0..=0;
    };
    let first = source.line_of(next.range.start);
    let around = source.root.nodes_around(&next.range);
    let mut spans = around[1..].iter().map(|node| source.lines(&node.range));
    first..=spans.find(|it| it[0] == first).map_or(first, |it| it[1])
}
