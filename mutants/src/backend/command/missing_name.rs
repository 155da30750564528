//! Recognises a failure that only shows that the revert took a name away. A compiler would have
//! rejected such code, and a test that merely mentions the name fails as a good one does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::lang::treesitter::exports;
use crate::scratch::Edit;

/// In an interpreter's error, the missing name is the next word after one of these.
const BEFORE_NAME: [&str; 15] = [
    "NameError: name '",
    "local variable '",
    " has no attribute '",
    " does not have the attribute '",
    "cannot import name '",
    "No module named '",
    " unexpected keyword argument '",
    " fixture '",
    "Cannot find module '",
    " does not provide an export named '",
    "Named export '",
    "Error: Property `",
    "undefined method ",
    "undefined local variable or method ",
    "uninitialized constant ",
];
/// Or it is the last word before one of these.
const AFTER_NAME: [&str; 5] = [
    " is not defined",
    " is not a function",
    " is not a constructor",
    ": command not found",
    ": not found",
];

/// Python's words for a call that does not fit the function whose name is before them.
const WRONG_ARGUMENTS: [&str; 4] = [
    "() takes ",
    "() missing ",
    "() got multiple values ",
    "() got some positional-only ",
];

/// The changed files in each version. `None` is a file that does not exist.
type Texts = BTreeMap<PathBuf, Option<String>>;

pub struct Versions {
    intact: Texts,
    reverted: Texts,
    base: Texts,
    /// The text of the changed tests.
    tests: String,
    is_whole_change: bool,
}

impl Versions {
    pub fn new(
        root: &Path,
        edits: &[Edit],
        edits_to_base: &[Edit],
        tests: String,
        is_whole_change: bool,
    ) -> Self {
        let key = |edit: &Edit| edit.path().strip_prefix(root).unwrap_or(edit.path()).into();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let intact = Texts::from_iter(edits.iter().chain(edits_to_base).map(|edit| {
            let bytes = std::fs::read(root.join(edit.path())).ok();
            (key(edit), bytes.as_deref().map(text))
        }));
        let with = |edits: &[Edit]| {
            let mut texts = intact.clone();
            texts.extend(edits.iter().map(|edit| match edit {
                Edit::Write(_, bytes) => (key(edit), Some(text(bytes))),
                Edit::Put(version) => (key(edit), Some(text(&version.bytes))),
                Edit::Remove(_) => (key(edit), None),
            }));
            texts
        };
        Self {
            reverted: with(edits),
            base: with(edits_to_base),
            intact,
            tests,
            is_whole_change,
        }
    }

    /// The line of `output` that says that a name is missing, if the revert is why.
    pub fn missing_name<'a>(&self, output: &'a str) -> Option<&'a str> {
        let is_missing = |line: &&str| {
            names_in(line).any(|name| self.lacks(name))
                || self.lacks_signature(line)
                // JavaScript gives no error for a name that a module does not export.
                || uses(line, "undefined").next().is_some() && self.lacks_export()
        };
        let line = output.lines().find(is_missing)?;
        Some(line.strip_prefix("E ").unwrap_or(line).trim())
    }

    fn is_in_tests(&self, name: &str) -> bool {
        uses(&self.tests, name).next().is_some()
    }

    fn lacks(&self, name: &str) -> bool {
        // No test names it, so the old code itself misses it. That is the bug.
        let is_old_bug = self.is_whole_change && !self.is_in_tests(name);
        self.reverted.iter().any(|(path, reverted)| {
            let (intact, base) = (&self.intact[path], &self.base[path]);
            let count = |text: &Option<String>| definitions(path, text.as_deref(), name);
            !(is_old_bug && reverted == base) && count(reverted) < count(intact).max(count(base))
        })
    }

    /// Whether `line` says that a call does not fit a function whose parameters the revert changed.
    fn lacks_signature(&self, line: &str) -> bool {
        let Some((before, _)) = WRONG_ARGUMENTS.iter().find_map(|it| line.split_once(it)) else {
            return false;
        };
        let mut path = before.rsplit(|c| !is_in_name(c));
        let function = path.next().unwrap_or_default();
        let called = match function {
            "__init__" | "__new__" => path.next().unwrap_or_default(),
            _ => function,
        };
        let is_old_bug = self.is_whole_change && !self.is_in_tests(called);
        !is_old_bug
            && self.reverted.iter().any(|(path, reverted)| {
                parameters(reverted, function) != parameters(&self.intact[path], function)
            })
    }

    /// Whether the revert takes away an export that a test names.
    fn lacks_export(&self) -> bool {
        self.reverted.iter().any(|(path, reverted)| {
            let names = |text: &Option<String>| exports(path, text.as_deref().unwrap_or_default());
            let lost = &names(&self.intact[path]) - &names(reverted);
            lost.iter().any(|name| self.is_in_tests(name))
        })
    }
}

