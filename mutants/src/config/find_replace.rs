//! The `find` and `replace` of a `[[guard]]`.

use std::ops::Range;

use crate::error::{Error, Result};

const MAX_LISTED_MATCHES: usize = 8;

/// A line break in `find` matches LF or CRLF. One in `replace` gets the file's line ending.
pub(super) fn replace_once(text: &[u8], find: &str, replace: &str) -> Result<Vec<u8>> {
    let matches: Vec<Range<usize>> = (0..text.len())
        .filter(|&at| !(text[at] == b'\n' && text[..at].ends_with(b"\r") && find.starts_with('\n')))
        .filter_map(|at| Some(at..at + length_of_match(&text[at..], find.as_bytes())?))
        .collect();
    match &matches[..] {
        [] => Err(Error::usage("`find` matches nothing").help(help_for_no_match(text, find))),
        [only] => {
            let line_end = text[only.start..].iter().position(|&byte| byte == b'\n');
            let is_crlf = line_end.is_some_and(|at| text[..only.start + at].ends_with(b"\r"));
            let replace = match is_crlf {
                true => replace.replace("\r\n", "\n").replace('\n', "\r\n"),
                false => replace.into(),
            };
            Ok([&text[..only.start], replace.as_bytes(), &text[only.end..]].concat())
        }
        many => {
            let line_of = |found: &Range<usize>| text[..found.start].split(|&b| b == b'\n').count();
            let listed = many.iter().take(MAX_LISTED_MATCHES);
            let mut lines: Vec<_> = listed.map(|found| line_of(found).to_string()).collect();
            lines.extend((many.len() > MAX_LISTED_MATCHES).then(|| "…".into()));
            let (count, lines) = (many.len(), lines.join(", "));
            Err(
                Error::usage(format!("`find` matches {count} times, on lines {lines}"))
                    .help("it must match exactly once: add some of the surrounding text to it"),
            )
        }
    }
}

fn length_of_match(text: &[u8], find: &[u8]) -> Option<usize> {
    let mut at = 0;
    for &byte in find {
        at += usize::from(byte == b'\n' && text.get(at) == Some(&b'\r'));
        (text.get(at) == Some(&byte)).then_some(())?;
        at += 1;
    }
    Some(at)
}

fn help_for_no_match(text: &[u8], find: &str) -> String {
    let text = String::from_utf8_lossy(text);
    let without_spaces = |text: &str| text.split_whitespace().collect::<String>();
    if !find.trim().is_empty() && without_spaces(&text).contains(&without_spaces(find)) {
        return "the file has this text with different white space: copy it exactly, including tabs and indentation".into();
    }
    let wanted = find.trim().lines().next().unwrap_or_default();
    let most_similar = (text.lines().map(str::trim).zip(1..))
        .filter(|(line, _)| line.len() < 500)
        .map(|(line, number)| (strsim::normalized_levenshtein(line, wanted), number, line))
        .filter(|(similarity, ..)| *similarity > 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = match most_similar {
        Some((_, number, line)) => format!("the most similar is line {number}: {line}"),
        None => "`find` is plain text, not a pattern".into(),
    };
    format!("copy the text from the current file; {hint}")
}
