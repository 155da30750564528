//! Puts a version of the code in the copy, and tells whether it is a program at all.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{FIRST_TIMEOUT, Lab, is_one_of};
use crate::command::not_a_test;
use crate::command::suite::Sample;
use crate::error::{Error, Result};
use crate::exec::Run;
use crate::report::{FailureKind, RunResult};
use crate::scratch::{Edit, wait_for_next_second};

/// Languages with no cache that goes by whole seconds, or with one that an edit clears.
const NEVER_STALE: [&str; 5] = ["py", "js", "mjs", "cjs", "sh"];

/// Many makefiles do not say which sources include which headers.
const HEADERS: [&str; 5] = ["h", "hh", "hpp", "hxx", "inc"];
const INCLUDERS: [&str; 6] = ["c", "cc", "cpp", "cxx", "m", "mm"];

impl Lab<'_> {
    pub(super) fn build_intact(&mut self) -> Result<()> {
        let Some(build) = self.build.take() else {
            return Ok(());
        };
        let run = self.session.runner.once(&build)?;
        if let RunResult::Failed(_, failure) = &run.result {
            let cause = format!("the untouched tree does not build: {}", failure.message);
            return Err(Error::could_not_judge(cause)
                .evidence(self.scratch.with_original_paths(&failure.output))
                .help("mend the tree, or the build command"));
        }
        // A later build may have to do everything, where this one found it all done.
        self.build = Some(build.timeout(FIRST_TIMEOUT.max(run.elapsed * 20)));
        Ok(())
    }

    /// Makes the first intact run rebuild what each revert will. A command that also compiles would
    /// otherwise get a timeout from runs that had nothing to compile, and seem to hang.
    pub(super) fn outdate(&self, files: &[PathBuf]) -> Result<()> {
        let copies: BTreeSet<PathBuf> = files
            .iter()
            .filter(|file| !is_one_of(file, &NEVER_STALE))
            .map(|file| self.scratch.path(file))
            .collect();
        if copies.is_empty() {
            return Ok(());
        }
        let has_header = files.iter().any(|file| is_one_of(file, &HEADERS));
        let chosen =
            |path: &Path| copies.contains(path) || has_header && is_one_of(path, &INCLUDERS);
        self.scratch.touch_matching(chosen)
    }

    /// Edits and builds the copy. Gives the reason if it does not build.
    pub(super) fn switch_to(&mut self, edits: &[Edit]) -> Result<Option<String>> {
        let edited: Vec<PathBuf> = edits.iter().map(|edit| edit.path().into()).collect();
        let changing: BTreeSet<&PathBuf> = self.edited.iter().chain(&edited).collect();
        if !changing.iter().all(|path| is_one_of(path, &NEVER_STALE)) {
            wait_for_next_second();
        }
        self.scratch.apply(edits)?;
        if changing.iter().any(|path| is_one_of(path, &HEADERS)) {
            self.scratch
                .touch_matching(|path| is_one_of(path, &INCLUDERS))?;
        }
        self.scratch.hide_from_git(&edited);
        self.edited = edited;
        if let Some(build) = &self.build
            && let Some(said) = self.complaint(&self.session.runner.once(build)?)
        {
            return Ok(Some(format!("the build fails: {said}")));
        }
        let is_gone = self.check_program().is_err();
        Ok(is_gone.then(|| "the command's own program is gone, or cannot be run".into()))
    }

    /// Why a failed run never came to a test, if the reverted code is not even a program.
    pub(super) fn why_untested(&self, sample: &Sample) -> Result<Option<String>> {
        let RunResult::Failed(FailureKind::Assertion, failure) = &sample.result else {
            return Ok(None);
        };
        // The tests of a compiler print its errors as they fail, but they also write their XML.
        let tests_ran = matches!(&sample.cases, Some(Ok(cases)) if !cases.is_empty());
        let refusal = not_a_test::compiler_error(&failure.output);
        if let Some(line) = refusal.filter(|_| !tests_ran && !self.habits.prints_errors) {
            return Ok(Some(format!("the command fails to build it: {line}")));
        }
        for file in &self.edited {
            // The checker may be missing, or of another dialect, so it must accept the user's file.
            if let Some(Err(said)) = self.check_form(&self.scratch.path(file))
                && self.check_form(&self.original_root().join(file)) == Some(Ok(()))
            {
                return Ok(Some(format!("it is not well formed: {said}")));
            }
        }
        self.session.runner.check_interrupt().map(|()| None)
    }

    /// `None` if there is no such file, or nothing to check it with.
    fn check_form(&self, file: &Path) -> Option<Result<(), String>> {
        let text = fs::read(file).ok()?;
        not_a_test::data_check(file, &text).or_else(|| {
            let (program, args) = not_a_test::syntax_check(file, &text, &self.python)?;
            let run = self.session.runner.once(&self.tool(program, args)).ok()?;
            Some(self.complaint(&run).map_or(Ok(()), Err))
        })
    }

    /// What a build or a check said, if it failed.
    fn complaint(&self, run: &Run) -> Option<String> {
        let RunResult::Failed(_, failure) = &run.result else {
            return None;
        };
        let output = self.scratch.with_original_paths(&failure.output);
        let named_error = || {
            output
                .lines()
                .find(|line| line.contains("error") || line.contains("Error"))
        };
        let gist = not_a_test::compiler_error(&output)
            .or_else(named_error)
            .or(output.lines().last());
        Some(gist.unwrap_or(&failure.message).trim().into())
    }
}
