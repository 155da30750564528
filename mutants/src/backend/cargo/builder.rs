//! Edits the scratch copy and builds its tests, asking cargo only for what it has not built before.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::store::Store;
use crate::cargo::{
    self, Artifacts, Build, BuildFailure, Built, Listed, Products, Stamp, TestBinary, Workspace,
};
use crate::cli::selection::CargoArgs;
use crate::digest::digest;
use crate::discover::Layout;
use crate::error::{Context, Error, Result};
use crate::exec::Trial;
use crate::lang::rust::switch::SWITCHED;
use crate::prove::Session;
use crate::scratch::normalize;
use crate::scratch::{Edit, Scratch};
use crate::text::shell_quote;

pub struct Builder<'a> {
    session: &'a Session<'a>,
    scratch: Scratch,
    store: Store,
    stamp: Stamp<'a>,
    /// Where cargo runs, in the copy.
    dir: PathBuf,
    /// The user's, but for the copy.
    args: CargoArgs,
    env: Vec<(OsString, Option<OsString>)>,
    layout: Rc<Layout>,
    /// Read only when there is something to build.
    workspace: Option<Workspace>,
    /// The key of the build that the copy and its target folder hold now.
    current: Option<(String, Outcome)>,
}

pub type Outcome = std::result::Result<Rc<TestBuild>, Rc<BuildFailure>>;

#[derive(Serialize, Deserialize)]
pub struct TestBuild {
    pub binaries: Vec<Arc<TestBinary>>,
    /// The variables that the compiler read, unless that could not be told.
    pub variables: Option<BTreeSet<String>>,
    key: String,
}

/// The folder of the manifest that the user means.
pub fn find_project(session: &Session) -> Result<PathBuf> {
    let manifest = Workspace::manifest(&session.cwd, &session.args.cargo)?;
    let folder = manifest.parent().unwrap_or(&session.cwd);
    folder
        .canonicalize()
        .could_not(|| format!("find {}", folder.display()))
}

