//! Finds the tests that a change added or edited.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::syntax::{ItemKind, Node, RustFile, cfgs_of};
use crate::lang::{ChangedTest, control_marks};

/// The item of test code that holds the byte `at`, if there is one.
pub fn test_item_at(source: &RustFile, is_test_file: bool, at: usize) -> Option<&Node> {
    let mut nodes = test_items(source, is_test_file).into_iter().map(|it| it.1);
    nodes.find(|node| node.range.contains(&at))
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
    let before = test_items(old, is_test_file).into_iter().into_group_map();
    let items = test_items(new, is_test_file);
    let (mut changed, mut unchanged, mut helpers) = (Vec::new(), Vec::new(), BTreeSet::new());
    let marks = control_marks(&new.text);
    let test = |path: &[String], node: &Node, added| {
        let body = node
            .lists
            .first()
            .map_or(node.range.end, |it| it.range.start);
        let header = new.line_of(node.range.start)..=new.line_of(body);
        ChangedTest {
            path: path.into(),
            added,
            is_guess: false,
            is_control: marks.iter().any(|line| header.contains(line)),
            cfgs: cfgs_of(&new.root.nodes_around(&node.range)),
        }
    };
    for (path, node) in &items {
        let old_versions = old.tokens_of(before.get(path).into_iter().flatten().copied());
        if old_versions.contains(&new.code_tokens(&node.range)) {
            unchanged.push((path, *node));
        } else if node.attributes.makes_tests {
            if !old_versions.is_empty() || !removed.contains(&tokens_without_name(new, node)) {
                changed.push(test(path, node, old_versions.is_empty()));
            }
        } else if node.kind() == Some(&ItemKind::MacroCall) {
            changed.extend(tests_in_macro_call(new, path, node, &old_versions));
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
            changed.push(test(path, node, false));
        } else if !node.name().is_empty() {
            helpers.insert(node.name());
        }
    }
    changed
}

/// Possible test names in the new entries of a macro call, as in `cases! { empty: 0, full: 9 }`.
fn tests_in_macro_call(
    source: &RustFile,
    path: &[String],
    call: &Node,
    old_versions: &[Vec<&str>],
) -> Vec<ChangedTest> {
    let tokens = source.code_tokens(&call.range);
    let common_prefix =
        |old: &&Vec<&str>| old.iter().zip(&tokens).take_while(|(a, b)| a == b).count();
    let nearest = old_versions.iter().max_by_key(common_prefix);
    let first_difference = nearest.as_ref().map_or(0, common_prefix);
    let lost_tokens = nearest.is_some_and(|old| old.iter().any(|it| !tokens.contains(it)));
    let is_word = |token: &&&str| {
        token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !token.contains(['"', '\''])
    };
    let is_new = |word: &str| !old_versions.iter().any(|old| old.contains(&word));

    let mut names = BTreeSet::from_iter(tokens.iter().filter(|it| is_word(it) && is_new(it)));
    // If there is no new name, an entry was edited. Guess the last `fn` before the edit, or else
    // the first word of the call.
    let is_fn = |pair: &&[&str]| pair[0] == "fn";
    let function = tokens[..first_difference].windows(2).rfind(is_fn);
    let first_word = tokens.iter().skip_while(|it| **it != "!").find(is_word);
    let gained_function = tokens.windows(2).filter(is_fn).any(|it| is_new(it[1]));
    if !gained_function && lost_tokens || names.is_empty() {
        names.extend(function.map(|pair| &pair[1]).or(first_word));
    }
    let guess = |name: &&str| ChangedTest {
        path: [&path[..path.len() - 1], &[name.to_string()]].concat(),
        added: is_new(name),
        is_guess: true,
        is_control: false,
        cfgs: Vec::new(),
    };
    names.into_iter().map(guess).collect()
}

/// The tokens, without the name, of each test that is in `old` and not in `new`.
pub fn removed_tests<'a>(old: &'a RustFile, new: &RustFile) -> Vec<Vec<&'a str>> {
    let kept: HashSet<_> = test_items(new, false).into_iter().map(|it| it.0).collect();
    let mut tests = test_items(old, false);
    tests.retain(|(path, node)| node.attributes.makes_tests && !kept.contains(path));
    Vec::from_iter(tests.iter().map(|(_, node)| tokens_without_name(old, node)))
}

fn tokens_without_name<'a>(source: &'a RustFile, test: &Node) -> Vec<&'a str> {
    let mut tokens = source.code_tokens(&test.range);
    tokens.retain(|token| *token != test.name());
    tokens
}

/// The items that are compiled only for tests, each with its path in the file.
fn test_items(source: &RustFile, is_test_file: bool) -> Vec<(Vec<String>, &Node)> {
    let mut items = Vec::new();
    let is_macro_call = |node: &Node| node.kind() == Some(&ItemKind::MacroCall);
    source.root.walk(|node, ancestors| {
        let has_items =
            node.is_module() || is_macro_call(node) && !node.children().all(is_macro_call);
        let is_test = |node: &&Node| node.attributes.test_only;
        if !has_items && (is_test_file || is_test(&node) || ancestors.iter().any(is_test)) {
            let path = ancestors.iter().filter(|it| it.is_module()).chain([&node]);
            items.push((path.map(|it| it.name().into()).collect(), node));
        }
        has_items
    });
    items
}
