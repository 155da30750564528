//! `misfire.toml` as a file: the paths written in it, and errors that point into it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use misfire_engine::toml_file::{ConfigError, TomlFile};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

#[derive(Debug)]
pub struct ConfigFile(TomlFile);

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Error {
            help: Some(error.help).filter(|help| !help.is_empty()),
            ..Error::usage(error.message).evidence(error.excerpt)
        }
    }
}

impl ConfigFile {
    /// Reads the nearest file at or above `dir`, within its repository.
    pub fn find(dir: &Path) -> Result<Option<ConfigFile>> {
        let path = TomlFile::find_config(dir);
        path.as_deref().map(ConfigFile::read).transpose()
    }

    fn read(path: &Path) -> Result<ConfigFile> {
        Ok(ConfigFile(TomlFile::read(path)?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn folder(&self) -> &Path {
        self.path().parent().unwrap_or(Path::new("."))
    }

    /// A path as written in the file, with either kind of slash.
    pub fn resolve(&self, written: &str) -> PathBuf {
        let literal = self.folder().join(written);
        let path = if literal.exists() {
            literal
        } else {
            self.folder().join(written.replace('\\', "/"))
        };
        path.components().collect()
    }

    /// Parses the file. Its `format` key must be missing or have this value.
    pub fn parse<T: DeserializeOwned>(&self, format: i64) -> Result<T> {
        self.0.require_format(format)?;
        Ok(self.0.parse()?)
    }

    /// An error that names a place in the file, and shows it.
    pub fn error(&self, span: Range<usize>, cause: impl Display) -> Error {
        self.0.error_at(span, cause, "").into()
    }
}
