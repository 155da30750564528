//! The built-in scenarios, and the user's beside them.

use std::path::{Path, PathBuf};

use misfire_fixtures::text::nearest;

use super::{CONTROL, Scenario, file};
use crate::toml_file::{ConfigError, TomlFile};

macro_rules! built_in {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("builtin/", $name, ".toml")))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in!(
    "behaves" "last-words" "early-exit" "crash" "silent" "flood-at-start" "flood-at-exit"
    "slow-flush" "ignores-eof" "ignores-term" "pipe-holder" "orphan" "closed-stdin" "false-eof"
    "stopped" "banner" "bad-utf8" "split-write" "endless-line"
);

/// These run only on request, so that a driver that passes today keeps passing.
const EXTENDED: &[(&str, &str)] = built_in!(
    "unended-banner" "sigint" "sigterm" "straddled-reply" "spawn-emfile" "spawn-eagain"
);

/// Scenarios with distinct names, in an order that depends on nothing but the paths given.
#[derive(Debug)]
pub struct Catalog(Vec<Scenario>);

impl Catalog {
    /// The built-in scenarios, then those in `paths`: files, or folders of `.toml` files.
    ///
    /// One that has a built-in scenario's name takes its place. A user's scenario always runs.
    pub fn load(paths: &[PathBuf]) -> Result<Self, ConfigError> {
        let built_in = |(name, text): &(&str, &str)| {
            file::parse(&TomlFile::of_text(format!("{name}.toml"), text))
        };
        let mut all: Vec<Scenario> = BUILT_IN.iter().map(built_in).collect::<Result<_, _>>()?;
        for file in EXTENDED {
            all.push(Scenario {
                is_extended: true,
                ..built_in(file)?
            });
        }
        let mut origins: Vec<(String, PathBuf)> = Vec::new();
        for path in paths {
            for path in files_at(path)? {
                let scenario = file::parse(&TomlFile::read(&path)?)?;
                let earlier = origins.iter().find(|(name, _)| *name == scenario.name);
                match earlier {
                    Some((_, first)) if first.canonicalize().ok() == path.canonicalize().ok() => {
                        continue;
                    }
                    Some((name, first)) => {
                        let (first, second) = (first.display(), path.display());
                        let cause = format!("{first} and {second} are both named `{name}`");
                        return Err(ConfigError::new(cause, "give one of them another `name`"));
                    }
                    None => origins.push((scenario.name.clone(), path)),
                }
                all.retain(|known| !known.is_extended || known.name != scenario.name);
                match all.iter_mut().find(|known| known.name == scenario.name) {
                    Some(known) => *known = scenario,
                    None => all.push(scenario),
                }
            }
        }
        Ok(Self(all))
    }

    /// The control, then the others. The extended set is among them only if `extended`.
    pub fn scenarios(&self, extended: bool) -> impl Iterator<Item = &Scenario> {
        (self.0.iter()).filter(move |scenario| extended || !scenario.is_extended)
    }

    /// The scenario in which the child does nothing wrong.
    pub fn control(&self) -> &Scenario {
        self.find(CONTROL).expect("the control is built in")
    }

    /// The scenario of that name.
    pub fn find(&self, name: &str) -> Result<&Scenario, ConfigError> {
        let found = self.0.iter().find(|scenario| scenario.name == name);
        found.ok_or_else(|| {
            let names: Vec<&str> = self.0.iter().map(Scenario::name).collect();
            let help = match nearest(&name.to_lowercase(), names.iter().copied()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the scenarios are: {}", names.join(", ")),
            };
            ConfigError::new(format!("there is no scenario named `{name}`"), help)
        })
    }
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let unreadable = |error| {
        let cause = format!("could not read {}: {error}", path.display());
        ConfigError::new(cause, "check the folder's permissions")
    };
    let mut files = Vec::new();
    for entry in path.read_dir().map_err(unreadable)? {
        let name = entry.map_err(unreadable)?.file_name();
        let lower = name.to_string_lossy().to_lowercase();
        // Editors and macOS leave hidden files with the same extension.
        if lower.ends_with(".toml") && !lower.starts_with('.') && lower != "misfire.toml" {
            files.push(path.join(name));
        }
    }
    if files.is_empty() {
        let cause = format!("{} contains no scenario", path.display());
        return Err(ConfigError::new(
            cause,
            "a scenario's file name ends in .toml",
        ));
    }
    files.sort();
    Ok(files)
}
