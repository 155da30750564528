//! `misfire prove`.

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use clap::Args;

use super::any_language::ChangeArgs;
use super::output::Output;
use super::rust::RustArgs;
use super::selection::{CargoArgs, FilterArgs};
use crate::backend::command::detect_command;
use crate::cargo::flag_values;
use crate::config::Pattern;
use crate::error::{Context, Error, Exit, Result};
use crate::git::top_folder;
use crate::options::Options;
use crate::report::Shard;
use crate::text::shell_join;

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct ProveArgs {
    /// Judge the change from the merge base with REV to the working tree
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,

    /// Revert only this guard (repeatable)
    #[arg(long = "guard", value_name = "NAME", value_delimiter = ',')]
    pub guards: Vec<String>,

    /// How many times each test runs, intact and with each guard reverted; without it, a change repeats only its deciding tests [default: 20]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    pub runs: Option<u32>,

    /// Stop after this time, and report what is known
    #[arg(long = "time-budget", value_name = "DURATION", value_parser = duration)]
    pub budget: Option<Duration>,

    /// How many tests run at once [default: one for each core]
    #[arg(long, short, value_name = "N", value_parser = at_least_one)]
    pub jobs: Option<u32>,

    /// Time limit for each run of a test [default: 20 times the intact run, at least 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,

    /// Memory limit for each run of a test, such as 512MiB [default: 10 times the intact run, at least 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,

    /// Count parts and knockouts that are not pinned as findings
    #[arg(long)]
    pub strict: bool,

    /// Exit with 0 if `change` is pinned, whatever the verdicts of tests and other guards
    #[arg(long, requires = "base", conflicts_with = "strict")]
    pub gate_on_change: bool,

    /// For a flaky catch, search for the order of system calls that makes it certain
    #[arg(long)]
    pub explore: bool,

    /// Run shard K of N, counting from 1; combine the results with `misfire merge`
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,

    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    pub change: ChangeArgs,

    #[command(flatten)]
    pub rust: RustArgs,

    #[command(flatten)]
    pub filter: FilterArgs,

    #[command(flatten)]
    pub cargo: CargoArgs,

    /// The command that runs the tests [default: cargo's tests, or the runner that the project uses]
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

const DEFAULT_RUNS: u32 = 20;

const EXAMPLES: &str = "\
Examples:
  misfire prove                              every guard! of this package
  misfire prove --guard drain-cap --runs 100
  misfire prove --base main                  which new tests fail without this branch's fix
  misfire prove --base main -- pytest -x     the same, in any language
  misfire prove --function Pool::close       which of its safeguards no test needs";

pub fn at_least_one(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|n| *n > 0)
        .ok_or_else(|| "expected a whole number from 1".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration.is_zero() => Err("expected more than zero".into()),
        Ok(duration) => Ok(duration),
        Err(error) => Err(format!("{error}; write it like 30s, 500ms or 2m")),
    }
}

fn size(text: &str) -> Result<u64, String> {
    // A smaller limit is a mistake, such as a number with no unit.
    misfire_fixtures::text::parse_size(text)
        .filter(|&bytes| bytes >= 1_000_000)
        .ok_or_else(|| "expected a size such as 512MiB or 4GiB".into())
}

pub fn refuse_flag_as_command(command: &[OsString]) -> Result<()> {
    let program = command.first().and_then(|word| word.to_str());
    if let Some(flag) = program.filter(|word| word.starts_with('-')) {
        return Err(Error::usage(format!(
            "expected a command after `--`, found the flag {flag}"
        ))
        .help("write test names, --exact, --skip and --include-ignored without `--` before them"));
    }
    Ok(())
}

pub fn run(args: &ProveArgs) -> Result<Exit> {
    refuse_flag_as_command(&args.command)?;
    args.output.check()?;
    if args.explore {
        super::explore::check_machine()?;
    }
    let args = super::cargo_test::absorb(args).unwrap_or_else(|| args.clone());
    let mut options = args.to_options()?;
    let detected = detect_runner(&mut options)?;
    let mut report = crate::prove::prove(&options)?;
    detected.into_iter().for_each(|note| report.note(note));
    args.output.deliver(&report)
}

/// Gives a project that has no `Cargo.toml` and no command its usual one, and returns a note about it.
fn detect_runner(options: &mut Options) -> Result<Option<String>> {
    let top = top_folder(&options.project);
    let folders = options.project.ancestors();
    let mut folders = folders.take_while(|it| top.is_none_or(|top| it.starts_with(top)));
    if !options.command.is_empty()
        || options.base.is_none() && !options.config.has_guards()
        || options.cargo.manifest_path.is_some()
        || folders.any(|folder| folder.join("Cargo.toml").exists())
    {
        return Ok(None);
    }
    let Some(command) = detect_command(&options.cwd)? else {
        return Ok(None);
    };
    let text = shell_join(&command);
    if !options.filter.names.is_empty() || !options.filter.skip.is_empty() {
        return Err(Error::usage(
            "TESTNAME and --skip choose among cargo's tests, and there is no Cargo.toml",
        )
        .help(format!(
            "choose tests with the runner's own flags, after `-- {text}`"
        )));
    }
    let _ = writeln!(std::io::stderr(), "Testing with `{text}`");
    options.command = command;
    Ok(Some(format!(
        "the tests ran with `{text}`; to use another command, give it after `--`"
    )))
}

impl ProveArgs {
    fn to_options(&self) -> Result<Options> {
        let cwd = std::env::current_dir().could_not(|| "find the current folder")?;
        let manifest = self.cargo.manifest_path.as_ref();
        let project = manifest.and_then(|path| cwd.join(path).parent()?.canonicalize().ok());
        let project = project.unwrap_or_else(|| cwd.clone());
        let (filter, cargo) = (self.filter.to_filter(), self.cargo.to_options());
        let features = (
            &self.cargo.features,
            self.cargo.all_features,
            self.cargo.no_default_features,
        );
        let patterns = |flag, all: &[Pattern]| flag_values(flag, all.iter().map(Pattern::as_str));
        let is_rust_code = !self.rust.files.is_empty() || !self.rust.functions.is_empty();
        let has_parts = self.base.is_some() || is_rust_code;
        Ok(Options {
            config: self.change.config(&project, &cwd)?,
            // Shard reports store a digest of this text, so its format must stay the same.
            test_selection: format!(
                "{filter:?} {:?} {features:?} {}",
                cargo.selection_flags(),
                self.command.is_empty()
            ),
            cwd,
            project,
            base: self.base.clone(),
            files: self.rust.files.clone(),
            functions: self.rust.functions.clone(),
            knockouts: !self.rust.no_knockouts,
            guards: self.guards.clone(),
            shard: self.shard,
            command: self.command.clone(),
            cargo,
            filter,
            separate_builds: self.rust.separate_builds,
            runs: self.runs.unwrap_or(DEFAULT_RUNS),
            limits_repeats: self.runs.is_none() && has_parts,
            budget: self.budget,
            announces: has_parts,
            jobs: self.jobs,
            timeout: self.timeout,
            memory: self.memory,
            strict: self.strict,
            gate_on_change: self.gate_on_change,
            explore: self.explore.then_some(super::explore::launch),
            reports_commit: self.output.json || !self.output.reports.is_empty(),
            mutant_flags: [
                flag_values("--base", &self.base),
                patterns("--test-path", &self.change.test_path),
                patterns("--fix-path", &self.change.fix_path),
                flag_values("--file", &self.rust.files),
                flag_values("--function", &self.rust.functions),
            ]
            .concat(),
        })
    }
}
