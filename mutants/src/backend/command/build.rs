//! Puts a version of the code in the copy, and checks that it builds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::framework::Outcome;
use super::run::printed;
use super::{CommandBackend, CopyState, output};
use crate::backend::common::FIRST_SUITE_TIMEOUT;
use crate::backend::{Buildable, TestRun};
use crate::error::{Error, Result};
use crate::exec::Run;
use crate::paths::has_extension;
use crate::report::{FailureKind, RunResult};
use crate::scratch::{Edit, wait_for_next_second};

/// These languages have no build that goes by file times.
const NEVER_STALE: [&str; 5] = ["py", "js", "mjs", "cjs", "sh"];

/// Many makefiles do not say which sources include which headers.
const HEADERS: [&str; 5] = ["h", "hh", "hpp", "hxx", "inc"];
const INCLUDERS: [&str; 6] = ["c", "cc", "cpp", "cxx", "m", "mm"];

impl CommandBackend<'_> {
    pub(super) fn build_intact(&mut self) -> Result<()> {
        if let Some(build) = &mut self.build {
            let run = self.session.runner.run(build)?;
            if let RunResult::Failed(_, failure) = &run.result {
                let cause = format!(
                    "the code does not build with nothing reverted: {}",
                    failure.message
                );
                return Err(Error::could_not_judge(cause)
                    .evidence(self.scratch.with_original_paths(&failure.output))
                    .help("fix the build, or change --build"));
            }
            // A later build may have much more to do than this one had.
            build.limits.timeout = FIRST_SUITE_TIMEOUT.max(run.elapsed * 20);
        }
        self.state = CopyState::Built(Vec::new());
        Ok(())
    }

    /// Makes the first intact run rebuild the files that reverts will change. Otherwise a command
    /// that also compiles would get its timeout from runs that compiled nothing, and seem to hang.
    pub(super) fn force_rebuild(&self, files: &[PathBuf]) -> Result<()> {
        let copies: BTreeSet<PathBuf> = files
            .iter()
            .filter(|file| !has_extension(file, &NEVER_STALE))
            .map(|file| self.scratch.path(file))
            .collect();
        if copies.is_empty() {
            return Ok(());
        }
        let has_header = files.iter().any(|file| has_extension(file, &HEADERS));
        let chosen =
            |path: &Path| copies.contains(path) || has_header && has_extension(path, &INCLUDERS);
        self.scratch.touch_matching(chosen)
    }

    /// Edits and builds the copy, unless it already has these edits.
    pub(super) fn activate(&mut self, edits: &[Edit]) -> Result<Buildable> {
        if matches!(&self.state, CopyState::Built(current) if current == edits) {
            return Ok(Buildable::Yes);
        }
        self.state = CopyState::Unbuildable;
        let edited: Vec<PathBuf> = edits.iter().map(|edit| edit.path().into()).collect();
        let changing: BTreeSet<&PathBuf> = self.edited.iter().chain(&edited).collect();
        // The `make` of macOS compares times in whole seconds.
        if cfg!(target_os = "macos") && !changing.iter().all(|it| has_extension(it, &NEVER_STALE)) {
            wait_for_next_second();
        }
        self.scratch.apply(edits)?;
        if changing.iter().any(|path| has_extension(path, &HEADERS)) {
            self.scratch
                .touch_matching(|path| has_extension(path, &INCLUDERS))?;
        }
        self.scratch.hide_from_git(&edited);
        self.edited = edited;
        tracing::debug!(files = ?self.edited, has_build = self.build.is_some(), "edited the scratch copy");
        if let Some(build) = &self.build
            && let Some(error) = self.error_line(&self.session.runner.run(build)?)
        {
            return Ok(Buildable::No(format!("the build fails: {error}")));
        } else if self.check_program().is_err() {
            return Ok(Buildable::No(
                "the command's program is missing or not executable".into(),
            ));
        }
        self.state = CopyState::Built(edits.into());
        Ok(Buildable::Yes)
    }

    /// If a run failed because the reverted code does not compile or parse, returns the reason.
    pub(super) fn why_unbuildable(
        &self,
        TestRun { run, cases }: &TestRun,
    ) -> Result<Option<String>> {
        if !matches!(run.result, RunResult::Failed(FailureKind::Assertion, _)) {
            return Ok(None);
        }
        // The tests of a compiler print its errors when they fail, but they also report results.
        let mut cases = cases.iter().flatten().flatten();
        let tests_ran = cases.any(|(case, _)| !Outcome::is_error(case));
        let printed = self.scratch.with_original_paths(&printed(run));
        let error = output::compiler_error(&printed);
        if let Some(line) = error.filter(|_| !tests_ran && !self.intact.prints_errors) {
            let line = output::shorten(line);
            return Ok(Some(format!("the command fails to build it: {line}")));
        }
        for file in &self.edited {
            // The checker may be missing or for another dialect, so it must accept the intact file.
            if let Some(Err(error)) = self.check_syntax(&self.scratch.path(file))
                && self.check_syntax(&self.scratch.original_root().join(file)) == Some(Ok(()))
            {
                return Ok(Some(format!("it has a syntax error: {error}")));
            }
        }
        self.session.runner.check_interrupt().map(|()| None)
    }

    /// `None` if there is no such file, or nothing to check it with.
    fn check_syntax(&self, file: &Path) -> Option<Result<(), String>> {
        let text = fs::read(file).ok()?;
        output::data_check(file, &text).or_else(|| {
            let (program, args) = output::syntax_check(file, &text, &self.python)?;
            let run = self.session.runner.run(&self.tool(program, args)).ok()?;
            Some(self.error_line(&run).map_or(Ok(()), Err))
        })
    }

    /// The most useful line of a failed build or check.
    fn error_line(&self, run: &Run) -> Option<String> {
        let RunResult::Failed(_, failure) = &run.result else {
            return None;
        };
        let printed = self.scratch.with_original_paths(&printed(run));
        let names_error = |line: &&str| line.contains("error") || line.contains("Error");
        let line = output::compiler_error(&printed)
            .or_else(|| printed.lines().find(names_error))
            .or(printed.trim().lines().last());
        Some(output::shorten(line.unwrap_or(&failure.message)))
    }
}
