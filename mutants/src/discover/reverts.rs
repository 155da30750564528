//! The guards to try, each as the edits that revert it. Nothing here runs anything.

use std::path::{Path, PathBuf};

use super::names;
use crate::command::driver::Drivers;
use crate::config::{Config, FileGuard, Side};
use crate::error::{Error, Result};
use crate::git::{Change, FileChange, Mode, Version};
use crate::lang::text::hunks::{Versions, unified};
use crate::lang::text::syntax;
use crate::report::{Guard, GuardSource, Site};
use crate::scratch::Edit;

#[derive(Clone)]
pub struct Revert {
    pub guard: Guard,
    pub edits: Vec<Edit>,
}

/// A change, cut in two.
pub struct Split {
    /// The whole fix, then each part.
    pub reverts: Vec<Revert>,
    pub tests: Vec<FileChange>,
    /// The edits that take tests and fix alike back to the base.
    pub undo_all: Vec<Edit>,
    /// The files that are tests only because the command runs them.
    pub drivers: Vec<PathBuf>,
}

/// The guards of `misfire.toml`, with their files named from `root`.
pub fn of_config(config: &Config, root: &Path) -> Result<Vec<Revert>> {
    let revert = |FileGuard { name, rewrites }| {
        let (mut sites, mut diff) = (Vec::new(), String::new());
        for rewrite in &rewrites {
            let file = relative(root, &rewrite.path);
            let (intact, reverted) = (rewrite.intact.as_deref(), rewrite.reverted.as_deref());
            diff += &unified(
                intact.map(|bytes| (&*file, bytes)),
                reverted.map(|bytes| (&*file, bytes)),
            );
            let versions = Versions::new(reverted.unwrap_or_default(), intact.unwrap_or_default());
            sites.push(Site {
                file,
                lines: versions.lines(&versions.hunks()),
            });
        }
        let edits = rewrites.iter().map(|rewrite| rewrite.edit()).collect();
        Revert {
            guard: guard(name, GuardSource::File, sites, diff),
            edits,
        }
    };
    Ok(config.guards()?.into_iter().map(revert).collect())
}

/// Splits `change`, whose paths start from `root`, into tests and fix.
pub fn of_change(
    change: &Change,
    config: &Config,
    root: &Path,
    drivers: &Drivers,
) -> Result<Split> {
    let (mut tests, mut fix, mut run) = (Vec::new(), Vec::new(), Vec::new());
    for file in &change.files {
        let path = root.join(file.path());
        match config.side(&path) {
            Some(Side::Test) => tests.push(file.clone()),
            None if config.is_own_file(&path) || names::is_lock_file(&path) => {}
            None if names::is_test(file.path()) => tests.push(file.clone()),
            None if names::is_prose(file.path()) => {}
            None if drivers.includes(&path, file) => run.push((file, parts_of(file))),
            Some(Side::Fix) | None => fix.push((file, parts_of(file))),
        }
    }
    fix.retain(|(_, parts)| !parts.is_empty());
    run.retain(|(_, parts)| !parts.is_empty());
    // What the command runs may be the test, under any name, or the very program that is tested.
    let (has_tests, has_fix) = (!tests.is_empty(), !fix.is_empty());
    let (drivers, programs): (Vec<_>, Vec<_>) = run.into_iter().partition(|(file, _)| {
        if file.old.is_none() || drivers.is_new_in(&root.join(file.path()), file) {
            has_fix || !has_tests
        } else {
            has_fix && !has_tests
        }
    });
    tests.extend(drivers.iter().map(|(file, _)| (*file).clone()));
    fix.extend(programs);
    fix.sort_by_key(|(file, _)| file.path());
    let (fix, parts): (Vec<_>, Vec<_>) = fix.into_iter().unzip();
    let parts: Vec<Revert> = parts.into_iter().flatten().collect();
    if change.files.is_empty() {
        return Err(Error::could_not_judge(format!(
            "nothing has changed since {:.12}",
            change.base
        ))
        .help("--base names the commit or branch before the fix, such as HEAD~1 or origin/main"));
    } else if fix.is_empty() {
        return Err(Error::could_not_judge("the change has no fix: it changes only tests, comments, docs and lock files")
            .evidence(change.files.iter().take(20).map(|file| format!("{}\n", file.path().display())).collect::<String>())
            .help("if one of these files is the fix, name it with --fix-path; if the fix is older, choose an earlier --base"));
    }

    let mut sites: Vec<_> = parts
        .iter()
        .map(|part| Site {
            file: part.guard.file.clone(),
            lines: part.guard.lines,
        })
        .collect();
    // The first is where the whole change is shown, which a version number should not be.
    sites.sort_by_key(|site| !syntax::is_source(site.file.as_ref(), b""));
    let undo_all = fix
        .iter()
        .copied()
        .chain(&tests)
        .flat_map(Edit::reverting)
        .collect();
    let fix: Vec<FileChange> = fix.into_iter().map(keeping_docs).collect();
    let diff = fix
        .iter()
        .map(|file| diff(file.new.as_ref(), file.old.as_ref()))
        .collect();
    let whole = Revert {
        guard: guard("change".into(), GuardSource::Change, sites, diff),
        edits: fix.iter().flat_map(Edit::reverting).collect(),
    };
    let mut reverts = vec![whole];
    for mut part in parts {
        while reverts
            .iter()
            .any(|earlier| earlier.guard.name == part.guard.name)
        {
            part.guard.name.push('+');
        }
        reverts.push(part);
    }
    Ok(Split {
        reverts,
        tests,
        undo_all,
        drivers: drivers.iter().map(|(file, _)| file.path().into()).collect(),
    })
}

