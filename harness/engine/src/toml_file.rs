//! Reads a user's TOML file, with errors that show the line and column.

use std::fmt::{self, Display};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use misfire_fixtures::text::{decode, nearest};
use misfire_process::internal::printable;
use serde::de::DeserializeOwned;

/// No configuration file is this large.
const MAX_BYTES: u64 = 16 << 20;

/// A file's path and its text.
#[derive(Debug)]
pub struct TomlFile {
    path: PathBuf,
    /// With `\n` between lines.
    text: String,
}

/// A mistake in a user's input. Its `Display` escapes control characters.
#[derive(Debug)]
pub struct ConfigError {
    /// What is wrong, after the place if there is one.
    pub message: String,
    /// The line, with a caret under it, or nothing.
    pub excerpt: String,
    /// What to do about it.
    pub help: String,
}

impl ConfigError {
    pub fn new(message: impl Display, help: impl Display) -> Self {
        Self {
            message: message.to_string(),
            excerpt: String::new(),
            help: help.to_string(),
        }
    }
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "error: {}", printable(&self.message))?;
        for line in self.excerpt.lines() {
            writeln!(f, "  {}", printable(&line.replace('\t', " ")))?;
        }
        write!(f, "help: {}", printable(&self.help))
    }
}

impl TomlFile {
    /// The nearest `misfire.toml` at or above `dir`, within its repository.
    pub fn find_config(dir: &Path) -> Option<PathBuf> {
        for folder in dir.ancestors() {
            let path = folder.join("misfire.toml");
            if path.symlink_metadata().is_ok() {
                return Some(path);
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        None
    }

    /// Reads a file.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let (shown, mut bytes) = (path.display(), Vec::new());
        let file = std::fs::File::open(path);
        let length = file.and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let unreadable = |why: &dyn Display| {
            let help = "check that the path names a TOML file";
            ConfigError::new(format!("could not read {shown}: {why}"), help)
        };
        if length.map_err(|error| unreadable(&error))? as u64 > MAX_BYTES {
            return Err(unreadable(&"it is larger than 16 MiB"));
        }
        let text = decode(&bytes).map_err(|error| {
            let message = format!("{shown}:{}: this line is not UTF-8", error.line());
            ConfigError::new(message, "save the file as UTF-8")
        })?;
        Ok(Self::of_text(path, &text))
    }

    pub fn of_text(path: impl Into<PathBuf>, text: &str) -> Self {
        Self {
            path: path.into(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    /// The path, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Rejects any other `format`. Call it first: a newer file is likely to have unknown keys.
    pub fn require_format(&self, known: i64) -> Result<(), ConfigError> {
        let table = self.parse::<toml::Table>()?;
        let format = table.get("format").and_then(toml::Value::as_integer);
        let Some(format) = format.filter(|&format| format != known) else {
            return Ok(());
        };
        let path = self.path.display();
        let message = format!("{path} has format {format}, and this misfire reads format {known}");
        Err(match format > known {
            true => ConfigError::new(message, "install a newer misfire"),
            false => ConfigError::new(
                message,
                format!("write `format = {known}`, or leave the key out"),
            ),
        })
    }

    /// Parses the text.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let (message, help) = explain(error.message(), self.line_at(span.start).2);
            self.error_at(span, message, help)
        })
    }

    /// An error that names a place in the file, and shows it.
    pub fn error_at(
        &self,
        span: Range<usize>,
        message: impl Display,
        help: impl Display,
    ) -> ConfigError {
        let (number, before, line) = self.line_at(span.start);
        let column = before.chars().count() + 1;
        let blank = |piece: &str| " ".repeat(printable(piece).chars().count());
        let indent: Vec<String> = before.split('\t').map(blank).collect();
        ConfigError {
            message: format!("{}:{number}:{column}: {message}", self.path.display()),
            excerpt: format!("{line}\n{}^", indent.join("\t")),
            help: help.to_string(),
        }
    }

    /// The number of the line that holds `offset`, its text up to there, and its whole text.
    fn line_at(&self, offset: usize) -> (usize, &str, &str) {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        (before.matches('\n').count() + 1, &before[start..], line)
    }
}

/// Rewords the parser's message about `line`, and suggests a fix.
fn explain(message: &str, line: &str) -> (String, String) {
    if let Some(rest) = message.strip_prefix("unknown field `") {
        let mut words = rest.split('`').step_by(2).filter(|word| !word.is_empty());
        let key = words.next().unwrap_or_default();
        let known: Vec<&str> = words.collect();
        let help = match nearest(key, known.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("the keys here are: {}", known.join(", ")),
        };
        return (format!("unknown key `{key}`"), help);
    }
    if let Some(rest) = message.strip_prefix("unknown variant ") {
        let (value, choices) = rest.rsplit_once(", expected ").unwrap_or((rest, "another"));
        return (format!("unknown value {value}"), format!("write {choices}"));
    }
    let header = line
        .trim()
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let help = if message.starts_with("missing field") {
        "add it to this section".into()
    } else if let Some(name) = header.filter(|_| message.contains("map, expected a sequence")) {
        format!("write [[{name}]], with two brackets")
    } else if message.contains("expected a sequence") {
        "write a list, such as [\"one\", \"two\"]".into()
    } else if message.contains("expected usize") || message.contains("expected u32") {
        "write a whole number, with no quotes".into()
    } else if message.contains("expected a boolean") {
        "write true or false, with no quotes".into()
    } else if line.contains(['“', '”', '‘', '’']) && !line.contains('"') {
        "use straight quotes".into()
    } else if line.contains('\u{a0}') {
        "replace the no-break space on this line with an ordinary one".into()
    } else if message.contains("escape") || message.contains("unicode") {
        "in 'single quotes', a backslash is an ordinary character".into()
    } else {
        "the file must be TOML, with lines such as `key = \"text\"` under [section] headers".into()
    };
    (message.replace("missing field", "missing key"), help)
}
