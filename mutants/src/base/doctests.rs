//! Gives the copy an integration test that holds doc examples: those that a change added or edited,
//! and all those of the files that mutants are in.

use std::collections::{BTreeMap, BTreeSet};

use crate::discover::layout::Kind;
use crate::discover::plan::Plan;
use crate::lang::rust::doctests::examples;

/// The generated test target, in every package that needs one.
pub const TARGET: &str = "misfire_doctests";

pub struct Doctest {
    /// What the generated test is called.
    pub test: String,
    /// What rustdoc calls it.
    pub name: String,
    /// The library that it documents.
    pub target: String,
    pub is_changed: bool,
}

pub fn add(plan: &mut Plan) {
    let layout = plan.layout.clone();
    let cuts = plan.mutants.iter().flat_map(|mutant| &mutant.cuts);
    let mutated: BTreeSet<_> = cuts.map(|cut| plan.cuts[*cut].file).collect();
    let documented = plan
        .changed_examples
        .iter()
        .map(|(file, _)| *file)
        .collect();
    let mut by_library = BTreeMap::<usize, String>::new();
    for &index in mutated.union(&documented) {
        let file = &plan.files[index];
        let mut memberships = file.memberships.iter().filter(|it| !it.test_only);
        let membership =
            memberships.find(|it| layout.targets[it.root].kind == Kind::Library { doctests: true });
        let Some((membership, source)) = membership.zip(file.source.as_ref()) else {
            continue;
        };
        for example in examples(source) {
            let test = format!("example_{}", plan.doctests.len());
            let is_changed = plan.changed_examples.contains(&(index, example.line));
            let Some(code) = example
                .as_test(&test)
                .filter(|_| is_changed || mutated.contains(&index))
            else {
                continue;
            };
            by_library
                .entry(membership.root)
                .or_default()
                .push_str(&code);
            let item = [&membership.module[..], &example.item].concat().join("::");
            let gap = if item.is_empty() { "" } else { " " };
            plan.doctests.push(Doctest {
                test,
                name: format!("{} - {item}{gap}(line {})", file.name, example.line),
                target: layout.targets[membership.root].name.clone(),
                is_changed,
            });
        }
    }
    for (library, tests) in by_library {
        let library = &layout.targets[library];
        let path = layout.members[library.member]
            .folder
            .join(format!("tests/{TARGET}.rs"));
        let text = format!(
            "#[macro_use]\nextern crate {};\n{tests}",
            library.name.replace('-', "_")
        );
        let file = plan.add_file(&path, text.as_bytes());
        (plan.files[file].is_test, plan.files[file].is_generated) = (true, true);
    }
}
