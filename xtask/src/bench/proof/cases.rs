//! A copy of this workspace in which the peers can revert the guards of the reference cases.
//!
//! Each `guard!` passes through a function of its own, whose one `==` is all that they may mutate.

use std::collections::BTreeSet;
use std::process::Command;

use super::sample::Sample;
use super::tools::{self, Scope};
use crate::task::{self, Result};

pub const PACKAGE: &str = "misfire-tests";
/// The tests that compare the cookbook with the source, which the copy changes.
pub const QUOTES: &str = "cookbook::";
const SWITCHES: &str = "tests/src/switches.rs";

pub const SCOPE: Scope = Scope {
    flags: &["--package", PACKAGE, "--file", SWITCHES],
    // Claims revert a guard themselves, which is misfire's work and not the peers'.
    test_args: &["--skip", "fails_without", "--skip", QUOTES],
};

pub fn copy() -> Result<Sample> {
    let sample = Sample::at("cases");
    let mut git = Command::new("git");
    let (_, files) = tools::time(git.current_dir(task::root()).args(["ls-files", "-z"]))?;
    let files: BTreeSet<_> = files.split_terminator('\0').collect();
    let mut guards = BTreeSet::new();
    for file in &files {
        let mut content = std::fs::read(task::root().join(file))?;
        if file.starts_with("tests/src/") && file.ends_with(".rs") {
            content = through_switches(&String::from_utf8(content)?, &mut guards).into();
        }
        if *file == "tests/src/lib.rs" {
            content.extend(b"mod switches;\n");
        }
        sample.write(file, content)?;
    }
    // A test that the checkout no longer has would still be found, and run.
    let listing = sample.dir.join("copied");
    let earlier = std::fs::read_to_string(&listing).unwrap_or_default();
    for gone in earlier.lines().filter(|file| !files.contains(file)) {
        let _ = std::fs::remove_file(sample.dir.join(gone));
    }
    std::fs::write(listing, Vec::from_iter(files).join("\n"))?;

    let switch =
        |name: &String| format!("pub fn {name}(held: bool) -> bool {{\n    held == true\n}}\n");
    sample.write(SWITCHES, guards.iter().map(switch).collect::<String>())?;
    Ok(sample)
}

fn through_switches(source: &str, guards: &mut BTreeSet<String>) -> String {
    let mut pieces = source.split("guard!(\"");
    let mut changed = pieces.next().unwrap_or_default().to_owned();
    for (name, rest) in pieces.filter_map(|piece| piece.split_once("\")")) {
        let function = name.replace('-', "_");
        changed += &format!("crate::switches::{function}(guard!({name:?})){rest}");
        guards.insert(function);
    }
    changed
}
