//! The report's data. `--json` prints these types as they are.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Rate, Shard, Tally};
use crate::error::Exit;
use crate::git::top_folder;
use crate::text::count;

/// The version of every JSON document that misfire prints.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub guards: Vec<Guard>,
    /// Tests that reach a guard, claim one, or were added or changed.
    pub tests: Vec<Test>,
    #[serde(default)]
    pub claims: Vec<Claim>,
    /// Tests outside `tests` that failed with nothing reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_failures: Vec<Test>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default)]
    pub runs: u32,
    #[serde(default)]
    pub strict: bool,
    /// Only the verdict of `change` decides the exit code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gate_on_change: bool,
    /// The change has no tests, and no existing test notices that it is reverted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untested: bool,
    /// The workspace root, relative to the top of its repository, if the two differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// `HEAD`, if there is a repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The merge base of `--base` and `HEAD`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// In a shard: a digest of the names of all shards' guards, so that `merge` can tell that they
    /// split the same work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<String>,
    /// In a shard: a digest of the uncommitted edits to tracked files, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncommitted: Option<String>,
    /// Why some guards were not judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stopped>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stopped {
    Interrupted,
    Budget,
}

impl Stopped {
    pub fn of(exit: Exit) -> Self {
        match exit {
            Exit::Interrupted => Self::Interrupted,
            _ => Self::Budget,
        }
    }

    /// The reason of each guard that was not judged.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Interrupted => "not judged, because misfire was interrupted",
            Self::Budget => "not judged, because the time budget ran out",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub name: String,
    pub source: GuardSource,
    /// Relative to the workspace root, with `/` between folders.
    pub file: String,
    /// Counts from 1, and includes both ends.
    pub lines: [u32; 2],
    /// [`Report::judge`] sets it from `tests`, unless that list is empty.
    pub verdict: GuardVerdict,
    /// Why the guard is unreached, unbuildable or inconclusive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Other places that are reverted together with this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_sites: Vec<Site>,
    /// A unified diff from the intact code to the reverted code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Set for a knockout in code that the change added and that its tests name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_code: Option<NewCode>,
    /// The order under which a flaky catch became certain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// The tests that ran with this guard reverted.
    pub tests: Vec<RevertedRuns>,
    /// How many other cases of a suite ran and passed.
    #[serde(default, skip_serializing_if = "super::tally::is_zero")]
    pub more_passed: u32,
}

/// New code stays when the change is reverted, so its knockouts judge the tests of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NewCode {
    /// The change also edits existing code, and is pinned only if a test notices that.
    Mixed,
    /// The change edits no existing code, so a test that catches its knockout pins the change.
    Standalone,
}

/// With these options of `misfire run`, the test failed each of `runs` reverted runs, and no intact one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub test: TestId,
    pub options: Vec<String>,
    pub runs: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    pub file: String,
    pub lines: [u32; 2],
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, Default,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GuardSource {
    /// A `guard!`.
    #[default]
    Code,
    /// A `[[guard]]` of `misfire.toml`.
    File,
    /// The whole fix.
    Change,
    Part,
    Knockout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, Default)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum GuardVerdict {
    Pinned,
    Flaky,
    Unpinned,
    #[default]
    Unreached,
    Unbuildable,
    Inconclusive,
}

/// With `-- COMMAND` there is no package or target, and both are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TestId {
    pub name: String,
    #[serde(default)]
    pub package: String,
    #[serde(default)]
    pub target: String,
}

/// One test's runs with one guard reverted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RevertedRuns {
    #[serde(flatten)]
    pub id: TestId,
    #[serde(flatten)]
    pub tally: Tally,
    /// Present when only some runs failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    #[serde(flatten)]
    pub id: TestId,
    pub verdict: TestVerdict,
    /// The change under `--base` added this test.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub added: bool,
    /// The user has marked it as one that should pass without the fix.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub control: bool,
    /// The test function of which it is one case. Those cases get one verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// Its runs with nothing reverted.
    pub intact: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TestVerdict {
    CanFail,
    Flaky,
    CannotFail,
    Broken,
    /// No check of its own failed, but misfire cannot tell that none can.
    Inconclusive,
}

/// A spec's `fails_without`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The spec that makes the claim.
    #[serde(flatten)]
    pub spec: TestId,
    /// The name of the test that was generated for it.
    pub test: String,
    pub guard: String,
    pub verdict: ClaimVerdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ClaimVerdict {
    Holds,
    False,
    Inconclusive,
}

impl Report {
    pub fn new(runs: u32, strict: bool) -> Self {
        Self {
            format: FORMAT,
            runs,
            strict,
            ..Self::default()
        }
    }

    /// Adds a test with its intact runs. If it is added twice, the worse record is kept, because a
    /// test that ever fails with nothing reverted cannot pin a guard.
    pub fn add_test(&mut self, id: TestId, intact: Tally, added: bool) {
        self.tests.push(Test::new(id, intact, added));
    }

