//! The content of a report for people, from `prove` or the gauntlet. Each format renders it.
//!
//! The strings are not escaped. Each format must escape them.

pub use super::Step;
use itertools::{Itertools, chain};

use super::{
    Claim, ClaimVerdict, Guard, GuardVerdict, Report, Site, Tally, Test, TestId, TestVerdict,
};
use crate::error::Exit;
use crate::text::count;

#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Such as `misfire prove`.
    pub title: String,
    pub status: Status,
    /// The result in a sentence. It contains none of the user's text.
    pub headline: String,
    /// What was judged, as label and value.
    pub facts: Vec<(&'static str, String)>,
    pub sections: Vec<Section>,
    pub matrix: Option<Matrix>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    /// What each row is, such as `guard`.
    pub noun: &'static str,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub name: String,
    /// A guard's source, or a test's package and target.
    pub kind: String,
    pub verdict: String,
    pub status: Status,
    pub why: String,
    /// Relative to the top of the repository.
    pub sites: Vec<Site>,
    pub diff: Option<String>,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It makes the exit code 1.
    Finding,
    /// It makes the exit code 3.
    CouldNotJudge,
    /// A warning. It does not change the exit code.
    Notice,
    #[default]
    Success,
}

/// One failed run.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub title: String,
    pub message: String,
    pub output: String,
    pub timeline: Vec<Step>,
    pub rerun: Option<String>,
}

/// Which test failed under which guard. Its rows are those of the first section.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub tests: Vec<String>,
    /// The first row is the intact code. `None` is a test that did not run.
    pub cells: Vec<Vec<Option<Tally>>>,
    pub tests_left_out: usize,
}

/// A wider table is not readable.
const MAX_COLUMNS: usize = 100;

/// How many failures to show for one guard. Failures that have a timeline are always shown.
const MAX_FAILURES: usize = 5;

impl Page {
    /// The rows of all sections with their nouns, the worst first.
    pub fn rows_by_status(&self) -> impl Iterator<Item = (&'static str, &Row)> {
        let sections = self.sections.iter();
        let rows = sections.flat_map(|it| it.rows.iter().map(|row| (it.noun, row)));
        rows.sorted_by_key(|(_, row)| row.status)
    }

    pub fn of_proof(report: &Report) -> Page {
        let pinned = report.pinned_summary();
        let (status, headline) = match report.exit() {
            Exit::Success => (Status::Success, format!("No findings: {pinned}.")),
            Exit::Finding => (
                Status::Finding,
                format!("{}: {pinned}.", count(report.finding_count(), "finding")),
            ),
            _ => match report.why_not_judged() {
                Some(why) => (Status::CouldNotJudge, format!("Could not judge: {why}.")),
                None => (Status::CouldNotJudge, "There was nothing to judge.".into()),
            },
        };
        let short = |commit: &String| format!("{commit:.12}");
        let facts = [
            ("commit", report.commit.as_ref().map(short)),
            ("base", report.base.as_ref().map(short)),
            ("runs", Some(report.runs.to_string())),
            ("shard", report.shard.map(|shard| shard.to_string())),
        ];
        let guards = report.guards.iter().map(|guard| guard_row(report, guard));
        let tests = report
            .all_tests()
            .filter(|test| report.is_worth_listing(test));
        let tests = tests.map(|test| test_row(report, test));
        let claims = report.claims.iter().map(claim_row);
        let section = |noun, rows| Section { noun, rows };
        let mut sections = vec![
            section("guard", guards.collect()),
            section("test", tests.collect()),
            section("claim", claims.collect()),
        ];
        sections.retain(|section| !section.rows.is_empty());
        Page {
            title: "misfire prove".into(),
            status,
            headline,
            facts: facts
                .into_iter()
                .filter_map(|(label, value)| Some((label, value?)))
                .collect(),
            sections,
            matrix: matrix(report),
            notes: report.notes.clone(),
        }
    }
}

fn guard_row(report: &Report, guard: &Guard) -> Row {
    let mut failed = Vec::from_iter(&guard.tests);
    failed.retain(|test| test.tally.failed > 0 && report.is_reliable(&test.id));
    failed.sort_by_key(|test| test.tally.runs.saturating_sub(test.tally.failed));
    let why = match (&guard.reason, &failed[..]) {
        (Some(reason), _) => reason.clone(),
        (None, []) if guard.tests.is_empty() => "no test runs it".into(),
        (None, []) => format!(
            "nothing fails with it reverted ({} tried)",
            count(guard.tests.len(), "test")
        ),
        (None, [best, others @ ..]) => {
            let mut why = format!("{} {}", best.id.name, describe_failures(&best.tally));
            why.extend(best.rate.map(|rate| format!(": {rate}")));
            if !others.is_empty() {
                why += &format!(", and {}", count(others.len(), "other test"));
            }
            why
        }
    };
    let from_top = |site: &Site| Site {
        file: report.path_from_top(&site.file),
        lines: site.lines,
    };
    Row {
        name: guard.name.clone(),
        kind: guard.source.to_string(),
        verdict: guard.verdict.to_string(),
        status: match guard.verdict {
            GuardVerdict::Pinned => Status::Success,
            _ if report.must_be_pinned(guard.source) => Status::Finding,
            _ => Status::Notice,
        },
        why,
        sites: chain([&guard.first_site()], &guard.other_sites)
            .map(from_top)
            .collect(),
        diff: guard.diff.clone(),
        evidence: failed
            .iter()
            .filter_map(|test| evidence(&test.id, &test.tally))
            .enumerate()
            .filter(|(at, evidence)| *at < MAX_FAILURES || !evidence.timeline.is_empty())
            .map(|(_, evidence)| evidence)
            .collect(),
    }
}