/// The text in the brackets of each Python function with this name.
fn parameters<'a>(text: &'a Option<String>, function: &str) -> Vec<&'a str> {
    let (text, start) = (
        text.as_deref().unwrap_or_default(),
        format!("def {function}("),
    );
    let list = |rest: &'a str| {
        let mut depth = 1;
        let is_end = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        };
        rest.split(is_end).next().unwrap_or_default()
    };
    text.split(&start).skip(1).map(list).collect()
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// The words that `line` may say are missing. A module's name or path has several.
fn names_in(line: &str) -> impl Iterator<Item = &str> {
    let after = BEFORE_NAME.iter().filter_map(|text| {
        let rest = line.split_once(text)?.1.trim_start_matches(['\'', '`']);
        let name = rest.split(['\'', '`', ' ']).next()?;
        match name.rsplit_once('/') {
            Some((_, file)) => file.split('.').next(),
            None => name.rsplit(['.', ':']).next(),
        }
    });
    let before = AFTER_NAME.iter().filter_map(|text| {
        let mut words = line.split_once(text)?.0.rsplit(|c| !is_in_name(c));
        words.find(|word| !word.is_empty())
    });
    // pytest's explanation of `assert hasattr(a, "b")`.
    let asked = (line.split_once("False = hasattr(")).and_then(|it| it.1.rsplit('\'').nth(1));
    after
        .chain(before)
        .chain(asked)
        .filter(|name| !name.is_empty())
}

/// For each use of the word `name`, the rest of its line on each side.
fn uses<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let in_line = move |line: &'a str| {
        let found = line.match_indices(name);
        found.map(move |(at, _)| (&line[..at], &line[at + name.len()..]))
    };
    let all = text.lines().flat_map(in_line);
    all.filter(|(before, after)| !before.ends_with(is_in_name) && !after.starts_with(is_in_name))
}

