//! What every source of guards shares during one `prove`.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use crate::cli::prove::ProveArgs;
use crate::config::Config;
use crate::digest::digest;
use crate::error::{Context, Error, Result};
use crate::exec::{Runner, Runs, Tool, Trial};
use crate::git::Repo;
use crate::report::Report;

const LEAST_TIMEOUT: Duration = Duration::from_secs(15);
const LEAST_MEMORY: u64 = 1 << 30;

pub struct Session<'a> {
    pub args: &'a ProveArgs,
    /// Where the user ran the command.
    pub cwd: PathBuf,
    /// The folder of `--manifest-path`, or else `cwd`.
    project: PathBuf,
    pub config: Config,
    pub runner: Runner,
    offered: Mutex<Offered>,
}

#[derive(Default)]
struct Offered {
    all: Vec<String>,
    /// Those that `--guard` let through, in the order that shards deal them out.
    selected: Vec<String>,
}

impl<'a> Session<'a> {
    pub fn new(args: &'a ProveArgs) -> Result<Self> {
        let cwd = std::env::current_dir().could_not(|| "find the current folder")?;
        let manifest = args.cargo.manifest_path.as_ref();
        let project = manifest.and_then(|path| cwd.join(path).parent()?.canonicalize().ok());
        let project = project.unwrap_or_else(|| cwd.clone());
        Ok(Self {
            args,
            config: args.change.config(&project, &cwd)?,
            runner: Runner::new(args.jobs)?,
            project,
            cwd,
            offered: Mutex::default(),
        })
    }

    /// The limit for one run of a test whose intact run took `intact`.
    pub fn timeout_after(&self, intact: Duration) -> Duration {
        self.args
            .timeout
            .unwrap_or((intact * 20).max(LEAST_TIMEOUT))
    }

    /// `trial`, with the timeout and the memory cap that its `intact` runs call for.
    pub fn limit(&self, trial: Trial, intact: &Runs) -> Trial {
        let memory = self
            .args
            .memory
            .unwrap_or((intact.peak_memory * 10).max(LEAST_MEMORY));
        trial
            .timeout(self.timeout_after(intact.slowest))
            .memory_cap(Some(memory))
    }

    /// Whether this run judges the guard `name`, given `--guard` and `--shard`.
    ///
    /// Ask once for every guard, in an order that is the same on every machine.
    pub fn takes(&self, name: &str) -> bool {
        let mut offered = self.offered.lock().unwrap();
        offered.all.push(name.to_owned());
        if !self.args.guards.is_empty() && !self.args.guards.iter().any(|wanted| wanted == name) {
            return false;
        }
        let position = offered.selected.len();
        offered.selected.push(name.to_owned());
        self.args.shard.is_none_or(|shard| shard.owns(position))
    }

    pub(super) fn saw_guards(&self) -> bool {
        !self.offered.lock().unwrap().all.is_empty()
    }

    /// Refuses a `--guard` that no source knew, and records which share of the work this was.
    pub(super) fn finish(&self, report: &mut Report) -> Result<()> {
        let offered = self.offered.lock().unwrap();
        if let Some(unknown) = self
            .args
            .guards
            .iter()
            .find(|name| !offered.all.contains(name))
        {
            let mend = match misfire_fixtures::text::nearest(
                unknown,
                offered.all.iter().map(String::as_str),
            ) {
                Some(nearest) => format!("did you mean {nearest:?}?"),
                None => "run without --guard to see them all".into(),
            };
            return Err(Error::usage(format!("there is no guard named {unknown:?}")).help(mend));
        }
        report.shard = self.args.shard;
        if self.args.shard.is_some() {
            let ProveArgs {
                filter,
                cargo,
                command,
                ..
            } = self.args;
            let features = (
                &cargo.features,
                cargo.all_features,
                cargo.no_default_features,
            );
            let tests = format!(
                "{filter:?} {:?} {features:?} {}",
                cargo.selection_flags(),
                command.is_empty()
            );
            report.work = Some(digest(offered.selected.iter().chain([&tests])));
            report.uncommitted = self.uncommitted();
        }
        if report.commit.is_none() {
            report.commit = self.head();
        }
        Ok(())
    }

    /// New files do not count: one shard may have left its output beside the next.
    fn uncommitted(&self) -> Option<String> {
        let change = Repo::discover(&self.project).ok()?.change("HEAD").ok()?;
        let edited = change.files.iter().filter(|file| file.old.is_some());
        let parts = edited.flat_map(|file| {
            let content = file.new.as_ref().map_or(&[][..], |new| &new.bytes);
            [file.path().as_os_str().as_encoded_bytes(), content]
        });
        let parts: Vec<_> = parts.collect();
        (!parts.is_empty()).then(|| digest(parts))
    }

    /// Not worth starting git for when only the table is wanted.
    fn head(&self) -> Option<String> {
        let output = &self.args.output;
        let in_repository = self
            .project
            .ancestors()
            .any(|dir| dir.join(".git").exists());
        if !in_repository || (!output.json && output.reports.is_empty()) {
            return None;
        }
        let git =
            Tool::new("git", &self.project).args(["rev-parse", "--verify", "--quiet", "HEAD"]);
        let said = self.runner.capture(&git).ok().filter(|said| said.success)?;
        Some(said.stdout.trim().to_owned())
    }
}
