//! The test runners whose results misfire reads test by test.
//!
//! | Module | Job |
//! |---|---|
//! | [`detect`] | chooses a command for a project |
//! | [`invocation`] | finds the runner in a command |
//! | [`arguments`] | makes it report to misfire, and run only some tests |
//! | `plugins` | the reporters that run inside it |
//! | [`events`], [`go`] | read its reports |
//! | [`replay`] | repeats a Go test quickly |

mod arguments;
mod detect;
mod events;
mod go;
mod invocation;
mod replay;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub use detect::detect_command;
use serde::Serialize;
use tempfile::TempDir;

pub use self::events::Outcome;
use self::events::{Event, Location};
use self::invocation::Invocation;
use self::replay::{Replay, Step};
use crate::error::{Context, Result};
use crate::exec::{Run, TestCommand};
use crate::lang::TestName;
use crate::scratch::Scratch;

/// Names the file that a plugin writes. If a wrapper drops it, that is the file of the first run.
const EVENTS: &str = "MISFIRE_EVENTS";

macro_rules! plugins {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("plugins/", $name)))),*] };
}

const PLUGINS: [(&str, &str); 8] = plugins![
    "events.cjs",
    "jest.cjs",
    "misfire_events.py",
    "misfire_pytest.py",
    "misfire_unittest.py",
    "mocha.cjs",
    "node.cjs",
    "vitest.mjs"
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Pytest,
    Unittest,
    Vitest,
    #[strum(serialize = "Jest")]
    Jest,
    #[strum(serialize = "Mocha")]
    Mocha,
    #[strum(serialize = "node --test")]
    Node,
    #[strum(serialize = "go test")]
    Go,
}

/// The tests of one run, in the runner's terms. `None` means all. With no ids, the tests are listed
/// as skipped.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Selection {
    /// For Go, packages.
    pub files: Option<BTreeSet<String>>,
    pub ids: Option<BTreeSet<String>>,
}

pub struct Framework {
    invocation: Invocation,
    /// Holds the plugins, the selection and the events.
    folder: PathBuf,
    _temporary: TempDir,
    /// Every test that a run has reported.
    locations: BTreeMap<TestName, Location>,
    replay: Option<Replay>,
}

impl Framework {
    /// `None` if `command` does not run exactly one known runner.
    pub fn find(command: &TestCommand) -> Result<Option<Self>> {
        let Some(invocation) = Invocation::find(command) else {
            return Ok(None);
        };
        let write = || {
            let temporary = TempDir::with_prefix("misfire-plugins-")?;
            let folder = match invocation.kind {
                // vitest 3 loads a reporter from outside the project only as a package.
                Kind::Vitest => temporary.path().join("node_modules/misfire"),
                _ => temporary.path().into(),
            };
            fs::create_dir_all(&folder)?;
            for (name, text) in PLUGINS {
                fs::write(folder.join(name), text)?;
            }
            io::Result::Ok((folder, temporary))
        };
        let (folder, _temporary) = write().could_not(|| "write to the temporary folder")?;
        Ok(Some(Self {
            invocation,
            folder,
            _temporary,
            locations: BTreeMap::new(),
            replay: None,
        }))
    }

    pub fn kind(&self) -> Kind {
        self.invocation.kind
    }

    /// Whether the command is `go test` alone, and its test programs need nothing more from it.
    pub fn may_replay(&self) -> bool {
        const NEEDS_GO: [&str; 5] = [
            "-exec",
            "-cover",
            "-coverpkg",
            "-coverprofile",
            "-covermode",
        ];
        self.kind() == Kind::Go && self.invocation.is_bare() && !self.invocation.has(&NEEDS_GO)
    }

    /// `converter` is the path of Go's `test2json`.
    pub fn start_replaying(&mut self, converter: String) {
        self.replay = Some(Replay::new(converter));
    }

    /// Whether it does not say which test is running.
    pub fn omits_test_starts(&self) -> bool {
        matches!(self.kind(), Kind::Vitest | Kind::Node)
    }

    /// Whether no step, such as a build, comes before the runner.
    pub fn is_only_step(&self) -> bool {
        self.invocation.is_only_step()
    }

    /// The commands of a script that are not run.
    pub fn left_out(&self) -> &[String] {
        &self.invocation.left_out
    }

    /// The file of a test that has run, in the copy. For Go, its package.
    pub fn file_of(&self, case: &TestName) -> Option<&str> {
        Some(&*self.locations.get(case)?.file).filter(|file| !file.is_empty())
    }

