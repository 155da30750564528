//! Which tests a change added or changed.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::syntax::{ItemKind, Node, RustFile};
use crate::lang::ChangedTest;

/// The item of test code that holds the byte `at`, if there is one.
pub fn test_item_at(source: &RustFile, all_test_code: bool, at: usize) -> Option<&Node> {
    let mut items = test_code(source, all_test_code)
        .into_iter()
        .map(|(_, node)| node);
    items.find(|node| node.range.contains(&at))
}

/// The tests of `new` that are new, differ from `old`, or use a helper of this file that differs.
///
/// `known` holds the tests that [`removed_tests`] from any file: one that was only moved or
/// renamed is no new test. With `all_test_code`, the file as a whole is compiled only for tests.
pub fn find(
    old: &RustFile,
    new: &RustFile,
    all_test_code: bool,
    known: &HashSet<Vec<&str>>,
) -> Vec<ChangedTest> {
    let mut before = HashMap::<_, Vec<_>>::new();
    for (path, node) in test_code(old, all_test_code) {
        before
            .entry(path)
            .or_default()
            .push(old.code_tokens(&node.range));
    }
    let items = test_code(new, all_test_code);
    let mut changed = Vec::new();
    let mut helpers = BTreeSet::new();
    let mut untouched = Vec::new();
    for (path, node) in &items {
        let earlier = before.get(path).map_or(&[][..], Vec::as_slice);
        if earlier.contains(&new.code_tokens(&node.range)) {
            untouched.push((path, *node));
        } else if node.attributes.makes_tests {
            if !earlier.is_empty() || !known.contains(&body(new, node)) {
                changed.push(ChangedTest {
                    path: path.clone(),
                    added: earlier.is_empty(),
                    is_guess: false,
                });
            }
        } else if node.kind() == Some(&ItemKind::MacroCall) {
            changed.extend(guesses(new, path, node, earlier));
        } else if !earlier.is_empty() {
            helpers.insert(node.name());
        }
    }
    while let Some(at) = untouched
        .iter()
        .position(|(_, node)| new.words(&node.range).any(|word| helpers.contains(word)))
    {
        let (path, node) = untouched.swap_remove(at);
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

/// The names in the entries that a macro call gained, as in `cases! { empty: "", blank: " " }`.
fn guesses(
    source: &RustFile,
    path: &[String],
    call: &Node,
    earlier: &[Vec<&str>],
) -> Vec<ChangedTest> {
    let tokens = source.code_tokens(&call.range);
    let likeness = |old: &&Vec<&str>| old.iter().zip(&tokens).take_while(|(a, b)| a == b).count();
    let nearest = earlier
        .iter()
        .max_by_key(likeness)
        .map_or(&[][..], Vec::as_slice);
    let first_difference = nearest
        .iter()
        .zip(&tokens)
        .take_while(|(a, b)| a == b)
        .count();
    let is_word = |token: &&&str| {
        token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !token.contains(['"', '\''])
    };
    let is_new = |word: &str| !earlier.iter().any(|old| old.contains(&word));

    let mut names: BTreeSet<_> = tokens
        .iter()
        .filter(is_word)
        .filter(|word| is_new(word))
        .collect();
    // With no new name, an entry was edited: that of the last `fn` before it, or the call's first word.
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

/// The tokens of each test that `old` has and `new` has not, without its name.
pub fn removed_tests<'a>(
    old: &'a RustFile,
    new: &RustFile,
) -> impl Iterator<Item = Vec<&'a str>> + use<'a> {
    let kept: HashSet<_> = test_code(new, false)
        .into_iter()
        .map(|(path, _)| path)
        .collect();
    let tests = test_code(old, false).into_iter();
    let gone =
        tests.filter(move |(path, node)| node.attributes.makes_tests && !kept.contains(path));
    gone.map(|(_, node)| body(old, node))
}

fn body<'a>(source: &'a RustFile, test: &Node) -> Vec<&'a str> {
    let mut tokens = source.code_tokens(&test.range);
    tokens.retain(|token| *token != test.name());
    tokens
}

/// The items that only tests compile, each with its path in the file.
fn test_code(source: &RustFile, all_test_code: bool) -> Vec<(Vec<String>, &Node)> {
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
        if all_test_code || path.iter().any(|node| node.attributes.test_only) {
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
