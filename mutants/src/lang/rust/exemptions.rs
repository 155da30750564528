//! `// misfire: skip REASON`, which keeps code from being reverted.

use std::ops::RangeInclusive;

use super::syntax::RustFile;
use crate::lang::{Exemption, SyntaxError};

/// After code, the comment exempts its own line. Alone on its line, it exempts the whole statement
/// or item that follows.
pub fn find(source: &RustFile) -> Result<Vec<Exemption>, SyntaxError> {
    let mut found = Vec::new();
    for (at, _) in source.text.match_indices("misfire:") {
        let Some(before) = source.text[..at]
            .trim_end_matches([' ', '\t'])
            .strip_suffix("//")
        else {
            continue;
        };
        let start = before.len();
        let earlier = source
            .tokens(&(0..start))
            .last()
            .map_or(0, |token| token.range.end);
        let on_its_line = source.text[earlier.min(start)..start]
            .rsplit('\n')
            .next()
            .unwrap_or("");
        // Inside a string, a doc comment or another comment, it is only text.
        if earlier > start || on_its_line.contains("//") || before.ends_with('/') {
            continue;
        }
        let line = source.line_of(at);
        let comment = source.text[at + "misfire:".len()..]
            .lines()
            .next()
            .unwrap_or("")
            .trim();
        let Some(reason) = comment
            .strip_prefix("skip")
            .filter(|rest| !rest.starts_with(char::is_alphanumeric))
        else {
            continue;
        };
        let reason = reason.trim_start_matches([' ', '\t', ':', ',', '-']);
        if reason.is_empty() {
            return Err(SyntaxError {
                line: line as usize,
                message: "this exemption gives no reason".into(),
            });
        }
        let covers = match source.indent_before(start) {
            Some(_) => lines_of_what_follows(source, at),
            None => line..=line,
        };
        found.push(Exemption {
            line,
            covers,
            reason: reason.into(),
        });
    }
    Ok(found)
}

fn lines_of_what_follows(source: &RustFile, at: usize) -> RangeInclusive<u32> {
    let Some(next) = source.tokens(&(at..source.text.len())).first() else {
        return 0..=0;
    };
    let first = source.line_of(next.range.start);
    let mut last = first;
    source.root.walk(&mut |path| {
        let node = path[path.len() - 1];
        let holds_next = node.range.contains(&next.range.start);
        if holds_next && path.len() > 1 && source.lines(&node.range)[0] == first {
            last = last.max(source.lines(&node.range)[1]);
        }
        holds_next
    });
    first..=last
}
