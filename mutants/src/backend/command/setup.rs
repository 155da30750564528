//! Finds the mutants, makes the scratch copy, and points the user's command at it.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, fs};

use index_vec::IndexVec;

use super::{CommandBackend, CopyState, Framework, Selected, python};
use crate::backend::Session;
use crate::backend::common::{FIRST_SUITE_TIMEOUT, command_as_test};
use crate::discover::{self, Layout, MutantId};
use crate::error::{Error, Result};
use crate::exec::{Limits, TestCommand};
use crate::git::Repo;
use crate::paths::has_extension;
use crate::report::Report;
use crate::scratch::{self, Scratch};

impl<'a> CommandBackend<'a> {
    /// `None` if `--guard` and `--shard` select no mutant.
    pub fn open(session: &'a Session, report: &mut Report) -> Result<Option<Self>> {
        let options = session.options;
        let (change, root) = match &options.base {
            Some(revision) => {
                let repo = Repo::discover(&options.cwd)?;
                let mut change = repo.change(revision)?;
                discover::keep_runner_settings(&mut change);
                (Some(change), repo.root().to_owned())
            }
            None => {
                let dir = options.config.folder().unwrap_or(&options.cwd);
                (None, scratch::project_root(dir))
            }
        };
        report.base = change.as_ref().map(|change| change.base.clone());
        let change = change.as_ref().map(|change| (change, &*root));
        let layout = Rc::new(Layout::without_cargo(&root));
        let plan = discover::plan(layout.clone(), options, change)?;
        if plan.mutants.is_empty() {
            return Err(Error::could_not_judge(
                "there is nothing to revert while the command runs",
            )
            .help("judge a change with --base REV, or list a [[guard]] in misfire.toml"));
        }

        let scratch = Scratch::open(&root, &options.config.scratch)?;
        let command = command_in_copy(session, &scratch)?;
        let junit = options.config.junit.as_ref();
        let mut backend = Self {
            python: python::interpreter(&command.program, &command.cwd),
            junit: junit.map(|path| junit_path(&scratch, path)).transpose()?,
            framework: Framework::find(&command)?,
            has_reported: false,
            has_collided: false,
            build: None,
            state: CopyState::Clean,
            edited: Vec::new(),
            intact: Default::default(),
            notes: Vec::new(),
            command,
            session,
            scratch,
            plan,
            mutants: IndexVec::new(),
        };
        let edits = (backend.plan.mutants.indices()).flat_map(|id| backend.plan.edits(id));
        let files: Vec<PathBuf> = edits.map(|edit| edit.path().into()).collect();
        if files.iter().any(|file| has_extension(file, &["py"])) {
            backend.redirect_python()?;
        }
        if backend
            .command
            .cwd
            .ancestors()
            .any(|it| it.join("go.mod").exists())
            || files.iter().any(|file| has_extension(file, &["go"]))
        {
            backend.turn_off_go_cache()?;
        }
        if backend
            .framework
            .as_ref()
            .is_some_and(Framework::may_replay)
        {
            backend.find_go_converter()?;
        }
        backend.link_target_folder();
        if let Some(script) = &options.config.build {
            let script = backend.scratch.relocate(script.as_ref());
            backend.build = Some(backend.tool("sh".into(), vec!["-c".into(), script]));
        }
        let overrides = backend.find_overrides()?;
        if !overrides.is_empty() {
            backend.plan = discover::plan_with_overrides(layout, options, change, &overrides)?;
        }

        let plan = &backend.plan;
        let is_selected = |id: &MutantId| session.select_mutant(&plan.mutants[*id]);
        let selected = plan.mutants.indices().filter(is_selected);
        backend.mutants = IndexVec::from_iter(selected.map(|id| Selected {
            id,
            guard: plan.describe(id),
            edits: plan.edits(id),
            has_run: false,
            hanging: Default::default(),
        }));
        backend.force_rebuild(&files)?;
        Ok((!backend.mutants.is_empty()).then_some(backend))
    }

    /// Another program, with the command's folder and environment.
    pub(super) fn tool(&self, program: OsString, args: Vec<OsString>) -> TestCommand {
        TestCommand {
            program,
            args,
            limits: Limits {
                timeout: FIRST_SUITE_TIMEOUT,
                memory_cap: None,
                ..self.command.limits
            },
            ..self.command.clone()
        }
    }

