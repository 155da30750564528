//! What misfire prints when each guard is reverted, byte for byte.

use std::process::Command;

/// Each guard, and the spec that represents it.
pub fn guards() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = include_str!("../../guards.txt").lines();
    rows.filter(|row| !row.starts_with('#')).filter_map(|row| {
        let mut words = row.split_whitespace();
        words.next().zip(words.next())
    })
}

fn report(guard: &str, spec: &str) -> String {
    let output = Command::new(std::env::current_exe().unwrap())
        .args([spec, "--exact", "--nocapture"])
        .env("MISFIRE_REVERT", guard)
        .env("INSTA_UPDATE", "no")
        .env("RUST_BACKTRACE", "0")
        // `misfire prove` must not count the guards that the child reaches for this test.
        .env_remove("MISFIRE_TRACE")
        .output()
        .unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success(), "{spec} passed without {guard}");
    let start = stderr.find(&format!("{spec} failed: "));
    let report = &stderr[start.unwrap_or_else(|| panic!("no report in:\n{stderr}"))..];
    // The names of frames depend on the compiler.
    match report
        .find("  where it hangs:")
        .zip(report.find("  run it again:"))
    {
        Some((stacks, next)) => [&report[..stacks], &report[next..]].concat(),
        None => report.to_owned(),
    }
}

fn assert_report(name: &str, guard: &str, spec: &str) {
    insta::with_settings!({ omit_expression => true }, {
        insta::assert_snapshot!(name, report(guard, spec));
    });
}

fn assert_reports_of(case: &str) {
    let guards: Vec<_> = guards()
        .filter(|(_, spec)| spec.starts_with(case))
        .collect();
    assert!(!guards.is_empty(), "guards.txt has no spec in {case}");
    for (guard, spec) in guards {
        assert_report(guard, guard, spec);
    }
}

#[misfire::test(needs_rest)]
fn last_words() {
    assert_reports_of("last_words::");
}

#[misfire::test(needs_rest)]
fn shutdown() {
    assert_reports_of("shutdown::");
}

#[misfire::test(needs_rest)]
fn watchdog() {
    assert_reports_of("watchdog::");
}

#[misfire::test(needs_rest)]
fn session() {
    assert_reports_of("session::");
}

#[misfire::test(needs_rest)]
fn indexer() {
    assert_reports_of("indexer::");
}

#[misfire::test(needs_rest)]
fn explore_finds_the_lost_line() {
    let spec = "last_words::search_every_order_keeps_last_words";
    assert_report("explored-lost-line", "drain-before-reap", spec);
}

#[misfire::test(needs_rest)]
fn explore_finds_the_leak() {
    let spec = "session::search_no_order_leaks_the_provider";
    assert_report("explored-leak", "reject-open-after-shutdown", spec);
}
