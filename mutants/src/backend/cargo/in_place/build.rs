//! The test binaries of the user's own tree, with their tests and the guards compiled into them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sites::{self, CompiledSite};
use crate::cargo::{
    self, Artifacts, BuildCache, Fingerprint, Listed, Programs, TestBinary, TestCase, Workspace,
};
use crate::error::{Context, Result};
use crate::exec::Runner;
use crate::options::Options;
use crate::paths::{display_from, normalize};

#[derive(Serialize, Deserialize)]
pub struct InPlaceBuild {
    pub root: PathBuf,
    members: Vec<Member>,
    /// Each with its tests. A binary with `harness = false` may list different tests each time.
    binaries: Vec<(Arc<TestBinary>, Option<Vec<Listed>>)>,
    /// The guards that are compiled in, except those of downloaded crates.
    pub sites: BTreeSet<CompiledSite>,
    /// Why `guard!` cannot be reverted in this build, if so.
    pub unarmed: Option<String>,
    pub programs: Programs,
}

#[derive(Serialize, Deserialize)]
struct Member {
    folder: PathBuf,
    selected: bool,
    crate_roots: Vec<PathBuf>,
}

impl InPlaceBuild {
    /// Builds the tests, unless the cache has them. `None` if no package can hold a `guard!`.
    pub fn prepare(options: &Options, runner: &Runner) -> Result<Option<Self>> {
        let fingerprint = Fingerprint::take(&options.cwd, &options.cargo);
        let cache = |target_dir: &Path| {
            BuildCache::new(target_dir, &fingerprint.request, &fingerprint.version)
        };
        let cached = likely_target_dirs(options)
            .iter()
            .find_map(|dir| cache(dir).load::<Self>());
        if let Some(build) = cached.filter(|build| build.programs.check_unchanged().is_ok()) {
            return Ok(Some(build));
        }
        let workspace = Workspace::load(runner, &options.cwd, &options.cargo)?;
        if !workspace.may_hold_guards() {
            return Ok(None);
        }
        let artifacts = cargo::build_in_place(runner, &workspace, &options.cargo)?;
        let build = Self::inspect(runner, &workspace, &artifacts)?;
        cache(&workspace.target_dir).save(&build, || fingerprint.watch_all(&workspace, &artifacts));
        Ok(Some(build))
    }

    fn inspect(runner: &Runner, workspace: &Workspace, artifacts: &Artifacts) -> Result<Self> {
        let programs = Programs::of(artifacts);
        let binaries = runner.map("Listing tests", &artifacts.tests, |binary| {
            let list = binary.harness.then(|| binary.list(runner)).transpose()?;
            Ok((binary.clone(), list))
        })?;
        let sites = runner.map("Finding guards", &programs.paths(), |path| {
            std::fs::File::open(path)
                .and_then(sites::scan)
                .could_not(|| format!("read {}", path.display()))
        })?;
        let downloaded = artifacts.units.iter().filter(|unit| !cargo::is_local(unit));
        let downloaded = downloaded.filter_map(|unit| unit.manifest_path.parent());
        let downloaded: BTreeSet<&Path> = downloaded.map(AsRef::as_ref).collect();
        let sites = sites.into_iter().flatten().filter_map(|site| {
            let file = normalize(&workspace.root.join(&site.file));
            let is_local = !file.ancestors().any(|folder| downloaded.contains(folder));
            let file = display_from(&workspace.root, &file);
            is_local.then_some(CompiledSite { file, ..site })
        });
        let member = |package: &cargo_metadata::Package| Member {
            folder: cargo::folder(package).into(),
            selected: workspace.is_selected(package),
            crate_roots: crate_roots(package),
        };
        Ok(Self {
            root: workspace.root.clone(),
            members: workspace.packages.iter().map(member).collect(),
            binaries,
            sites: sites.collect(),
            unarmed: why_unarmed(artifacts).map(Into::into),
            programs,
        })
    }

    /// The root files of the selected packages' crates.
    pub fn crate_roots(&self) -> Vec<PathBuf> {
        let selected = self.members.iter().filter(|member| member.selected);
        selected.flat_map(|it| it.crate_roots.clone()).collect()
    }

    /// Whether `file`, absolute or from the root, belongs to a selected package.
    pub fn is_selected(&self, file: &Path) -> bool {
        let file = self.root.join(file);
        let mut holders = Vec::from_iter(&self.members);
        holders.retain(|member| file.starts_with(&member.folder));
        let innermost = holders.iter().max_by_key(|it| it.folder.as_os_str().len());
        innermost.is_some_and(|member| member.selected)
    }

    pub fn tests(&self, runner: &Runner) -> Result<Vec<TestCase>> {
        let mut tests = Vec::new();
        for (binary, list) in &self.binaries {
            tests.extend(match list {
                Some(list) => TestCase::all(binary, list),
                None => TestCase::all(binary, &binary.list(runner)?),
            });
        }
        Ok(tests)
    }
}

/// Only cargo knows the target folder for sure, but a wrong guess only misses the cache.
fn likely_target_dirs(Options { cwd, cargo, .. }: &Options) -> Vec<PathBuf> {
    let config = || cargo_config2::Config::load_with_cwd(cwd).ok();
    let configured = || config()?.build.target_dir;
    if let Some(dir) = cargo.target_dir.clone().or_else(configured) {
        return vec![cwd.join(dir)];
    }
    let manifest = cargo::find_manifest(cwd, cargo).unwrap_or_default();
    let folders = manifest.ancestors().skip(1);
    folders.map(|folder| folder.join("target")).collect()
}

pub fn crate_roots(package: &cargo_metadata::Package) -> Vec<PathBuf> {
    let targets = package.targets.iter().filter(|it| !it.is_custom_build());
    targets.map(|it| it.src_path.clone().into()).collect()
}

fn why_unarmed(artifacts: &Artifacts) -> Option<&'static str> {
    let units = artifacts.units.iter();
    let points = units
        .clone()
        .filter(|it| it.target.name == "misfire_points");
    let has = |feature: &str| {
        points
            .clone()
            .any(|it| it.features.contains(&feature.into()))
    };
    let debugging = units
        .clone()
        .any(|it| it.profile.test && it.profile.debug_assertions);
    if points.clone().next().is_none() {
        None
    } else if !has("armed") {
        Some("misfire-points is not armed; add misfire to [dev-dependencies]")
    } else if !debugging && !has("arm-release") {
        Some(
            "without debug assertions guards cannot be reverted; use the test profile, or turn on the feature misfire-points/arm-release",
        )
    } else {
        None
    }
}
