//! A file as a flat list of the tokens that affect behaviour.
//!
//! Comments, docs and lint attributes are left out, so code with the same tokens behaves the same.

use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use crate::lang::is_one_of;

#[derive(Clone, Debug)]
pub struct Token {
    pub range: Range<usize>,
    pub is_word: bool,
    /// A formatter may add or drop it: a trailing comma, or braces around a lone expression.
    pub cosmetic: bool,
}

const IGNORED_ATTRIBUTES: &str =
    "allow clippy cold deny deprecated doc expect forbid inline must_use rustfmt warn";

/// Splits `text` into tokens whose spans are byte offsets into it.
pub fn lex(text: &str) -> syn::Result<TokenStream> {
    let bom_length = if text.starts_with('\u{feff}') { 3 } else { 0 };
    let is_script = text[bom_length..]
        .strip_prefix("#!")
        .is_some_and(|rest| !rest.trim_start().starts_with('['));
    let preamble = match is_script {
        true => text.find('\n').unwrap_or(text.len()),
        false => bom_length,
    };
    Ok((" ".repeat(preamble) + &text[preamble..]).parse()?)
}

pub fn flatten(stream: TokenStream) -> Vec<Token> {
    let mut tokens = Vec::new();
    push_all(stream, false, &mut tokens);
    tokens
}

fn push_all(stream: TokenStream, may_be_tuple: bool, tokens: &mut Vec<Token>) {
    let trees: Vec<TokenTree> = stream.into_iter().collect();
    let commas = trees.iter().filter(|tree| is_punct(tree, ',')).count();
    let token = |range, is_word, cosmetic| Token {
        range,
        is_word,
        cosmetic,
    };
    let mut at = 0;
    while let Some(tree) = trees.get(at) {
        if let Some(length) = ignored_attribute(&trees[at..]) {
            at += length;
            continue;
        }
        match tree {
            TokenTree::Group(group) => {
                let is_tuple = group.delimiter() == Delimiter::Parenthesis
                    && !trees[..at].last().is_some_and(takes_arguments);
                tokens.push(token(group.span_open().byte_range(), false, false));
                push_all(group.stream(), is_tuple, tokens);
                tokens.push(token(group.span_close().byte_range(), false, false));
            }
            _ => {
                let closes = trees.get(at + 1).is_none_or(|next| is_punct(next, '>'));
                let is_trailing = is_punct(tree, ',') && closes && !(may_be_tuple && commas == 1);
                let is_word = matches!(tree, TokenTree::Ident(_));
                tokens.push(token(tree.span().byte_range(), is_word, is_trailing));
            }
        }
        at += 1;
    }
}

fn takes_arguments(tree: &TokenTree) -> bool {
    match tree {
        TokenTree::Ident(word) => !["let", "return", "in", "match"].iter().any(|w| word == w),
        _ => is_punct(tree, '!') || is_punct(tree, '>'),
    }
}

pub fn is_punct(tree: &TokenTree, wanted: char) -> bool {
    matches!(tree, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// The number of token trees in the attribute at the start of `trees`, if it does not affect
/// behaviour.
fn ignored_attribute(trees: &[TokenTree]) -> Option<usize> {
    if !is_punct(trees.first()?, '#') {
        return None;
    }
    let at = 1 + usize::from(is_punct(trees.get(1)?, '!'));
    match trees.get(at)? {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => {
            is_ignored(&trees_of(group)).then_some(at + 1)
        }
        _ => None,
    }
}

fn is_ignored(attribute: &[TokenTree]) -> bool {
    match attribute {
        [TokenTree::Ident(name), TokenTree::Group(group)] if name == "cfg_attr" => trees_of(group)
            .split(|tree| is_punct(tree, ','))
            .skip(1)
            .all(|inner| inner.is_empty() || is_ignored(inner)),
        [TokenTree::Ident(name), ..] => is_one_of(&name.to_string(), IGNORED_ATTRIBUTES),
        _ => false,
    }
}

/// The value of a macro's argument, if that is one string literal.
pub fn string_argument(arguments: &Group) -> Option<String> {
    let parser = |input: syn::parse::ParseStream<'_>| {
        let text: syn::LitStr = input.parse()?;
        input.parse::<Option<syn::Token![,]>>()?;
        Ok(text.value())
    };
    syn::parse::Parser::parse2(parser, arguments.stream()).ok()
}

pub fn trees_of(group: &Group) -> Vec<TokenTree> {
    group.stream().into_iter().collect()
}

/// The same code on one line, so that inserting it moves no line of the file.
///
/// Tokens keep their offsets, except after a literal that spans lines.
pub fn to_one_line(code: &str) -> Option<String> {
    let mut line = String::with_capacity(code.len());
    let mut read = 0;
    for token in flatten(code.parse().ok()?) {
        line.extend(std::iter::repeat_n(' ', token.range.start - read));
        read = token.range.end;
        let text = &code[token.range];
        if !text.contains('\n') {
            line.push_str(text);
            continue;
        }
        let literal = match syn::parse_str(&text.replace("\r\n", "\n")).ok()? {
            syn::Lit::Str(text) => proc_macro2::Literal::string(&text.value()),
            syn::Lit::ByteStr(bytes) => proc_macro2::Literal::byte_string(&bytes.value()),
            syn::Lit::CStr(text) => proc_macro2::Literal::c_string(&text.value()),
            _ => return None,
        };
        line.push_str(&literal.to_string());
    }
    Some(line)
}
