//! Reads the output of `go test -json`, as `go doc cmd/test2json` and `go help buildjson` describe it.
//! A test with subtests is one test.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::events::{Event, EventKind};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Line {
    action: String,
    package: String,
    test: String,
    output: String,
    failed_build: String,
}

pub fn events(stdout: &str, stderr: &str) -> Vec<Event> {
    let mut events = Vec::new();
    // By package and test.
    let mut printed = HashMap::<(String, String), String>::new();
    let mut has_failed_test = HashSet::new();
    // Before Go 1.24, the compiler's errors are on stderr, and a failed build is a line of text.
    let mut build_output = stderr.to_owned();
    for text in stdout.lines() {
        let line = serde_json::from_str(text).unwrap_or_else(|_| failed_build(text));
        let (test, subtest) = line.test.split_once('/').unwrap_or((&line.test, ""));
        let output = printed.entry((line.package.clone(), test.into()));
        let output = output.or_default();
        *output += &line.output;
        let (event, output) = match &*line.action {
            "build-output" => {
                build_output += &line.output;
                continue;
            }
            _ if !subtest.is_empty() => continue,
            "fail" if !line.failed_build.is_empty() => (EventKind::BuildError, &*build_output),
            "fail" if test.is_empty() && has_failed_test.contains(&line.package) => continue,
            "fail" if test.is_empty() => (EventKind::Error, &**output),
            "" | "output" => continue,
            _ if test.is_empty() => (EventKind::Ready, ""),
            "run" | "cont" => (EventKind::Started, ""),
            "pause" => (EventKind::Stopped, ""),
            "pass" => (EventKind::Passed, ""),
            "skip" => (EventKind::Skipped, ""),
            "fail" if output.contains("\npanic: ") => (EventKind::Crashed, &**output),
            "fail" => (EventKind::Failed, &**output),
            _ => continue,
        };
        if matches!(event, EventKind::Failed | EventKind::Crashed) {
            has_failed_test.insert(line.package.clone());
        }
        events.push(Event {
            event,
            name: test.into(),
            id: test.into(),
            message: summary(output).into(),
            output: output.into(),
            file: line.package,
            ..Event::default()
        });
    }
    events
}

fn failed_build(text: &str) -> Line {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["FAIL", package, "[build" | "[setup", "failed]"] => Line {
            action: "fail".into(),
            package: package.into(),
            failed_build: package.into(),
            ..Line::default()
        },
        _ => Line::default(),
    }
}

/// The panic, or else the first line that `go test` did not write itself.
fn summary(output: &str) -> &str {
    const OWN: [&str; 6] = ["=== ", "--- ", "# ", "go: ", "FAIL", "PASS"];
    let mut lines = output.lines().map(str::trim);
    let panic = lines.clone().find(|line| line.starts_with("panic: "));
    let is_own = |line: &str| line.is_empty() || OWN.iter().any(|it| line.starts_with(it));
    let line = panic.or_else(|| lines.find(|line| !is_own(line)));
    line.unwrap_or("it failed")
}
