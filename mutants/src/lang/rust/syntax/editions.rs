//! Parses Rust 2015, which `syn` does not support.

use proc_macro2::{Delimiter, Group, Ident, Punct, Spacing, TokenStream, TokenTree};
use syn::parse::Parse;

use super::tokens::{is_punct, trees_of};
use crate::lang::is_one_of;

/// Parses `stream` as current Rust, or else as Rust 2015. The error is from the first attempt.
pub fn parse<T: Parse>(stream: TokenStream) -> syn::Result<T> {
    let error = match syn::parse2(stream.clone()) {
        Ok(parsed) => return Ok(parsed),
        Err(error) => error,
    };
    // Only the parser knows where `Fn(..)` is a type, and not a bound, a variant or a call.
    for mut stream in [stream.clone(), modernize(stream)] {
        loop {
            let at = match syn::parse2(stream.clone()) {
                Ok(parsed) => return Ok(parsed),
                Err(error) => error.span().byte_range().start,
            };
            let Some(with_dyn) = add_dyn(stream, at) else {
                break;
            };
            stream = with_dyn;
        }
    }
    Err(error)
}

/// Writes `dyn` before the bare `Fn(..)` whose parentheses start at the byte `at`, if there is one.
fn add_dyn(stream: TokenStream, at: usize) -> Option<TokenStream> {
    let mut trees = Vec::from_iter(stream);
    let index = trees
        .iter()
        .position(|it| it.span().byte_range().contains(&at))?;
    let TokenTree::Group(group) = &trees[index] else {
        return None;
    };
    if group.span().byte_range().start < at {
        let mut inner = Group::new(group.delimiter(), add_dyn(group.stream(), at)?);
        inner.set_span(group.span());
        trees[index] = inner.into();
        return Some(trees.into_iter().collect());
    }
    let mut start = index.checked_sub(1)?;
    let is_closure_trait = is_one_of(&trees[start].to_string(), "Fn FnMut FnOnce FnBox");
    while let [before @ .., a, b] = &trees[..start]
        && is_punct(a, ':')
        && is_punct(b, ':')
    {
        let is_module = |it: &TokenTree| is_one_of(&it.to_string(), "std core ops boxed");
        start -= 2 + usize::from(before.last().is_some_and(is_module));
    }
    if !is_closure_trait
        || trees[..start]
            .last()
            .is_some_and(|it| it.to_string() == "dyn")
    {
        return None;
    }
    trees.insert(start, Ident::new("dyn", trees[start].span()).into());
    Some(trees.into_iter().collect())
}

/// Escapes words that became keywords, and names the parameters that traits could leave unnamed.
fn modernize(stream: TokenStream) -> TokenStream {
    let mut trees: Vec<TokenTree> = stream.into_iter().collect();
    let mut expects_parameters = false;
    let mut angle_depth = 0;
    for at in 0..trees.len() {
        let before_word = matches!(trees.get(at + 1), Some(TokenTree::Ident(_)));
        match &trees[at] {
            TokenTree::Ident(word) if word == "fn" => {
                (expects_parameters, angle_depth) = (before_word, 0)
            }
            TokenTree::Ident(word) => {
                let name = word.to_string();
                if matches!(&*name, "async" | "await" | "try") || name == "dyn" && !before_word {
                    trees[at] = Ident::new_raw(&name, word.span()).into();
                }
            }
            TokenTree::Group(group) => {
                let mut inner = modernize(group.stream());
                if expects_parameters
                    && angle_depth == 0
                    && group.delimiter() == Delimiter::Parenthesis
                {
                    expects_parameters = false;
                    inner = name_parameters(&Group::new(Delimiter::None, inner));
                }
                let mut modern = Group::new(group.delimiter(), inner);
                modern.set_span(group.span());
                trees[at] = modern.into();
            }
            _ => angle_depth += angle_bracket_delta(&trees, at),
        }
    }
    trees.into_iter().collect()
}

fn angle_bracket_delta(trees: &[TokenTree], at: usize) -> i32 {
    let is_arrow = trees[..at].last().is_some_and(|tree| is_punct(tree, '-'));
    i32::from(is_punct(&trees[at], '<')) - i32::from(is_punct(&trees[at], '>') && !is_arrow)
}

fn name_parameters(list: &Group) -> TokenStream {
    let trees = trees_of(list);
    let mut named = TokenStream::new();
    let (mut start, mut angle_depth) = (0, 0);
    for at in 0..trees.len() {
        angle_depth += angle_bracket_delta(&trees, at);
        if at + 1 < trees.len() && !(angle_depth == 0 && is_punct(&trees[at], ',')) {
            continue;
        }
        let parameter: TokenStream = trees[start..=at].iter().cloned().collect();
        let text = parameter.to_string();
        if !text.replace("::", "").contains(':')
            && !text.trim_end_matches([',', ' ']).ends_with("self")
        {
            named.extend([
                TokenTree::from(Ident::new("_", trees[start].span())),
                Punct::new(':', Spacing::Alone).into(),
            ]);
        }
        named.extend(parameter);
        start = at + 1;
    }
    named
}
