//! The untouched tree's test binaries, with all that can be known of them without running a test.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sites::{self, Compiled};
use crate::cargo::{self, Artifacts, Listed, Products, Stamp, TestBinary, TestCase, Workspace};
use crate::error::{Context, Result};
use crate::prove::Session;
use crate::scratch::normalize;

#[derive(Serialize, Deserialize)]
pub struct Suite {
    pub root: PathBuf,
    members: Vec<Member>,
    /// Each with its tests, unless `harness = false`: such a binary may list others at every start.
    binaries: Vec<(Arc<TestBinary>, Option<Vec<Listed>>)>,
    /// The guards that are compiled in, outside the crates that cargo downloaded.
    pub sites: BTreeSet<Compiled>,
    /// Why `guard!` cannot be reverted in this build, if so.
    pub unarmed: Option<String>,
    products: Products,
}

#[derive(Serialize, Deserialize)]
struct Member {
    folder: PathBuf,
    selected: bool,
    crate_roots: Vec<PathBuf>,
}

impl Suite {
    /// Builds the tests, unless nothing changed since the last time. `None` if no package can hold a `guard!`.
    pub fn prepare(session: &Session) -> Result<Option<Self>> {
        let args = &session.args.cargo;
        let stamp = Stamp::begin(&session.cwd, args);
        if let Some(suite) = stamp
            .recall::<Self>()
            .filter(|suite| suite.products.are_unchanged())
        {
            return Ok(Some(suite));
        }
        let workspace = Workspace::load(&session.runner, &session.cwd, args)?;
        if !workspace.may_use("misfire") && !workspace.may_use("misfire-points") {
            return Ok(None);
        }
        let artifacts = cargo::build_in_place(&session.runner, &workspace, args)?;
        let suite = Self::inspect(session, &workspace, &artifacts)?;
        stamp.keep(&workspace, &artifacts, &suite);
        Ok(Some(suite))
    }

    fn inspect(session: &Session, workspace: &Workspace, artifacts: &Artifacts) -> Result<Self> {
        let runner = &session.runner;
        let products = Products::of(artifacts);
        let binaries = runner.map("Listing tests", &artifacts.tests, |binary| {
            Ok((
                binary.clone(),
                binary.harness.then(|| binary.list(runner)).transpose()?,
            ))
        })?;
        let sites = runner.map("Finding guards", &products.paths(), |path| {
            std::fs::File::open(path)
                .and_then(sites::scan)
                .could_not(|| format!("read {}", path.display()))
        })?;
        let downloaded = artifacts
            .units
            .iter()
            .filter(|unit| !cargo::is_local(unit))
            .filter_map(|unit| unit.manifest_path.parent());
        let downloaded: BTreeSet<&Path> = downloaded.map(AsRef::as_ref).collect();
        let sites = sites.into_iter().flatten().filter_map(|site| {
            let file = normalize(&workspace.root.join(&site.file));
            let is_ours = !file.ancestors().any(|folder| downloaded.contains(folder));
            let file = file
                .strip_prefix(&workspace.root)
                .unwrap_or(&file)
                .to_string_lossy()
                .into_owned();
            is_ours.then_some(Compiled { file, ..site })
        });
        let member = |package: &cargo_metadata::Package| Member {
            folder: cargo::folder(package).into(),
            selected: workspace
                .selected()
                .any(|selected| selected.id == package.id),
            crate_roots: crate_roots(package),
        };
        Ok(Self {
            root: workspace.root.clone(),
            members: workspace.packages.iter().map(member).collect(),
            binaries,
            sites: sites.collect(),
            unarmed: why_unarmed(artifacts).map(Into::into),
            products,
        })
    }

    /// The root files of the selected packages' crates.
    pub fn crate_roots(&self) -> Vec<PathBuf> {
        self.members
            .iter()
            .filter(|member| member.selected)
            .flat_map(|member| member.crate_roots.clone())
            .collect()
    }

    /// Whether `file`, absolute or from the root, belongs to a selected package.
    pub fn is_selected(&self, file: &Path) -> bool {
        let file = self.root.join(file);
        let holders = self
            .members
            .iter()
            .filter(|member| file.starts_with(&member.folder));
        holders
            .max_by_key(|member| member.folder.as_os_str().len())
            .is_some_and(|member| member.selected)
    }

    pub fn tests(&self, session: &Session) -> Result<Vec<TestCase>> {
        let mut tests = Vec::new();
        for (binary, list) in &self.binaries {
            tests.extend(match list {
                Some(list) => TestCase::all(binary, list),
                None => TestCase::all(binary, &binary.list(&session.runner)?),
            });
        }
        Ok(tests)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.products.check_unchanged()
    }
}

pub fn crate_roots(package: &cargo_metadata::Package) -> Vec<PathBuf> {
    let targets = package
        .targets
        .iter()
        .filter(|target| !target.is_custom_build());
    targets
        .map(|target| target.src_path.clone().into())
        .collect()
}

fn why_unarmed(artifacts: &Artifacts) -> Option<&'static str> {
    let points: Vec<_> = artifacts
        .units
        .iter()
        .filter(|unit| unit.target.name == "misfire_points")
        .collect();
    let has = |feature: &str| {
        points
            .iter()
            .any(|unit| unit.features.iter().any(|name| name == feature))
    };
    let debugging = artifacts
        .units
        .iter()
        .any(|unit| unit.profile.test && unit.profile.debug_assertions);
    if points.is_empty() {
        None
    } else if !has("armed") {
        Some("misfire-points is not armed; add misfire to [dev-dependencies]")
    } else if !debugging && !has("arm-release") {
        Some(
            "without debug assertions guards are inert; use the test profile, or turn on the feature misfire-points/arm-release",
        )
    } else {
        None
    }
}
