//! Knockouts in the files and functions that the user names.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::plan::{Plan, is_rust};
use super::sides;
use crate::config::Side;
use crate::error::{Context, Error, Result};
use crate::lang::rust::knockouts;
use crate::lang::rust::syntax::Source;
use crate::prove::Session;

pub fn add_knockouts(plan: &mut Plan, session: &Session) -> Result<()> {
    let args = &session.args.rust;
    for path in paths(plan, session)? {
        plan.add_file(
            &path,
            &fs::read(&path).could_not(|| format!("read {}", path.display()))?,
        );
    }
    plan.locate_files();

    let (mut known, mut found) = (BTreeSet::new(), BTreeSet::new());
    for index in 0..plan.files.len() {
        let file = &plan.files[index];
        let is_named = args.files.iter().any(|path| {
            session
                .cwd
                .join(path)
                .canonicalize()
                .is_ok_and(|path| path == file.path)
        });
        let is_product = !file.memberships.is_empty()
            && sides::of(file, &plan.layout, &session.config) == Some(Side::Fix);
        let source = match (&file.source, Source::parse) {
            _ if !is_named && !is_product => continue,
            (Some(source), _) => source.clone(),
            (None, parse) => {
                let why = parse(&file.text)
                    .err()
                    .map_or("it is not UTF-8".into(), |error| {
                        format!("line {}: {}", error.line, error.message)
                    });
                return Err(Error::could_not_judge(format!(
                    "could not read {} as Rust: {why}",
                    file.name
                ))
                .help("mend it so that `cargo test` passes, or name other files with --file"));
            }
        };
        let module = file
            .memberships
            .first()
            .map(|it| it.module.join("::"))
            .unwrap_or_default();
        let knockouts = knockouts::all(&source, |name| {
            let whole = format!("::crate::{module}::{name}").replace("::::", "::");
            let naming: Vec<_> = args
                .functions
                .iter()
                .filter(|wanted| whole.ends_with(&format!("::{wanted}")))
                .collect();
            known.insert(name.to_owned());
            found.extend(naming.iter().copied());
            args.functions.is_empty() || !naming.is_empty()
        });
        if !knockouts.is_empty() {
            let exempt = plan.exemptions(index)?;
            plan.add_knockouts(index, knockouts, &exempt);
        }
    }

    if let Some(missing) = args.functions.iter().find(|wanted| !found.contains(wanted)) {
        let names = known
            .iter()
            .flat_map(|name| [name.as_str(), name.rsplit("::").next().unwrap_or(name)]);
        let mend = match misfire_fixtures::text::nearest(missing, names) {
            Some(nearest) => format!("did you mean {nearest:?}?"),
            None => "name it as `function` or `Type::method`; tests and code inside macros have no knockouts".into(),
        };
        return Err(Error::usage(format!("there is no function named {missing:?}")).help(mend));
    }
    if plan.mutants.is_empty() {
        return Err(Error::could_not_judge("there is nothing to judge: that code has no safeguard to take out")
            .evidence(plan.notes.join("\n"))
            .help("a knockout is a statement, an early return, a condition, a wait, a timeout, a lock or a Drop body, outside tests"));
    }
    Ok(())
}

/// The Rust files that `--file` names, or else those of the selected packages.
fn paths(plan: &Plan, session: &Session) -> Result<BTreeSet<PathBuf>> {
    let (layout, mut paths) = (&plan.layout, BTreeSet::new());
    for written in &session.args.rust.files {
        let refuse = |why: &str, mend: &str| {
            Error::usage(format!("--file {} {why}", written.display())).help(mend)
        };
        let path = session.cwd.join(written).canonicalize();
        let path =
            path.map_err(|_| refuse("does not exist", "paths start from the current folder"))?;
        if !path.is_dir() && !is_rust(&path) {
            return Err(refuse(
                "is not a Rust file",
                "for other files, list a [[guard]] in misfire.toml",
            ));
        } else if !path.starts_with(&layout.root) && layout.owner(&path).is_none() {
            return Err(refuse(
                "is outside this workspace",
                "run this in its own project, or name that with --manifest-path",
            ));
        }
        collect(&path, &mut paths);
    }
    if session.args.rust.files.is_empty() {
        for member in layout.members.iter().filter(|member| member.selected) {
            collect(&member.folder, &mut paths);
        }
        paths.retain(|path| layout.owner(path).is_some_and(|member| member.selected));
    }
    Ok(paths)
}

fn collect(path: &Path, found: &mut BTreeSet<PathBuf>) {
    if path.is_file() && is_rust(path) {
        found.insert(path.into());
    } else if !path.is_symlink() && !path.join("CACHEDIR.TAG").exists() {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            collect(&entry.path(), found);
        }
    }
}