/// A number that is lower if the file defines `name` less often, or not at all.
fn definitions(path: &Path, text: Option<&str>, name: &str) -> usize {
    const KEYWORDS: &str = "def class function function* const let var as enum module async static";
    let Some(text) = text else { return 0 };
    let defines = |(before, after): &(&str, &str)| {
        let (mut words, after) = (before.split_whitespace(), after.trim());
        let is_first = before.trim().is_empty();
        let is_keyword = |word| KEYWORDS.split(' ').any(|keyword| keyword == word);
        words.clone().next_back().is_some_and(is_keyword)
            || words.any(|word| ["import", "export", "module.exports"].contains(&word))
            || after.starts_with(['=', ':']) && !after.starts_with("==")
            || is_first
                && (matches!(after, "" | ",") || after.starts_with('(') && after.ends_with('{'))
    };
    let is_module = path.with_extension("").iter().any(|part| part == name);
    let is_mentioned = uses(text, name).next().is_some();
    uses(text, name).filter(defines).count() + usize::from(is_module) + usize::from(is_mentioned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_missing([base, intact, reverted]: [&str; 3], tests: Option<&str>, error: &str) -> bool {
        let texts = |text: &str| {
            let text = Some(text.to_owned()).filter(|text| text != "no file");
            Texts::from([("src/limit.js".into(), text)])
        };
        let versions = Versions {
            intact: texts(intact),
            reverted: texts(reverted),
            base: texts(base),
            tests: tests.unwrap_or_default().into(),
            is_whole_change: tests.is_some(),
        };
        versions.missing_name(error).is_some()
    }

    #[test]
    fn a_name_that_the_revert_removes_is_missing() {
        for (intact, error) in [
            (
                "def f(): pass",
                "AttributeError: module 'a' has no attribute 'f'",
            ),
            (
                "def g(a, f): pass",
                "TypeError: g() got an unexpected keyword argument 'f'",
            ),
            (
                "export const f = 1",
                "TypeError: (0 , _a.f) is not a function",
            ),
            ("def f(): pass", "E  +  where False = hasattr(<A 'x'>, 'f')"),
            ("", "ModuleNotFoundError: No module named 'src.limit'"),
            ("", "Error: Cannot find module '../limit.js'"),
        ] {
            let old = if intact.is_empty() { "no file" } else { "" };
            assert!(
                is_missing([old, intact, old], Some("f limit"), error),
                "{error}"
            );
        }
    }

    #[test]
    fn a_call_that_fits_only_the_new_signature_is_no_catch() {
        let [old, new] = ["def f(a=(1)): pass", "def f(a=(1), b): pass"];
        let error = "TypeError: f() takes 1 positional argument but 2 were given";
        assert!(is_missing([old, new, old], Some("f(1, 2)"), error));
        // The old code makes the call, or the fix is in the call.
        assert!(!is_missing([old, new, old], Some("g()"), error));
        assert!(!is_missing(
            [old, "def f(a=(1)): g()", old],
            Some("f"),
            error
        ));

        let [old, new] = ["def __init__(self, a): pass", "def __init__(self): pass"];
        let error = "TypeError: Pool.__init__() missing 1 required positional argument: 'a'";
        assert!(is_missing([old, new, old], Some("Pool()"), error));
    }

    #[test]
    fn an_export_that_the_revert_removes_is_missing() {
        let (old, error) = ("const f = 1", "expected undefined to be 1");
        for new in [
            "export const f = 1",
            "export {\n  g as f,\n}",
            "exports.f = 1",
            "module.exports = {\n  a: 1,\n  f,\n}",
        ] {
            assert!(is_missing([old, new, old], Some("f"), error), "{new}");
            assert!(!is_missing([old, new, old], Some("h"), error), "{new}");
            assert!(!is_missing([old, new, old], Some("f"), "2 is not 1"));
        }
        let new = "export const g = () => ({ f: 1 })";
        assert!(!is_missing([old, new, old], Some("f"), error));
    }

    #[test]
    fn each_half_of_a_rename_misses_a_name() {
        let (base, intact) = ("  old() {\nthis.old();", "  new() {\nthis.new();");
        for (half, name) in [
            ("  old() {\nthis.new();", "new"),
            ("  new() {\nthis.old();", "old"),
        ] {
            let error = format!("TypeError: this.{name} is not a function");
            assert!(is_missing([base, intact, half], None, &error), "{name}");
        }
    }

    #[test]
    fn a_name_that_the_old_code_misses_is_a_real_bug() {
        let error = "NameError: name 'os' is not defined";
        assert!(!is_missing(
            ["os.a", "import os\nos.a", "os.a"],
            Some("f()"),
            error
        ));
        assert!(!is_missing(["os.a", "sys.a", "os.a"], Some("f()"), error));
        let unguarded = ["done()", "if (done) done()", "done()"];
        assert!(!is_missing(
            unguarded,
            None,
            "TypeError: done is not a function"
        ));
    }
}
