//! What every source of guards shares during one `prove`.

use std::hash::Hasher;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::cli::prove::ProveArgs;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::report::Report;
use crate::text;

pub struct Session<'a> {
    pub args: &'a ProveArgs,
    /// Where the user ran the command.
    pub cwd: PathBuf,
    pub config: Config,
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
        Ok(Self {
            args,
            config: args.change.config(project.as_ref().unwrap_or(&cwd), &cwd)?,
            cwd,
            offered: Mutex::default(),
        })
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
            let mend = match text::nearest(unknown, offered.all.iter().map(String::as_str)) {
                Some(nearest) => format!("did you mean {nearest:?}?"),
                None => "run without --guard to see them all".into(),
            };
            return Err(Error::usage(format!("there is no guard named {unknown:?}")).mend(mend));
        }
        report.shard = self.args.shard;
        report.work = self.args.shard.map(|_| {
            let mut digest = Fnv::default();
            digest.write(offered.selected.join("\n").as_bytes());
            format!("{:016x}", digest.finish())
        });
        Ok(())
    }
}

/// FNV-1a, which unlike the standard hasher is the same in every build.
struct Fnv(u64);

impl Default for Fnv {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.0 = (self.0 ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
