//! Remembers a build for as long as nothing that cargo would look at has changed.
//!
//! Asking cargo takes longer than ten runs of a small test. A stamp errs on the side of asking:
//! any difference in the environment, the flags, the toolchain or a watched file voids it, and a
//! build whose inputs cannot all be named is never stamped.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::inputs::{Inputs, is_local};
use super::workspace::cargo_program;
use super::{Artifacts, Workspace, find_manifest, folder};
use crate::cli::selection::CargoArgs;
use crate::digest::digest;

/// Variables that a shell changes from one command to the next.
const OF_THE_SHELL: [&str; 3] = ["_", "OLDPWD", "SHLVL"];

pub struct Stamp<'a> {
    dir: &'a Path,
    args: &'a CargoArgs,
    /// Its file, from the target folder.
    name: PathBuf,
    /// A digest of the environment and of this program.
    surroundings: String,
    began: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    surroundings: String,
    files: Vec<(PathBuf, Option<Identity>)>,
    /// Each glob of `workspace.members`, and the manifests that it led to.
    members: Vec<(String, Vec<PathBuf>)>,
    value: T,
}

/// Files as they were when a build read them.
#[derive(Serialize, Deserialize)]
pub struct Outside(Vec<(PathBuf, Option<Identity>)>);

impl Outside {
    pub fn is_unchanged(&self) -> bool {
        self.0
            .iter()
            .all(|(path, then)| Identity::of(path) == *then)
    }
}

/// Any write, rename or replacement of a file changes this.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Identity {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self {
            inode: file.ino(),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }

    /// File times are coarse: one just before `time` may be of a write just after it.
    fn is_surely_before(&self, time: SystemTime) -> bool {
        let (seconds, nanos) = self.changed;
        let tick = if nanos == 0 {
            Duration::from_secs(2)
        } else {
            Duration::from_millis(20)
        };
        UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32) + tick < time
    }
}

impl<'a> Stamp<'a> {
    /// Call it before cargo reads anything.
    pub fn begin(dir: &'a Path, args: &'a CargoArgs) -> Self {
        let mut request: Vec<OsString> = vec![dir.into()];
        request.extend(
            [
                args.common_flags(),
                args.selection_flags(),
                args.build_flags(),
            ]
            .concat(),
        );
        let ourselves = std::env::current_exe()
            .ok()
            .and_then(|path| path.metadata().ok())
            .map(|file| (file.len(), file.mtime(), file.mtime_nsec()));
        let env: BTreeSet<_> = std::env::vars_os()
            .filter(|(name, _)| !OF_THE_SHELL.iter().any(|own| name == own))
            .collect();
        let mut surroundings: Vec<OsString> =
            vec![format!("{} {ourselves:?}", env!("CARGO_PKG_VERSION")).into()];
        surroundings.extend(env.into_iter().flat_map(|(name, value)| [name, value]));
        let digest_of =
            |words: &[OsString]| digest(words.iter().map(|word| word.as_encoded_bytes()));
        Self {
            dir,
            args,
            name: format!("misfire/stamps/{}.json", digest_of(&request)).into(),
            surroundings: digest_of(&[request, surroundings].concat()),
            began: SystemTime::now(),
        }
    }

    /// What was kept, if it still holds.
    pub fn recall<T: DeserializeOwned>(&self) -> Option<T> {
        let text = self
            .likely_target_dirs()?
            .iter()
            .find_map(|target| fs::read(target.join(&self.name)).ok())?;
        let stored: Stored<T> = serde_json::from_slice(&text).ok()?;
        let holds = stored.surroundings == self.surroundings
            && stored
                .files
                .iter()
                .all(|(path, then)| Identity::of(path) == *then)
            && stored
                .members
                .iter()
                .all(|(pattern, then)| expand(pattern) == *then);
        holds.then_some(stored.value)
    }

    /// Only cargo knows for sure, but a wrong guess merely finds no stamp.
    fn likely_target_dirs(&self) -> Option<Vec<PathBuf>> {
        let configured = || {
            cargo_config2::Config::load_with_cwd(self.dir)
                .ok()?
                .build
                .target_dir
        };
        Some(match self.args.target_dir.clone().or_else(configured) {
            Some(target) => vec![self.dir.join(target)],
            None => find_manifest(self.dir, self.args)?
                .ancestors()
                .skip(1)
                .map(|dir| dir.join("target"))
                .collect(),
        })
    }

    /// Stores `value` for later runs, where that is safe. Failing to is no error.
    pub fn keep<T: Serialize>(
        &self,
        workspace: &Workspace,
        artifacts: &Artifacts,
        value: &T,
    ) -> Option<()> {
        let mut paths = self.settings_files(workspace)?;
        paths.extend(package_files(workspace, artifacts)?);
        let files: Vec<_> = paths
            .into_iter()
            .map(|path| (Identity::of(&path), path))
            .map(|(identity, path)| (path, identity))
            .collect();
        // A file that changed during the build may be in the binaries in either form.
        if !files
            .iter()
            .filter_map(|(_, identity)| identity.as_ref())
            .all(|file| file.is_surely_before(self.began))
        {
            return None;
        }
        let stored = Stored {
            surroundings: self.surroundings.clone(),
            files,
            members: member_globs(workspace)?,
            value,
        };
        let path = workspace.target_dir.join(&self.name);
        fs::create_dir_all(path.parent()?).ok()?;
        let draft = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
        fs::write(&draft, serde_json::to_vec(&stored).ok()?).ok()?;
        draft.persist(path).ok().map(drop)
    }

