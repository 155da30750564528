//! Edits the scratch copy, builds it, and runs the user's command in it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use super::junit::{self, Results};
use super::plan::Revert;
use super::suite::{Sample, Suite};
use super::{not_a_test, python, syntax};
use crate::error::{Context, Error, Result};
use crate::prove::Session;
use crate::report::{How, RunResult, TestId};
use crate::runner::{Ending, Run, Runs, Trial};
use crate::scratch::{Edit, Scratch, wait_for_next_second};
use crate::text::shell_word;

/// For a whole suite or build, while nothing is known of how long it takes.
const FIRST_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Languages with no cache that goes by whole seconds, or with one that an edit clears.
const NEVER_STALE: [&str; 5] = ["py", "js", "mjs", "cjs", "sh"];

/// Many makefiles do not say which sources include which headers.
const HEADERS: [&str; 5] = ["h", "hh", "hpp", "hxx", "inc"];
const INCLUDERS: [&str; 6] = ["c", "cc", "cpp", "cxx", "m", "mm"];

pub struct Lab<'a> {
    session: &'a Session<'a>,
    scratch: Scratch,
    trial: Trial,
    build: Option<Trial>,
    junit: Option<PathBuf>,
    python: OsString,
    /// The files that differ from the user's now.
    edited: Vec<PathBuf>,
    /// A run has failed since the command last passed intact, and may have left something behind.
    suspect: bool,
    /// The command prints a compiler's errors even when all is well.
    prints_errors: bool,
}

#[derive(Clone)]
pub enum Tried {
    Ran(Suite),
    Unbuildable(String),
}

impl<'a> Lab<'a> {
    pub fn open(session: &'a Session, root: &Path, reverts: &[Revert]) -> Result<Self> {
        let scratch = Scratch::open(root, &session.config.scratch)?;
        let cwd = scratch.path(&session.cwd.join("."));
        let mut words = session
            .args
            .command
            .iter()
            .map(|word| scratch.relocate(word));
        let mut trial = Trial::command(words.next().unwrap_or_default(), words, &cwd);
        for (name, value) in scratch.env() {
            match value {
                Some(value) => trial.env.push((name, value)),
                None => trial.env_remove.push(name),
            }
        }
        let words = session
            .args
            .command
            .iter()
            .map(|word| shell_word(&word.to_string_lossy()).into_owned());
        trial.test.name = words.collect::<Vec<_>>().join(" ");
        let mut lab = Lab {
            python: python::interpreter(&trial.program, &cwd),
            trial: trial
                .timeout(session.args.timeout.unwrap_or(FIRST_TIMEOUT))
                .memory_cap(session.args.memory),
            junit: session
                .config
                .junit
                .as_ref()
                .map(|path| junit_path(&scratch, path))
                .transpose()?,
            build: None,
            edited: Vec::new(),
            suspect: false,
            prints_errors: false,
            session,
            scratch,
        };
        if reverts
            .iter()
            .flat_map(|revert| &revert.edits)
            .any(|edit| is_one_of(edit.path(), &["py"]))
        {
            lab.redirect_python()?;
        }
        lab.link_target_folder();
        let script = session
            .config
            .build
            .as_ref()
            .map(|script| lab.scratch.relocate(script.as_ref()));
        lab.build = script.map(|script| lab.tool("sh".into(), vec!["-c".into(), script]));
        Ok(lab)
    }

    /// The command as a test.
    pub fn id(&self) -> TestId {
        self.trial.test.clone()
    }

    pub fn original_root(&self) -> &Path {
        self.scratch.original_root()
    }

    /// Runs the command with nothing reverted, and takes the limits for later runs from that.
    pub fn run_intact(&mut self) -> Result<Suite> {
        if let Some(build) = self.build.take() {
            let run = self.session.runner.once(&build)?;
            if let RunResult::Failed(_, failure) = &run.result {
                return Err(Error::could_not_judge(format!(
                    "the untouched tree does not build: {}",
                    failure.message
                ))
                .evidence(self.scratch.in_original_terms(&failure.output))
                .mend("mend the tree, or the build command"));
            }
            // A later build may have to do everything, where this one found it all done.
            self.build = Some(build.timeout(FIRST_TIMEOUT.max(run.elapsed * 20)));
        }
        self.check_program()?;
        let (samples, runs) = self.repeat("Intact", self.session.args.runs, true)?;
        self.trial = self.session.limit(self.trial.clone(), &runs);
        let suite = Suite::intact(&samples);
        match (&self.session.config.junit, samples.first()) {
            (
                Some(path),
                Some(Sample {
                    result,
                    cases: Some(cases),
                    ..
                }),
            ) if suite.cases.is_empty() => {
                let why = cases
                    .as_ref()
                    .err()
                    .map_or("its JUnit XML lists no test that ran", String::as_str);
                Err(
                    Error::could_not_judge(format!("with nothing reverted, {why}"))
                        .evidence(if let RunResult::Failed(_, failure) = result {
                            &failure.output
                        } else {
                            ""
                        })
                        .mend(format!(
                            "make the command run its tests and write {}",
                            path.display()
                        )),
                )
            }
            _ => Ok(suite),
        }
    }

