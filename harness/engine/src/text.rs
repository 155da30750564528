//! Text in reports.

use std::borrow::Cow;

/// Quotes `word` for a POSIX shell, if it needs quotes. `shlex` quotes differently, which would
/// change the name of a `-- COMMAND` test in reports.
pub fn shell_quote(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.,:/+@%".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")).into(),
    }
}

/// The first `width` characters of `line`, with `…` if there are more.
pub fn truncate(line: &str, width: usize) -> String {
    match line.char_indices().nth(width) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.to_owned(),
    }
}

#[test]
fn shell_words_are_quoted_only_when_needed() {
    assert_eq!(shell_quote("a::b-c,d"), "a::b-c,d");
    assert_eq!(shell_quote("it's $x"), r"'it'\''s $x'");
    assert_eq!(shell_quote(""), "''");
}
