//! What the changed test files say about the tests that a runner lists.

use std::collections::BTreeSet;

use super::Plan;
use crate::lang::{DeclaredTest, TestName, text, treesitter};
use crate::report::Report;

impl Plan {
    /// Those of a runner's tests whose bodies the change edited.
    pub fn edited_tests(&self, tests: &[&TestName]) -> BTreeSet<TestName> {
        let edited = self
            .declared(tests)
            .filter(|(_, it)| it.is_edited && !it.is_added);
        edited.map(|(test, _)| test.clone()).collect()
    }

    /// Those of a runner's tests whose names the change added to a test file.
    pub fn newly_named_tests(&self, tests: &[&TestName]) -> BTreeSet<TestName> {
        let added = self.declared(tests).filter(|(_, it)| it.is_added);
        added.map(|(test, _)| test.clone()).collect()
    }

    /// Marks the control tests in the report, and the cases of one test function.
    pub fn mark_declared_tests(&self, report: &mut Report) {
        let names = Vec::from_iter(report.tests.iter().map(|test| {
            let (group, name) = (&test.id.target, &test.id.name);
            let short = name
                .strip_prefix(group)
                .and_then(|it| it.strip_prefix("::"));
            TestName {
                group: group.clone(),
                name: short.unwrap_or(name).into(),
            }
        }));
        for (name, declared) in self.declared(&Vec::from_iter(&names)) {
            let at = names
                .iter()
                .position(|it| it == name)
                .expect("it is one of them");
            report.tests[at].control |= declared.is_control;
            report.tests[at].table = declared.table;
        }
    }

    fn declared<'a>(
        &self,
        tests: &[&'a TestName],
    ) -> impl Iterator<Item = (&'a TestName, DeclaredTest)> {
        self.changed_test_files.iter().flat_map(|file| {
            treesitter::declared_tests(file, tests)
                .unwrap_or_else(|| text::changed_tests::declared_tests(file, tests))
        })
    }
}
