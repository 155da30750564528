//! The mutation-testing report schema, which Stryker's viewer and dashboard read.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::report::page::Page;
use crate::report::{FailureKind, Guard, GuardVerdict, Report};

/// `source` gives the text of a file, given its path from the top of the repository.
pub fn render(report: &Report, source: impl Fn(&str) -> Option<String>) -> String {
    let page = Page::of_proof(report);
    let rows = page
        .sections
        .first()
        .into_iter()
        .flat_map(|section| &section.rows);
    let mut by_file = BTreeMap::<String, Vec<_>>::new();
    for (id, (guard, row)) in report.guards.iter().zip(rows).enumerate() {
        by_file
            .entry(report.path_from_top(&guard.file))
            .or_default()
            .push((id, guard, &row.why));
    }
    let file = |(path, guards): (String, Vec<(usize, &Guard, &String)>)| {
        // The viewer needs every line that it marks, even if the change deleted the file.
        let last_line = guards
            .iter()
            .map(|(_, guard, _)| guard.lines[1])
            .max()
            .unwrap_or(1);
        let text = source(&path).unwrap_or_else(|| "\n".repeat(last_line.min(1_000_000) as usize));
        let mutants = guards
            .iter()
            .map(|(id, guard, why)| mutant(report, *id, guard, why, &text));
        let file = json!({ "language": language(&path), "mutants": mutants.collect::<Vec<_>>(), "source": text });
        (path, file)
    };
    let mut test_files = BTreeMap::<String, Vec<Value>>::new();
    for (id, test) in report.tests.iter().enumerate() {
        let test_file = format!("{}/{}", test.id.package, test.id.target)
            .trim_matches('/')
            .to_owned();
        test_files
            .entry(test_file)
            .or_default()
            .push(json!({ "id": id.to_string(), "name": test.id.name }));
    }
    let test_files = test_files
        .into_iter()
        .map(|(test_file, tests)| (test_file, json!({ "tests": tests })));
    let document = json!({
        "$schema": "http://stryker-mutator.io/report.schema.json",
        "schemaVersion": "2",
        "thresholds": { "high": 100, "low": 100 },
        "framework": { "name": "misfire", "version": env!("CARGO_PKG_VERSION") },
        "files": by_file.into_iter().map(file).collect::<Value>(),
        "testFiles": test_files.collect::<Value>(),
    });
    format!("{document:#}\n")
}

fn mutant(report: &Report, id: usize, guard: &Guard, why: &str, source: &str) -> Value {
    let ran: Vec<_> = guard
        .tests
        .iter()
        .filter_map(|test| Some((report.test_index(&test.id)?, &test.tally)))
        .collect();
    let killers: Vec<_> = ran
        .iter()
        .filter(|(at, tally)| report.tests[*at].intact.always_passed() && tally.always_failed())
        .collect();
    let status = match guard.verdict {
        GuardVerdict::Pinned
            if killers
                .iter()
                .all(|(_, tally)| tally.how == Some(FailureKind::Hang)) =>
        {
            "Timeout"
        }
        GuardVerdict::Pinned => "Killed",
        // A flaky result must not raise the score.
        GuardVerdict::Flaky | GuardVerdict::Unpinned => "Survived",
        GuardVerdict::Unreached => "NoCoverage",
        GuardVerdict::Unbuildable => "CompileError",
        GuardVerdict::Inconclusive => "RuntimeError",
    };
    // The file may have been edited since, and a place outside it would break the viewer.
    let length = source.lines().count().max(1);
    let first = (guard.lines[0] as usize).clamp(1, length);
    let last = (guard.lines[1] as usize).clamp(first, length);
    let width = source
        .lines()
        .nth(last - 1)
        .map_or(0, |line| line.encode_utf16().count());
    json!({
        "id": id.to_string(),
        "mutatorName": guard.source.as_str(),
        "description": guard.name,
        "location": { "start": { "line": first, "column": 1 }, "end": { "line": last, "column": width + 1 } },
        "status": status,
        "statusReason": format!("{}: {why}\n\n{}", guard.verdict.as_str(), guard.diff.as_deref().unwrap_or_default()).trim_end(),
        "coveredBy": ran.iter().map(|(at, _)| at.to_string()).collect::<Vec<_>>(),
        "killedBy": killers.iter().map(|(at, _)| at.to_string()).collect::<Vec<_>>(),
        "testsCompleted": ran.len(),
    })
}

/// Reads only inside the current checkout, because a report given to `merge` may name any path.
pub fn source_on_disk(path: &str) -> Option<String> {
    let cwd = std::env::current_dir().ok()?;
    let top = cwd.ancestors().find(|folder| folder.join(".git").exists());
    let read = |start: &Path| {
        let file = start.join(path).canonicalize().ok()?;
        let is_source =
            file.starts_with(start) && file.is_file() && !file.iter().any(|part| part == ".git");
        is_source.then(|| std::fs::read(file).ok())?
    };
    let project = || {
        cwd.ancestors()
            .filter(|folder| {
                ["Cargo.toml", "misfire.toml"]
                    .iter()
                    .any(|name| folder.join(name).exists())
            })
            .find_map(read)
    };
    let bytes = read(top.unwrap_or(&cwd)).or_else(project)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn language(path: &str) -> &str {
    match Path::new(path)
        .extension()
        .and_then(|extension| extension.to_str())
    {
        Some("rs") => "rust",
        Some("py") => "python",
        Some("js" | "mjs" | "cjs" | "jsx") => "javascript",
        Some("ts" | "mts" | "cts" | "tsx") => "typescript",
        Some("h") => "c",
        Some("rb") => "ruby",
        other => other.unwrap_or("text"),
    }
}
