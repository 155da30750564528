//! The mutation-testing report schema, which Stryker's viewer and dashboard read.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::git::top_folder;
use crate::report::page::Page;
use crate::report::{FailureKind, Guard, GuardVerdict, Report};

pub fn render(report: &Report) -> String {
    let page = Page::of_proof(report);
    let mut by_file = BTreeMap::<String, Vec<_>>::new();
    for (id, guard) in report.guards.iter().enumerate() {
        let file = report.path_from_top(&guard.file);
        by_file.entry(file).or_default().push((id, guard));
    }
    let mut files = json!({});
    for (path, guards) in by_file {
        // The viewer needs every line that it marks, even if the change deleted the file.
        let last_line = guards.iter().map(|(_, guard)| guard.lines[1]).max();
        let blank = || "\n".repeat(last_line.unwrap_or(1).min(1_000_000) as usize);
        let text = source_on_disk(&path).unwrap_or_else(blank);
        let mutants =
            Value::from_iter(guards.into_iter().map(|(id, guard)| {
                mutant(report, id, guard, &page.sections[0].rows[id].why, &text)
            }));
        files[&path] = json!({ "language": language(&path), "mutants": mutants, "source": text });
    }
    let mut test_files = BTreeMap::<String, BTreeMap<_, Vec<_>>>::new();
    for (id, test) in report.tests.iter().enumerate() {
        let file = format!("{}/{}", test.id.package, test.id.target);
        let file = test_files.entry(file.trim_matches('/').into()).or_default();
        let test = json!({ "id": id.to_string(), "name": test.id.name });
        file.entry("tests").or_default().push(test);
    }
    let document = json!({
        "$schema": "http://stryker-mutator.io/report.schema.json",
        "schemaVersion": "2",
        "thresholds": { "high": 100, "low": 100 },
        "framework": { "name": "misfire", "version": env!("CARGO_PKG_VERSION") },
        "files": files,
        "testFiles": test_files,
    });
    format!("{document:#}\n")
}

fn mutant(report: &Report, id: usize, guard: &Guard, why: &str, source: &str) -> Value {
    let ran = guard.tests.iter();
    let ran = Vec::from_iter(ran.filter_map(|it| Some((report.test_index(&it.id)?, &it.tally))));
    let mut killers = ran.clone();
    killers.retain(|(at, tally)| report.tests[*at].intact.always_passed() && tally.always_failed());
    let all_hang = killers.iter().all(|it| it.1.how == Some(FailureKind::Hang));
    let status = match guard.verdict {
        GuardVerdict::Pinned if all_hang => "Timeout",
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
    let last_line = source.lines().nth(last - 1).unwrap_or_default();
    let width = last_line.encode_utf16().count();
    json!({
        "id": id.to_string(),
        "mutatorName": guard.source.to_string(),
        "description": guard.name,
        "location": { "start": { "line": first, "column": 1 }, "end": { "line": last, "column": width + 1 } },
        "status": status,
        "statusReason": format!("{}: {why}\n\n{}", guard.verdict, guard.diff.as_deref().unwrap_or_default()).trim_end(),
        "coveredBy": ran.iter().map(|(at, _)| at.to_string()).collect::<Vec<_>>(),
        "killedBy": killers.iter().map(|(at, _)| at.to_string()).collect::<Vec<_>>(),
        "testsCompleted": ran.len(),
    })
}

/// Reads only inside the current checkout, because a report given to `merge` may name any path.
fn source_on_disk(path: &str) -> Option<String> {
    let cwd = std::env::current_dir().ok()?;
    let read = |start: &Path| {
        let file = start.join(path).canonicalize().ok()?;
        let is_source =
            file.starts_with(start) && file.is_file() && !file.iter().any(|part| part == ".git");
        is_source.then(|| std::fs::read(file).ok())?
    };
    let is_project =
        |it: &&Path| it.join("Cargo.toml").exists() || it.join("misfire.toml").exists();
    let in_project = || cwd.ancestors().filter(is_project).find_map(read);
    let bytes = read(top_folder(&cwd).unwrap_or(&cwd)).or_else(in_project)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn language(path: &str) -> &str {
    match Path::new(path).extension().and_then(|it| it.to_str()) {
        Some("rs") => "rust",
        Some("py") => "python",
        Some("js" | "mjs" | "cjs" | "jsx") => "javascript",
        Some("ts" | "mts" | "cts" | "tsx") => "typescript",
        Some("h") => "c",
        Some("rb") => "ruby",
        other => other.unwrap_or("text"),
    }
}