    /// The files of `cases`, and unless `whole_files` is set, only those tests in them.
    pub fn select(&self, cases: &BTreeSet<TestName>, whole_files: bool) -> Selection {
        let id = |case| Some(self.locations.get(case)?.id.clone()).filter(|id| !id.is_empty());
        let file = |case| self.file_of(case).map(str::to_owned);
        let files: Option<_> = cases.iter().map(file).collect();
        let ids: Option<BTreeSet<_>> = cases.iter().map(id).collect();
        // Linux limits one argument to 128 KiB.
        let fits = |ids: &BTreeSet<String>| ids.iter().map(String::len).sum::<usize>() < 50_000;
        let ids = ids.filter(|ids| files.is_some() && !whole_files && fits(ids));
        Selection { files, ids }
    }

    /// The user's `command`, changed to report on the selected tests. There is one for each of
    /// `count` runs that start together. `revert` identifies the edits in the copy, if there are any.
    pub fn prepare(
        &mut self,
        command: &TestCommand,
        selection: &Selection,
        revert: Option<u64>,
        count: usize,
    ) -> Result<Vec<TestCommand>> {
        let json = serde_json::to_vec(selection).expect("it holds only text");
        let events = Vec::from_iter((0..count).map(events_file));
        fs::write(self.folder.join("selection.json"), json)
            .and_then(|()| (events.iter()).try_for_each(|it| fs::write(self.folder.join(it), "")))
            .could_not(|| "write to the temporary folder")?;
        let command = self.rewrite(command, selection, revert);
        let with_events = |name: String| {
            let mut command = command.clone();
            command.env.push((EVENTS.into(), Some(name.into())));
            command
        };
        Ok(events.into_iter().map(with_events).collect())
    }

    fn rewrite(
        &mut self,
        command: &TestCommand,
        selection: &Selection,
        revert: Option<u64>,
    ) -> TestCommand {
        let folder = &*self.folder;
        let mut invocation = self.invocation.clone();
        arguments::rewrite(&mut invocation, folder, selection);
        match (self.replay.as_mut()).and_then(|it| it.step(command, selection, revert, folder)) {
            Some(Step::Repeat(command)) => return *command,
            Some(Step::Keep(flag)) => invocation.prepend([flag]),
            None => {}
        }
        let mut command = invocation.apply_to(command);
        if matches!(self.kind(), Kind::Pytest | Kind::Unittest) {
            extend_path(&mut command, "PYTHONPATH", &[], &[folder.into()]);
        }
        command
    }

    /// What the runner reported in the run of the command `at`. `None` if it never loaded the plugin.
    pub fn read(&mut self, run: &Run, at: usize, scratch: &Scratch) -> Option<Outcome> {
        let events: Vec<Event> = match self.kind() {
            Kind::Go => go::events(&run.stdout, &run.stderr),
            _ => {
                let bytes = fs::read(self.folder.join(events_file(at))).ok()?;
                // The last line may be unfinished.
                let lines = bytes.split(|&byte| byte == b'\n');
                lines.flat_map(serde_json::from_slice).collect()
            }
        };
        let root = format!("{}/", scratch.original_root().display());
        let restore = |text: &str| scratch.with_original_paths(text).replace(&root, "");
        (!events.is_empty()).then(|| Outcome::of(events, run, &mut self.locations, restore))
    }
}

fn events_file(at: usize) -> String {
    format!("events-{at}")
}

/// Adds folders to both ends of a variable such as `PATH`.
fn extend_path(command: &mut TestCommand, name: &str, first: &[PathBuf], last: &[PathBuf]) {
    let set = command.env.iter().rfind(|(known, _)| known == name);
    let old = set.map_or_else(|| env::var_os(name), |(_, value)| value.clone());
    let old = old.filter(|old| !old.is_empty());
    let old = Vec::from_iter(old.iter().flat_map(env::split_paths));
    let new: Option<OsString> = env::join_paths([first, &old, last].concat()).ok();
    command.env.extend(new.map(|new| (name.into(), Some(new))));
}

/// The nearest `package.json` at or above `dir`, with its folder.
fn package_json(dir: &Path) -> Option<(&Path, serde_json::Value)> {
    let folder = (dir.ancestors()).find(|folder| folder.join("package.json").is_file())?;
    let bytes = fs::read(folder.join("package.json")).ok()?;
    Some((folder, serde_json::from_slice(&bytes).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vitest_gets_its_reporter_as_a_package() {
        let command = TestCommand::new("vitest", ["run"], Path::new("/"));
        let mut framework = Framework::find(&command).unwrap().unwrap();
        let command = framework.prepare(&command, &Selection::default(), None, 1);
        let args = command.unwrap().remove(0).args;
        let reporter = args
            .iter()
            .find_map(|it| it.to_str()?.strip_prefix("--reporter="));
        let reporter = reporter.unwrap();
        assert!(reporter.contains("/node_modules/") && Path::new(reporter).is_file());
    }
}