fn test_row(report: &Report, test: &Test) -> Row {
    let is_caught = |guard: &&Guard| guard.runs_of(&test.id).is_some_and(|it| it.failed > 0);
    let caught = report.guards.iter().filter(is_caught);
    let caught = caught.map(|guard| &guard.name).join(", ");
    let why = match test.verdict {
        _ if test.intact.failed > 0 => {
            format!("{} with nothing reverted", describe_failures(&test.intact))
        }
        _ if test.intact.inconclusive > 0 => test.intact.reason.clone().unwrap_or_default(),
        TestVerdict::CannotFail if test.control => {
            "it is a control, and passes without the fix".into()
        }
        TestVerdict::CanFail if caught.is_empty() => "another case of its table fails".into(),
        TestVerdict::CannotFail if test.added => "it does not fail without the fix".into(),
        TestVerdict::CannotFail => "it does not fail with any of the guards reverted".into(),
        TestVerdict::Inconclusive => report.why_test_is_open(test).into(),
        TestVerdict::Flaky => format!("fails only sometimes without {caught}"),
        _ => format!("fails without {caught}"),
    };
    Row {
        name: test.id.name.clone(),
        kind: package_and_target(&test.id),
        verdict: test.verdict.to_string(),
        status: match test.verdict {
            TestVerdict::CanFail => Status::Success,
            TestVerdict::CannotFail if test.control => Status::Success,
            TestVerdict::Broken => Status::CouldNotJudge,
            _ if report.is_finding(test) => Status::Finding,
            _ => Status::Notice,
        },
        why,
        evidence: Vec::from_iter(evidence(&test.id, &test.intact)),
        ..Row::default()
    }
}

fn claim_row(claim: &Claim) -> Row {
    let holds = || format!("{} fails without {}", claim.spec.name, claim.guard);
    Row {
        name: claim.test.clone(),
        kind: package_and_target(&claim.spec),
        verdict: claim.verdict.to_string(),
        status: match claim.verdict {
            ClaimVerdict::Holds => Status::Success,
            _ => Status::Finding,
        },
        why: claim.reason.clone().unwrap_or_else(holds),
        ..Row::default()
    }
}

fn package_and_target(test: &TestId) -> String {
    format!("{} {}", test.package, test.target).trim().into()
}

fn describe_failures(tally: &Tally) -> String {
    let how = match (&tally.failure, tally.how) {
        (Some(failure), _) if failure.memory_cap => " at the memory cap".into(),
        (Some(failure), _) if failure.deadlock => " by deadlock".into(),
        (_, Some(how)) => format!(" by {how}"),
        (_, None) => String::new(),
    };
    let runs = count(tally.runs as usize, "run");
    format!("fails {} of {runs}{how}", tally.failed)
}

fn evidence(test: &TestId, tally: &Tally) -> Option<Evidence> {
    let failure = tally.failure.as_ref()?;
    Some(Evidence {
        title: format!("{} {}", test.name, describe_failures(tally)),
        message: failure.message.clone(),
        output: failure.output.clone(),
        timeline: failure.timeline.clone(),
        rerun: failure.rerun.clone(),
    })
}

fn matrix(report: &Report) -> Option<Matrix> {
    let mut tests: Vec<&Test> = report.tests.iter().collect();
    tests.sort_by_key(|test| (!test.added, test.verdict == TestVerdict::CannotFail));
    tests.truncate(MAX_COLUMNS);
    let intact = tests.iter().map(|test| Some(test.intact.clone())).collect();
    let under =
        |guard: &Guard| Vec::from_iter(tests.iter().map(|it| guard.runs_of(&it.id).cloned()));
    (!tests.is_empty() && !report.guards.is_empty()).then(|| Matrix {
        tests: tests.iter().map(|test| test.id.name.clone()).collect(),
        cells: chain([intact], report.guards.iter().map(under)).collect(),
        tests_left_out: report.tests.len() - tests.len(),
    })
}

impl Row {
    pub fn place(&self) -> Option<String> {
        self.sites.first().map(Site::to_string)
    }
}

impl Evidence {
    /// The timeline as a spec prints it.
    pub fn timeline_text(&self) -> String {
        let widths = self.timeline.iter().map(|step| step.actor.chars().count());
        let width = widths.max().unwrap_or(0).min(60);
        let line = |Step { actor, text }: &Step| format!("{actor:width$}  {text}\n");
        self.timeline.iter().map(line).collect()
    }

    pub fn rerun_hint(&self) -> Option<String> {
        Some(format!("run it again: {}", self.rerun.as_ref()?))
    }
}
