//! A copy of this workspace in which the peers can revert the guards of the reference cases.
//!
//! Each `guard!` is wrapped in its own function with one `==`. The peers mutate only those.

use std::collections::BTreeSet;
use std::process::Command;

use super::tools::Scope;
use crate::bench::context::{Context, Project};
use crate::task::{self, Result};

pub const PACKAGE: &str = "misfire-tests";
/// The tests that compare the cookbook with the source, which the copy changes.
pub const COOKBOOK_TESTS: &str = "cookbook::";
const SWITCHES: &str = "tests/src/switches.rs";

pub const SCOPE: Scope = Scope {
    flags: &["--package", PACKAGE, "--file", SWITCHES],
    // A `fails_without` test reverts a guard itself, so it would only add time for the peers.
    test_args: &["--skip", "fails_without", "--skip", COOKBOOK_TESTS],
};

pub fn copy(context: &Context) -> Result<Project> {
    let project = context.folder("cases");
    let mut git = Command::new("git");
    let files = task::output(
        git.current_dir(&context.checkout.root)
            .args(["ls-files", "-z"]),
    )?;
    let files: BTreeSet<_> = files.split_terminator('\0').collect();
    let mut guards = BTreeSet::new();
    for file in &files {
        let mut content = std::fs::read(context.checkout.root.join(file))?;
        if file.starts_with("tests/src/") && file.ends_with(".rs") {
            content = wrap_guards(&String::from_utf8(content)?, &mut guards).into();
        }
        if *file == "tests/src/lib.rs" {
            content.extend(b"mod switches;\n");
        }
        project.write(file, content)?;
    }
    // Remove files that were deleted from the checkout, or cargo would still run their tests.
    let listing = project.dir.join("copied");
    let earlier = std::fs::read_to_string(&listing).unwrap_or_default();
    for deleted in earlier.lines().filter(|file| !files.contains(file)) {
        let _ = std::fs::remove_file(project.dir.join(deleted));
    }
    std::fs::write(listing, Vec::from_iter(files).join("\n"))?;

    let switch =
        |name: &String| format!("pub fn {name}(held: bool) -> bool {{\n    held == true\n}}\n");
    project.write(SWITCHES, guards.iter().map(switch).collect::<String>())?;
    Ok(project)
}

fn wrap_guards(source: &str, guards: &mut BTreeSet<String>) -> String {
    let mut pieces = source.split("guard!(\"");
    let mut changed = pieces.next().unwrap_or_default().to_owned();
    for (name, rest) in pieces.filter_map(|piece| piece.split_once("\")")) {
        let function = name.replace('-', "_");
        changed += &format!("crate::switches::{function}(guard!({name:?})){rest}");
        guards.insert(function);
    }
    changed
}