    fn redirect_python(&mut self) -> Result<()> {
        let args = vec!["-c".into(), python::LIST_IMPORT_PATH.into()];
        let list = self.tool(self.python.clone(), args);
        let run = self.session.runner.run(&list);
        let import_path = run.map(|run| run.stdout).unwrap_or_default();
        if let Some(path) = python::redirect(&import_path, &self.scratch) {
            self.command.env.push(("PYTHONPATH".into(), Some(path)));
        }
        self.session.runner.check_interrupt()
    }

    /// For a `go test` that a script or a makefile starts. It would repeat a pass without running.
    fn turn_off_go_cache(&mut self) -> Result<()> {
        let ask = self.tool("go".into(), vec!["env".into(), "GOFLAGS".into()]);
        let flags = self.session.runner.run(&ask).map(|run| run.stdout);
        let flags = format!("-count=1 {}", flags.unwrap_or_default().trim());
        let flags = Some(flags.trim().into());
        self.command.env.push(("GOFLAGS".into(), flags));
        self.session.runner.check_interrupt()
    }

    fn find_go_converter(&mut self) -> Result<()> {
        let args = ["tool", "-n", "test2json"].map(Into::into);
        let ask = self.tool(self.command.program.clone(), args.into());
        let path = self
            .session
            .runner
            .run(&ask)
            .map(|run| run.stdout.trim().to_owned());
        if let (Ok(path), Some(framework)) = (path, &mut self.framework)
            && Path::new(&path).is_file()
        {
            framework.start_replaying(path);
        }
        self.session.runner.check_interrupt()
    }

    /// For a command such as `cargo build && target/debug/app`.
    pub(super) fn link_target_folder(&self) {
        if self.command.cwd.join("Cargo.toml").exists() {
            self.scratch
                .link_target_dir(&self.command.cwd.join("target"));
        }
    }

    pub(super) fn check_program(&self) -> Result<()> {
        let program = Path::new(&self.command.program);
        let path = self.command.env.iter().find(|(name, _)| name == "PATH");
        let path = path.and_then(|it| it.1.clone()).or(env::var_os("PATH"));
        let folders = match program.components().count() {
            1 => env::split_paths(&path.unwrap_or("/usr/bin:/bin".into())).collect(),
            _ => vec![PathBuf::new()],
        };
        let runs = |folder: &PathBuf| {
            let file = fs::metadata(self.command.cwd.join(folder).join(program));
            file.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        if folders.iter().any(runs) {
            return Ok(());
        }
        Err(Error::usage(format!("there is no program {:?} to run", self.session.options.command[0])).help(
            "after `--`, give the program and each argument as separate words; for shell syntax, write -- sh -c '…'",
        ))
    }
}

fn command_in_copy(session: &Session, scratch: &Scratch) -> Result<TestCommand> {
    let options = session.options;
    let cwd = scratch.folder(&options.cwd);
    if !cwd.is_dir() {
        return Err(Error::usage(format!("{} is not in the scratch copy", options.cwd.display()))
            .help("run misfire from the project's folder, not from a cache or a folder listed under `skip`"));
    }
    let mut words = options.command.iter().map(|word| scratch.relocate(word));
    let mut command = TestCommand::new(words.next().unwrap_or_default(), words, &cwd);
    command.test = command_as_test(options).id;
    command.env = scratch.env();
    command.reads_all_output = true;
    // A makefile's `$(PWD)` reads the variable, not the real working directory.
    command.env.push(("PWD".into(), Some(cwd.into())));
    Ok(command)
}

/// Where the command writes its XML when it runs in the copy.
fn junit_path(scratch: &Scratch, path: &Path) -> Result<PathBuf> {
    let copy = PathBuf::from(scratch.relocate(path.as_os_str()));
    let is_inside = |real: PathBuf| real.starts_with(scratch.root());
    if copy.is_dir() && !copy.canonicalize().is_ok_and(is_inside) {
        return Err(Error::usage(format!("{} is a folder outside the project", path.display()))
            .help("misfire removes the JUnit XML between runs: name one file, or a folder inside the project"));
    }
    Ok(copy)
}
