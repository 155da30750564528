//! Knockouts in the files and functions that the user names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Layout, Options, Plan, PlanFile, sides};
use crate::config::Side;
use crate::error::{Context, Error, Result};
use crate::lang::rust::syntax::RustFile;
use crate::lang::rust::{exemptions, is_rust, knockouts};

pub fn add_knockouts(plan: &mut Plan, options: &Options) -> Result<()> {
    let named = options
        .files
        .iter()
        .map(|path| resolve(path, &options.cwd, &plan.layout));
    let named: Vec<_> = named.collect::<Result<_>>()?;
    for path in rust_files(&named, &plan.layout) {
        let bytes = fs::read(&path).could_not(|| format!("read {}", path.display()))?;
        plan.add_file(&path, &bytes);
    }
    plan.find_memberships();

    let (mut functions, mut unmatched) = (BTreeSet::new(), Vec::from_iter(&options.functions));
    for id in plan.files.indices() {
        let file = &plan.files[id];
        let is_production_code = !file.memberships.is_empty()
            && sides::of_file(file, &plan.layout, &options.config) == Some(Side::Fix);
        if !is_production_code && !named.contains(&file.path) {
            continue;
        }
        let syntax = file.syntax.as_ref().ok_or_else(|| parse_error(file))?;
        let module = file.memberships.first().map(|it| it.module.join("::"));
        let module = module.unwrap_or_default();
        let knockouts = knockouts::all(syntax, |function| {
            let path = format!("::crate::{module}::{function}").replace("::::", "::");
            let matches = |wanted: &String| path.ends_with(&format!("::{wanted}"));
            functions.insert(function.to_owned());
            unmatched.retain(|wanted| !matches(wanted));
            options.functions.is_empty() || options.functions.iter().any(matches)
        });
        if !knockouts.is_empty() {
            let exemptions = exemptions::find(syntax).map_err(|error| file.bad_exemption(error))?;
            for knockout in knockouts {
                plan.add_knockout(id, knockout, None, &exemptions);
            }
        }
    }

    if let Some(missing) = unmatched.first() {
        return Err(unknown_function(missing, &functions));
    } else if plan.mutants.is_empty() {
        return Err(Error::could_not_judge("there is nothing to judge: that code has no safeguard to remove")
            .evidence(plan.notes.join("\n"))
            .help("name code outside tests that has a statement, an early return, a condition, a wait, a timeout, a lock or a Drop body"));
    }
    Ok(())
}

/// The real path of a `--file` argument.
fn resolve(argument: &Path, cwd: &Path, layout: &Layout) -> Result<PathBuf> {
    let (problem, help) = match cwd.join(argument).canonicalize() {
        Err(_) => ("does not exist", "paths are relative to the current folder"),
        Ok(path) if !path.is_dir() && !is_rust(&path) => (
            "is not a Rust file",
            "for other files, add a [[guard]] to misfire.toml",
        ),
        Ok(path) if !path.starts_with(&layout.root) && layout.owner(&path).is_none() => (
            "is outside this workspace",
            "run misfire in that file's project, or name the project with --manifest-path",
        ),
        Ok(path) => return Ok(path),
    };
    Err(Error::usage(format!("--file {} {problem}", argument.display())).help(help))
}

/// The Rust files at or below `named`. If that is empty, those of the selected packages.
fn rust_files(named: &[PathBuf], layout: &Layout) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    named.iter().for_each(|path| collect(path, &mut found));
    if named.is_empty() {
        for member in layout.members.iter().filter(|member| member.selected) {
            collect(&member.folder, &mut found);
        }
        found.retain(|path| layout.owner(path).is_some_and(|member| member.selected));
    }
    found
}

/// Skips hidden files, caches such as `target`, and symlinks to folders.
fn collect(path: &Path, found: &mut BTreeSet<PathBuf>) {
    if path.is_file() && is_rust(path) {
        found.insert(path.into());
    } else if !path.is_symlink() && !path.join("CACHEDIR.TAG").exists() {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                collect(&entry.path(), found);
            }
        }
    }
}

fn parse_error(file: &PlanFile) -> Error {
    let reason = match RustFile::parse(&file.text) {
        Err(error) => format!("line {}: {}", error.line, error.message),
        Ok(_) => "it is not UTF-8".into(),
    };
    Error::could_not_judge(format!("could not parse {} as Rust: {reason}", file.name))
        .help("fix it so that `cargo test` passes, or name other files with --file")
}

fn unknown_function<'a>(name: &str, known: &'a BTreeSet<String>) -> Error {
    let last_word = |path: &'a str| path.rsplit("::").next().unwrap_or(path);
    let known = known.iter().flat_map(|path| [path, last_word(path)]);
    let help =
        "write it as `function` or `Type::method`; tests and code inside macros have no knockouts";
    Error::usage(format!("there is no function named {name:?}")).suggest(name, known, help)
}
