//! Generates an integration test from doc examples: those that the change added or edited, and all
//! those in the files that have mutants.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::TargetId;
use super::{Plan, TargetKind};
use crate::lang::rust::doctests::examples;

/// The name of the generated test target, in every package that needs one.
pub const DOCTEST_TARGET: &str = "misfire_doctests";

pub struct Doctest {
    /// The name of the generated test function.
    pub test: String,
    /// The name that rustdoc gives the example.
    pub name: String,
    /// The library that it documents.
    pub target: String,
    pub is_changed: bool,
}

pub fn add(plan: &mut Plan) {
    let layout = plan.layout.clone();
    let reverts = plan.mutants.iter().flat_map(|mutant| &mutant.reverts);
    let mutated = BTreeSet::from_iter(reverts.map(|id| plan.reverts[*id].file));
    let with_changed_examples = BTreeSet::from_iter(plan.changed_examples.iter().map(|it| it.0));
    let mut by_library = BTreeMap::<TargetId, String>::new();
    for &id in mutated.union(&with_changed_examples) {
        let file = &plan.files[id];
        let membership = file.memberships.iter().find(|it| {
            !it.test_only
                && layout.targets[it.target].kind == TargetKind::Library { doctests: true }
        });
        let Some((membership, syntax)) = membership.zip(file.syntax.as_ref()) else {
            continue;
        };
        for example in examples(syntax) {
            let test = format!("example_{}", plan.doctests.len());
            let is_changed = plan.changed_examples.contains(&(id, example.line));
            let is_wanted = is_changed || mutated.contains(&id);
            let Some(code) = example.as_test(&test).filter(|_| is_wanted) else {
                continue;
            };
            *by_library.entry(membership.target).or_default() += &code;
            let item = [&membership.module[..], &example.item].concat().join("::");
            let space = if item.is_empty() { "" } else { " " };
            plan.doctests.push(Doctest {
                test,
                name: format!("{} - {item}{space}(line {})", file.name, example.line),
                target: layout.targets[membership.target].name.clone(),
                is_changed,
            });
        }
    }
    for (library, tests) in by_library {
        let library = &layout.targets[library];
        let package = &layout.members[library.member].folder;
        let path = package.join(format!("tests/{DOCTEST_TARGET}.rs"));
        let name = library.name.replace('-', "_");
        let text = format!("#[macro_use]\nextern crate {name};\n{tests}");
        let file = plan.add_file(&path, text.as_bytes());
        (plan.files[file].is_test, plan.files[file].is_generated) = (true, true);
    }
}
