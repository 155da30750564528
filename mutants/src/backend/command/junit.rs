//! Reads the JUnit XML that a test command wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use itertools::Itertools;
use roxmltree::{Document, Node, ParsingOptions};

use super::output::{add_case, case_failure};
use crate::backend::CaseResults;
use crate::lang::TestName;
use crate::paths::{entries, has_extension};
use crate::report::{FailureKind, RunResult};

/// Removes the last run's files, so that they are never read as this run's.
pub fn clear(path: &Path) -> io::Result<()> {
    files(path).iter().try_for_each(fs::remove_file)
}

/// Reads a file, or every `.xml` file in a folder. The error says why there is nothing to read.
/// Its text goes through `rewrite` first.
pub fn read(path: &Path, rewrite: impl Fn(&str) -> String) -> Result<CaseResults, String> {
    let files = files(path);
    if files.is_empty() {
        return Err("the command wrote no JUnit XML".into());
    }
    let mut results = CaseResults::new();
    for file in files {
        let bytes =
            fs::read(&file).map_err(|error| format!("its JUnit XML cannot be read: {error}"))?;
        let text = misfire_fixtures::text::decode(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        parse(&rewrite(&text), &mut results)
            .map_err(|error| format!("its JUnit XML is not well formed: {error}"))?;
    }
    Ok(results)
}

fn files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return Vec::from_iter(path.is_file().then(|| path.into()));
    }
    let is_junit = |path: &PathBuf| {
        let text = || String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        has_extension(path, &["xml"]) && text().contains("<testcase")
    };
    entries(path).filter(is_junit).sorted().collect()
}

fn parse(text: &str, results: &mut CaseResults) -> Result<(), roxmltree::Error> {
    // Runners copy colour codes and the like into messages, where XML forbids them.
    let text = without_controls(text);
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(text.trim_start(), options)?;
    let is_case = |node: &Node| node.has_tag_name("testcase");
    let mut uses = BTreeMap::<TestName, u32>::new();
    let mut failed_hooks = Vec::new();
    for node in document.descendants().filter(is_case) {
        let suites = node.ancestors().filter(|it| it.has_tag_name("testsuite"));
        let mut suites: Vec<_> = suites.filter_map(|suite| suite.attribute("name")).collect();
        suites.reverse();
        // Node's runner calls every class "test".
        let class = node
            .attribute("classname")
            .filter(|class| !class.is_empty());
        let is_node = class == Some("test");
        let mut case = TestName {
            group: (class.filter(|_| !is_node)).map_or_else(|| suites.join(" "), str::to_owned),
            name: node.attribute("name").unwrap_or_default().to_owned(),
        };
        let result = result_of(node);
        if let Some(test) = test_of_hook(&case.name) {
            case.name = test.into();
            failed_hooks.push((case, result));
            continue;
        }
        // Other runners repeat a name for each try of one test. Node repeats it for each file.
        let count = uses.entry(case.clone()).or_default();
        *count += 1;
        if is_node && *count > 1 {
            case.name += &format!(" ({count})");
        } else if *count > 1 && is_pytest(node) && result == RunResult::Passed {
            let failure = case_failure("it passed only when it was retried", "");
            add_case(
                results,
                case.clone(),
                RunResult::Failed(FailureKind::Assertion, failure),
            );
        }
        add_case(results, case, result);
    }
    for (case, result) in failed_hooks {
        add_case(results, case, result);
    }
    Ok(())
}

/// Replaces each control character, and each reference to one such as `&#x1B;`.
fn without_controls(text: &str) -> String {
    let is_forbidden = |c: char| c.is_control() && !"\t\n\r".contains(c);
    let mut pieces = text.split("&#");
    let mut cleaned = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (number, rest) = piece.split_once(';').unwrap_or_default();
        let code = match number.strip_prefix('x') {
            Some(digits) => u32::from_str_radix(digits, 16),
            None => number.parse(),
        };
        match code.map(char::from_u32) {
            Ok(c) if c.is_none_or(is_forbidden) => cleaned.extend(["\u{fffd}", rest]),
            _ => cleaned.extend(["&#", piece]),
        }
    }
    cleaned.replace(is_forbidden, "\u{fffd}")
}

