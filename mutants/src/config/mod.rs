//! `misfire.toml`: guards for any language, and the settings that go with them.

mod find_replace;
mod guard;
mod patch;
mod pattern;
mod source;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use crate::error::Result;
use crate::scratch::ScratchOptions;
use crate::text::matches_wildcards;
pub use guard::FileGuard;
pub use pattern::Pattern;
use source::ConfigFile;

/// The newest `format` that this version reads.
const FORMAT: i64 = 1;

const RELATIVE_PATHS: &str = "paths are relative to the folder of misfire.toml";

#[derive(Debug, Default)]
pub struct Config {
    pub scratch: ScratchOptions,
    /// A shell command that builds what `-- COMMAND` tests.
    pub build: Option<String>,
    /// Where `-- COMMAND` writes JUnit XML.
    pub junit: Option<PathBuf>,
    /// Names of tests that should pass without the fix.
    controls: Vec<String>,
    /// The last match wins.
    overrides: Vec<Override>,
    guards: Vec<Spanned<guard::Entry>>,
    source: Option<ConfigFile>,
}

/// Which half of a change a file belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Stays as it is.
    Test,
    /// Is reverted.
    Fix,
}

#[derive(Debug)]
struct Override {
    folder: PathBuf,
    pattern: Pattern,
    side: Side,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(rename = "format")]
    _format: Option<u32>,
    guard: Vec<Spanned<guard::Entry>>,
    change: ChangeSection,
    command: CommandSection,
    scratch: ScratchSection,
    /// The gauntlet reads this itself, also where it runs under `cargo test`.
    #[serde(rename = "gauntlet")]
    _gauntlet: serde::de::IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [change] section")]
struct ChangeSection {
    tests: Vec<Pattern>,
    fix: Vec<Pattern>,
    controls: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [command] section")]
struct CommandSection {
    build: Option<String>,
    junit: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [scratch] section")]
struct ScratchSection {
    include: Vec<Spanned<String>>,
    skip: Vec<String>,
}

impl Config {
    /// Reads the nearest `misfire.toml` at or above `dir`, within its repository.
    pub fn find(dir: &Path) -> Result<Config> {
        ConfigFile::find(dir)?.map_or_else(|| Ok(Config::default()), Config::parse)
    }

    fn parse(source: ConfigFile) -> Result<Config> {
        tracing::debug!(path = ?source.path(), "reading the settings");
        let document: Document = source.parse(FORMAT)?;
        guard::check(&document.guard, &source)?;
        let mut config = Config {
            build: document.command.build,
            junit: document.command.junit.map(|path| source.resolve(&path)),
            guards: document.guard,
            ..Config::default()
        };
        let ChangeSection {
            tests,
            fix,
            controls,
        } = &document.change;
        config.controls.clone_from(controls);
        config.override_split(source.folder(), tests, fix);
        for written in &document.scratch.skip {
            config.scratch.skip.push(source.resolve(written));
        }
        for written in &document.scratch.include {
            let path = source.resolve(written.get_ref());
            if !path.exists() {
                let cause = format!("cannot include {}: it does not exist", path.display());
                return Err(source.error(written.span(), cause).help(RELATIVE_PATHS));
            }
            config.scratch.include.push(path);
        }
        config.source = Some(source);
        Ok(config)
    }

    /// The folder that contains the file, if there is one.
    pub fn folder(&self) -> Option<&Path> {
        self.source.as_ref().map(ConfigFile::folder)
    }

    /// Adds patterns relative to `folder`. They win over earlier ones, and `fix` over `tests`.
    pub fn override_split(&mut self, folder: &Path, tests: &[Pattern], fix: &[Pattern]) {
        for (patterns, side) in [(tests, Side::Test), (fix, Side::Fix)] {
            self.overrides
                .extend(patterns.iter().map(|pattern| Override {
                    folder: folder.into(),
                    pattern: pattern.clone(),
                    side,
                }));
        }
    }

    /// The side that the user has put a file on, given its absolute path.
    pub fn side(&self, file: &Path) -> Option<Side> {
        let mut overrides = self.overrides.iter().rev();
        let found = overrides.find(|o| o.pattern.matches(&o.folder, file));
        found.map(|found| found.side)
    }

    /// Whether `[change] controls` names a test, with or without the modules or class before it.
    pub fn is_control(&self, test: &str) -> bool {
        let name = test.rsplit("::").next().unwrap_or(test);
        let mut patterns = self.controls.iter();
        patterns.any(|it| matches_wildcards(it, test) || matches_wildcards(it, name))
    }

    /// Whether `file` is this file or one of its patches, which belong to neither side.
    pub fn is_own_file(&self, file: &Path) -> bool {
        self.source.as_ref().is_some_and(|source| {
            let mut patches = self.entries().filter_map(guard::Entry::patch);
            file == source.path() || patches.any(|patch| source.resolve(patch) == file)
        })
    }

    fn entries(&self) -> impl Iterator<Item = &guard::Entry> {
        self.guards.iter().map(Spanned::get_ref)
    }

    pub fn has_guards(&self) -> bool {
        !self.guards.is_empty()
    }

    /// Works out what each `[[guard]]` does to the files as they are now.
    pub fn guards(&self) -> Result<Vec<FileGuard>> {
        match &self.source {
            Some(source) => self.entries().map(|it| it.resolve(source)).collect(),
            None => Ok(Vec::new()),
        }
    }
}
