//! What a build depends on, so that the cache can tell when the build is out of date.
//!
//! When in doubt, cargo is run again. Any change in the environment, the flags, the toolchain or a
//! watched file invalidates the cache, and a build with unknown inputs is never cached.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cargo_metadata::BuildScript;
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::workspace::cargo_program;
use super::{Artifacts, CargoOptions, Workspace, folder};
use crate::digest::digest;
use crate::paths::{change_time, entries, is_surely_before};

/// Variables that a shell changes from one command to the next.
const SHELL_VARIABLES: [&str; 3] = ["_", "OLDPWD", "SHLVL"];

pub struct Fingerprint<'a> {
    dir: &'a Path,
    /// A digest of the folder and the flags.
    pub request: String,
    /// A digest of those, the environment and this program.
    pub version: String,
    taken_at: SystemTime,
}

/// Files as they were when a build read them.
#[derive(Serialize, Deserialize)]
pub struct WatchedFiles {
    files: Vec<(PathBuf, Option<FileState>)>,
    /// Each glob of `workspace.members`, and the manifests that it matched.
    members: Vec<(String, Vec<PathBuf>)>,
}

impl WatchedFiles {
    /// The first file or glob that has changed, if any.
    pub fn first_changed(&self) -> Option<&Path> {
        if let Some((path, _)) = self
            .files
            .iter()
            .find(|(it, old)| FileState::of(it) != *old)
        {
            return Some(path);
        }
        let (glob, _) = self.members.iter().find(|(it, old)| expand(it) != *old)?;
        Some(Path::new(glob))
    }
}

/// Any write, rename or replacement of a file changes this.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct FileState {
    inode: u64,
    size: u64,
    changed: Duration,
}

impl FileState {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self {
            inode: file.ino(),
            size: file.len(),
            changed: change_time(&file),
        })
    }
}

impl<'a> Fingerprint<'a> {
    /// Call it before cargo reads anything.
    pub fn take(dir: &'a Path, options: &CargoOptions) -> Self {
        let digest_of =
            |words: &[OsString]| digest(words.iter().map(|word| word.as_encoded_bytes()));
        let request = digest_of(&[vec![dir.into()], options.all_flags()].concat());
        let program = std::env::current_exe()
            .and_then(|path| path.metadata())
            .map(|file| (file.len(), file.mtime(), file.mtime_nsec()));
        let env: BTreeSet<_> = std::env::vars_os()
            .filter(|(name, _)| !SHELL_VARIABLES.iter().any(|ignored| name == ignored))
            .collect();
        let mut version: Vec<OsString> =
            vec![format!("{request} {} {:?}", env!("CARGO_PKG_VERSION"), program.ok()).into()];
        version.extend(env.into_iter().flat_map(|(name, value)| [name, value]));
        Self {
            dir,
            request,
            version: digest_of(&version),
            taken_at: SystemTime::now(),
        }
    }

    /// Every file that a build depends on, or `None` if they are not all known.
    pub fn watch_all(&self, workspace: &Workspace, artifacts: &Artifacts) -> Option<WatchedFiles> {
        let mut paths = self.settings_files(workspace)?;
        paths.extend(package_files(workspace, artifacts)?);
        self.watch(paths, member_globs(workspace)?)
    }

    /// The files outside `copy` that a build depends on, or `None` if they are not all known.
    pub fn watch_outside(
        &self,
        workspace: &Workspace,
        artifacts: &Artifacts,
        copy: &Path,
    ) -> Option<WatchedFiles> {
        let mut paths = self.settings_files(workspace)?;
        for unit in artifacts.local_units() {
            paths.extend(Inputs::of(workspace, unit)?.sources);
        }
        for script in &artifacts.scripts {
            let inputs = script_inputs(script)?.into_iter();
            paths.extend(inputs.filter(|path| path.is_absolute()));
        }
        paths.retain(|path| !path.starts_with(copy));
        if paths.iter().any(|path| path.is_dir()) {
            return None;
        }
        self.watch(paths, Vec::new())
    }

    fn watch(
        &self,
        paths: BTreeSet<PathBuf>,
        members: Vec<(String, Vec<PathBuf>)>,
    ) -> Option<WatchedFiles> {
        let files = paths.into_iter().map(|path| {
            let state = FileState::of(&path);
            // If a file changed during the build, the binaries may hold either version.
            let is_settled = state
                .iter()
                .all(|it| is_surely_before(it.changed, self.taken_at));
            is_settled.then_some((path, state))
        });
        let files = files.collect::<Option<_>>()?;
        Some(WatchedFiles { files, members })
    }

