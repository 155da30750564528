//! Points the user's command at the copy.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{FIRST_TIMEOUT, Lab, is_one_of};
use crate::command::Revert;
use crate::command::python;
use crate::error::{Error, Result};
use crate::exec::Trial;
use crate::prove::Session;
use crate::scratch::Scratch;
use crate::text::shell_quote;

impl<'a> Lab<'a> {
    pub fn open(session: &'a Session, root: &Path, reverts: &[Revert]) -> Result<Self> {
        let scratch = Scratch::open(root, &session.config.scratch)?;
        let cwd = scratch.folder(&session.cwd);
        if !cwd.is_dir() {
            let cause = format!("{} is left out of the scratch copy", session.cwd.display());
            return Err(Error::usage(cause).help(
                "run the command from the project's own folder, and not from one that is a cache \
                 or is listed under `skip`",
            ));
        }
        let typed = &session.args.command;
        let mut words = typed.iter().map(|word| scratch.relocate(word));
        let mut trial = Trial::command(words.next().unwrap_or_default(), words, &cwd)
            .envs(scratch.env())
            // A makefile's `$(PWD)` is only ever the variable.
            .env("PWD", &cwd)
            .timeout(session.args.timeout.unwrap_or(FIRST_TIMEOUT))
            // Only under a cap is the memory of all its processes added up.
            .memory_cap(Some(session.args.memory.unwrap_or(u64::MAX)));
        let quoted = typed
            .iter()
            .map(|word| shell_quote(&word.to_string_lossy()).into_owned());
        trial.test.name = quoted.collect::<Vec<_>>().join(" ");
        let junit = session.config.junit.as_ref();
        let mut lab = Lab {
            python: python::interpreter(&trial.program, &cwd),
            junit: junit.map(|path| junit_path(&scratch, path)).transpose()?,
            build: None,
            edited: Vec::new(),
            habits: Default::default(),
            hidden_failure: None,
            trial,
            session,
            scratch,
        };
        let edits = reverts.iter().flat_map(|revert| &revert.edits);
        let files: Vec<PathBuf> = edits.map(|edit| edit.path().into()).collect();
        if files.iter().any(|file| is_one_of(file, &["py"])) {
            lab.redirect_python()?;
        }
        lab.link_target_folder();
        lab.outdate(&files)?;
        let script = session.config.build.as_ref();
        let script = script.map(|script| lab.scratch.relocate(script.as_ref()));
        lab.build = script.map(|script| lab.tool("sh".into(), vec!["-c".into(), script]));
        Ok(lab)
    }

    fn redirect_python(&mut self) -> Result<()> {
        let ask = self.tool(
            self.python.clone(),
            vec!["-c".into(), python::LIST_IMPORT_PATH.into()],
        );
        let import_path = self
            .session
            .runner
            .once(&ask)
            .map(|run| run.stdout)
            .unwrap_or_default();
        let redirected = python::redirect(&import_path, &self.scratch);
        self.trial
            .env
            .extend(redirected.map(|path| ("PYTHONPATH".into(), path)));
        self.session.runner.check_interrupt()
    }

    /// For a command such as `cargo build && target/debug/app`.
    pub(super) fn link_target_folder(&self) {
        if self.trial.cwd.join("Cargo.toml").exists() {
            let _ = std::os::unix::fs::symlink(
                self.scratch.target_dir(),
                self.trial.cwd.join("target"),
            );
        }
    }

    pub(super) fn check_program(&self) -> Result<()> {
        let program = Path::new(&self.trial.program);
        let path = self
            .trial
            .env
            .iter()
            .find(|(name, _)| name == "PATH")
            .map(|(_, path)| path.clone());
        let folders = match program.components().count() {
            1 => env::split_paths(
                &path
                    .or_else(|| env::var_os("PATH"))
                    .unwrap_or("/usr/bin:/bin".into()),
            )
            .collect(),
            _ => vec![PathBuf::new()],
        };
        let runs = |folder: &PathBuf| {
            let file = fs::metadata(self.trial.cwd.join(folder).join(program));
            file.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        if folders.iter().any(runs) {
            return Ok(());
        }
        Err(Error::usage(format!("there is no program {:?} to run", self.session.args.command[0])).help(
            "after `--` come a program and its arguments, each a word of its own; for a shell's syntax, write -- sh -c '…'",
        ))
    }
}

/// Where the command, run in the copy, writes its XML.
fn junit_path(scratch: &Scratch, path: &Path) -> Result<PathBuf> {
    let copy = PathBuf::from(scratch.relocate(path.as_os_str()));
    if copy.is_dir()
        && !copy
            .canonicalize()
            .is_ok_and(|real| real.starts_with(scratch.root()))
    {
        return Err(Error::usage(format!("{} is a folder outside the project", path.display()))
            .help("misfire removes the JUnit XML between runs: name one file, or a folder inside the project"));
    }
    Ok(copy)
}
