//! Finds the tests that a change added or edited.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::syntax::{ItemKind, Node, RustFile};
use crate::lang::ChangedTest;

/// The item of test code that holds the byte `at`, if there is one.
pub fn test_item_at(source: &RustFile, is_test_file: bool, at: usize) -> Option<&Node> {
    let mut items = test_items(source, is_test_file)
        .into_iter()
        .map(|(_, node)| node);
    items.find(|node| node.range.contains(&at))
}

/// The tests of `new` that are new, differ from `old`, or use a helper of this file that differs.
///
/// `removed` holds the [`removed_tests`] of all files: a test that was only moved or renamed is not
/// new. With `is_test_file`, the whole file is compiled only for tests.
pub fn find(
    old: &RustFile,
    new: &RustFile,
    is_test_file: bool,
    removed: &HashSet<Vec<&str>>,
) -> Vec<ChangedTest> {
    let mut before = HashMap::<_, Vec<_>>::new();
    for (path, node) in test_items(old, is_test_file) {
        before
            .entry(path)
            .or_default()
            .push(old.code_tokens(&node.range));
    }
    let items = test_items(new, is_test_file);
    let mut changed = Vec::new();
    let mut helpers = BTreeSet::new();
    let mut unchanged = Vec::new();
    for (path, node) in &items {
        let old_versions = before.get(path).map_or(&[][..], Vec::as_slice);
        if old_versions.contains(&new.code_tokens(&node.range)) {
            unchanged.push((path, *node));
        } else if node.attributes.makes_tests {
            if !old_versions.is_empty() || !removed.contains(&tokens_without_name(new, node)) {
                changed.push(ChangedTest {
                    path: path.clone(),
                    added: old_versions.is_empty(),
                    is_guess: false,
                });
            }
        } else if node.kind() == Some(&ItemKind::MacroCall) {
            changed.extend(tests_in_macro_call(new, path, node, old_versions));
        } else if !old_versions.is_empty() {
            helpers.insert(node.name());
        }
    }
    while let Some(at) = unchanged
        .iter()
        .position(|(_, node)| new.words(&node.range).any(|word| helpers.contains(word)))
    {
        let (path, node) = unchanged.swap_remove(at);
        if node.attributes.makes_tests {
            changed.push(ChangedTest {
                path: path.clone(),
                added: false,
                is_guess: false,
            });
        } else if !node.name().is_empty() {
            helpers.insert(node.name());
        }
    }
    changed
}

/// Possible test names in the new entries of a macro call, as in `cases! { empty: "", blank: " "
/// }`.
fn tests_in_macro_call(
    source: &RustFile,
    path: &[String],
    call: &Node,
    old_versions: &[Vec<&str>],
) -> Vec<ChangedTest> {
    let tokens = source.code_tokens(&call.range);
    let common_prefix =
        |old: &&Vec<&str>| old.iter().zip(&tokens).take_while(|(a, b)| a == b).count();
    let nearest = old_versions
        .iter()
        .max_by_key(common_prefix)
        .map_or(&[][..], Vec::as_slice);
    let first_difference = nearest
        .iter()
        .zip(&tokens)
        .take_while(|(a, b)| a == b)
        .count();
    let is_word = |token: &&&str| {
        token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !token.contains(['"', '\''])
    };
    let is_new = |word: &str| !old_versions.iter().any(|old| old.contains(&word));

    let mut names: BTreeSet<_> = tokens
        .iter()
        .filter(is_word)
        .filter(|word| is_new(word))
        .collect();
    // If there is no new name, an entry was edited. Guess the last `fn` before the edit, or else
    // the first word of the call.
    let function = tokens[..first_difference]
        .windows(2)
        .rfind(|pair| pair[0] == "fn");
    let first_word = tokens
        .iter()
        .skip_while(|token| **token != "!")
        .find(is_word);
    let gained_function = tokens
        .windows(2)
        .any(|pair| pair[0] == "fn" && is_new(pair[1]));
    if !gained_function && !nearest.iter().all(|token| tokens.contains(token)) || names.is_empty() {
        names.extend(function.map(|pair| &pair[1]).or(first_word));
    }
    let guess = |name: &&str| ChangedTest {
        path: [&path[..path.len() - 1], &[name.to_string()]].concat(),
        added: is_new(name),
        is_guess: true,
    };
    names.into_iter().map(guess).collect()
}

/// The tokens, without the name, of each test that is in `old` and not in `new`.
pub fn removed_tests<'a>(
    old: &'a RustFile,
    new: &RustFile,
) -> impl Iterator<Item = Vec<&'a str>> + use<'a> {
    let kept: HashSet<_> = test_items(new, false)
        .into_iter()
        .map(|(path, _)| path)
        .collect();
    let tests = test_items(old, false).into_iter();
    let removed =
        tests.filter(move |(path, node)| node.attributes.makes_tests && !kept.contains(path));
    removed.map(|(_, node)| tokens_without_name(old, node))
}

fn tokens_without_name<'a>(source: &'a RustFile, test: &Node) -> Vec<&'a str> {
    let mut tokens = source.code_tokens(&test.range);
    tokens.retain(|token| *token != test.name());
    tokens
}

/// The items that are compiled only for tests, each with its path in the file.
fn test_items(source: &RustFile, is_test_file: bool) -> Vec<(Vec<String>, &Node)> {
    let mut items = Vec::new();
    source.root.walk(&mut |path| {
        let node = path[path.len() - 1];
        let is_module = |node: &Node| matches!(node.kind(), Some(ItemKind::Module { .. }));
        if path.len() == 1
            || is_module(node)
            || node.kind() == Some(&ItemKind::MacroCall)
                && node
                    .children()
                    .any(|inner| inner.kind() != Some(&ItemKind::MacroCall))
        {
            return true;
        }
        if is_test_file || path.iter().any(|node| node.attributes.test_only) {
            let modules = path.iter().filter(|node| is_module(node));
            items.push((
                modules
                    .chain([&node])
                    .map(|node| node.name().to_owned())
                    .collect(),
                node,
            ));
        }
        false
    });
    items
}
