//! `misfire fixture`, and the options that it shares with `misfire run`.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use misfire_fixtures::{Options, Plan, install};

use super::output::print;
use crate::error::{Error, Exit, Result};
use crate::report::FORMAT;
use crate::text::printable;

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct FixtureArgs {
    /// Where to create the executable. Its journal is PATH.journal
    #[arg(value_name = "PATH")]
    pub path: PathBuf,

    #[command(flatten)]
    pub child: ChildArgs,

    /// Print one JSON document on stdout, instead of the executable's path
    #[arg(long)]
    pub json: bool,
}

const EXAMPLES: &str = "\
Examples:
  misfire fixture tmp/server --plan 'speak mcp; on eof: ignore'
  misfire fixture tmp/git --plan 'on start #2: crash' --wrap git";

/// What the child does.
#[derive(Clone, Debug, Args)]
#[command(group = clap::ArgGroup::new("some-plan").required(true))]
pub struct ChildArgs {
    /// How the child misbehaves, such as 'on eof: ignore; on signal TERM: ignore'
    #[arg(long, value_name = "TEXT", group = "some-plan")]
    pub plan: Option<String>,

    /// Read the plan from a file
    #[arg(long, value_name = "FILE", group = "some-plan")]
    pub plan_file: Option<PathBuf>,

    /// Pass input and output through to this real program. Quote its arguments as in a shell
    #[arg(long, value_name = "COMMAND")]
    pub wrap: Option<String>,
}

impl ChildArgs {
    pub fn plan(&self) -> Result<Plan> {
        match &self.plan_file {
            Some(path) => read_plan(path),
            None => (self.plan.as_deref().unwrap_or_default().parse()).map_err(Error::usage),
        }
    }

    /// The words of `--wrap`, or none.
    pub fn wrapped(&self) -> Result<Vec<String>> {
        let Some(command) = &self.wrap else {
            return Ok(Vec::new());
        };
        let words = shlex::split(command).filter(|words| !words.is_empty());
        words.ok_or_else(|| {
            Error::usage(format!("--wrap {command:?} is not a valid command"))
                .help("close every quote, as in --wrap \"python3 'my server.py'\"")
        })
    }
}

fn read_plan(path: &Path) -> Result<Plan> {
    let mut bytes = Vec::new();
    // Enough to detect a plan that is too long, even in UTF-16, without reading an endless file.
    let limit = 2 * Plan::MAX_BYTES as u64 + 4;
    std::fs::File::open(path)
        .and_then(|file| file.take(limit).read_to_end(&mut bytes))
        .map_err(|error| {
            Error::usage(format!("cannot read {}: {error}", path.display()))
                .help("give the path of a plan file, or give the plan's text with --plan")
        })?;
    Plan::from_bytes(&bytes).map_err(|error| Error::usage(error.within(path.display())))
}

/// A full disk or lack of memory is exit code 3. Any other error means a wrong name or path.
pub fn install_error(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::OutOfMemory => {
            Error::could_not_judge(error)
        }
        _ => Error::usage(error),
    }
}

pub fn run(args: &FixtureArgs) -> Result<Exit> {
    let plan = args.child.plan()?;
    let options = Options::new().wrap(args.child.wrapped()?);
    let shown = args.path.display();
    let is_folder = args.path.is_dir() || args.path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let name = args.path.file_name().and_then(|name| name.to_str());
    let (Some(folder), Some(name), false) = (args.path.parent(), name, is_folder) else {
        return Err(
            Error::usage(format!("{shown} is not a valid path for a fixture"))
                .help("name the executable to create, such as tmp/server. It must be UTF-8, and not a folder"),
        );
    };
    std::fs::create_dir_all(folder).map_err(|error| {
        let why = format!("cannot make the folder of {shown}: {error}");
        install_error(io::Error::new(error.kind(), why))
    })?;
    let path = install(folder, name, &plan, &options).map_err(install_error)?;
    for note in plan.notes() {
        let _ = writeln!(io::stderr(), "note: {}", printable(&note));
    }
    let output = if args.json {
        let journal = options.journal_of(&path);
        let (path, journal) = (path.to_string_lossy(), journal.to_string_lossy());
        let document = serde_json::json!({"format": FORMAT, "path": path, "journal": journal});
        format!("{document:#}\n")
    } else {
        format!("{}\n", path.display())
    };
    print(&output)?;
    Ok(Exit::Success)
}
