//! Gives the copy an integration test that holds the doc examples which a change added or edited.

use std::collections::BTreeMap;

use super::layout::Kind;
use super::plan::Plan;
use crate::rust::doctests::Example;

/// The generated test target, in every package that needs one.
pub const TARGET: &str = "misfire_doctests";

pub struct Doctest {
    /// What the generated test is called.
    pub test: String,
    /// What rustdoc calls it.
    pub name: String,
    /// The library that it documents.
    pub target: String,
}

/// `changed` holds the examples of each file of the plan.
pub fn add(plan: &mut Plan, changed: impl Iterator<Item = (usize, Vec<Example>)>) {
    let layout = plan.layout.clone();
    let mut by_library = BTreeMap::<usize, String>::new();
    for (file, examples) in changed {
        let file = &plan.files[file];
        let mut memberships = file.memberships.iter().filter(|it| !it.test_only);
        let Some(membership) =
            memberships.find(|it| layout.targets[it.root].kind == Kind::Library { doctests: true })
        else {
            continue;
        };
        for example in examples {
            let test = format!("example_{}", plan.doctests.len());
            let Some(code) = example.as_test(&test) else {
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
