//! Joins the reports of shards into the report of an unsharded run.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{FORMAT, Report, stored_timeline};
use crate::error::{Error, Result};

const HOW_TO_WRITE_SHARDS: &str =
    "pass the files written by `misfire prove --shard K/N --report json=PATH`";

impl Report {
    /// Reads a report that came from `origin`, such as a file's name.
    pub fn from_json(origin: &str, text: &str) -> Result<Self> {
        let not_a_report = |why: &dyn std::fmt::Display| {
            Error::usage(format!("{origin} is not a report of misfire prove: {why}"))
                .help(HOW_TO_WRITE_SHARDS)
        };
        let document: serde_json::Value =
            serde_json::from_str(text).map_err(|error| not_a_report(&error))?;
        match document["format"].as_u64() {
            Some(format) if format == u64::from(FORMAT) => {}
            Some(format) => {
                let cause =
                    format!("{origin} has format {format}, and this misfire reads format {FORMAT}");
                return Err(
                    Error::usage(cause).help("merge with the version of misfire that wrote it")
                );
            }
            None => return Err(not_a_report(&"it has no \"format\" number")),
        }
        if let Some(cause) = document["error"]["cause"].as_str() {
            return Err(Error::could_not_judge(format!(
                "the run that wrote {origin} stopped with an error: {cause}"
            ))
            .help("run that shard again"));
        }
        let mut report: Self = serde_json::from_str(text).map_err(|error| not_a_report(&error))?;
        let tests = report.tests.iter_mut().chain(&mut report.other_failures);
        let reverted = report.guards.iter_mut().flat_map(|guard| &mut guard.tests);
        let intact = tests.map(|test| &mut test.intact);
        for tally in intact.chain(reverted.map(|test| &mut test.tally)) {
            if u64::from(tally.failed) + u64::from(tally.inconclusive) > u64::from(tally.runs) {
                return Err(not_a_report(&"a test has more failures than runs"));
            }
            tally.failure.iter_mut().for_each(stored_timeline::restore);
        }
        let (index, count) = position(&report);
        if !(1..=count).contains(&index) {
            let why = "its shard is not between 1 and the number of shards";
            return Err(not_a_report(&why));
        }
        Ok(report)
    }
}

/// Each report is paired with its file name. An unsharded one counts as shard 1 of 1.
pub fn merge(mut reports: Vec<(String, Report)>) -> Result<Report> {
    check_same_work(&reports)?;
    check_each_shard_once(&reports)?;
    reports.sort_by_key(|(_, report)| position(report));
    let mut reports = reports.into_iter().map(|(_, report)| report);
    let mut whole = reports
        .next()
        .ok_or_else(|| Error::usage("there is no report to merge").help(HOW_TO_WRITE_SHARDS))?;
    for shard in reports {
        whole.untested |= shard.untested;
        whole.stopped = whole.stopped.or(shard.stopped);
        whole.guards.extend(shard.guards);
        whole.tests.extend(shard.tests);
        whole.claims.extend(shard.claims);
        whole.other_failures.extend(shard.other_failures);
        shard.notes.into_iter().for_each(|note| whole.note(note));
    }
    (whole.shard, whole.work, whole.uncommitted) = (None, None, None);
    whole.judge();
    Ok(whole)
}

fn position(report: &Report) -> (u32, u32) {
    report
        .shard
        .map_or((1, 1), |shard| (shard.index, shard.count))
}

fn check_same_work(reports: &[(String, Report)]) -> Result<()> {
    let facts = |report: &Report| {
        let or_none = |value: &Option<String>| value.clone().unwrap_or_else(|| "none".into());
        [
            ("are from different commits", or_none(&report.commit)),
            (
                "were made with different uncommitted changes",
                or_none(&report.uncommitted),
            ),
            ("have different bases", or_none(&report.base)),
            (
                "split the work into different numbers of shards",
                position(report).1.to_string(),
            ),
            ("have different --runs", report.runs.to_string()),
            ("differ in --strict", report.strict.to_string()),
            (
                "differ in --gate-on-change",
                report.gate_on_change.to_string(),
            ),
            (
                "were made for different guards or tests",
                or_none(&report.work),
            ),
        ]
    };
    for ((first, a), (second, b)) in reports.iter().tuple_windows() {
        let mut pairs = facts(a).into_iter().zip(facts(b));
        if let Some(((differ, a), (_, b))) = pairs.find(|(a, b)| a != b) {
            let cause = format!("{first} and {second} {differ} ({a} and {b})");
            return Err(Error::usage(cause).help(
                "run every shard on the same tree, with the same flags except for K in --shard K/N",
            ));
        }
    }
    Ok(())
}

fn check_each_shard_once(reports: &[(String, Report)]) -> Result<()> {
    let (mut origins, mut total) = (BTreeMap::new(), 0);
    for (origin, report) in reports {
        let (index, count) = position(report);
        total = count;
        if let Some(other) = origins.insert(index, origin) {
            return Err(Error::usage(format!(
                "shard {index}/{count} was given twice: in {other} and in {origin}"
            ))
            .help("give each shard's report once"));
        }
    }
    let missing: Vec<_> = (1..=total)
        .filter(|index| !origins.contains_key(index))
        .take(20)
        .map(|index| format!("{index}/{total}"))
        .collect();
    match &missing[..] {
        [] => Ok(()),
        [one] => Err(Error::usage(format!("shard {one} is missing"))
            .help(format!("add the report of `misfire prove --shard {one}`"))),
        many => Err(
            Error::usage(format!("shards {} are missing", many.join(", ")))
                .help("add their reports"),
        ),
    }
}

#[cfg(test)]
mod tests;
