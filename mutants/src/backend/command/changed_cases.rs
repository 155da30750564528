//! Finds out which of the command's test cases the change added or edited.

use std::collections::{BTreeMap, BTreeSet};

use super::CommandBackend;
use super::framework::{Kind, Selection};
use crate::backend::{CaseResults, TestChange};
use crate::error::Result;
use crate::git::FileChange;
use crate::lang::TestName;
use crate::paths::has_extension;

impl CommandBackend<'_> {
    pub(super) fn find_changed_cases(
        &mut self,
        cases: &[&TestName],
    ) -> Result<BTreeMap<TestName, TestChange>> {
        let added = match self.framework.as_ref().map(|it| it.kind()) {
            None => self.added_to_junit(cases)?,
            // A name is that of a function, and only a changed file can have a new one.
            Some(Kind::Go) => self
                .plan
                .newly_named_tests(&self.in_changed_packages(cases)),
            Some(_) => self.added_to_files(cases)?,
        };
        // With no test code in the change, a new case comes from the fix itself, such as a doctest.
        let new = match self.plan.lacks_tests {
            true => TestChange::Edited,
            false => TestChange::Added,
        };
        let edited = self.plan.edited_tests(cases).into_iter();
        let mut changes = BTreeMap::from_iter(edited.map(|case| (case, TestChange::Edited)));
        changes.extend(added.into_iter().map(|case| (case, new)));
        Ok(changes)
    }

    fn cases_at_base(&mut self, selection: &Selection) -> Result<CaseResults> {
        let edits = self.plan.edits_to_base.clone();
        let run = self.run_edited("Listing the tests of the base", &edits, selection)?;
        Ok(run.and_then(|run| run.cases?.ok()).unwrap_or_default())
    }

    fn added_to_junit(&mut self, cases: &[&TestName]) -> Result<BTreeSet<TestName>> {
        let at_base = self.cases_at_base(&Selection::default())?;
        if at_base.is_empty() {
            // The base has no tests, or this command cannot run them. So only their names can tell.
            return Ok(self.plan.newly_named_tests(cases));
        }
        let is_new = |case: &&TestName| !at_base.contains_key(case);
        Ok(cases.iter().copied().filter(is_new).cloned().collect())
    }

    /// A package's name ends with its folder, unless it is at the top of its module.
    fn in_changed_packages<'a>(&self, cases: &[&'a TestName]) -> Vec<&'a TestName> {
        let root = self.scratch.original_root();
        let package = |file: &FileChange| {
            let folder = root.join(file.path()).parent()?.to_owned();
            let module = folder.ancestors().find(|it| it.join("go.mod").exists())?;
            let text = std::fs::read_to_string(module.join("go.mod")).ok()?;
            let name = text.lines().find_map(|it| it.strip_prefix("module"))?;
            let name = name.split_whitespace().next()?.trim_matches('"');
            let path = format!("{name}/{}", folder.strip_prefix(module).ok()?.display());
            Some(path.trim_end_matches('/').to_owned())
        };
        let packages = Vec::from_iter(self.plan.changed_test_files.iter().filter_map(package));
        let is_changed = |case: &&TestName| {
            packages.contains(&case.group) || case.group == "command-line-arguments"
        };
        cases.iter().copied().filter(is_changed).collect()
    }

    /// Lists the tests of the base without running them, and only in files that may differ.
    fn added_to_files(&mut self, cases: &[&TestName]) -> Result<BTreeSet<TestName>> {
        let framework = self.framework.as_ref().expect("the caller checked");
        let mut by_file = BTreeMap::<String, Vec<&TestName>>::new();
        for case in cases {
            let file = framework.file_of(case).unwrap_or_default();
            by_file.entry(file.into()).or_default().push(case);
        }
        let copy = |path: &std::path::Path| self.scratch.path(path).display().to_string();
        let tests = &self.plan.changed_test_files;
        // A data file or a helper may add cases to any file.
        let has_data = tests.iter().any(|file| {
            !by_file.contains_key(&copy(file.path())) && !has_extension(file.path(), &["snap"])
        });
        let changed = BTreeSet::from_iter(self.plan.files.iter().map(|file| copy(&file.path)));
        by_file.retain(|file, _| !file.is_empty() && (has_data || changed.contains(file)));

        let mut added = BTreeSet::new();
        for file in tests.iter().filter(|it| it.old.is_none() || it.is_rename()) {
            let cases = by_file.remove(&copy(file.path())).unwrap_or_default();
            match file.is_rename() {
                true => added.extend(self.plan.newly_named_tests(&cases)),
                false => added.extend(cases.into_iter().cloned()),
            }
        }
        if by_file.is_empty() {
            return Ok(added);
        }
        let at_base = self.cases_at_base(&Selection {
            files: (!has_data).then(|| by_file.keys().cloned().collect()),
            ids: Some(BTreeSet::new()),
        })?;
        for cases in by_file.into_values() {
            let (old, new): (Vec<&TestName>, Vec<_>) =
                cases.iter().partition(|it| at_base.contains_key(it));
            // The base may have failed to load the file.
            if old.is_empty() {
                added.extend(self.plan.newly_named_tests(&cases));
            } else {
                added.extend(new.into_iter().cloned());
            }
        }
        Ok(added)
    }
}
