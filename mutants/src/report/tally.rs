//! One run of one test, and the totals of many runs.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FailureKind {
    Assertion,
    Hang,
    Crash,
    Leak,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunResult {
    Passed,
    Failed(FailureKind, Failure),
    /// The run neither passed nor failed. For example, no test ran, or a fixture broke.
    Inconclusive(String),
}

impl RunResult {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(_, failure) => Some(failure),
            _ => None,
        }
    }
}

/// The evidence of one failed run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// What went wrong, in a line or a few.
    pub message: String,
    /// The end of what the test printed. A spec's timeline is part of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The events of the spec or scenario that failed, if it recorded any. The JSON has them only
    /// as a part of `output`, from which [`super::Report::from_json`] restores them.
    #[serde(skip)]
    pub timeline: Vec<Step>,
    /// Every thread was blocked for ever. A hang without this only reached the timeout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deadlock: bool,
    /// The memory cap ended the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub memory_cap: bool,
    /// A knockout of new code made that code raise an error, which any test that calls it would see.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub raised_by_new_code: bool,
    /// A shell command that repeats the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
}

impl Failure {
    /// Where the test panicked, as `FILE:LINE:COLUMN`. It is the last line of the message.
    pub fn place(&self) -> Option<&str> {
        self.message.lines().last()?.strip_prefix("at ")
    }
}

/// One line of a timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Empty for a remark about the timeline itself, such as that events are left out.
    pub actor: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub runs: u32,
    pub failed: u32,
    /// How the first failed run failed.
    pub how: Option<FailureKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Runs that neither passed nor failed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub inconclusive: u32,
    /// Why the first of those runs was inconclusive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Runs that left a process behind, which misfire killed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub leaked: u32,
}

pub(super) fn is_zero(n: &u32) -> bool {
    *n == 0
}

impl Tally {
    pub fn record(&mut self, result: RunResult) {
        self.runs += 1;
        match result {
            RunResult::Passed => {}
            RunResult::Failed(how, failure) => {
                self.failed += 1;
                self.how.get_or_insert(how);
                self.failure.get_or_insert(failure);
            }
            RunResult::Inconclusive(reason) => {
                self.inconclusive += 1;
                self.reason.get_or_insert(reason);
            }
        }
    }

    /// Adds the runs of `later`.
    pub fn add(&mut self, later: Self) {
        self.runs += later.runs;
        self.failed += later.failed;
        self.inconclusive += later.inconclusive;
        self.leaked += later.leaked;
        self.how = self.how.or(later.how);
        self.failure = self.failure.take().or(later.failure);
        self.reason = self.reason.take().or(later.reason);
    }

    pub fn passed(&self) -> u32 {
        self.runs
            .saturating_sub(self.failed)
            .saturating_sub(self.inconclusive)
    }

    pub fn is_raised_by_new_code(&self) -> bool {
        self.failure.iter().any(|it| it.raised_by_new_code)
    }

    pub fn always_passed(&self) -> bool {
        self.runs > 0 && self.passed() == self.runs
    }

    pub fn always_failed(&self) -> bool {
        self.runs > 0 && self.failed == self.runs
    }
}

/// Failed runs out of all runs.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.runs, self.inconclusive) {
            (0, _) => write!(f, "not run"),
            (runs, 0) => write!(f, "{}/{runs}", self.failed),
            (runs, n) => write!(f, "{}/{runs}, {n} inconclusive", self.failed),
        }
    }
}

impl FromIterator<RunResult> for Tally {
    fn from_iter<I: IntoIterator<Item = RunResult>>(results: I) -> Self {
        let mut tally = Self::default();
        results.into_iter().for_each(|result| tally.record(result));
        tally
    }
}
