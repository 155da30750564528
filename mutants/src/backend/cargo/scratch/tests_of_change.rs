//! Selects among the tests that the binaries list, and finds those that the change added or edited.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::builder::Builder;
use crate::backend::cargo::as_test;
use crate::backend::{Test, TestChange};
use crate::cargo::TestCase;
use crate::discover::{DOCTEST_TARGET, FileId, Plan};
use crate::lang::ChangedTest;
use crate::lang::rust::syntax::features_needed;
use crate::options::TestFilter;
use crate::report::Report;

/// Up to this many, a process for each costs little, and shows what each test reaches.
const MAX_TESTS_ALONE: usize = 200;

/// Also adds a note to the plan for each changed test that will not run.
pub fn select(
    builder: &Builder,
    plan: &mut Plan,
    filter: &TestFilter,
    all: Vec<TestCase>,
) -> Vec<(TestCase, Test)> {
    let roots = Vec::from_iter(all.iter().map(|case| builder.original(&case.binary.source)));
    let mut notes = Vec::new();
    for (file, test) in &plan.changed_tests {
        let is_same = |(case, root): (_, &PathBuf)| is_same_test(plan, *file, test, case, root);
        if test.added && !test.is_guess && !all.iter().zip(&roots).any(is_same) {
            let (name, file) = (test.path.join("::"), &plan.files[*file].name);
            notes.push(format!(
                "{name} in {file} is not judged: it is for another platform, feature or target"
            ));
        }
    }

    let mut selected = Vec::new();
    for (case, root) in all.into_iter().zip(&roots) {
        let test = describe(plan, &case, root);
        if !filter.allows(&test.id.name) {
            continue;
        } else if filter.include_ignored || !case.ignored {
            selected.push((case, test));
        } else if test.change.is_some() {
            notes.push(format!(
                "{} is ignored, so it is not judged; --include-ignored runs it",
                case.id.name
            ));
        }
    }
    for doctest in &plan.doctests {
        let is_listed = selected.iter().any(|(_, it)| it.id.name == doctest.name);
        if doctest.is_changed && filter.allows(&doctest.name) && !is_listed {
            notes.push(format!(
                "{} is not judged: it does not build as an ordinary test here",
                doctest.name
            ));
        }
    }
    plan.notes.extend(notes);
    selected
}

/// Lets the old tests of each large binary share processes.
pub fn allow_batches(tests: &mut [(TestCase, Test)]) {
    let is_same_binary =
        |a: &(TestCase, Test), b: &(TestCase, Test)| Arc::ptr_eq(&a.0.binary, &b.0.binary);
    let binaries = tests.chunk_by_mut(is_same_binary);
    for (_, test) in binaries.filter(|it| it.len() > MAX_TESTS_ALONE).flatten() {
        test.is_batched = test.change.is_none() && !test.is_optional;
    }
}

/// The features that would bring in the changed tests that `all` lacks.
pub fn missing_features(
    builder: &Builder,
    plan: &Plan,
    filter: &TestFilter,
    all: &[TestCase],
) -> BTreeSet<String> {
    let roots = Vec::from_iter(all.iter().map(|case| builder.original(&case.binary.source)));
    let mut features = BTreeSet::new();
    for (file, test) in &plan.changed_tests {
        let is_same = |(case, root): (_, &PathBuf)| is_same_test(plan, *file, test, case, root);
        if test.is_guess || all.iter().zip(&roots).any(is_same) {
            continue;
        }
        for membership in &plan.files[*file].memberships {
            let target = &plan.layout.targets[membership.target];
            let package = &plan.layout.members[target.member];
            let name = [&membership.module[..], &test.path].concat().join("::");
            let needed = features_needed(membership.cfgs.iter().chain(&test.cfgs));
            let Some(mut needed) =
                needed.filter(|_| filter.allows(&name) && builder.builds(target))
            else {
                continue;
            };
            needed.extend(target.required_features.iter().cloned());
            needed.retain(|it| package.features.contains(it));
            features.extend(needed.iter().map(|it| builder.feature_name(target, it)));
        }
    }
    features
}

/// Marks the control tests in the report, and the cases that one test function generates.
pub fn mark(builder: &Builder, plan: &Plan, cases: &[TestCase], report: &mut Report) {
    for listed in &mut report.tests {
        let Some(case) = cases.iter().find(|case| case.id == listed.id) else {
            continue;
        };
        let root = builder.original(&case.binary.source);
        let mut changed = plan.changed_tests.iter().filter(|it| !it.1.is_guess);
        if let Some((_, test)) =
            changed.find(|(file, it)| is_same_test(plan, *file, it, case, &root))
        {
            let function = test
                .path
                .last()
                .map_or("", |it| it.trim_start_matches("r#"));
            let words = Vec::from_iter(case.id.name.split("::"));
            let end = words
                .iter()
                .rposition(|it| it.trim_start_matches("r#") == function);
            let end = end.filter(|end| end + 1 < words.len());
            listed.table = end.map(|end| words[..=end].join("::"));
            listed.control = test.is_control;
        }
    }
}

/// `root` is the root file of the test's crate.
fn describe(plan: &Plan, case: &TestCase, root: &Path) -> Test {
    let mut test = as_test(case);
    if case.id.target == DOCTEST_TARGET {
        // An example that fails here may only need something that rustdoc provides.
        test.is_optional = true;
        if let Some(doctest) = plan.doctests.iter().find(|it| it.test == case.id.name) {
            (test.id.name, test.id.target) = (doctest.name.clone(), doctest.target.clone());
            // A new example is documentation, so it need not fail without the fix.
            test.change = doctest.is_changed.then_some(TestChange::Edited);
        }
    } else if case.whole_binary {
        let is_changed = plan.files.iter().any(|it| it.is_test && it.path == root);
        test.change = is_changed.then_some(TestChange::Edited);
    } else {
        let changed = plan.changed_tests.iter();
        let matching =
            changed.filter(|(file, changed)| is_same_test(plan, *file, changed, case, root));
        test.change = matching
            .map(|(_, it)| it.added)
            .max()
            .map(|added| match added {
                true => TestChange::Added,
                false => TestChange::Edited,
            });
    }
    test
}

/// Whether `case` was compiled from `test` in `file`.
fn is_same_test(
    plan: &Plan,
    file: FileId,
    test: &ChangedTest,
    case: &TestCase,
    root: &Path,
) -> bool {
    let file = &plan.files[file];
    let name = without_raw_prefixes(case.id.name.split("::"));
    // A macro or a symlink hides which module the file is.
    if file.memberships.is_empty() {
        let path = without_raw_prefixes(test.path.iter().map(String::as_str));
        let owner = plan.layout.owner(&file.path);
        return !test.is_guess
            && name.ends_with(&path)
            && owner.is_none_or(|it| it.name == case.id.package);
    }
    file.memberships.iter().any(|membership| {
        let module = without_raw_prefixes(membership.module.iter().map(String::as_str));
        let rest = name.strip_prefix(&module[..]);
        plan.layout.targets[membership.target].root == root
            && rest.is_some_and(|rest| test.is_named(rest))
    })
}

fn without_raw_prefixes<'a>(path: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    path.map(|word| word.trim_start_matches("r#")).collect()
}