    pub fn run_reverted(
        &mut self,
        name: &str,
        edits: &[Edit],
        intact: &mut Suite,
    ) -> Result<Tried> {
        self.recover(intact)?;
        if let Some(why) = self.switch_to(edits)? {
            return Ok(Tried::Unbuildable(why));
        }
        let label = format!("Without {name}");
        let (mut samples, _) = self.repeat(&label, 1, false)?;
        if let Some(why) = self.why_untested(&samples[0].result)? {
            return Ok(Tried::Unbuildable(why));
        }
        samples.extend(self.repeat(&label, self.session.args.runs - 1, false)?.0);
        let suite = intact.reverted(&samples);
        self.suspect = suite.notices(intact);
        Ok(Tried::Ran(suite))
    }

    /// The tests that one run finds with these edits.
    pub fn cases_under(&mut self, edits: &[Edit]) -> Result<Results> {
        self.suspect = true;
        let sample = self.try_once("At the base", edits)?;
        Ok(sample
            .and_then(|sample| sample.cases?.ok())
            .unwrap_or_default())
    }

    /// Whether the command passes with nonsense in a source file, and so cannot be using it.
    pub fn ignores(&mut self, file: &Path, intact: &Suite) -> Result<bool> {
        let original = self.original_root().join(file);
        let Some(text) = fs::read(&original)
            .ok()
            .filter(|text| syntax::is_source(file, text))
        else {
            return Ok(false);
        };
        let shebang = text
            .split_inclusive(|&byte| byte == b'\n')
            .next()
            .filter(|line| line.starts_with(b"#!"));
        let nonsense = [
            shebang.unwrap_or_default(),
            b") misfire broke this file (\n",
            &text,
        ]
        .concat();
        let sample = self.try_once("Checking", &[Edit::Write(file.into(), nonsense)])?;
        Ok(sample.is_some_and(|sample| passes_like(intact, sample)))
    }

    /// Makes sure that the next guard is not blamed for what the last one's runs left behind.
    fn recover(&mut self, intact: &mut Suite) -> Result<()> {
        if !std::mem::take(&mut self.suspect)
            || self
                .try_once("Intact", &[])?
                .is_some_and(|sample| passes_like(intact, sample))
        {
            return Ok(());
        }
        self.scratch.reset()?;
        self.link_target_folder();
        let Some(sample) = self.try_once("Intact", &[])? else {
            return Err(Error::could_not_judge(
                "the untouched tree built at first, and now does not",
            )
            .mend("make the build independent of what the tests leave outside the project"));
        };
        intact.add_failures(intact.reverted(&[sample]));
        Ok(())
    }

    /// `None` if it does not build.
    fn try_once(&mut self, label: &str, edits: &[Edit]) -> Result<Option<Sample>> {
        match self.switch_to(edits)? {
            Some(_) => Ok(None),
            None => Ok(self.repeat(label, 1, false)?.0.pop()),
        }
    }

    /// Edits and builds the copy. Gives the reason if it does not build.
    fn switch_to(&mut self, edits: &[Edit]) -> Result<Option<String>> {
        let edited: Vec<PathBuf> = edits.iter().map(|edit| edit.path().into()).collect();
        let changing: BTreeSet<&PathBuf> = self.edited.iter().chain(&edited).collect();
        if !changing.iter().all(|path| is_one_of(path, &NEVER_STALE)) {
            wait_for_next_second();
        }
        self.scratch.apply(edits)?;
        if changing.iter().any(|path| is_one_of(path, &HEADERS)) {
            self.scratch.touch_all(|path| is_one_of(path, &INCLUDERS))?;
        }
        self.edited = edited;
        let Some(build) = &self.build else {
            return Ok(None);
        };
        let run = self.session.runner.once(build)?;
        Ok(self
            .complaint(&run)
            .map(|said| format!("the build fails: {said}")))
    }

