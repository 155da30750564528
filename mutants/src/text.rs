//! Formats text for a terminal or a shell.

use std::borrow::Cow;

pub use misfire_process::internal::{printable, printable_lines};

pub fn indent(text: &str, by: &str) -> String {
    let indented = |line: &str| {
        if line.is_empty() {
            String::new()
        } else {
            format!("{by}{line}")
        }
    };
    text.lines().map(indented).collect::<Vec<_>>().join("\n")
}

/// Quotes `word` for a POSIX shell, if it needs quotes. `shlex` quotes differently, which would
/// change the name of a `-- COMMAND` test in reports.
pub fn shell_quote(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// "1 guard", "2 guards".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_words_are_quoted_only_when_needed() {
        assert_eq!(shell_quote("a::b-c,d"), "a::b-c,d");
        assert_eq!(shell_quote("it's $x"), r"'it'\''s $x'");
        assert_eq!(shell_quote(""), "''");
    }
}
