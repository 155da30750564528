//! The content of a report for people, from `prove` or the gauntlet. Each format renders it.
//!
//! The strings are not escaped. Each format must escape them.

pub use super::Step;
use super::{
    ClaimVerdict, Failure, Guard, GuardVerdict, Report, Site, Tally, Test, TestId, TestVerdict,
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
    pub verdict: &'static str,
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
    pub fn of_proof(report: &Report) -> Page {
        let pinned = report.pinned_summary();
        let (status, headline) = match report.exit() {
            Exit::Success => (Status::Success, format!("No findings: {pinned}.")),
            Exit::Finding => (
                Status::Finding,
                format!("{}: {pinned}.", count(report.finding_count(), "finding")),
            ),
            _ if report.broken_tests().next().is_none() => {
                (Status::CouldNotJudge, "There was nothing to judge.".into())
            }
            _ => (
                Status::CouldNotJudge,
                "Could not judge: a test does not pass, even with nothing reverted.".into(),
            ),
        };
        let short = |commit: &Option<String>| {
            commit
                .as_ref()
                .map(|commit| commit.chars().take(12).collect())
        };
        let facts = [
            ("commit", short(&report.commit)),
            ("base", short(&report.base)),
            ("runs", Some(report.runs.to_string())),
            ("shard", report.shard.map(|shard| shard.to_string())),
        ];
        let tests = report.tests.iter().chain(&report.other_failures);
        let sections = [
            (
                "guard",
                report
                    .guards
                    .iter()
                    .map(|guard| guard_row(report, guard))
                    .collect(),
            ),
            ("test", tests.map(|test| test_row(report, test)).collect()),
            ("claim", claim_rows(report)),
        ];
        Page {
            title: "misfire prove".into(),
            status,
            headline,
            facts: facts
                .into_iter()
                .filter_map(|(label, value)| Some((label, value?)))
                .collect(),
            sections: sections
                .map(|(noun, rows)| Section { noun, rows })
                .into_iter()
                .filter(|s| !s.rows.is_empty())
                .collect(),
            matrix: matrix(report),
            notes: report.notes.clone(),
        }
    }
}

fn guard_row(report: &Report, guard: &Guard) -> Row {
    let mut failed: Vec<_> = guard
        .tests
        .iter()
        .filter(|test| test.tally.failed > 0 && report.is_reliable(&test.id))
        .collect();
    failed.sort_by_key(|test| test.tally.runs.saturating_sub(test.tally.failed));
    let why = match (&guard.reason, &failed[..]) {
        (Some(reason), _) => reason.clone(),
        (None, []) if guard.tests.is_empty() => "no test runs it".into(),
        (None, []) => format!(
            "nothing fails with it reverted ({} tried)",
            count(guard.tests.len(), "test")
        ),
        (None, [best, others @ ..]) => {
            let rate = best
                .rate
                .map(|rate| format!(": {rate}"))
                .unwrap_or_default();
            let others = (!others.is_empty())
                .then(|| format!(", and {}", count(others.len(), "other test")));
            format!(
                "{} {}{rate}{}",
                best.id.name,
                describe_failures(&best.tally),
                others.unwrap_or_default()
            )
        }
    };
    let from_top = |site: &Site| Site {
        file: report.path_from_top(&site.file),
        lines: site.lines,
    };
    Row {
        name: guard.name.clone(),
        kind: guard.source.as_str().into(),
        verdict: guard.verdict.as_str(),
        status: match guard.verdict {
            GuardVerdict::Pinned => Status::Success,
            _ if report.must_be_pinned(guard.source) => Status::Finding,
            _ => Status::Notice,
        },
        why,
        sites: [&guard.first_site()]
            .into_iter()
            .chain(&guard.other_sites)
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
    let caught = report.guards.iter().filter(|guard| {
        let at = guard.tests.binary_search_by(|ran| ran.id.cmp(&test.id));
        at.is_ok_and(|at| guard.tests[at].tally.failed > 0)
    });
    let caught: Vec<&str> = caught.map(|guard| guard.name.as_str()).collect();
    let why = match test.verdict {
        _ if test.intact.failed > 0 => {
            format!("{} with nothing reverted", describe_failures(&test.intact))
        }
        _ if test.intact.inconclusive > 0 => test.intact.reason.clone().unwrap_or_default(),
        TestVerdict::CannotFail if test.added => "it does not fail without the fix".into(),
        TestVerdict::CannotFail => "it does not fail with any of the guards reverted".into(),
        TestVerdict::Flaky => format!("fails only sometimes without {}", caught.join(", ")),
        _ => format!("fails without {}", caught.join(", ")),
    };
    Row {
        name: test.id.name.clone(),
        kind: package_and_target(&test.id),
        verdict: test.verdict.as_str(),
        status: match test.verdict {
            TestVerdict::CanFail => Status::Success,
            TestVerdict::Broken => Status::CouldNotJudge,
            _ if report.is_finding(test) => Status::Finding,
            _ => Status::Notice,
        },
        why,
        evidence: Vec::from_iter(evidence(&test.id, &test.intact)),
        ..Row::default()
    }
}

fn claim_rows(report: &Report) -> Vec<Row> {
    let row = |claim: &super::Claim| {
        let status = match claim.verdict {
            ClaimVerdict::Holds => Status::Success,
            _ => Status::Finding,
        };
        let why = claim
            .reason
            .clone()
            .unwrap_or_else(|| format!("{} fails without {}", claim.spec.name, claim.guard));
        Row {
            name: claim.test.clone(),
            kind: package_and_target(&claim.spec),
            verdict: claim.verdict.as_str(),
            status,
            why,
            ..Row::default()
        }
    };
    report.claims.iter().map(row).collect()
}

fn package_and_target(test: &TestId) -> String {
    format!("{} {}", test.package, test.target).trim().into()
}

fn describe_failures(tally: &Tally) -> String {
    let how = match (&tally.failure, tally.how) {
        (
            Some(Failure {
                memory_cap: true, ..
            }),
            _,
        ) => " at the memory cap".into(),
        (Some(Failure { deadlock: true, .. }), _) => " by deadlock".into(),
        (_, how) => how
            .map(|how| format!(" by {}", how.as_str()))
            .unwrap_or_default(),
    };
    format!(
        "fails {} of {}{how}",
        tally.failed,
        count(tally.runs as usize, "run")
    )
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
    let under = |guard: &Guard| {
        let cell = |test: &&Test| {
            guard
                .tests
                .iter()
                .find(|ran| ran.id == test.id)
                .map(|ran| ran.tally.clone())
        };
        tests.iter().map(cell).collect()
    };
    (!tests.is_empty() && !report.guards.is_empty()).then(|| Matrix {
        tests: tests.iter().map(|test| test.id.name.clone()).collect(),
        cells: [intact]
            .into_iter()
            .chain(report.guards.iter().map(under))
            .collect(),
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
        let width = self
            .timeline
            .iter()
            .map(|step| step.actor.chars().count())
            .max()
            .unwrap_or(0)
            .min(60);
        self.timeline
            .iter()
            .map(|Step { actor, text }| format!("{actor:width$}  {text}\n"))
            .collect()
    }
}
