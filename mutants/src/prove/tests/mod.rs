//! The rules of the pipeline, tested with a fake backend.

mod control;
mod cost;
mod fake;
mod selection;

use crate::report::Report;

/// `NAME VERDICT` for each guard.
fn guards(report: &Report) -> Vec<String> {
    let line = |guard: &crate::report::Guard| format!("{} {}", guard.name, guard.verdict);
    report.guards.iter().map(line).collect()
}

/// `NAME VERDICT` for each test.
fn tests(report: &Report) -> Vec<String> {
    let line = |test: &crate::report::Test| format!("{} {}", test.id.name, test.verdict);
    report.tests.iter().map(line).collect()
}