    /// Why a failed run never came to a test, if the reverted code is not even a program.
    fn why_untested(&self, result: &RunResult) -> Result<Option<String>> {
        let RunResult::Failed(How::Assertion, failure) = result else {
            return Ok(None);
        };
        let refusal = not_a_test::compiler_error(&failure.output);
        if let Some(line) = refusal.filter(|_| self.build.is_none() && !self.prints_errors) {
            return Ok(Some(format!("the command fails to build it: {line}")));
        }
        for file in &self.edited {
            // The checker may be missing, or of another dialect, so it must accept the user's file.
            let check = |file: &Path| {
                let (program, args) =
                    not_a_test::syntax_check(file, &self.python).filter(|_| file.is_file())?;
                self.session.runner.once(&self.tool(program, args)).ok()
            };
            if let Some(said) = check(&self.scratch.path(file)).and_then(|run| self.complaint(&run))
                && check(&self.original_root().join(file))
                    .is_some_and(|run| run.result == RunResult::Passed)
            {
                return Ok(Some(format!("it is not well formed: {said}")));
            }
        }
        self.session.runner.check_interrupt().map(|()| None)
    }

    /// What a build or a check said, if it failed.
    fn complaint(&self, run: &Run) -> Option<String> {
        let RunResult::Failed(_, failure) = &run.result else {
            return None;
        };
        let output = self.scratch.in_original_terms(&failure.output);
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

    fn repeat(&mut self, label: &str, runs: u32, intact: bool) -> Result<(Vec<Sample>, Runs)> {
        let junit = self.junit.as_deref();
        let clear = || {
            junit
                .map_or(Ok(()), junit::clear)
                .could_not(|| "remove the last run's JUnit XML")
        };
        clear()?;
        // The first run is alone, since it may build. And runs that overlap would share the XML.
        let together = self.session.args.jobs.is_some_and(|jobs| jobs > 1) && junit.is_none();
        let later = Trial {
            overlaps: together,
            ..self.trial.clone()
        };
        let (mut samples, mut sum, mut cleared) = (Vec::new(), Runs::default(), Ok(()));
        let first = if intact { 1 } else { 0 };
        for batch in [(&self.trial, first), (&later, runs - first)] {
            let mut timed_out = false;
            self.session
                .runner
                .repeat_each(label, &[batch], |_, mut run| {
                    if let RunResult::Failed(_, failure) = &mut run.result {
                        failure.output = self.scratch.in_original_terms(&failure.output);
                    } else if intact {
                        self.prints_errors |= [&run.stdout, &run.stderr]
                            .iter()
                            .any(|said| not_a_test::compiler_error(said).is_some());
                    }
                    let cases = junit
                        .map(|path| junit::read(path, |text| self.scratch.in_original_terms(text)));
                    samples.push(Sample {
                        result: run.result.clone(),
                        leaked: run.leaked,
                        cases,
                    });
                    cleared = std::mem::replace(&mut cleared, Ok(())).and_then(|()| clear());
                    timed_out |= run.ending == Ending::TimedOut;
                    sum.record(run);
                })?;
            if intact && timed_out {
                break;
            }
        }
        cleared.map(|()| (samples, sum))
    }

    fn tool(&self, program: OsString, args: Vec<OsString>) -> Trial {
        Trial {
            program,
            args,
            memory_cap: None,
            ..self.trial.clone().timeout(FIRST_TIMEOUT)
        }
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
    fn link_target_folder(&self) {
        if self.trial.cwd.join("Cargo.toml").exists() {
            let _ = std::os::unix::fs::symlink(
                self.scratch.target_dir(),
                self.trial.cwd.join("target"),
            );
        }
    }

    fn check_program(&self) -> Result<()> {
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
        Err(Error::usage(format!("there is no program {:?} to run", self.session.args.command[0])).mend(
            "after `--` come a program and its arguments, each a word of its own; for a shell's syntax, write -- sh -c '…'",
        ))
    }
}

/// Whether all that always passed in `intact` passed in this run too.
fn passes_like(intact: &Suite, sample: Sample) -> bool {
    let suite = intact.reverted(&[sample]);
    let case_passes = |(case, tally): (_, &crate::report::Tally)| {
        tally.always_passed() || !intact.cases[case].always_passed()
    };
    suite.cases.iter().all(case_passes)
        && (suite.command.always_passed() || !intact.command.always_passed())
}

fn is_one_of(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|extension| extensions.iter().any(|known| extension == *known))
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
            .mend("misfire removes the JUnit XML between runs: name one file, or a folder inside the project"));
    }
    Ok(copy)
}
