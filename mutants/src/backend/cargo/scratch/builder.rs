//! Edits the scratch copy and builds its tests. It runs cargo only for edits that are not cached.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::backend::Session;
use crate::cargo::{
    self, Artifacts, Build, BuildCache, BuildFailure, CargoOptions, Fingerprint, Listed, Programs,
    TestBinary, TestCase, Workspace,
};
use crate::digest::digest;
use crate::discover::{Layout, Target, TargetKind};
use crate::error::{Context, Error, Result};
use crate::lang::rust::switch::SWITCHED;
use crate::options::Options;
use crate::paths::normalize;
use crate::scratch::{Edit, Scratch};

pub struct Builder<'a> {
    session: &'a Session<'a>,
    pub scratch: Scratch,
    cache: BuildCache,
    fingerprint: Fingerprint<'a>,
    /// The folder of the user's manifest.
    project: PathBuf,
    /// Where cargo runs, in the copy.
    dir: PathBuf,
    /// The user's options, with paths into the copy.
    cargo: CargoOptions,
    added_features: BTreeSet<String>,
    env: Vec<(OsString, Option<OsString>)>,
    layout: Rc<Layout>,
    /// Loaded only when there is something to build.
    workspace: Option<Workspace>,
    /// The build that the copy and its target folder hold now, and its key.
    current: Option<(String, BuildResult)>,
}

pub type BuildResult = std::result::Result<Rc<TestBuild>, Rc<BuildFailure>>;

#[derive(Default, Serialize, Deserialize)]
pub struct TestBuild {
    pub binaries: Vec<Arc<TestBinary>>,
    /// The variables that the compiler read, if they are known.
    pub variables: Option<BTreeSet<String>>,
    key: String,
}

/// The folder of the manifest that the user means.
pub fn find_project(options: &Options) -> Result<PathBuf> {
    let manifest = Workspace::manifest(&options.cwd, &options.cargo)?;
    let folder = manifest.parent().unwrap_or(&options.cwd);
    folder
        .canonicalize()
        .could_not(|| format!("find {}", folder.display()))
}

impl<'a> Builder<'a> {
    pub fn open(session: &'a Session<'a>, project: &Path) -> Result<Self> {
        let options = session.options;
        let is_workspace = |folder: &&Path| {
            let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
            let mut lines = manifest.lines();
            lines.any(|line| line.trim_start().starts_with("[workspace"))
        };
        let top = project
            .ancestors()
            .find(|folder| is_workspace(folder) || folder.join(".git").exists());
        let top = top.filter(is_workspace).unwrap_or(project);
        let scratch = Scratch::open(top, &options.config.scratch)?;
        let mut args = options.cargo.clone();
        args.manifest_path = args
            .manifest_path
            .map(|_| scratch.path(&project.join("Cargo.toml")));
        args.target_dir = Some(scratch.target_dir());
        let dir = Some(scratch.path(&options.cwd.join(".")))
            .filter(|dir| dir.starts_with(scratch.root()) && dir.is_dir());
        let dir = dir.unwrap_or_else(|| scratch.path(&project.join(".")));

        let fingerprint = Fingerprint::take(&options.cwd, &options.cargo);
        // A build script may ask git for the commit.
        let (files, head) = (scratch.version(), scratch.head());
        let version = format!("{files:x} {} {head:?}", fingerprint.version);
        let mut cache = BuildCache::new(&scratch.target_dir(), "edits", &version);
        let (layout, workspace) = match cache.load() {
            Some(layout) => (layout, None),
            None => {
                cache.clear().could_not(|| "clear the build cache")?;
                let workspace = load(session, &scratch, &dir, &args)?;
                (Layout::of_cargo(&workspace, &scratch), Some(workspace))
            }
        };
        // For a test that looks for a program in `target/debug`.
        scratch.link_target_dir(&scratch.path(&layout.root.join("target")));

        let mut env = scratch.env();
        let wrapper = write_wrapper(&scratch, &dir).could_not(|| "write the compiler's wrapper")?;
        env.push(("RUSTC_WRAPPER".into(), Some(wrapper.into())));
        Ok(Self {
            session,
            scratch,
            cache,
            fingerprint,
            project: project.into(),
            dir,
            cargo: args,
            added_features: BTreeSet::new(),
            env,
            layout: Rc::new(layout),
            workspace,
            current: None,
        })
    }

    pub fn layout(&self) -> Rc<Layout> {
        self.layout.clone()
    }

