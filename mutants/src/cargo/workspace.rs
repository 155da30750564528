//! A workspace's packages, and which of them the user means.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cargo_metadata::{Metadata, Package};

use super::Options;
use super::environment::Settings;
use crate::error::{Context, Error, Result};
use crate::exec::{Runner, Tool};

pub struct Workspace {
    /// Where cargo runs, which decides its configuration and its toolchain.
    pub dir: PathBuf,
    pub root: PathBuf,
    pub target_dir: PathBuf,
    /// Where cargo keeps what is not a final product. Unless configured, the target folder.
    pub build_dir: PathBuf,
    /// The members.
    pub packages: Vec<Package>,
    /// Indices of the members that the user's flags, or else cargo's defaults, choose.
    selected: Vec<usize>,
    settings: OnceLock<Settings>,
}

/// The `Cargo.toml` that cargo would use in `dir`, if there is one.
pub fn find_manifest(dir: &Path, options: &Options) -> Option<PathBuf> {
    match &options.manifest_path {
        Some(path) => Some(dir.join(path)),
        None => dir
            .ancestors()
            .map(|dir| dir.join("Cargo.toml"))
            .find(|path| path.is_file()),
    }
}

/// The cargo that started misfire, or else the one in `PATH`.
pub(super) fn cargo_program() -> OsString {
    std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

impl Workspace {
    /// As [`find_manifest`], with an error that says what to do where there is none.
    pub fn manifest(dir: &Path, options: &Options) -> Result<PathBuf> {
        find_manifest(dir, options).filter(|path| path.is_file()).ok_or_else(|| {
            let cause = match &options.manifest_path {
                Some(path) => format!("--manifest-path {} is not a file", path.display()),
                None => format!("there is no Cargo.toml in {} or above it", dir.display()),
            };
            Error::usage(cause).help("run this in a cargo project, name its Cargo.toml with --manifest-path, or give a test command after `--`")
        })
    }

    pub fn load(runner: &Runner, dir: &Path, options: &Options) -> Result<Self> {
        Self::manifest(dir, options)?;
        let mut tool = Tool::new(cargo_program(), dir)
            .args([
                "metadata",
                "--format-version=1",
                "--no-deps",
                "--color=never",
            ])
            .args(options.common_flags());
        if let Some(target_dir) = &options.target_dir {
            tool.env = vec![("CARGO_TARGET_DIR".into(), Some(target_dir.into()))];
        }
        let output = runner.capture(&tool)?;
        if !output.success {
            return Err(Error::could_not_judge("cargo cannot read this workspace")
                .evidence(output.stderr)
                .help("fix the workspace so that `cargo test` passes"));
        }
        let json = output
            .stdout
            .lines()
            .find(|line| line.starts_with('{'))
            .unwrap_or_default();
        let metadata: Metadata =
            serde_json::from_str(json).could_not(|| "understand `cargo metadata`")?;
        Ok(Self {
            dir: dir.to_owned(),
            selected: select(&metadata, options)?,
            root: metadata.workspace_root.into(),
            build_dir: metadata
                .build_directory
                .unwrap_or_else(|| metadata.target_directory.clone())
                .into(),
            target_dir: metadata.target_directory.into(),
            packages: metadata.packages,
            settings: OnceLock::new(),
        })
    }

    pub fn selected(&self) -> impl Iterator<Item = &Package> {
        self.selected.iter().map(|index| &self.packages[*index])
    }

    /// False only if nothing in the workspace depends on the package `name`, however indirectly.
    pub fn may_use(&self, name: &str) -> bool {
        let direct = self
            .packages
            .iter()
            .flat_map(|package| &package.dependencies)
            .any(|dependency| dependency.name == name);
        let locked = || {
            std::fs::read_to_string(self.root.join("Cargo.lock"))
                .is_ok_and(|lock| lock.contains(&format!("name = {name:?}")))
        };
        direct || locked()
    }

    /// Known after the first build.
    pub(super) fn sysroot(&self) -> Option<&Path> {
        self.settings
            .get()
            .map(|settings| settings.sysroot.as_path())
    }

    pub(super) fn settings(&self, runner: &Runner, options: &Options) -> Result<&Settings> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let settings = Settings::load(runner, &self.dir, options)?;
        Ok(self.settings.get_or_init(|| settings))
    }
}

pub fn folder(package: &Package) -> &Path {
    package
        .manifest_path
        .as_std_path()
        .parent()
        .expect("a manifest is a file in a folder")
}

fn select(metadata: &Metadata, options: &Options) -> Result<Vec<usize>> {
    let members = &metadata.packages;
    if let Some(spec) = options
        .packages
        .iter()
        .find(|spec| !members.iter().any(|package| matches_spec(spec, package)))
    {
        let known = members.iter().map(|package| package.name.as_str());
        let help = match misfire_fixtures::text::nearest(spec, known.clone()) {
            Some(nearest) => format!("did you mean {nearest:?}?"),
            None => format!("its packages are {}", known.collect::<Vec<_>>().join(", ")),
        };
        return Err(Error::usage(format!("this workspace has no package {spec:?}")).help(help));
    }
    let defaults = &metadata.workspace_default_members;
    let is_selected = |package: &Package| match &options.packages[..] {
        _ if options.workspace => !options
            .exclude
            .iter()
            .any(|spec| matches_spec(spec, package)),
        [] => defaults.is_missing() || defaults.contains(&package.id),
        specs => specs.iter().any(|spec| matches_spec(spec, package)),
    };
    Ok((0..members.len())
        .filter(|index| is_selected(&members[*index]))
        .collect())
}

/// Whether `spec` is the package's id, or its name (or a glob for it) with perhaps `@VERSION`.
fn matches_spec(spec: &str, package: &Package) -> bool {
    let (name, version) = spec.split_once('@').unwrap_or((spec, ""));
    let by_name = glob::Pattern::new(name).is_ok_and(|pattern| pattern.matches(&package.name));
    package.id.repr == spec || (by_name && package.version.to_string().starts_with(version))
}
