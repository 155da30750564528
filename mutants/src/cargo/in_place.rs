//! Builds the user's own tree, and makes sure that the binaries are of that tree.
//!
//! Cargo calls a binary fresh when no source has a later modification time. That is wrong when a
//! copy of the project built into the same folder, or when an older file was moved into place.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::inputs::{Inputs, is_local};
use super::{Artifacts, Build, Workspace};
use crate::cli::selection::CargoArgs;
use crate::digest::digest;
use crate::error::{Context, Error, Result};
use crate::exec::Runner;
use crate::output_file::write_atomically;
use crate::text::shell_quote;

pub fn build_in_place(
    runner: &Runner,
    workspace: &Workspace,
    args: &CargoArgs,
) -> Result<Artifacts> {
    let mut build = Build::new(workspace, args);
    let usual = workspace.root.join("target");
    if workspace.build_dir != usual || usual.is_symlink() {
        let users_own = workspace
            .settings(runner, args)?
            .workspace_wrapper
            .as_deref();
        let wrapper = wrapper_for(workspace, users_own)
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
    let doubtful: Vec<_> = reused
        .filter_map(|unit| Inputs::of(workspace, unit))
        .filter(was_touched_since)
        .collect();
    if doubtful.is_empty() {
        return Ok(artifacts);
    }
    for Inputs { output, .. } in doubtful {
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
    if !path.is_file() {
        write_atomically(&path, format!("#!/bin/sh\nexec {inner}\"$@\"\n").as_bytes())?;
    }
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).or_else(|error| {
        // Another user's, in a shared folder.
        if path.metadata()?.mode() & 0o001 != 0 {
            Ok(())
        } else {
            Err(error)
        }
    })?;
    Ok(path)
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
pub struct Products(Vec<(PathBuf, Option<Version>)>);

/// Size and modification time. Not the change time: every fixture is a new link to its test binary.
type Version = (u64, i64, i64);

fn version(path: &Path) -> Option<Version> {
    path.metadata()
        .ok()
        .map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}

impl Products {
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
                .map(|path| (path.clone().into(), version(path.as_ref())))
                .collect(),
        )
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.0.iter().map(|(path, _)| path.as_path()).collect()
    }

    fn first_changed(&self) -> Option<&Path> {
        self.0
            .iter()
            .find(|(path, then)| version(path) != *then)
            .map(|(path, _)| path.as_path())
    }

    pub fn are_unchanged(&self) -> bool {
        self.first_changed().is_none()
    }

    /// Runs before and after a rebuild are of different programs, and prove nothing together.
    pub fn check_unchanged(&self) -> Result<()> {
        let Some(path) = self.first_changed() else {
            return Ok(());
        };
        let cause = format!("{} was rebuilt while its tests ran", path.display());
        Err(Error::could_not_judge(cause)
            .help("run again once the other build is over, or give this one its own --target-dir"))
    }
}
