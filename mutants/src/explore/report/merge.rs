//! Joins the reports of `explore --shard`.

use itertools::Itertools;

use super::{Exploration, Finding, KIND, TestResult};
use crate::error::{Error, Result};
use crate::report::{FORMAT, Rate};

impl Exploration {
    /// `None` if the text is not a report of `explore`.
    pub fn from_json(origin: &str, text: &str) -> Option<Result<Self>> {
        let document: serde_json::Value = serde_json::from_str(text).ok()?;
        let refuse = |why: &dyn std::fmt::Display| {
            Error::usage(format!("cannot read {origin}: {why}"))
                .help("merge with the version of misfire that wrote it")
        };
        (document["kind"] == KIND).then(|| match document["format"] == FORMAT {
            true => serde_json::from_value(document).map_err(|error| refuse(&error)),
            false => Err(refuse(&format!("its format is not {FORMAT}"))),
        })
    }

    /// Each report comes with the name of its file.
    pub fn merge(mut shards: Vec<(String, Self)>) -> Result<Self> {
        shards.sort_by_key(|(_, report)| report.shard.map(|shard| shard.index));
        check(&shards)?;
        let reports = Vec::from_iter(shards.into_iter().map(|(_, report)| report));
        let tests = reports.iter().flat_map(|report| &report.tests);
        let results = tests.unique_by(|test| &test.test).map(|first| {
            let tests = reports.iter().flat_map(|report| &report.tests);
            let parts = Vec::from_iter(tests.filter(|test| test.test == first.test));
            let findings = reports.iter().flat_map(|report| report.findings_of(first));
            (merge_tests(&parts, reports.len()), merge_findings(findings))
        });
        let notes = reports.iter().flat_map(|report| report.notes.clone());
        let (notes, options) = (notes.unique().collect(), reports[0].options.clone());
        Ok(Self::new(results.collect(), notes, None, options))
    }
}

fn check(shards: &[(String, Exploration)]) -> Result<()> {
    let (first_origin, first) = &shards[0];
    let count = |report: &Exploration| report.shard.map_or(1, |shard| shard.count);
    let mut others = shards.iter();
    if let Some((origin, _)) =
        others.find(|(_, it)| it.options != first.options || count(it) != count(first))
    {
        return Err(Error::usage(format!(
            "{origin} and {first_origin} are not shards of one search"
        ))
        .help("give every shard the same command and options, apart from K in --shard K/N"));
    }
    let indexes = shards
        .iter()
        .map(|(_, it)| it.shard.map_or(1, |shard| shard.index));
    if !indexes.clone().eq(1..=count(first)) {
        let (given, count) = (indexes.clone().join(", "), count(first));
        return Err(
            Error::usage(format!("these are the shards {given} of {count}"))
                .help("give the report of every shard, once"),
        );
    }
    Ok(())
}

fn merge_tests(parts: &[&TestResult], shards: usize) -> TestResult {
    let mut all = parts[0].clone();
    for part in &parts[1..] {
        all.runs = all.runs.saturating_add(part.runs);
        all.replays = all.replays.saturating_add(part.replays);
        all.untried = all.untried.saturating_add(part.untried);
        all.undisturbed.runs = all.undisturbed.runs.saturating_add(part.undisturbed.runs);
        all.undisturbed.failed = all
            .undisturbed
            .failed
            .saturating_add(part.undisturbed.failed);
        all.complete &= part.complete;
        all.interrupted |= part.interrupted;
        all.problem = all.problem.or(part.problem.clone());
        part.gaps.iter().for_each(|gap| all.gap(gap.clone()));
        all.notes.extend(part.notes.iter().cloned());
    }
    if parts.len() < shards || !parts.iter().map(|part| &part.work).all_equal() {
        all.gap("the shards recorded different calls, so no shard may have tried some".into());
        all.complete = false;
    }
    all.undisturbed.rate = Rate::of(all.undisturbed.failed, all.undisturbed.runs);
    all.notes = all.notes.into_iter().unique().collect();
    all
}

/// Of those with one cause, it keeps the one with the fewest points.
fn merge_findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Finding> {
    let mut merged = Vec::<Finding>::new();
    for finding in findings.sorted_by_key(|it| (it.fault.is_some(), it.order.len(), it.found_at)) {
        match merged
            .iter_mut()
            .find(|it| it.signature == finding.signature)
        {
            Some(same) => {
                same.merged = same.merged.saturating_add(finding.merged).saturating_add(1)
            }
            None => merged.push(finding.clone()),
        }
    }
    merged
}
