//! Reads the JUnit XML that a test command wrote.

use std::path::{Path, PathBuf};
use std::{fs, io};

use itertools::Itertools;
use roxmltree::{Document, Node, ParsingOptions};

use crate::backend::CaseResults;
use crate::lang::TestName;
use crate::paths::{entries, has_extension};
use crate::report::{Failure, FailureKind, RunResult};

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
    let text = text.replace(
        |c: char| c.is_control() && !"\t\n\r".contains(c),
        "\u{fffd}",
    );
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(text.trim_start(), options)?;
    let is_case = |node: &Node| node.has_tag_name("testcase");
    for node in document.descendants().filter(is_case) {
        let suites = node.ancestors().filter(|it| it.has_tag_name("testsuite"));
        let mut suites: Vec<_> = suites.filter_map(|suite| suite.attribute("name")).collect();
        suites.reverse();
        // Node's runner calls every class "test".
        let class = node
            .attribute("classname")
            .filter(|class| !["", "test"].contains(class));
        let case = TestName {
            group: class.map_or_else(|| suites.join(" "), str::to_owned),
            name: node.attribute("name").unwrap_or_default().to_owned(),
        };
        // Tests that share a name count as one, which fails if any of them does.
        let weight = |result: &RunResult| match result {
            RunResult::Inconclusive(_) => 0,
            RunResult::Passed => 1,
            RunResult::Failed(..) => 2,
        };
        let result = result_of(node);
        if results.get(&case).map(weight) < Some(weight(&result)) {
            results.insert(case, result);
        }
    }
    Ok(())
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
    let failure = Failure {
        message: message.chars().take(500).collect(),
        output: body.chars().take(8000).collect(),
        ..Failure::default()
    };
    RunResult::Failed(FailureKind::Assertion, failure)
}

#[cfg(test)]
mod tests {
    use super::*;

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