    pub fn add_other_failure(&mut self, id: TestId, intact: Tally) {
        self.other_failures.push(Test::new(id, intact, false));
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Records the folder that guards' paths are relative to.
    pub fn set_root(&mut self, root: &Path) {
        let top = top_folder(root);
        let below = top.and_then(|top| root.strip_prefix(top).ok()?.to_str());
        self.root = below.filter(|below| !below.is_empty()).map(str::to_owned);
    }

    /// A guard's path relative to the top of the repository, as code hosts such as GitHub need it.
    pub fn path_from_top(&self, file: &str) -> String {
        let Some(root) = self.root.as_ref().filter(|_| !file.starts_with('/')) else {
            return file.into();
        };
        let mut names: Vec<&str> = Vec::new();
        for name in root.split('/').chain(file.split('/')) {
            match names.last() {
                Some(last) if name == ".." && *last != ".." => drop(names.pop()),
                _ => names.push(name),
            }
        }
        names.join("/")
    }

    pub(super) fn all_tests(&self) -> impl Iterator<Item = &Test> {
        self.tests.iter().chain(&self.other_failures)
    }

    /// A test's index in `tests`, which [`Report::judge`] has sorted.
    pub(super) fn test_index(&self, id: &TestId) -> Option<usize> {
        self.tests.binary_search_by(|test| test.id.cmp(id)).ok()
    }

    /// Whether the test passed every run with nothing reverted. No other test can pin a guard.
    pub(super) fn is_reliable(&self, id: &TestId) -> bool {
        self.test_index(id)
            .is_some_and(|at| self.tests[at].intact.always_passed())
    }

    /// The runs that pinned a guard, if they were not all.
    pub(super) fn few_runs(&self, guard: &Guard) -> Option<u32> {
        let runs = guard.pinning_runs(|id| self.is_reliable(id));
        runs.filter(|&runs| runs < self.runs)
    }

    pub(super) fn is_unjudged(&self, guard: &Guard) -> bool {
        (self.stopped).is_some_and(|why| guard.reason.as_deref() == Some(why.reason()))
    }

    /// Why a test is `inconclusive`.
    pub(super) fn why_test_is_open(&self, test: &Test) -> &'static str {
        let mut runs = self.guards.iter().filter_map(|it| it.runs_of(&test.id));
        match self.stopped {
            _ if !test.added && self.claims.iter().any(|it| it.holds_for(&test.id)) => {
                "its claim holds, but for a guard that was not judged"
            }
            Some(why) if !runs.any(Tally::is_raised_by_new_code) => why.reason(),
            _ => {
                "it fails only where a knockout makes the new code raise an error, and no check of its own fails"
            }
        }
    }

    /// Such as `2 of 3 guards pinned`.
    pub(super) fn pinned_summary(&self) -> String {
        let is_pinned = |guard: &&Guard| guard.verdict == GuardVerdict::Pinned;
        let pinned = self.guards.iter().filter(is_pinned).count();
        format!("{pinned} of {} pinned", count(self.guards.len(), "guard"))
    }
}

/// A document as `--json` prints it.
pub fn to_json(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("it holds only text, numbers and lists") + "\n"
}

impl Guard {
    /// A guard that no test has run yet.
    pub fn new(name: &str, source: GuardSource, file: &str, lines: [u32; 2]) -> Self {
        Self {
            name: name.into(),
            source,
            file: file.into(),
            lines,
            ..Self::default()
        }
    }

    pub(super) fn first_site(&self) -> Site {
        let (file, lines) = (self.file.clone(), self.lines);
        Site { file, lines }
    }

    /// The runs of one test. [`Report::judge`] must have sorted them.
    pub fn runs_of(&self, test: &TestId) -> Option<&Tally> {
        let at = self.tests.binary_search_by(|ran| ran.id.cmp(test)).ok()?;
        Some(&self.tests[at].tally)
    }

    /// The most runs of a reliable test that failed them all.
    pub fn pinning_runs(&self, is_reliable: impl Fn(&TestId) -> bool) -> Option<u32> {
        let tests = self.tests.iter();
        let pins = tests.filter(|it| it.tally.always_failed() && is_reliable(&it.id));
        pins.map(|it| it.tally.runs).max()
    }

    pub fn add_runs(&mut self, id: TestId, tally: Tally) {
        self.tests.push(RevertedRuns {
            id,
            rate: Rate::of(tally.failed, tally.runs),
            tally,
        });
    }

    /// Sets the verdict of a guard for which no test can run.
    pub fn mark_not_run(&mut self, verdict: GuardVerdict, reason: impl Into<String>) {
        self.verdict = verdict;
        self.reason = Some(reason.into());
        self.tests.clear();
        self.more_passed = 0;
    }
}

impl Claim {
    pub(super) fn holds_for(&self, spec: &TestId) -> bool {
        self.spec == *spec && self.verdict == ClaimVerdict::Holds
    }
}

/// Such as `src/lib.rs:41-43`.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lines {
            [first, last] if first == last => write!(f, "{}:{first}", self.file),
            [first, last] => write!(f, "{}:{first}-{last}", self.file),
        }
    }
}

impl Test {
    /// Equal for the tests that are judged as one.
    pub(super) fn unit(&self) -> (&str, &str, &str) {
        let name = self.table.as_ref().unwrap_or(&self.id.name);
        (&self.id.package, &self.id.target, name)
    }

    /// Its verdict is a placeholder until [`Report::judge`] runs.
    pub fn new(id: TestId, intact: Tally, added: bool) -> Self {
        Self {
            id,
            verdict: TestVerdict::CannotFail,
            added,
            control: false,
            table: None,
            intact,
        }
    }
}
