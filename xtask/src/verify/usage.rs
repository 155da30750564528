//! What a user does with the sample, and the expected results.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::sample::{Sample, TESTS};
use crate::task::{self, Result};

pub fn first_steps(sample: &Sample) -> Result {
    passes(sample.command("cargo").arg("test"), TESTS)?;
    pins(sample.command("cargo").args(["misfire", "prove"]), 2)?;
    task::output(sample.command("misfire").arg("doctor"))?;
    println!("ok: cargo test, cargo misfire prove and misfire doctor");
    Ok(())
}

/// The archive runs with the crate's sources and its target folder both moved away.
pub fn nextest(sample: &Sample) -> Result {
    if task::output(sample.command("cargo").args(["nextest", "--version"])).is_err() {
        println!("skipped: cargo-nextest is not installed");
        return Ok(());
    }
    let (archive, moved) = (sample.outside("specs.tar.zst"), sample.outside("moved"));
    task::output(
        sample
            .command("cargo")
            .args(["nextest", "archive", "--archive-file"])
            .arg(&archive),
    )?;
    fs::rename(sample.dir(), &moved)?;
    let mut passed = 0;
    for partition in ["count:1/2", "count:2/2"] {
        let mut nextest = sample.command("cargo");
        nextest
            .current_dir(&moved)
            .env("NEXTEST_EXPERIMENTAL_LIBTEST_JSON", "1");
        nextest.args([
            "nextest",
            "run",
            "--message-format",
            "libtest-json",
            "--workspace-remap",
            ".",
        ]);
        nextest
            .args(["--partition", partition, "--archive-file"])
            .arg(&archive);
        let events = task::output(&mut nextest)?;
        let events = events.lines().flat_map(serde_json::from_str::<Value>);
        passed += events
            .filter(|event| event["type"] == "test" && event["event"] == "ok")
            .count();
    }
    fs::rename(moved, sample.dir())?;
    if passed != TESTS {
        return Err(format!("nextest's partitions passed {passed} tests of {TESTS}").into());
    }
    println!("ok: a relocated nextest archive, in two partitions");
    Ok(())
}

/// The spec that needs rest is ignored with its reason, and the other spec is proved.
pub fn portable(sample: &Sample) -> Result {
    let cargo = |args: &[&str]| {
        let mut cargo = sample.command("cargo");
        cargo.env("MISFIRE_BACKEND", "portable").args(args);
        cargo
    };
    let stdout = passes(&mut cargo(&["test"]), TESTS / 2)?;
    if !stdout.contains("keeps_last_words ... ignored, needs rest detection") {
        return Err(format!("the spec that needs rest was not ignored:\n{stdout}").into());
    }
    pins(
        &mut cargo(&["misfire", "prove", "--guard", "name-the-status"]),
        1,
    )?;
    println!("ok: the portable back end");
    Ok(())
}

/// Runs a test binary, in which exactly `count` tests must pass. Returns its output.
pub fn passes(command: &mut Command, count: usize) -> Result<String> {
    let stdout = task::output(command)?;
    match stdout.contains(&format!("ok. {count} passed")) {
        true => Ok(stdout),
        false => Err(format!("{command:?} should pass {count} tests:\n{stdout}").into()),
    }
}

/// Runs `prove`, which must pin `count` guards.
pub fn pins(prove: &mut Command, count: usize) -> Result {
    let stdout = task::output(prove.args(["--runs", "2", "--json"]))?;
    let report: Value = serde_json::from_str(&stdout)?;
    let guards = task::items(&report["guards"]);
    match guards.filter(|guard| guard["verdict"] == "pinned").count() == count {
        true => Ok(()),
        false => Err(format!("{prove:?} should pin {count} guards:\n{stdout}").into()),
    }
}
