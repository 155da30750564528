//! The tests of a cargo package, each as a command that `misfire run` can repeat.

use std::ffi::OsString;

use itertools::Itertools;

use crate::cargo::{TestBinary, TestCase, Workspace, build_in_place};
use crate::cli::selection::{CargoArgs, FilterArgs};
use crate::error::{Context, Error, Result};
use crate::exec::Runner;
use crate::explore::Subject;
use crate::text::count;

pub fn find(
    filter: &FilterArgs,
    cargo: &CargoArgs,
    jobs: Option<u32>,
    notes: &mut Vec<String>,
) -> Result<Vec<Subject>> {
    let cwd = std::env::current_dir().could_not(|| "find the current folder")?;
    let (runner, options, filter) = (Runner::new(jobs)?, cargo.to_options(), filter.to_filter());
    let workspace = Workspace::load(&runner, &cwd, &options)?;
    let artifacts = build_in_place(&runner, &workspace, &options)?;
    let all = runner.map("Listing tests", &artifacts.tests, |binary| {
        Ok(TestCase::all(binary, &binary.list(&runner)?))
    })?;
    let all = all.concat();
    let is_chosen = |test: &&TestCase| {
        filter.allows(&test.id.name) && (filter.include_ignored || !test.ignored)
    };
    let chosen = Vec::from_iter(all.iter().filter(is_chosen));
    if let (None, Some(name)) = (chosen.first(), filter.names.first()) {
        let names = all
            .iter()
            .filter(|test| !test.ignored)
            .map(|test| &*test.id.name);
        let help = "`cargo test -- --list` lists them; an ignored one needs --include-ignored";
        return Err(Error::usage(format!("no test matches {name:?}")).suggest(name, names, help));
    }

    let (mut subjects, mut specs) = (Vec::new(), 0);
    for (_, tests) in &chosen.iter().chunk_by(|test| &test.binary.executable) {
        let mut unused = None;
        for test in tests {
            let command = test.command(&test.id.name);
            // A spec has a director of its own, which cannot work below another.
            if workspace.may_use("misfire") && runner.run(&command)?.is_spec {
                specs += 1;
                continue;
            }
            let unused = unused.get_or_insert_with(|| unused_variables(&test.binary));
            let is_unique = chosen
                .iter()
                .filter(|it| it.id.name == test.id.name)
                .count()
                == 1;
            let name = match is_unique {
                true => test.id.name.clone(),
                false => format!("{} {} {}", test.id.package, test.id.target, test.id.name),
            };
            subjects.push(Subject::of_test(name, &command, unused, &cwd));
        }
    }
    if specs > 0 {
        let specs = count(specs, "spec");
        notes.push(format!(
            "left out {specs}: a spec searches for itself, with #[misfire::test(intercept, explore)]"
        ));
    }
    Ok(subjects)
}

/// Cargo sets about twenty variables that describe the package. To keep a command short, it leaves
/// out each of those whose name is not in the test's program.
fn unused_variables(binary: &TestBinary) -> Vec<OsString> {
    let Ok(program) = std::fs::read(&binary.executable) else {
        return Vec::new();
    };
    let is_unused = |name: &&OsString| {
        let name = name.as_encoded_bytes();
        let describes = name.starts_with(b"CARGO_PKG_") || name == b"CARGO_MANIFEST_PATH";
        describes && memchr::memmem::find(&program, name).is_none()
    };
    let names = binary.env.iter().map(|(name, _)| name);
    names.filter(is_unused).cloned().collect()
}
