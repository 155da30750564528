//! Formats text for a terminal or a shell.

use std::ffi::OsString;

use itertools::Itertools;

pub use misfire_engine::text::{shell_quote, truncate};
pub use misfire_process::internal::{printable, printable_lines};

pub fn indent(text: &str, by: &str) -> String {
    let indented = |line| match line {
        "" => String::new(),
        line => format!("{by}{line}"),
    };
    text.lines().map(indented).join("\n")
}

/// Removes the codes that set colours, and the one that GCC puts after them to clear the line.
pub fn without_colour(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == ':');
        match rest.strip_prefix(['m', 'K']) {
            Some(text) => plain += text,
            None => plain.extend(["\x1b[", piece]),
        }
    }
    plain
}

/// A command as a user would type it in a shell.
pub fn shell_join(words: &[OsString]) -> String {
    let quoted = |word: &OsString| shell_quote(&word.to_string_lossy()).into_owned();
    words.iter().map(quoted).join(" ")
}

/// "1 guard", "2 guards".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Whether `text` matches `pattern`, in which `*` stands for any text and nothing else is special.
pub fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    match parts.next_back() {
        None => rest.is_empty(),
        Some(last) => (parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some_and(|rest| rest.ends_with(last)),
    }
}
