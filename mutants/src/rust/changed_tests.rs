//! Which tests a change added or changed.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::syntax::{ItemKind, Node, Source};

/// A test function, or a name that a macro may have made a test of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedTest {
    /// The inline modules around it, then its name.
    pub path: Vec<String>,
    /// It did not exist before.
    pub added: bool,
    /// It is only a word in a macro call, so there may be no such test.
    pub is_guess: bool,
}

/// The tests of `new` that are new, differ from `old`, or use a helper of this file that differs.
///
/// `known` holds the [`bodies`] of every test before the change: one that was only moved or
/// renamed is no new test. With `all_test_code`, the file as a whole is compiled only for tests.
pub fn changed_tests(old: &Source, new: &Source, all_test_code: bool, known: &HashSet<Vec<&str>>) -> Vec<ChangedTest> {
    let mut before = HashMap::<_, Vec<_>>::new();
    for (path, node) in test_code(old, all_test_code) {
        before.entry(path).or_default().push(old.meaning(&node.range));
    }
    let items = test_code(new, all_test_code);
    let mut changed = Vec::new();
    let mut helpers = BTreeSet::new();
    let mut untouched = Vec::new();
    for (path, node) in &items {
        let earlier = before.get(path).map_or(&[][..], Vec::as_slice);
        if earlier.contains(&new.meaning(&node.range)) {
            untouched.push((path, *node));
        } else if node.attributes.makes_tests {
            if !earlier.is_empty() || !known.contains(&body(new, node)) {
                changed.push(ChangedTest { path: path.clone(), added: earlier.is_empty(), is_guess: false });
            }
        } else if node.kind() == Some(&ItemKind::MacroCall) {
            changed.extend(guesses(new, path, node, earlier));
        } else if !earlier.is_empty() {
            helpers.insert(node.name());
        }
    }
    while let Some(at) = untouched.iter().position(|(_, node)| new.words(&node.range).any(|word| helpers.contains(word))) {
        let (path, node) = untouched.swap_remove(at);
        if node.attributes.makes_tests {
            changed.push(ChangedTest { path: path.clone(), added: false, is_guess: false });
        } else if !node.name().is_empty() {
            helpers.insert(node.name());
        }
    }
    changed
}

/// The names in the entries that a macro call gained, as in `cases! { empty: "", blank: " " }`.
fn guesses(source: &Source, path: &[String], call: &Node, earlier: &[Vec<&str>]) -> Vec<ChangedTest> {
    let tokens = source.meaning(&call.range);
    let likeness = |old: &&Vec<&str>| old.iter().zip(&tokens).take_while(|(a, b)| a == b).count();
    let nearest = earlier.iter().max_by_key(likeness).map_or(&[][..], Vec::as_slice);
    let first_difference = nearest.iter().zip(&tokens).take_while(|(a, b)| a == b).count();
    let is_word = |token: &&&str| token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !token.contains(['"', '\'']);
    let is_new = |word: &str| !earlier.iter().any(|old| old.contains(&word));

    let mut names: BTreeSet<_> = tokens.iter().filter(is_word).filter(|word| is_new(word)).collect();
    // With no new name, an entry was edited: that of the last `fn` before it, or the call's first word.
    let function = tokens[..first_difference].windows(2).rfind(|pair| pair[0] == "fn");
    let first_word = tokens.iter().skip_while(|token| **token != "!").find(is_word);
    let gained_function = tokens.windows(2).any(|pair| pair[0] == "fn" && is_new(pair[1]));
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

/// The tokens of each test's body.
pub fn bodies(source: &Source) -> impl Iterator<Item = Vec<&str>> {
    let tests = test_code(source, false).into_iter().filter(|(_, node)| node.attributes.makes_tests);
    tests.map(|(_, node)| body(source, node))
}

fn body<'a>(source: &'a Source, test: &Node) -> Vec<&'a str> {
    let mut tokens = source.meaning(&test.range);
    tokens.retain(|token| *token != test.name());
    tokens
}

/// The items that only tests compile, each with its path in the file.
fn test_code(source: &Source, all_test_code: bool) -> Vec<(Vec<String>, &Node)> {
    let mut items = Vec::new();
    source.root.walk(&mut |path| {
        let node = path[path.len() - 1];
        let is_module = |node: &Node| matches!(node.kind(), Some(ItemKind::Module { .. }));
        if path.len() == 1 || is_module(node) || node.kind() == Some(&ItemKind::MacroCall) && node.children().any(|inner| inner.kind() != Some(&ItemKind::MacroCall)) {
            return true;
        }
        if all_test_code || path.iter().any(|node| node.attributes.test_only) {
            let modules = path.iter().filter(|node| is_module(node));
            items.push((modules.chain([&node]).map(|node| node.name().to_owned()).collect(), node));
        }
        false
    });
    items
}

/// The lines of `new` on which a doc example starts that `old` does not have.
pub fn changed_examples(old: &str, new: &str) -> Vec<u32> {
    let before: HashSet<_> = examples(old).into_iter().map(|(_, code)| code).collect();
    let changed = examples(new).into_iter().filter(|(_, code)| !before.contains(code));
    changed.map(|(line, _)| line).collect()
}

/// Each fenced example in doc comments that rustdoc runs: its first line, and its code without blanks.
fn examples(text: &str) -> Vec<(u32, String)> {
    let mut examples = Vec::new();
    let mut open: Option<(u32, bool, String)> = None;
    for (line, number) in text.lines().zip(1..) {
        let line = line.trim_start();
        let Some(doc) = line.strip_prefix("///").or(line.strip_prefix("//!")).map(str::trim) else {
            open = None;
            continue;
        };
        match (doc.strip_prefix("```").or(doc.strip_prefix("~~~")), open.take()) {
            (Some(_), Some((start, runs, code))) => examples.extend(runs.then_some((start, code))),
            (Some(tags), None) => {
                let mut tags = tags.trim_start_matches('`').split([',', ' ']).filter(|tag| !tag.is_empty());
                let runs = tags.all(|tag| matches!(tag, "rust" | "should_panic") || tag.starts_with("edition"));
                open = Some((number, runs, String::new()));
            }
            (None, Some((start, runs, mut code))) => {
                code.extend(doc.split_whitespace().filter(|_| !doc.starts_with("//")));
                open = Some((start, runs, code));
            }
            (None, None) => {}
        }
    }
    examples
}
