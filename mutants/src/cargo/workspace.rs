//! A workspace's packages, and which of them the user means.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cargo_metadata::{Metadata, Package};
use itertools::Itertools;

use super::CargoOptions;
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
pub fn find_manifest(dir: &Path, options: &CargoOptions) -> Option<PathBuf> {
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
    pub fn manifest(dir: &Path, options: &CargoOptions) -> Result<PathBuf> {
        find_manifest(dir, options).filter(|path| path.is_file()).ok_or_else(|| {
            let cause = match &options.manifest_path {
                Some(path) => format!("--manifest-path {} is not a file", path.display()),
                None => format!("there is no Cargo.toml in {} or above it", dir.display()),
            };
            Error::usage(cause).help("run this in a cargo project, name its Cargo.toml with --manifest-path, or give a test command after `--`")
        })
    }

    pub fn load(runner: &Runner, dir: &Path, options: &CargoOptions) -> Result<Self> {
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
        let json = output.stdout.lines().find(|line| line.starts_with('{'));
        let json = json.unwrap_or_default();
        let metadata: Metadata =
            serde_json::from_str(json).could_not(|| "understand `cargo metadata`")?;
        let build_dir = metadata.build_directory.as_ref();
        Ok(Self {
            dir: dir.to_owned(),
            build_dir: build_dir.unwrap_or(&metadata.target_directory).into(),
            selected: select(&metadata, options)?,
            root: metadata.workspace_root.into(),
            target_dir: metadata.target_directory.into(),
            packages: metadata.packages,
            settings: OnceLock::new(),
        })
    }

    pub fn selected(&self) -> impl Iterator<Item = &Package> {
        self.selected.iter().map(|index| &self.packages[*index])
    }

    pub fn is_selected(&self, package: &Package) -> bool {
        self.selected().any(|selected| selected.id == package.id)
    }

    pub fn may_hold_guards(&self) -> bool {
        self.may_use("misfire") || self.may_use("misfire-points")
    }

    /// False only if nothing in the workspace depends on the package `name`, however indirectly.
    pub fn may_use(&self, name: &str) -> bool {
        let mut dependencies = self.packages.iter().flat_map(|it| &it.dependencies);
        let lock = || std::fs::read_to_string(self.root.join("Cargo.lock")).unwrap_or_default();
        dependencies.any(|it| it.name == name) || lock().contains(&format!("name = {name:?}"))
    }

    /// Known after the first build.
    pub(super) fn sysroot(&self) -> Option<&Path> {
        Some(&self.settings.get()?.sysroot)
    }

    pub(super) fn settings(&self, runner: &Runner, options: &CargoOptions) -> Result<&Settings> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let settings = Settings::load(runner, &self.dir, options)?;
        Ok(self.settings.get_or_init(|| settings))
    }
}

pub fn folder(package: &Package) -> &Path {
    let folder = package.manifest_path.parent();
    folder.expect("a manifest is a file in a folder").as_ref()
}

fn select(metadata: &Metadata, options: &CargoOptions) -> Result<Vec<usize>> {
    let members = &metadata.packages;
    let is_known = |spec: &&String| members.iter().any(|it| matches_spec(spec, it));
    if let Some(spec) = options.packages.iter().find(|spec| !is_known(spec)) {
        let known = members.iter().map(|package| package.name.as_str());
        let help = format!("its packages are {}", known.clone().join(", "));
        let error = Error::usage(format!("this workspace has no package {spec:?}"));
        return Err(error.suggest(spec, known, &help));
    }
    let defaults = &metadata.workspace_default_members;
    let matches = |specs: &[String], package| specs.iter().any(|it| matches_spec(it, package));
    let is_selected = |package| match &options.packages[..] {
        _ if options.workspace => !matches(&options.exclude, package),
        [] => defaults.is_missing() || defaults.contains(&package.id),
        specs => matches(specs, package),
    };
    Ok(members.iter().positions(is_selected).collect())
}

/// Whether `spec` is the package's id, or its name (or a glob for it) with perhaps `@VERSION`.
fn matches_spec(spec: &str, package: &Package) -> bool {
    let (name, version) = spec.split_once('@').unwrap_or((spec, ""));
    let by_name = glob::Pattern::new(name).is_ok_and(|pattern| pattern.matches(&package.name));
    package.id.repr == spec || (by_name && package.version.to_string().starts_with(version))
}
