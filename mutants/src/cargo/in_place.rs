//! Builds the user's own tree, and makes sure that the binaries were built from it.
//!
//! Cargo calls a binary fresh when no source has a later modification time. That is wrong when a
//! copy of the project built into the same folder, or when an older file was moved into place.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::CargoOptions;
use super::inputs::Inputs;
use super::{Artifacts, Build, Workspace};
use crate::digest::digest;
use crate::error::{Context, Error, Result};
use crate::exec::Runner;
use crate::output_file::write_atomically;
use crate::paths::{SizeAndTime, size_and_time};
use crate::text::shell_quote;

pub fn build_in_place(
    runner: &Runner,
    workspace: &Workspace,
    options: &CargoOptions,
) -> Result<Artifacts> {
    let mut build = Build {
        workspace,
        options,
        env: Vec::new(),
    };
    let usual = workspace.root.join("target");
    if workspace.build_dir != usual || usual.is_symlink() {
        let settings = workspace.settings(runner, options)?;
        let wrapper = wrapper_for(workspace, settings.workspace_wrapper.as_deref())
            .could_not(|| format!("write to {}", workspace.target_dir.display()))?;
        build
            .env
            .push(("RUSTC_WORKSPACE_WRAPPER".into(), Some(wrapper.into())));
    }

    let artifacts = build.run_intact(runner)?;
    let reused = artifacts.local_units().filter(|unit| unit.fresh);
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
    let inner = wrapper_prefix(inner);
    let root = workspace.root.as_os_str().as_encoded_bytes();
    let name = digest([root, inner.as_bytes()]);
    let path = workspace.target_dir.join("misfire/wrappers").join(name);
    write_script(&path, &format!("#!/bin/sh\nexec {inner}\"$@\"\n"))?;
    Ok(path)
}

/// The user's compiler wrapper, if there is one, as the start of a shell command.
pub fn wrapper_prefix(wrapper: Option<&Path>) -> String {
    String::from_iter(wrapper.map(|path| format!("{} ", shell_quote(&path.to_string_lossy()))))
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
    let mut sources = inputs.sources.iter().flat_map(|path| path.metadata());
    sources.any(|it| (it.ctime(), it.ctime_nsec()) > (output.mtime(), output.mtime_nsec()))
}

/// The programs and shared libraries of a build, as they were when it ended.
#[derive(Serialize, Deserialize)]
pub struct Programs(Vec<(PathBuf, Option<SizeAndTime>)>);

impl Programs {
    pub fn of(artifacts: &Artifacts) -> Self {
        let mut programs = Vec::new();
        for unit in artifacts.local_units() {
            let libraries = unit.filenames.iter().filter(|path| {
                matches!(path.extension(), Some("so" | "dylib")) && !unit.target.is_proc_macro()
            });
            for path in unit.executable.iter().chain(libraries) {
                programs.push((path.into(), size_and_time(path.as_ref())));
            }
        }
        Self(programs)
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.0.iter().map(|(path, _)| path.as_path()).collect()
    }

    /// Runs before and after a rebuild use different programs, so they cannot be compared.
    pub fn check_unchanged(&self) -> Result<()> {
        let Some((path, _)) = self.0.iter().find(|(it, old)| size_and_time(it) != *old) else {
            return Ok(());
        };
        let cause = format!("{} was rebuilt while its tests ran", path.display());
        Err(Error::could_not_judge(cause)
            .help("run again after the other build has finished, or use a separate --target-dir"))
    }
}