/// A docstring may hold the very test of the fix below it.
fn keeping_docs(file: &FileChange) -> FileChange {
    let mut file = file.clone();
    if let (Some(old), Some(new)) = (&mut file.old, &file.new)
        && is_text(old)
        && is_text(new)
    {
        old.bytes = Versions::new(&old.bytes, &new.bytes).without_code(&new.path);
    }
    file
}

fn is_text(version: &Version) -> bool {
    version.mode != Mode::Symlink && !version.bytes.contains(&0)
}

fn parts_of(file: &FileChange) -> Vec<Revert> {
    let name = file.path().to_string_lossy();
    let part = |label: &str, lines, diff, edits| {
        let site = Site {
            file: name.to_string(),
            lines,
        };
        Revert {
            guard: guard(
                format!("{name}:{label}"),
                GuardSource::Part,
                vec![site],
                diff,
            ),
            edits,
        }
    };
    let (old, new) = match (&file.old, &file.new) {
        (Some(old), Some(new)) if is_text(old) && is_text(new) => (old, new),
        (old, new) => {
            let versions = Versions::new(
                b"",
                new.as_ref()
                    .filter(|new| is_text(new))
                    .map_or(b"", |new| &new.bytes),
            );
            let lines = versions.lines(&versions.hunks());
            return vec![part(
                "1",
                lines,
                diff(new.as_ref(), old.as_ref()),
                Edit::reverting(file),
            )];
        }
    };
    let versions = Versions::new(&old.bytes, &new.bytes);
    let mut parts = Vec::new();
    if old.mode != new.mode {
        let reverted = Version {
            mode: old.mode,
            ..new.clone()
        };
        parts.push(part(
            "mode",
            [1, 1],
            diff(Some(new), Some(&reverted)),
            vec![Edit::Put(reverted)],
        ));
    }
    if file.is_rename() {
        let moved = Version {
            path: old.path.clone(),
            ..new.clone()
        };
        let diff = diff(Some(new), Some(&moved));
        parts.push(part(
            "rename",
            [1, 1],
            diff,
            vec![Edit::Remove(new.path.clone()), Edit::Put(moved)],
        ));
    }
    for hunks in versions.parts(&new.path) {
        let (lines, reverted) = (
            versions.lines_of_code(&new.path, &hunks),
            Version {
                bytes: versions.without(&hunks),
                ..new.clone()
            },
        );
        parts.push(part(
            &lines[0].to_string(),
            lines,
            diff(Some(new), Some(&reverted)),
            vec![Edit::Put(reverted)],
        ));
    }
    parts
}

fn diff(intact: Option<&Version>, reverted: Option<&Version>) -> String {
    let names = [intact, reverted].map(|version| {
        version
            .map(|v| v.path.to_string_lossy())
            .unwrap_or_default()
    });
    let modes = intact.zip(reverted).filter(|(a, b)| a.mode != b.mode);
    let modes =
        modes.map(|(a, b)| format!("old mode {}\nnew mode {}\n", a.mode.octal(), b.mode.octal()));
    let sides = (
        intact.map(|v| (&*names[0], &v.bytes[..])),
        reverted.map(|v| (&*names[1], &v.bytes[..])),
    );
    modes.unwrap_or_default() + &unified(sides.0, sides.1)
}

fn guard(name: String, source: GuardSource, mut sites: Vec<Site>, diff: String) -> Guard {
    sites.dedup();
    let first = sites.remove(0);
    Guard {
        other_sites: sites,
        diff: Some(diff),
        ..Guard::new(name, source, first.file, first.lines)
    }
}

/// `file` as seen from `root`. Both are absolute.
fn relative(root: &Path, file: &Path) -> String {
    let file = file.canonicalize().unwrap_or_else(|_| file.into());
    let shared = root.iter().zip(&file).take_while(|(a, b)| a == b).count();
    let up = root.iter().skip(shared).map(|_| "..".into());
    let down = file.iter().skip(shared).map(|name| name.to_string_lossy());
    up.chain(down).collect::<Vec<_>>().join("/")
}