    /// Differs whenever the flags, the environment or this program do.
    pub fn surroundings(&self) -> &str {
        &self.surroundings
    }

    /// What a build depends on outside `folder`, which its caller watches. `None` if that is unknown.
    pub fn outside(
        &self,
        workspace: &Workspace,
        artifacts: &Artifacts,
        folder: &Path,
    ) -> Option<Outside> {
        let mut paths = self.settings_files(workspace)?;
        for unit in artifacts.units.iter().filter(|unit| is_local(unit)) {
            paths.extend(Inputs::of(workspace, unit)?.sources);
        }
        for script in &artifacts.scripts {
            let said = fs::read_to_string(script.out_dir.with_file_name("output")).ok()?;
            let watched = said
                .lines()
                .filter_map(|line| line.split_once("rerun-if-changed="));
            paths.extend(
                watched
                    .map(|(_, path)| PathBuf::from(path))
                    .filter(|path| path.is_absolute()),
            );
        }
        paths.retain(|path| !path.starts_with(folder));
        let identify = |path: PathBuf| {
            let identity = Identity::of(&path);
            let is_settled = identity
                .as_ref()
                .is_none_or(|file| file.is_surely_before(self.began));
            (is_settled && !path.is_dir()).then_some((path, identity))
        };
        paths
            .into_iter()
            .map(identify)
            .collect::<Option<_>>()
            .map(Outside)
    }

    /// Cargo's configuration and the choice of toolchain, present or not.
    fn settings_files(&self, workspace: &Workspace) -> Option<BTreeSet<PathBuf>> {
        let config = cargo_config2::Config::load_with_cwd(self.dir).ok()?;
        let homes = self
            .dir
            .ancestors()
            .map(|dir| dir.join(".cargo"))
            .chain(config.cargo_home().map(Into::into));
        let mut files: BTreeSet<_> = homes
            .flat_map(|home| [home.join("config"), home.join("config.toml")])
            .collect();
        let includes_others = |path: &PathBuf| {
            fs::read_to_string(path).is_ok_and(|text| {
                !text
                    .parse::<toml::Table>()
                    .is_ok_and(|table| !table.contains_key("include"))
            })
        };
        if files.iter().any(includes_others) {
            return None;
        }
        for dir in self.dir.ancestors() {
            files.extend(
                ["rust-toolchain", "rust-toolchain.toml", "Cargo.toml"].map(|name| dir.join(name)),
            );
        }
        files.extend(config.rustup_home().map(|home| home.join("settings.toml")));
        files.extend(
            ["bin/rustc", "bin/cargo"]
                .map(|program| Some(workspace.sysroot()?.join(program)))
                .into_iter()
                .collect::<Option<Vec<_>>>()?,
        );
        for dir in std::env::split_paths(&std::env::var_os("PATH")?) {
            files.extend([dir.join("rustc"), dir.join(cargo_program())]);
        }
        Some(files)
    }
}

fn package_files(workspace: &Workspace, artifacts: &Artifacts) -> Option<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::from([workspace.root.join("Cargo.lock")]);
    let mut folders: BTreeSet<&Path> = workspace.packages.iter().map(folder).collect();
    for unit in artifacts.units.iter().filter(|unit| is_local(unit)) {
        // A build script may depend on anything.
        if unit.target.is_custom_build() {
            return None;
        }
        files.extend(Inputs::of(workspace, unit)?.sources);
        folders.insert(unit.manifest_path.parent()?.as_ref());
    }
    for script in &artifacts.scripts {
        let said = fs::read_to_string(script.out_dir.with_file_name("output")).ok()?;
        let mut watched = said
            .lines()
            .filter_map(|line| line.split_once("rerun-if-changed="))
            .map(|(_, path)| path);
        // A downloaded package's own files never change, but the system's do.
        if watched.any(|path| path.starts_with('/') || path.starts_with("..")) {
            return None;
        }
    }
    for folder in folders {
        files.extend(folder.ancestors().map(|dir| dir.join("Cargo.toml")));
        // Cargo makes targets of the files that it finds here, and a new file changes its folder.
        files.extend(["build.rs", "src/lib.rs", "src/main.rs"].map(|name| folder.join(name)));
        for searched in ["src/bin", "tests", "examples", "benches"].map(|name| folder.join(name)) {
            let inside = fs::read_dir(&searched)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            files.extend(
                inside
                    .filter(|path| path.is_dir())
                    .map(|dir| dir.join("main.rs")),
            );
            files.insert(searched);
        }
    }
    Some(files)
}

fn member_globs(workspace: &Workspace) -> Option<Vec<(String, Vec<PathBuf>)>> {
    let manifest: toml::Table = fs::read_to_string(workspace.root.join("Cargo.toml"))
        .ok()?
        .parse()
        .ok()?;
    let members = manifest
        .get("workspace")
        .and_then(|table| table.get("members")?.as_array());
    let globs = members
        .into_iter()
        .flatten()
        .filter_map(toml::Value::as_str)
        .filter(|member| member.contains(['*', '?', '[']));
    let root = glob::Pattern::escape(workspace.root.to_str()?);
    Some(
        globs
            .map(|member| format!("{root}/{member}/Cargo.toml"))
            .map(|pattern| (pattern.clone(), expand(&pattern)))
            .collect(),
    )
}

fn expand(pattern: &str) -> Vec<PathBuf> {
    glob::glob(pattern)
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}