impl<'a> Builder<'a> {
    pub fn open(session: &'a Session<'a>, project: &Path) -> Result<Self> {
        let is_workspace = |folder: &&Path| {
            let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
            manifest
                .lines()
                .any(|line| line.trim_start().starts_with("[workspace"))
        };
        let top = project
            .ancestors()
            .find(|folder| is_workspace(folder) || folder.join(".git").exists());
        let top = top.filter(is_workspace).unwrap_or(project);
        let scratch = Scratch::open(top, &session.config.scratch)?;
        let mut args = session.args.cargo.clone();
        args.manifest_path = args
            .manifest_path
            .map(|_| scratch.path(&project.join("Cargo.toml")));
        args.target_dir = Some(scratch.target_dir());
        let dir = Some(scratch.path(&session.cwd.join(".")))
            .filter(|dir| dir.starts_with(scratch.root()) && dir.is_dir());
        let dir = dir.unwrap_or_else(|| scratch.path(&project.join(".")));

        let stamp = Stamp::begin(&session.cwd, &session.args.cargo);
        // A build script may ask git for the commit.
        let version = format!(
            "{:x} {} {:?}",
            scratch.version(),
            stamp.surroundings(),
            scratch.head()
        );
        let folder = scratch.target_dir().join("misfire/builds");
        let (store, layout) = Store::open(folder.clone(), version)
            .could_not(|| format!("write to {}", folder.display()))?;
        let (layout, workspace) = match layout {
            Some(layout) => (layout, None),
            None => {
                let workspace = load(session, &scratch, &dir, &args)?;
                (Layout::of_cargo(&workspace, &scratch), Some(workspace))
            }
        };
        // For a test that looks for a program in `target/debug`.
        let _ = std::os::unix::fs::symlink(
            scratch.target_dir(),
            scratch.path(&layout.root.join("target")),
        );

        let mut env = scratch.env();
        let wrapper = write_wrapper(&scratch, &dir).could_not(|| "write the compiler's wrapper")?;
        env.push(("RUSTC_WRAPPER".into(), Some(wrapper.into())));
        Ok(Self {
            session,
            scratch,
            store,
            stamp,
            dir,
            args,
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
        let is_default = self.args.packages.is_empty() && !self.args.workspace;
        if is_default
            && members
                .iter()
                .any(|member| !member.selected && names.contains(&member.name))
        {
            let wanted = members
                .iter()
                .filter(|member| member.selected || names.contains(&member.name));
            self.args.packages = wanted.map(|member| member.id.clone()).collect();
        }
    }

    /// Makes the copy the user's tree with `edits`, and the target folder what that builds.
    pub fn build(&mut self, edits: &[Edit]) -> Result<Outcome> {
        let key = key(edits, &self.args.packages);
        if let Some((_, outcome)) = self.current.as_ref().filter(|(current, _)| *current == key) {
            return Ok(outcome.clone());
        }
        self.current = None;
        self.apply(edits)?;
        let outcome = match self.store.recall(&key) {
            Some(outcome) => outcome,
            None => self.compile(&key)?,
        };
        self.current = Some((key, outcome.clone()));
        Ok(outcome)
    }

    /// As [`Builder::build`], for edits that have been built before.
    pub fn build_again(&mut self, edits: &[Edit]) -> Result<Rc<TestBuild>> {
        self.build(edits)?.map_err(|failure| {
            Error::could_not_judge("code that built a moment ago no longer does")
                .evidence(self.with_original_paths(&failure.output))
                .help("if the machine ran out of memory or disk, free some and run again")
        })
    }

    fn apply(&mut self, edits: &[Edit]) -> Result<()> {
        let mut edits = edits.to_vec();
        // Cargo rewrites the lock file to suit a reverted manifest. As an edit, that is undone later.
        let lock = self.layout.root.join("Cargo.lock");
        let touches = |name| edits.iter().any(|edit| edit.path().ends_with(name));
        if touches("Cargo.toml") && !touches("Cargo.lock") {
            self.scratch.restore()?;
            edits.extend(fs::read(self.scratch.path(&lock)).map(|bytes| Edit::Write(lock, bytes)));
        }
        self.scratch.apply(&edits)
    }

    fn compile(&mut self, key: &str) -> Result<Outcome> {
        let workspace = match self.workspace.take() {
            Some(workspace) => workspace,
            None => load(self.session, &self.scratch, &self.dir, &self.args)?,
        };
        let workspace = self.workspace.insert(workspace);
        let build = Build {
            env: self.env.clone(),
            ..Build::new(workspace, &self.args)
        };
        let (outcome, artifacts) = match build.run(&self.session.runner)? {
            Built::Tests(artifacts) => (
                Ok(Rc::new(TestBuild::of(workspace, &artifacts, key))),
                Some(artifacts),
            ),
            Built::Failed(failure) => (Err(Rc::new(failure)), None),
        };
        if let Some(artifacts) = artifacts {
            self.store
                .keep(key, &Products::of(&artifacts).paths(), &outcome);
            let target_dir = self.scratch.target_dir();
            let slot = target_dir.parent().unwrap_or(&target_dir);
            self.store.vouch(&self.layout, || {
                self.stamp.outside(workspace, &artifacts, slot)
            });
        } else if outcome
            .as_ref()
            .is_err_and(|failure| failure.errors.iter().any(|error| !error.spans.is_empty()))
        {
            // An error with no place in the code may be the network's or the disk's, and pass.
            self.store.keep(key, &[], &outcome);
        }
        Ok(outcome)
    }

    /// The tests in each binary of `suite`, which must be the build in place.
    pub fn list(&self, suite: &TestBuild) -> Result<Vec<Vec<Listed>>> {
        let (runner, key) = (&self.session.runner, format!("{}-tests", suite.key));
        if let Some(lists) = self.store.recall(&key) {
            return Ok(lists);
        }
        let lists = runner.map("Listing tests", &suite.binaries, |binary| {
            binary.list(runner)
        });
        let lists = lists.map_err(|error| self.explain(error))?;
        // A harness of the user's own may list other tests at every start.
        if suite.binaries.iter().all(|binary| binary.harness) {
            self.store.keep(&key, &[], &lists);
        }
        Ok(lists)
    }

    /// `trial`, for the copy.
    pub fn adapt(&self, trial: Trial) -> Trial {
        trial.envs(self.env.iter().cloned()).env(SWITCHED, "1")
    }

    /// The user's file for one that cargo or the compiler names.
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

fn load(session: &Session, scratch: &Scratch, dir: &Path, args: &CargoArgs) -> Result<Workspace> {
    let mut workspace = Workspace::load(&session.runner, dir, args)
        .map_err(|error| with_original_paths(scratch, error))?;
    workspace.build_dir = scratch.target_dir();
    Ok(workspace)
}

impl TestBuild {
    fn of(workspace: &Workspace, artifacts: &Artifacts, key: &str) -> Self {
        let local = artifacts.units.iter().filter(|unit| cargo::is_local(unit));
        let variables: Option<Vec<_>> = local
            .map(|unit| cargo::variables_read(workspace, unit))
            .collect();
        Self {
            binaries: artifacts.tests.clone(),
            variables: variables.map(|each| each.into_iter().flatten().collect()),
            key: key.into(),
        }
    }
}

fn key(edits: &[Edit], packages: &[String]) -> String {
    let edits = edits.iter().flat_map(|edit| {
        let (kind, bytes) = match edit {
            Edit::Write(_, bytes) => ("write", &bytes[..]),
            Edit::Put(version) => (version.mode.octal(), &version.bytes[..]),
            Edit::Remove(_) => ("remove", &[][..]),
        };
        [
            edit.path().as_os_str().as_encoded_bytes(),
            kind.as_bytes(),
            bytes,
        ]
    });
    digest(edits.chain(packages.iter().map(String::as_bytes)))
}

/// A warning that a revert causes must not fail the build, even where warnings are denied. A wrapper
/// caps them and leaves the project's own flags alone. It calls the user's wrapper, if any.
fn write_wrapper(scratch: &Scratch, dir: &Path) -> std::io::Result<PathBuf> {
    let config = cargo_config2::Config::load_with_cwd(dir).ok();
    let inner = config.and_then(|config| config.build.rustc_wrapper);
    let inner = inner
        .map(|path| format!("{} ", shell_quote(&path.to_string_lossy())))
        .unwrap_or_default();
    let script = format!(
        "#!/bin/sh\n\
         case \"$*\" in *--cap-lints*) exec {inner}\"$@\" ;; esac\n\
         exec {inner}\"$@\" --cap-lints=allow\n"
    );
    let path = scratch.target_dir().join("misfire/rustc-wrapper");
    if !fs::read(&path).is_ok_and(|written| written == script.as_bytes()) {
        let draft = path.with_extension("draft");
        fs::write(&draft, script)?;
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755))?;
        fs::rename(draft, &path)?;
    }
    Ok(path)
}