    /// The files that configure cargo and choose the toolchain, including those that do not exist.
    fn settings_files(&self, workspace: &Workspace) -> Option<BTreeSet<PathBuf>> {
        let config = cargo_config2::Config::load_with_cwd(self.dir).ok()?;
        let homes = self.dir.ancestors().map(|dir| dir.join(".cargo"));
        let homes = homes.chain(config.cargo_home().map(Into::into));
        let mut files =
            BTreeSet::from_iter(homes.flat_map(|it| [it.join("config"), it.join("config.toml")]));
        let is_complete = |text: String| {
            text.parse::<toml::Table>()
                .is_ok_and(|it| !it.contains_key("include"))
        };
        if !files.iter().flat_map(fs::read_to_string).all(is_complete) {
            return None;
        }
        for dir in self.dir.ancestors() {
            files.extend(
                ["rust-toolchain", "rust-toolchain.toml", "Cargo.toml"].map(|name| dir.join(name)),
            );
        }
        files.extend(config.rustup_home().map(|home| home.join("settings.toml")));
        let sysroot = workspace.sysroot()?;
        files.extend([sysroot.join("bin/rustc"), sysroot.join("bin/cargo")]);
        for dir in std::env::split_paths(&std::env::var_os("PATH")?) {
            files.extend([dir.join("rustc"), dir.join(cargo_program())]);
        }
        Some(files)
    }
}

/// The paths that a build script listed with `rerun-if-changed`.
fn script_inputs(script: &BuildScript) -> Option<Vec<PathBuf>> {
    let output = fs::read_to_string(script.out_dir.with_file_name("output")).ok()?;
    let paths = output
        .lines()
        .filter_map(|line| line.split_once("rerun-if-changed="));
    Some(paths.map(|(_, path)| path.into()).collect())
}

fn package_files(workspace: &Workspace, artifacts: &Artifacts) -> Option<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::from([workspace.root.join("Cargo.lock")]);
    let mut folders: BTreeSet<&Path> = workspace.packages.iter().map(folder).collect();
    for unit in artifacts.local_units() {
        // A build script may depend on anything.
        if unit.target.is_custom_build() {
            return None;
        }
        files.extend(Inputs::of(workspace, unit)?.sources);
        folders.insert(unit.manifest_path.parent()?.as_ref());
    }
    for script in &artifacts.scripts {
        // A downloaded package's own files never change, but system files do.
        let is_outside = |path: &PathBuf| path.is_absolute() || path.starts_with("..");
        if script_inputs(script)?.iter().any(is_outside) {
            return None;
        }
    }
    for folder in folders {
        files.extend(folder.ancestors().map(|dir| dir.join("Cargo.toml")));
        // Cargo makes targets of the files that it finds here, and a new file changes its folder.
        files.extend(["build.rs", "src/lib.rs", "src/main.rs"].map(|name| folder.join(name)));
        for searched in ["src/bin", "tests", "examples", "benches"].map(|name| folder.join(name)) {
            let folders = entries(&searched).filter(|path| path.is_dir());
            files.extend(folders.map(|folder| folder.join("main.rs")));
            files.insert(searched);
        }
    }
    Some(files)
}

fn member_globs(workspace: &Workspace) -> Option<Vec<(String, Vec<PathBuf>)>> {
    let manifest = fs::read_to_string(workspace.root.join("Cargo.toml")).ok()?;
    let manifest: toml::Table = manifest.parse().ok()?;
    let members = || manifest.get("workspace")?.get("members")?.as_array();
    let members = members().into_iter().flatten().filter_map(|it| it.as_str());
    let globs = members.filter(|member| member.contains(['*', '?', '[']));
    let root = glob::Pattern::escape(workspace.root.to_str()?);
    let globs = globs.map(|member| format!("{root}/{member}/Cargo.toml"));
    Some(globs.map(|glob| (glob.clone(), expand(&glob))).collect())
}

fn expand(pattern: &str) -> Vec<PathBuf> {
    glob::glob(pattern).map_or(Vec::new(), |paths| paths.flatten().collect())
}
