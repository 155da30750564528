//! A Rust file as text, tokens and an outline, all addressed by byte offsets.

mod attributes;
mod bodies;
mod editions;
mod items;
mod tokens;
mod tree;

use std::collections::BTreeSet;
use std::ops::Range;

pub use attributes::{Attributes, features_needed};
pub use bodies::macro_name;
pub use editions::parse;
pub use tokens::{Token, is_punct, lex, string_argument, to_one_line, trees_of};
pub use tree::{Function, Import, ItemKind, List, ListKind, Node, cfgs_of};

use crate::lang::SyntaxError;
use crate::lang::edit::TextEdit;

#[derive(Clone, Debug)]
pub struct RustFile {
    pub text: String,
    /// The whole file, with one list of items.
    pub root: Node,
    tokens: Vec<Token>,
    line_starts: Vec<usize>,
}

impl RustFile {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let explain = |error: syn::Error| SyntaxError {
            line: error.span().start().line,
            message: error.to_string(),
        };
        let stream = lex(text).map_err(explain)?;
        let mut tokens = tokens::flatten(stream.clone());
        let mut builder = items::OutlineBuilder {
            text,
            cosmetic: BTreeSet::new(),
        };
        let root = builder.file(&parse(stream).map_err(explain)?);
        for token in &mut tokens {
            token.cosmetic |= builder.cosmetic.contains(&token.range.start);
        }
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        Ok(Self {
            text: text.into(),
            root,
            tokens,
            line_starts: std::iter::once(0).chain(breaks).collect(),
        })
    }

    /// `None` if `bytes` are not UTF-8 or do not parse.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::parse(std::str::from_utf8(bytes).ok()?).ok()
    }

    pub fn slice(&self, range: &Range<usize>) -> &str {
        &self.text[range.clone()]
    }

    pub fn tokens(&self, range: &Range<usize>) -> &[Token] {
        let from = |at| self.tokens.partition_point(|token| token.range.start < at);
        &self.tokens[from(range.start)..from(range.end)]
    }

    /// The tokens in `range`. They are equal for code that differs only in comments, docs or
    /// formatting.
    pub fn code_tokens(&self, range: &Range<usize>) -> Vec<&str> {
        let tokens = self.tokens(range).iter().filter(|token| !token.cosmetic);
        tokens.map(|token| self.slice(&token.range)).collect()
    }

    /// The [`code_tokens`](Self::code_tokens) of each node.
    pub fn tokens_of<'a>(&self, nodes: impl IntoIterator<Item = &'a Node>) -> Vec<Vec<&str>> {
        Vec::from_iter(nodes.into_iter().map(|node| self.code_tokens(&node.range)))
    }

    /// The identifiers and keywords in `range`.
    pub fn words(&self, range: &Range<usize>) -> impl Iterator<Item = &str> {
        let words = self.tokens(range).iter().filter(|token| token.is_word);
        words.map(|token| self.slice(&token.range))
    }

    /// The end of the comma that follows `at`, if one does.
    pub fn comma_after(&self, at: usize) -> Option<usize> {
        let next = self.tokens(&(at..self.text.len())).first()?;
        (self.slice(&next.range) == ",").then_some(next.range.end)
    }

    /// Counts from 1.
    pub fn line_of(&self, at: usize) -> u32 {
        self.line_starts.partition_point(|start| *start <= at) as u32
    }

    /// The first and last line with code in `range`. If it has no code, the line where it starts.
    pub fn lines(&self, range: &Range<usize>) -> [u32; 2] {
        match self.tokens(range) {
            [] => [self.line_of(range.start); 2],
            tokens => [
                self.line_of(tokens[0].range.start),
                self.line_of(tokens[tokens.len() - 1].range.end - 1),
            ],
        }
    }

    /// The whitespace before `at`, if nothing else comes before it on its line.
    pub fn indent_before(&self, at: usize) -> Option<&str> {
        let before = &self.text[self.line_starts[self.line_of(at) as usize - 1]..at];
        before.trim().is_empty().then_some(before)
    }

    /// The whitespace to put between the node at `at` and a new neighbour: a line break and indent,
    /// or a space.
    pub fn separator_before(&self, at: usize) -> String {
        let first_line = &self.text[..self.line_starts.get(1).copied().unwrap_or(0)];
        let newline = if first_line.ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        self.indent_before(at)
            .map_or(" ".into(), |indent| format!("{newline}{indent}"))
    }

    /// Deletes `range`, and its whole lines if nothing else is on them, so that no blank line is left.
    pub fn deletion(&self, range: Range<usize>) -> TextEdit {
        let rest = self.text[range.end..].split_inclusive('\n').next();
        let rest = rest.unwrap_or_default();
        let indent = self
            .indent_before(range.start)
            .filter(|_| rest.trim().is_empty());
        let lines = indent.map(|indent| range.start - indent.len()..range.end + rest.len());
        TextEdit::new(lines.unwrap_or(range.clone()), "").anchored_at(&range)
    }
}

/// The byte range of a `syn` node.
pub fn range_of(syntax: &impl syn::spanned::Spanned) -> Range<usize> {
    syntax.span().byte_range()
}