    /// Adds these members to cargo's default ones, unless the user chose packages.
    pub fn also_select(&mut self, names: BTreeSet<String>) {
        let members = &self.layout.members;
        let is_default = self.cargo.packages.is_empty() && !self.cargo.workspace;
        let wanted = members
            .iter()
            .filter(|it| it.selected || names.contains(&it.name));
        if is_default && wanted.clone().any(|member| !member.selected) {
            self.cargo.packages = wanted.map(|member| member.id.clone()).collect();
        }
    }

    /// Whether the user's flags select the tests of `target`, if it has the features that it needs.
    pub fn builds(&self, target: &Target) -> bool {
        let member = &self.layout.members[target.member];
        let flags = &self.cargo.target_flags;
        let selects = |flag: &OsString| match flag.to_str().unwrap_or_default() {
            "--tests" | "--all-targets" => true,
            "--lib" => matches!(target.kind, TargetKind::Library { .. }),
            flag => flag.ends_with(&format!("={}", target.name)),
        };
        let is_tested = flags.is_empty() && target.is_tested;
        (member.selected || self.cargo.packages.contains(&member.id))
            && (is_tested || flags.iter().any(selects))
    }

    /// A value for `--features`. Before edition 2021, cargo refuses the current package's name there.
    pub fn feature_name(&self, target: &Target, feature: &str) -> String {
        let member = &self.layout.members[target.member];
        match member.folder == self.project {
            true => feature.into(),
            false => format!("{}/{feature}", member.name),
        }
    }

    /// Turns on these features. False if all were added before.
    pub fn add_features(&mut self, features: &BTreeSet<String>) -> bool {
        let new = features - &self.added_features;
        (self.cargo.build_flags).extend(cargo::flag_values("--features", &new));
        self.added_features.extend(features.iter().cloned());
        !new.is_empty()
    }

    /// Applies `edits` to the copy, and puts the resulting programs in the target folder.
    pub fn build(&mut self, edits: &[Edit]) -> Result<BuildResult> {
        let selection = self.cargo.packages.iter().chain(&self.added_features);
        let key = key(edits, &Vec::from_iter(selection.cloned()));
        if let Some((_, result)) = self.current.as_ref().filter(|(current, _)| *current == key) {
            return Ok(result.clone());
        }
        self.current = None;
        self.apply(edits)?;
        let cached: Option<BuildResult> = self.cache.get(&key);
        let is_cached = cached.is_some();
        let result = cached.map_or_else(|| self.compile(&key), Ok)?;
        tracing::debug!(%key, edits = edits.len(), is_cached, builds = result.is_ok(), "switched to a build");
        self.current = Some((key, result.clone()));
        Ok(result)
    }

    /// Like [`Builder::build`], for edits that have been built before.
    pub fn build_again(&mut self, edits: &[Edit]) -> Result<Rc<TestBuild>> {
        self.build(edits)?.map_err(|failure| {
            Error::could_not_judge("code that built earlier in this run now fails to build")
                .evidence(self.with_original_paths(&failure.output))
                .help("if the machine ran out of memory or disk, free some and run again")
        })
    }

    fn apply(&mut self, edits: &[Edit]) -> Result<()> {
        let mut edits = edits.to_vec();
        // Cargo rewrites the lock file for a reverted manifest. Listing it as an edit restores it later.
        let lock = self.layout.root.join("Cargo.lock");
        let touches = |name| edits.iter().any(|edit| edit.path().ends_with(name));
        if touches("Cargo.toml") && !touches("Cargo.lock") {
            self.scratch.restore()?;
            edits.extend(fs::read(self.scratch.path(&lock)).map(|bytes| Edit::Write(lock, bytes)));
        }
        self.scratch.apply(&edits)
    }

    fn compile(&mut self, key: &str) -> Result<BuildResult> {
        let workspace = match self.workspace.take() {
            Some(workspace) => workspace,
            None => load(self.session, &self.scratch, &self.dir, &self.cargo)?,
        };
        let workspace = self.workspace.insert(workspace);
        let build = Build {
            workspace,
            options: &self.cargo,
            env: self.env.clone(),
        };
        match build.run(&self.session.runner)? {
            Ok(artifacts) => {
                let result = Ok(Rc::new(TestBuild::of(workspace, &artifacts, key)));
                self.cache
                    .put(key, &Programs::of(&artifacts).paths(), &result);
                let target_dir = self.scratch.target_dir();
                let copy = target_dir.parent().unwrap_or(&target_dir);
                self.cache.save(&self.layout, || {
                    self.fingerprint.watch_outside(workspace, &artifacts, copy)
                });
                Ok(result)
            }
            Err(failure) => {
                // An error with no location in the code may be temporary, such as a full disk.
                let is_in_code = failure.errors.iter().any(|error| !error.spans.is_empty());
                let result = Err(Rc::new(failure));
                if is_in_code {
                    self.cache.put(key, &[], &result);
                }
                Ok(result)
            }
        }
    }

