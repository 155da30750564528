//! Which half of a change each file belongs to. Inside a Rust file, its syntax decides further.

use std::path::Path;

use super::layout::{Kind, Layout, Target};
use super::plan::{File, is_rust};
use crate::config::{Config, Side};
use crate::discover::names;

/// Folders, beside the usual ones of every language, that hold nothing of a cargo product.
const TEST_FOLDERS: [&str; 7] = [
    "benches",
    "examples",
    "fixtures",
    "fuzz",
    "proptest-regressions",
    "snapshots",
    "test-data",
];

/// What only people and their tools read, by its name without a leading dot.
const TOOL_FILES: [&str; 14] = [
    "Cargo.lock",
    "Cross.toml",
    "Justfile",
    "Makefile",
    "clippy.toml",
    "codecov.yml",
    "deny.toml",
    "justfile",
    "mutants.toml",
    "nextest.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
    "rustfmt.toml",
    "typos.toml",
];

/// `None` for a file that is neither, such as a changelog.
pub fn of(file: &File, layout: &Layout, config: &Config) -> Option<Side> {
    if let Some(side) = config.side(&file.path) {
        return Some(side);
    }
    let owner = layout.owner(&file.path);
    // Only the folders within the workspace count: it may itself lie under `examples/`.
    let path = Path::new(&file.name);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_test = if !file.memberships.is_empty() {
        file.memberships
            .iter()
            .all(|it| it.test_only || serves_tests(&layout.targets[it.root], layout))
    } else {
        let in_test_folder = path
            .iter()
            .any(|folder| TEST_FOLDERS.iter().any(|it| folder == *it));
        names::is_test(path)
            || in_test_folder
            || name.ends_with(".snap")
            || owner.is_some_and(|it| it.serves_tests)
    };
    let is_for_tools =
        TOOL_FILES.contains(&name.trim_start_matches('.')) || config.is_own_file(&file.path);
    let is_elsewhere = !file.path.starts_with(&layout.root)
        && owner.is_none()
        && !is_rust(path)
        && name != "Cargo.toml";
    match () {
        _ if is_for_tools => None,
        _ if is_test => Some(Side::Test),
        _ if names::is_prose(path) || is_elsewhere => None,
        _ => Some(Side::Fix),
    }
}

fn serves_tests(target: &Target, layout: &Layout) -> bool {
    let root = layout.name(&target.root);
    let is_helper = |word| {
        matches!(
            word,
            "test" | "tests" | "helper" | "fixture" | "mock" | "fake" | "stub"
        )
    };
    let member = &layout.members[target.member];
    target.kind == Kind::Test
        || member.serves_tests
        || root
            .split('/')
            .rev()
            .skip(1)
            .any(|folder| matches!(folder, "tests" | "examples" | "benches"))
        || target.kind == Kind::Program
            && target.name != member.name
            && target.name.split(['-', '_']).any(is_helper)
}

/// Whether `file` is of a program beside the package's main target, which `test_code` starts by name.
pub fn is_started_by(file: &File, layout: &Layout, test_code: &[&str]) -> bool {
    let is_started = |target: &Target| {
        let mentions = [
            format!("\"{}\"", target.name),
            format!("CARGO_BIN_EXE_{}\"", target.name),
        ];
        target.kind == Kind::Program
            && target.name != layout.members[target.member].name
            && test_code
                .iter()
                .any(|code| mentions.iter().any(|mention| code.contains(mention)))
    };
    !file.memberships.is_empty()
        && file
            .memberships
            .iter()
            .all(|it| is_started(&layout.targets[it.root]))
}
