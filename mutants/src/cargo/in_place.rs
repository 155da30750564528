//! Builds the user's own tree, and makes sure that the binaries were built from it.
//!
//! Cargo calls a binary fresh when no source has a later modification time. That is wrong when a
//! copy of the project built into the same folder, or when an older file was moved into place.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Options;
use super::inputs::{Inputs, is_local};
use super::{Artifacts, Build, Workspace};
use crate::digest::digest;
use crate::error::{Context, Error, Result};
use crate::exec::Runner;
use crate::output_file::write_atomically;
use crate::text::shell_quote;

pub fn build_in_place(
    runner: &Runner,
    workspace: &Workspace,
    options: &Options,
) -> Result<Artifacts> {
    let mut build = Build::new(workspace, options);
    let usual = workspace.root.join("target");
    if workspace.build_dir != usual || usual.is_symlink() {
        let user_wrapper = workspace
            .settings(runner, options)?
            .workspace_wrapper
            .as_deref();
        let wrapper = wrapper_for(workspace, user_wrapper)
            .could_not(|| format!("write to {}", workspace.target_dir.display()))?;
        build
            .env
            .push(("RUSTC_WORKSPACE_WRAPPER".into(), Some(wrapper.into())));
    }

    let artifacts = build.run_intact(runner)?;
    let reused = artifacts
        .units
        .iter()
        .filter(|unit| unit.fresh && is_local(unit));
    let outdated: Vec<_> = reused
        .filter_map(|unit| Inputs::of(workspace, unit))
        .filter(was_touched_since)
        .collect();
    if outdated.is_empty() {
        return Ok(artifacts);
    }
    for Inputs { output, .. } in outdated {
        if let Err(error) = fs::remove_file(&output)
            && output.exists()
        {
            return Err(error).could_not(|| format!("remove the outdated {}", output.display()));
        }
    }
    build.run_intact(runner)
}

/// A compiler wrapper that changes nothing. Cargo puts its path in the names of the members'
/// artifacts, so each copy of a project gets its own, while all share their dependencies.
fn wrapper_for(workspace: &Workspace, inner: Option<&Path>) -> std::io::Result<PathBuf> {
    let inner = inner
        .map(|path| format!("{} ", shell_quote(&path.to_string_lossy())))
        .unwrap_or_default();
    let name = digest([
        workspace.root.as_os_str().as_encoded_bytes(),
        inner.as_bytes(),
    ]);
    let path = workspace.target_dir.join("misfire/wrappers").join(name);
    write_script(&path, &format!("#!/bin/sh\nexec {inner}\"$@\"\n"))?;
    Ok(path)
}

/// Writes an executable file, unless it already exists with this content.
pub fn write_script(path: &Path, script: &str) -> std::io::Result<()> {
    if !fs::read(path).is_ok_and(|written| written == script.as_bytes()) {
        write_atomically(path, script.as_bytes())?;
    }
    // In a shared folder the file may belong to another user, who made it executable.
    match path.metadata()?.mode() & 0o111 {
        0o111 => Ok(()),
        _ => fs::set_permissions(path, fs::Permissions::from_mode(0o755)),
    }
}

/// Unlike the modification time, the change time cannot be set back.
fn was_touched_since(inputs: &Inputs) -> bool {
    let Ok(output) = inputs.output.metadata() else {
        return false;
    };
    let mut sources = inputs
        .sources
        .iter()
        .filter_map(|path| path.metadata().ok());
    sources
        .any(|source| (source.ctime(), source.ctime_nsec()) > (output.mtime(), output.mtime_nsec()))
}

/// The programs and shared libraries of a build, as they were when it ended.
#[derive(Serialize, Deserialize)]
pub struct Programs(Vec<(PathBuf, Option<SizeAndTime>)>);

/// Leaves out the change time, because every fixture is a new link to its test binary.
type SizeAndTime = (u64, std::time::SystemTime);

fn size_and_time(path: &Path) -> Option<SizeAndTime> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

impl Programs {
    pub fn of(artifacts: &Artifacts) -> Self {
        let paths = artifacts
            .units
            .iter()
            .filter(|unit| is_local(unit))
            .flat_map(|unit| {
                let is_shared = |path: &&cargo_metadata::camino::Utf8PathBuf| {
                    matches!(path.extension(), Some("so" | "dylib")) && !unit.target.is_proc_macro()
                };
                unit.executable
                    .iter()
                    .chain(unit.filenames.iter().filter(is_shared))
            });
        Self(
            paths
                .map(|path| (path.clone().into(), size_and_time(path.as_ref())))
                .collect(),
        )
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.0.iter().map(|(path, _)| path.as_path()).collect()
    }

    /// Runs before and after a rebuild use different programs, so they cannot be compared.
    pub fn check_unchanged(&self) -> Result<()> {
        let Some((path, _)) = self
            .0
            .iter()
            .find(|(path, old)| size_and_time(path) != *old)
        else {
            return Ok(());
        };
        let cause = format!("{} was rebuilt while its tests ran", path.display());
        Err(Error::could_not_judge(cause)
            .help("run again after the other build has finished, or use a separate --target-dir"))
    }
}