    /// `build` must be the build in place.
    pub fn list_tests(&self, build: &TestBuild) -> Result<Vec<TestCase>> {
        let (runner, key) = (&self.session.runner, format!("{}-tests", build.key));
        let lists: Vec<Vec<Listed>> = match self.cache.get(&key) {
            Some(lists) => lists,
            None => {
                let lists = runner.map("Listing tests", &build.binaries, |binary| {
                    binary.list(runner)
                });
                let lists = lists.map_err(|error| self.explain(error))?;
                // A custom harness may list different tests each time.
                if build.binaries.iter().all(|binary| binary.harness) {
                    self.cache.put(&key, &[], &lists);
                }
                lists
            }
        };
        let binaries = build.binaries.iter().zip(&lists);
        Ok(binaries
            .flat_map(|(binary, list)| TestCase::all(binary, list))
            .collect())
    }

    pub fn test_env(&self) -> Vec<(OsString, Option<OsString>)> {
        [&self.env[..], &[(SWITCHED.into(), Some("1".into()))]].concat()
    }

    /// The user's path for a file that cargo or the compiler names.
    pub fn original(&self, file: &Path) -> PathBuf {
        normalize(&self.layout.root.join(self.scratch.original(file)))
    }

    pub fn with_original_paths(&self, text: &str) -> String {
        self.scratch.with_original_paths(text)
    }

    pub fn explain(&self, error: Error) -> Error {
        with_original_paths(&self.scratch, error)
    }
}

fn with_original_paths(scratch: &Scratch, error: Error) -> Error {
    let translate = |text: String| scratch.with_original_paths(&text);
    Error {
        cause: translate(error.cause),
        evidence: error.evidence.map(translate),
        help: error.help.map(translate),
        ..error
    }
}

fn load(
    session: &Session,
    scratch: &Scratch,
    dir: &Path,
    args: &CargoOptions,
) -> Result<Workspace> {
    let mut workspace = Workspace::load(&session.runner, dir, args)
        .map_err(|error| with_original_paths(scratch, error))?;
    workspace.build_dir = scratch.target_dir();
    Ok(workspace)
}

impl TestBuild {
    fn of(workspace: &Workspace, artifacts: &Artifacts, key: &str) -> Self {
        let read = |unit| cargo::variables_read(workspace, unit);
        let variables: Option<Vec<_>> = artifacts.local_units().map(read).collect();
        Self {
            binaries: artifacts.tests.clone(),
            variables: variables.map(|each| each.into_iter().flatten().collect()),
            key: key.into(),
        }
    }
}

fn key(edits: &[Edit], selection: &[String]) -> String {
    let edits = edits.iter().flat_map(|edit| {
        let (kind, bytes) = match edit {
            Edit::Write(_, bytes) => ("write", &bytes[..]),
            Edit::Put(version) => (version.mode.octal(), &version.bytes[..]),
            Edit::Remove(_) => ("remove", &[][..]),
        };
        let path = edit.path().as_os_str().as_encoded_bytes();
        [path, kind.as_bytes(), bytes]
    });
    digest(edits.chain(selection.iter().map(String::as_bytes)))
}

/// A warning that a revert causes must not fail the build, even if warnings are denied. This wrapper
/// caps lints without changing the project's flags. It calls the user's wrapper, if any.
fn write_wrapper(scratch: &Scratch, dir: &Path) -> std::io::Result<PathBuf> {
    let config = cargo_config2::Config::load_with_cwd(dir).ok();
    let inner = config.and_then(|config| config.build.rustc_wrapper);
    let inner = cargo::wrapper_prefix(inner.as_deref());
    let script = format!(
        "#!/bin/sh\n\
         case \"$*\" in *--cap-lints*) exec {inner}\"$@\" ;; esac\n\
         exec {inner}\"$@\" --cap-lints=allow\n"
    );
    let path = scratch.target_dir().join("misfire/rustc-wrapper");
    cargo::write_script(&path, &script)?;
    Ok(path)
}
