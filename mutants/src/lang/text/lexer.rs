//! A small lexer for the languages that have no grammar here. It only tells code from comments and layout.
//!
//! When in doubt, text counts as code. That may give an extra part, but never hides a fix.

use std::path::Path;

use memchr::memmem::find;

use crate::lang::treesitter;
use crate::paths::{file_name, has_extension};

#[derive(Clone, Copy, PartialEq)]
enum Family {
    /// Languages with the comments of C: `//` and `/* */`.
    C,
    /// Only whole-line comments are recognised. They start with this prefix.
    Lines(&'static str),
    Unknown,
}

fn family(path: &Path, text: &[u8]) -> Family {
    let name = file_name(path);
    match name.rsplit('.').next().unwrap_or_default() {
        "c" | "h" | "cc" | "cpp" | "cxx" | "hh" | "hpp" | "hxx" | "m" | "mm" | "java" | "kt"
        | "cs" | "rs" | "swift" | "scala" | "dart" | "proto" | "zig" => Family::C,
        "sh" | "bash" | "zsh" | "rb" | "pl" | "pm" | "r" | "R" | "jl" | "ex" | "exs" | "toml"
        | "yaml" | "yml" | "cfg" | "pyx" | "cmake" | "mk" | "am" | "ac" | "Makefile"
        | "Dockerfile" => Family::Lines("#"),
        "lua" | "sql" | "hs" | "elm" => Family::Lines("--"),
        "el" | "clj" | "lisp" | "scm" | "ini" => Family::Lines(";"),
        "erl" | "tex" => Family::Lines("%"),
        "php" => Family::Lines("//"),
        _ if name == "CMakeLists.txt" => Family::Lines("#"),
        _ if text.starts_with(b"#!") => Family::Lines("#"),
        _ => Family::Unknown,
    }
}

/// Whether `path` is source code, so that a syntax error in it would make a program fail.
pub fn is_source(path: &Path, text: &[u8]) -> bool {
    has_extension(path, &["sh", "rb", "pl", "lua", "php", "pyx"])
        || family(path, text) == Family::C
        || treesitter::is_source(path, text)
}

/// What is left of a file without its comments and layout.
#[derive(Debug, Default, PartialEq)]
pub struct Code {
    text: Vec<u8>,
    /// Opening brackets minus closing brackets.
    pub balance: i32,
}

pub fn code(path: &Path, text: &[u8]) -> Code {
    let text = match family(path, text) {
        Family::Unknown => without_comment_lines(text, None),
        Family::Lines(prefix) => without_comment_lines(text, Some(prefix)),
        Family::C => return tokens(text),
    };
    Code { text, balance: 0 }
}

/// Whether a comment affects a compiler or an interpreter.
fn is_directive(comment: &[u8]) -> bool {
    let prefixes = "#!,--[[";
    let words = "coding: coding= frozen_string_literal cython:";
    prefixes
        .split(',')
        .any(|it| comment.starts_with(it.as_bytes()))
        || words
            .split(' ')
            .any(|it| find(comment, it.as_bytes()).is_some())
}

fn without_comment_lines(text: &[u8], prefix: Option<&str>) -> Vec<u8> {
    let mut code = Vec::new();
    let mut here_document: Option<&[u8]> = None;
    for line in text.split(|&byte| byte == b'\n') {
        let trimmed = line.trim_ascii();
        let is_comment = prefix.is_some_and(|prefix| trimmed.starts_with(prefix.as_bytes()))
            && !is_directive(trimmed);
        if let Some(end) = here_document {
            here_document = (trimmed != end).then_some(end);
        } else if trimmed.is_empty() || is_comment {
            continue;
        } else if let Some(at) = find(trimmed, b"<<") {
            let rest = &trimmed[at + 2..];
            let start = run_length(rest, |byte| b"-~'\" ".contains(byte));
            let length = run_length(&rest[start..], |it| it.is_ascii_uppercase() || *it == b'_');
            here_document = (length > 0).then(|| &rest[start..start + length]);
        }
        code.extend([line, b"\n"].concat());
    }
    code
}

fn tokens(text: &[u8]) -> Code {
    let mut code = Code::default();
    // The white space since the last token, or since the last line break in it.
    let (mut whitespace, mut after_newline) = (Vec::new(), false);
    // In a preprocessor line, spaces and the line break are significant.
    let mut in_directive = false;
    let mut last: &[u8] = b"";
    let mut rest = text;
    while let [first, ..] = *rest {
        let (length, is_code) = match first {
            b'\n' => {
                (whitespace, after_newline) = (Vec::new(), true);
                (1, false)
            }
            b' ' | b'\t' | b'\r' => {
                whitespace.push(first);
                (1, false)
            }
            _ => match comment(rest) {
                Some(length) => (length, is_directive(&rest[..length])),
                None => (token(rest), true),
            },
        };
        let (token, after) = rest.split_at(length);
        rest = after;
        if !is_code {
            continue;
        }
        let continues = [&b"("[..], b"[", b",", b"{", b";"].contains(&last)
            || [&b")"[..], b"]", b"}"].contains(&token);
        if after_newline && !last.is_empty() && (in_directive || first == b'#' || !continues) {
            code.text.push(b'\n');
        } else if in_directive && !whitespace.is_empty() {
            code.text.push(b' ');
        }
        if after_newline || last.is_empty() {
            in_directive = first == b'#' || in_directive && last == b"\\";
        }
        code.balance += i32::from(b"([{".contains(&first)) - i32::from(b")]}".contains(&first));
        code.text.extend([token, b"\0"].concat());
        (whitespace, after_newline, last) = (Vec::new(), false, token);
    }
    code
}

/// The length of the comment that `text` starts with.
fn comment(text: &[u8]) -> Option<usize> {
    match text {
        [b'/', b'/', ..] => Some(first_line(text).len()),
        [b'/', b'*', inside @ ..] => find(inside, b"*/").map(|end| end + 4),
        _ => None,
    }
}

/// The length of the word, string, operator or bracket that `text` starts with.
fn token(text: &[u8]) -> usize {
    let is_word =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$".contains(byte);
    let is_operator = |byte: &u8| b"+-*%<>=!&|^?.".contains(byte);
    let quoted = match text {
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => quoted(text, 3, true),
        [b'`', ..] => quoted(text, 1, true),
        [b'"', ..] => quoted(text, 1, true),
        [b'\'', ..] => quoted(text, 1, false),
        _ => None,
    };
    let plain = || run_length(text, is_word).max(run_length(text, is_operator));
    quoted.unwrap_or_else(|| plain().max(1))
}

/// How many bytes at the start of `text` are accepted by `belongs`.
fn run_length(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}

fn first_line(text: &[u8]) -> &[u8] {
    &text[..find(text, b"\n").unwrap_or(text.len())]
}

/// The length of text that opens and closes with the same `width` bytes.
fn quoted(text: &[u8], width: usize, spans_lines: bool) -> Option<usize> {
    let mut at = width;
    while !text.get(at..)?.starts_with(&text[..width]) {
        match text.get(at)? {
            b'\\' => at += 2,
            b'\n' if !spans_lines => return None,
            _ => at += 1,
        }
    }
    Some(at + width)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(name: &str, a: &str, b: &str) -> bool {
        code(name.as_ref(), a.as_bytes()) == code(name.as_ref(), b.as_bytes())
    }

    #[test]
    fn comments_and_layout_are_not_code() {
        for (name, a, b) in [
            (
                "a.c",
                "int f(int a, int b) { return 0; }",
                "/* it's\n * f */\nint f(int a,\n      int b) {\n\treturn 0; // zero\n}\n",
            ),
            ("run", "#!/bin/sh\na\n", "#!/bin/sh\n\n  # why\na\n"),
            ("a.dat", "a\nb\n", "a\n\nb\n"),
        ] {
            assert!(same(name, a, b), "{b}");
        }
    }

    #[test]
    fn code_that_looks_like_a_comment_or_layout_is_code() {
        for (name, a, b) in [
            ("a.c", "#define A 1\n", "#define A 2\n"),
            ("a.c", "#define A(x)\n", "#define A (x)\n"),
            ("a.c", "{\n*p = 1;\n}", "{\n*p = 2;\n}"),
            ("a.c", "a - -b", "a --b"),
            ("a.sh", "#!/bin/sh\n", "#!/bin/bash\n"),
            ("a.sh", "cat <<EOF\n# a\nEOF\n", "cat <<EOF\n# b\nEOF\n"),
            ("a.sh", "a\r\n", "a\n"),
            ("a.dat", "# a\n", "# b\n"),
        ] {
            assert!(!same(name, a, b), "{b}");
        }
    }
}
