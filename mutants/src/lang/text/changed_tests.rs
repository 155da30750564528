//! Which of a runner's tests a change added or edited, judged only by names and indentation.

use super::CodeDiff;
use crate::git::FileChange;
use crate::lang::{DeclaredTest, TestName, bytes_of, control_marks};

/// What the change did to those of `tests` that `file` seems to declare.
pub fn declared_tests<'a>(
    file: &FileChange,
    tests: &[&'a TestName],
) -> Vec<(&'a TestName, DeclaredTest)> {
    let [old, new] = [&file.old, &file.new].map(|side| String::from_utf8_lossy(bytes_of(side)));
    let (edited, marks) = (edited_in(file, tests), control_marks(&new));
    let describe = |test: &'a TestName| {
        let lines = (1..).zip(new.lines());
        let lines = Vec::from_iter(lines.filter(|(_, line)| declares(line, &test.name)));
        let function = test.name.split_once(['[', '(']).map(|it| it.0.trim());
        let declared = DeclaredTest {
            is_added: !old.lines().any(|line| declares(line, &test.name)),
            is_edited: edited.contains(&test),
            is_control: lines.iter().any(|(number, _)| marks.contains(number)),
            table: function.filter(|it| !it.contains(' ')).map(Into::into),
        };
        (!lines.is_empty()).then_some((test, declared))
    };
    tests.iter().copied().filter_map(describe).collect()
}

/// The tests in whose bodies `file` changed code. A test may be listed more than once.
fn edited_in<'a>(file: &FileChange, tests: &[&'a TestName]) -> Vec<&'a TestName> {
    let (Some(old), Some(new)) = (&file.old, &file.new) else {
        return Vec::new();
    };
    let texts = [old, new].map(|version| String::from_utf8_lossy(&version.bytes));
    let [old_lines, lines] = texts.each_ref().map(|text| Vec::from_iter(text.lines()));
    let stem = new.path.file_stem().unwrap_or_default().to_string_lossy();
    let mut edited = Vec::new();
    for hunk in CodeDiff::new(old, new).parts().concat() {
        // Deleted lines were inside a body if they were indented more than its header.
        let deleted = old_lines[hunk.old].iter().find_map(|line| indent(line));
        let deleted = (hunk.new.start, deleted.unwrap_or(0));
        let written = hunk.new.filter_map(|at| Some((at, indent(lines[at])?)));
        for (at, depth) in written.chain([deleted]) {
            let headers = block_headers(&lines[..at], depth);
            let in_header = |name: &str| headers.iter().any(|line| declares(line, name));
            let named = tests.iter().filter(|test| in_header(&test.name));
            // Of tests with the same name, choose those whose class and file match best.
            let score = |test: &TestName| {
                let class = test.group.rsplit(['.', ':', '/']).next();
                (class.is_some_and(in_header), test.group.contains(&*stem))
            };
            let best = named.clone().map(|test| score(test)).max();
            edited.extend(named.filter(|test| Some(score(test)) == best));
        }
    }
    edited
}

/// `None` for a blank line.
fn indent(line: &str) -> Option<usize> {
    line.find(|c: char| !c.is_whitespace())
}

/// The first line of each block around a line that follows `before` and is indented by `depth`.
fn block_headers<'a>(before: &[&'a str], mut depth: usize) -> Vec<&'a str> {
    let mut headers = Vec::new();
    for line in before.iter().rev() {
        let is_continuation = line.trim_start().starts_with(['{', ')', '#']);
        if let Some(outer) = indent(line).filter(|outer| *outer < depth && !is_continuation) {
            headers.push(*line);
            depth = outer;
        }
    }
    headers
}

/// Whether `line` declares the test `name`, as an identifier or as a quoted title.
fn declares(line: &str, name: &str) -> bool {
    let identifier = name.split(['[', '(', '/']).next().unwrap_or_default();
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let title = line.split(['"', '\'', '`']).nth(1);
    match title.filter(|title| !title.is_empty()) {
        // Some runners put the titles of the enclosing groups first.
        Some(title) => name == title || name.ends_with(&format!(" {title}")),
        None => !identifier.is_empty() && words.any(|word| word == identifier),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::lang::text::tests::change;

    fn edited(path: &str, old: &str, new: &str, tests: &[(&str, &str)]) -> Vec<String> {
        let tests = Vec::from_iter(tests.iter().map(|&(group, name)| TestName {
            group: group.into(),
            name: name.into(),
        }));
        let edited = edited_in(&change(path, old, new), &Vec::from_iter(&tests));
        let edited = BTreeSet::from_iter(edited).into_iter();
        Vec::from_iter(edited.map(|test| format!("{} {}", test.group, test.name)))
    }

    #[test]
    fn an_edit_belongs_to_the_test_around_it() {
        let old = "class A:\n  def test_x(s):\n    a\nclass B:\n  def test_x(s):\n    b\n  def test_y(s):\n    c\n";
        let tests = [("t.A", "test_x"), ("t.B", "test_x[1]"), ("t.B", "test_y")];
        let longer_b = old.replace("    b\n", "    b\n    more\n");
        assert_eq!(edited("t.py", old, &longer_b, &tests), ["t.B test_x[1]"]);
        let longer_a = old.replace("    a\n", "    a\n    less\n");
        assert_eq!(edited("t.py", &longer_a, old, &tests), ["t.A test_x"]);
        let with_helper = format!("{old}  def helper(s):\n    d\n");
        assert_eq!(edited("t.py", old, &with_helper, &tests), [""; 0]);
    }

    #[test]
    fn a_quoted_title_names_a_test() {
        let old = "describe('pool', () => {\n  it('opens', () => {\n    a\n  })\n  it('shuts', () => {\n    b\n  })\n})\n";
        let tests = [("", "pool opens"), ("", "pool shuts")];
        assert_eq!(
            edited("t.js", old, &old.replace("    b", "    c"), &tests),
            [" pool shuts"]
        );
    }
}
