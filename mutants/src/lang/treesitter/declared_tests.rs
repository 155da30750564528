//! The tests that a file declares, and which of a runner's tests belong to each.

use itertools::Itertools;

use super::tree::{Grammar, Node, Source};
use crate::lang::{DeclaredTest, TestName, control_marks, is_one_of, words_in};
use crate::text::matches_wildcards;

/// A test function, or a call such as `it("title", …)`.
struct Declaration<'a> {
    node: &'a Node,
    /// Its name or title. `*` stands for a part that is filled in at run time.
    title: String,
    /// Those of the classes or groups around it, outermost first.
    groups: Vec<String>,
    /// It is declared in a loop, or in a group that is.
    is_repeated: bool,
}

/// What the change did to each of `tests` that `new` declares. `stem` is the file's name.
pub fn find<'a>(
    old: &Source,
    new: &Source,
    stem: &str,
    tests: &[&'a TestName],
) -> Vec<(&'a TestName, DeclaredTest)> {
    let (before, after) = (declarations(old), declarations(new));
    let best = |test: &'a TestName| {
        let scored = after.iter().enumerate();
        let scored = scored.filter_map(|(at, it)| Some((it.score(new.grammar, test, stem)?, at)));
        scored.max().map(|(score, at)| (at, (score, test)))
    };
    let marks = control_marks(&new.text);
    let mut found = Vec::new();
    for (at, cases) in tests.iter().copied().filter_map(best).into_group_map() {
        let declaration = &after[at];
        let is_same = |it: &&Declaration| {
            (&it.title, &it.groups) == (&declaration.title, &declaration.groups)
        };
        let versions = before.iter().filter(is_same).collect_vec();
        // Another file may have a test of the same name.
        let cases = cases
            .into_iter()
            .max_set_by_key(|(score, _)| (score.0, score.1));
        let first_line = new.line_of(declaration.node.range.start);
        let body = declaration.node.all().find(|it| it.field == "body");
        let header = first_line..=new.line_of(body.unwrap_or(declaration.node).range.start);
        let is_case = |(_, test): &(_, &TestName)| !test.name.ends_with(&declaration.title);
        // Such as a test in a helper that is called for each of several settings.
        let has_several = cases.len() > 1 && after.iter().filter(is_same).count() == 1;
        let is_table = declaration.is_repeated || has_several || cases.iter().any(is_case);
        let declared = DeclaredTest {
            is_added: versions.is_empty(),
            is_edited: versions
                .iter()
                .all(|it| it.node.hash != declaration.node.hash),
            is_control: marks.iter().any(|line| header.contains(line)),
            table: is_table.then(|| {
                declaration
                    .groups
                    .iter()
                    .chain([&declaration.title])
                    .join(" ")
            }),
        };
        found.extend(cases.into_iter().map(|(_, test)| (test, declared.clone())));
    }
    found
}

impl Declaration<'_> {
    /// `None` if `test` is not this one. Otherwise, higher is more certain.
    fn score(&self, grammar: Grammar, test: &TestName, stem: &str) -> Option<(bool, usize, usize)> {
        let full = format!("{} {}", test.group, test.name);
        let is_in_file = test.group.contains(stem);
        let groups = self
            .groups
            .iter()
            .filter(|it| matches_wildcards(&format!("*{it}*"), &full))
            .count();
        let is_named = match grammar {
            Grammar::Go => test.name.split('/').next() == Some(&self.title),
            Grammar::Python => {
                let function = test.name.split(['[', '(', ' ']).next()?;
                words_in(function).last() == Some(&self.title)
            }
            // Some runners put the titles of the groups first.
            _ => {
                let is_vague = self.title.trim_matches(['*', ' ']).is_empty();
                (matches_wildcards(&self.title, &test.name)
                    || matches_wildcards(&format!("* {}", self.title), &test.name))
                    && (!is_vague || groups == self.groups.len() && (is_in_file || groups > 0))
            }
        };
        is_named.then_some((is_in_file, groups, self.title.len()))
    }
}

fn declarations(source: &Source) -> Vec<Declaration<'_>> {
    let mut found = Vec::new();
    let mut pending = vec![(source.top(), Vec::new(), false)];
    while let Some((node, mut groups, mut is_repeated)) = pending.pop() {
        match title(source, node) {
            Some((title, true)) => groups.push(title),
            Some((title, false)) => {
                found.push(Declaration {
                    node,
                    title,
                    groups,
                    is_repeated,
                });
                continue;
            }
            None => {}
        }
        let callee = node.get("function").map_or("", |it| source.of(it));
        is_repeated |= node.is("for_statement for_in_statement")
            || callee.ends_with(".forEach")
            || callee.starts_with("describe.each");
        let inner = node.get("definition").unwrap_or(node).children.iter();
        pending.extend(inner.map(|it| (it, groups.clone(), is_repeated)));
    }
    found
}

/// The title of a test or a group, and whether it is a group.
fn title(source: &Source, node: &Node) -> Option<(String, bool)> {
    if !source.grammar.is_script() {
        let inner = node.get("definition").unwrap_or(node);
        let is_class = inner.kind == "class_definition";
        let name = inner
            .get("name")
            .filter(|_| is_class || inner.is_function())?;
        return Some((source.of(name).into(), is_class));
    }
    let (callee, arguments) = (source.of(node.get("function")?), node.get("arguments")?);
    let words = words_in(callee.split(['(', '`', '<']).next()?).collect_vec();
    let is_group = words
        .iter()
        .any(|it| is_one_of(it, "describe suite context"));
    let is_test = matches!(words[..], ["it" | "test" | "specify", ..]);
    let first = arguments.named().next()?;
    if !is_group && !is_test || arguments.named().count() < 2 {
        return None;
    }
    let is_each = words.iter().any(|it| is_one_of(it, "each for"));
    let part = |it: &Node| match (it.kind, source.of(it)) {
        ("string_fragment", text) if is_each => {
            let word = |it: &str| {
                if it.contains(['%', '$']) {
                    "*".into()
                } else {
                    it.to_owned()
                }
            };
            text.split(' ').map(word).join(" ")
        }
        ("string_fragment", text) => text.into(),
        ("escape_sequence", text @ ("\\'" | "\\\"" | "\\\\" | "\\`")) => text[1..].into(),
        _ => "*".into(),
    };
    let title = match first.is("string template_string") {
        true => first.named().map(part).collect(),
        false => "*".into(),
    };
    Some((title, is_group))
}
