//! The attributes of a node that matter to misfire.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;

use super::tokens::{is_punct, trees_of};
use crate::lang::is_one_of;

#[derive(Clone, Debug, Default)]
pub struct Attributes {
    /// The predicate of each `#[cfg(..)]`.
    pub cfgs: Vec<String>,
    /// Compiled only for tests.
    pub test_only: bool,
    /// `#[test]`, or an attribute that makes tests, such as `#[tokio::test]` or `#[rstest]`.
    pub makes_tests: bool,
    /// The value of each `#[path = ".."]`, also under `cfg_attr`.
    pub paths: Vec<String>,
    /// One of `paths` is not under `cfg_attr`.
    pub always_has_path: bool,
}

impl Attributes {
    /// Reads the outer attributes at the start of a node's tokens.
    pub fn leading(stream: TokenStream) -> Self {
        let mut attributes = Self::default();
        let mut trees = stream.into_iter();
        while trees.next().is_some_and(|tree| is_punct(&tree, '#')) {
            match trees.next() {
                Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Bracket => {
                    attributes.read(&trees_of(&group));
                }
                _ => break,
            }
        }
        attributes
    }

    pub fn read_inner(&mut self, attributes: &[syn::Attribute]) {
        for attribute in attributes {
            if matches!(attribute.style, syn::AttrStyle::Inner(_)) {
                self.read(&Vec::from_iter(attribute.meta.to_token_stream()));
            }
        }
    }

    pub fn read(&mut self, attribute: &[TokenTree]) {
        match attribute {
            [TokenTree::Ident(name), TokenTree::Group(group)] if name == "cfg" => {
                self.cfgs.push(group.stream().to_string());
                self.test_only |= needs_test(&trees_of(group));
            }
            [TokenTree::Ident(name), TokenTree::Group(group)] if name == "cfg_attr" => {
                let mut conditional = Self::default();
                for inner in trees_of(group).split(|tree| is_punct(tree, ',')).skip(1) {
                    conditional.read(inner);
                }
                self.makes_tests |= conditional.makes_tests;
                self.paths.extend(conditional.paths);
            }
            [TokenTree::Ident(name), _, TokenTree::Literal(path)] if name == "path" => {
                if let syn::Lit::Str(path) = syn::Lit::new(path.clone()) {
                    self.paths.push(path.value());
                    self.always_has_path = true;
                }
            }
            _ => {
                let path = attribute
                    .iter()
                    .take_while(|tree| matches!(tree, TokenTree::Ident(_)) || is_punct(tree, ':'));
                let name = path.last().map(ToString::to_string).unwrap_or_default();
                let known = "test rstest proptest quickcheck test_case test_matrix bench";
                let makes_tests = name.ends_with("_test") || is_one_of(&name, known);
                self.makes_tests |= makes_tests;
                self.test_only |= makes_tests;
            }
        }
    }
}

/// Whether a `cfg` predicate can hold only in a test build.
fn needs_test(predicate: &[TokenTree]) -> bool {
    match predicate {
        [TokenTree::Ident(name)] => name == "test" || name == "doctest",
        [TokenTree::Ident(name), TokenTree::Group(group)] => {
            let trees = trees_of(group);
            let mut operands = trees
                .split(|tree| is_punct(tree, ','))
                .filter(|operand| !operand.is_empty());
            name == "all" && operands.any(needs_test) || name == "any" && operands.all(needs_test)
        }
        _ => false,
    }
}

/// The cargo features that make all these `cfg` predicates hold. `None` if features cannot, because
/// one asks for another platform.
pub fn features_needed<'a>(cfgs: impl IntoIterator<Item = &'a String>) -> Option<Vec<String>> {
    let each = cfgs
        .into_iter()
        .map(|it| features_for(&Vec::from_iter(it.parse::<TokenStream>().ok()?)));
    Some(each.collect::<Option<Vec<_>>>()?.concat())
}

fn features_for(predicate: &[TokenTree]) -> Option<Vec<String>> {
    match predicate {
        [TokenTree::Ident(name), _, value] => {
            let value = value.to_string().trim_matches('"').to_owned();
            match &*name.to_string() {
                "feature" => Some(vec![value]),
                "target_os" if value != std::env::consts::OS => None,
                "target_arch" if value != std::env::consts::ARCH => None,
                _ => Some(Vec::new()),
            }
        }
        [TokenTree::Ident(name), TokenTree::Group(group)] if name != "not" => {
            let trees = trees_of(group);
            let operands = trees.split(|tree| is_punct(tree, ','));
            let mut operands = operands.filter(|it| !it.is_empty()).map(features_for);
            match name == "all" {
                true => Some(operands.collect::<Option<Vec<_>>>()?.concat()),
                false => operands
                    .find_map(|it| it.filter(|it| !it.is_empty()))
                    .or(Some(Vec::new())),
            }
        }
        [TokenTree::Ident(name)] if name == "windows" => None,
        _ => Some(Vec::new()),
    }
}
