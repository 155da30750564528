//! Which of a runner's tests a change edited, going by names and indentation alone.

use std::collections::BTreeSet;

use super::hunks::Versions;
use crate::command::junit::Case;
use crate::git::FileChange;

/// The cases within whose bodies `file` changed code.
pub fn edited_in<'a>(file: &FileChange, cases: &[&'a Case]) -> BTreeSet<&'a Case> {
    let (Some(old), Some(new)) = (&file.old, &file.new) else {
        return BTreeSet::new();
    };
    let text = String::from_utf8_lossy(&new.bytes);
    let lines: Vec<&str> = text.lines().collect();
    let stem = new.path.file_stem().unwrap_or_default().to_string_lossy();
    let mut edited = BTreeSet::new();
    for hunk in Versions::new(&old.bytes, &new.bytes)
        .parts(&new.path)
        .concat()
    {
        let mut changed: Vec<usize> = hunk.new.clone().collect();
        // Deleted lines were inside a body if they were deeper than the line that heads it.
        let deleted = String::from_utf8_lossy(&old.bytes);
        let deleted = deleted
            .lines()
            .take(hunk.old.end)
            .skip(hunk.old.start)
            .find_map(depth);
        let mut headings = vec![enclosing(&lines[..hunk.new.start], deleted)];
        changed.retain(|&at| lines.get(at).is_some_and(|line| depth(line).is_some()));
        headings.extend(
            changed
                .iter()
                .map(|&at| enclosing(&lines[..at], depth(lines[at]))),
        );
        for headings in headings {
            let named = cases
                .iter()
                .filter(|case| headings.iter().any(|line| names(line, &case.name)));
            // Of namesakes, those whose class and file fit best.
            let fit = |case: &Case| {
                let class = case
                    .group
                    .rsplit(['.', ':', '/'])
                    .next()
                    .unwrap_or_default();
                (
                    headings.iter().any(|line| names(line, class)),
                    case.group.contains(&*stem),
                )
            };
            let best = named.clone().map(|case| fit(case)).max();
            edited.extend(named.filter(|case| Some(fit(case)) == best));
        }
    }
    edited
}

/// The cases that `file` names now, and did not before.
pub fn declared_in<'a>(file: &FileChange, cases: &[&'a Case]) -> Vec<&'a Case> {
    let [old, new] = [&file.old, &file.new].map(|side| {
        side.as_ref()
            .map(|v| String::from_utf8_lossy(&v.bytes))
            .unwrap_or_default()
    });
    let declares = |text: &str, case: &Case| text.lines().any(|line| names(line, &case.name));
    cases
        .iter()
        .copied()
        .filter(|case| declares(&new, case) && !declares(&old, case))
        .collect()
}

fn depth(line: &str) -> Option<usize> {
    line.find(|c: char| !c.is_whitespace())
}

/// The lines that head each block around a line of this depth that follows `before`.
fn enclosing<'a>(before: &[&'a str], inner: Option<usize>) -> Vec<&'a str> {
    let mut inner = inner.unwrap_or(0);
    let mut headings = Vec::new();
    for line in before.iter().rev() {
        let only_continues = line.trim_start().starts_with(['{', ')', '#']);
        if let Some(depth) = depth(line).filter(|depth| *depth < inner && !only_continues) {
            headings.push(*line);
            inner = depth;
        }
    }
    headings
}

/// Whether `line` declares the test `name`: as an identifier, or as a quoted title.
fn names(line: &str, name: &str) -> bool {
    let identifier = name.split(['[', '(', '/']).next().unwrap_or_default();
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let title = line
        .split(['"', '\'', '`'])
        .nth(1)
        .filter(|title| !title.is_empty());
    match title {
        // Some runners put the titles of the enclosing groups first.
        Some(title) => name == title || name.ends_with(&format!(" {title}")),
        None => !identifier.is_empty() && words.any(|word| word == identifier),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::{Mode, Version};

    fn edited(path: &str, old: &str, new: &str, cases: &[(&str, &str)]) -> Vec<String> {
        let version = |text: &str| {
            Some(Version {
                path: path.into(),
                mode: Mode::File,
                bytes: text.into(),
            })
        };
        let cases: Vec<Case> = cases
            .iter()
            .map(|&(group, name)| Case {
                group: group.into(),
                name: name.into(),
            })
            .collect();
        let file = FileChange {
            old: version(old),
            new: version(new),
        };
        let edited = edited_in(&file, &cases.iter().collect::<Vec<_>>());
        edited
            .iter()
            .map(|case| format!("{} {}", case.group, case.name))
            .collect()
    }

    #[test]
    fn an_edit_belongs_to_the_test_around_it() {
        let old = "class A:\n  def test_x(s):\n    a\nclass B:\n  def test_x(s):\n    b\n  def test_y(s):\n    c\n";
        let cases = [("t.A", "test_x"), ("t.B", "test_x[1]"), ("t.B", "test_y")];
        assert_eq!(
            edited(
                "t.py",
                old,
                &old.replace("    b\n", "    b\n    more\n"),
                &cases
            ),
            ["t.B test_x[1]"]
        );
        assert_eq!(
            edited(
                "t.py",
                &old.replace("    a\n", "    a\n    less\n"),
                old,
                &cases
            ),
            ["t.A test_x"]
        );
        assert!(
            edited(
                "t.py",
                old,
                &format!("{old}  def helper(s):\n    d\n"),
                &cases
            )
            .is_empty()
        );
    }

    #[test]
    fn titles_name_tests_too() {
        let old = "describe('pool', () => {\n  it('opens', () => {\n    a\n  })\n  it('shuts', () => {\n    b\n  })\n})\n";
        let cases = [("", "pool opens"), ("", "pool shuts")];
        assert_eq!(
            edited("t.js", old, &old.replace("    b", "    c"), &cases),
            [" pool shuts"]
        );
    }
}