/// pytest-rerunfailures writes an entry for each try, and marks none but the last as failed.
fn is_pytest(case: Node) -> bool {
    (case.parent_element()).is_some_and(|suite| suite.attribute("name") == Some("pytest"))
}

/// Mocha reports a test whose hook fails as `"before each" hook: NAME for "TEST"`.
fn test_of_hook(name: &str) -> Option<&str> {
    let (hook, rest) = name.split_once("\" hook")?;
    let test = rest.split_once(" for \"")?.1.strip_suffix('"')?;
    (hook.starts_with("\"before ") || hook.starts_with("\"after ")).then_some(test)
}

fn result_of(case: Node) -> RunResult {
    let child = |names: &[&str]| {
        case.children()
            .find(|node| names.iter().any(|name| node.has_tag_name(*name)))
    };
    if child(&["skipped"]).is_some()
        || matches!(case.attribute("status"), Some("notrun" | "disabled"))
    {
        return RunResult::Inconclusive("it was skipped".into());
    }
    // A failure counts even if the runner retried the test and it passed.
    let Some(failure) = child(&["failure", "error", "flakyFailure", "flakyError"]) else {
        return RunResult::Passed;
    };
    let body = failure.text().unwrap_or_default().trim();
    let message = failure.attribute("message").filter(|it| !it.is_empty());
    let message = message.or(body.lines().next()).unwrap_or("it failed");
    let failure = case_failure(message, body);
    RunResult::Failed(FailureKind::Assertion, failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Failure;

    fn failed(cases: &str) -> Vec<(String, bool)> {
        let mut results = CaseResults::new();
        parse(
            &format!("<testsuite name='pytest'>{cases}</testsuite>"),
            &mut results,
        )
        .unwrap();
        Vec::from_iter(
            results
                .into_iter()
                .map(|(case, it)| (case.name, it.failure().is_some())),
        )
    }

    #[test]
    fn each_runners_dialect_is_read() {
        let mocha = "<testcase classname='c' name='\"before each\" hook for \"a\"'>\
            <failure>&#x1B;[31m &#27; &#x41;</failure></testcase>";
        assert_eq!(failed(mocha), [("a".into(), true)]);
        let node = "<testcase classname='test' name='a'><failure/></testcase><testcase classname='test' name='a'/>";
        assert_eq!(failed(node), [("a".into(), true), ("a (2)".into(), false)]);
        let retried = "<testcase classname='c' name='a'/>".repeat(2);
        assert_eq!(failed(&retried), [("a".into(), true)]);
    }

    #[test]
    fn passes_failures_errors_and_skips_are_read() {
        let xml = "\n<?xml version='1.0'?><testsuites><testsuite name='outer'><testsuite name='inner'>\
            <testcase classname='test' name='passes'><system-out>failure</system-out></testcase>\
            <testcase classname='c' name='fails'><failure message='a &lt; \x1bb'/></testcase>\
            <testcase classname='c' name='errs'><error><![CDATA[boom\nmore]]></error></testcase>\
            <testcase classname='c' name='errs'/>\
            <testcase classname='c' name='skips'><skipped/></testcase></testsuite></testsuite></testsuites>";
        let mut results = CaseResults::new();
        parse(xml, &mut results).unwrap();
        let line = |(case, result): (TestName, RunResult)| match result {
            RunResult::Passed => format!("{} {}", case.group, case.name),
            RunResult::Failed(_, Failure { message: why, .. }) | RunResult::Inconclusive(why) => {
                format!("{}: {why}", case.name)
            }
        };
        assert_eq!(
            results.into_iter().map(line).collect::<Vec<_>>(),
            [
                "errs: boom",
                "fails: a < \u{fffd}b",
                "skips: it was skipped",
                "outer inner passes"
            ]
        );
    }
}
