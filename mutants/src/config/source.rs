//! A TOML file that a person wrote: read however it was saved, with errors that point into it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::text;

#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    /// With `\n` between lines.
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Source> {
        let bytes = std::fs::read(path)
            .map_err(|error| Error::usage(format!("could not read {}: {error}", path.display())))?;
        let text = decode(&bytes).map_err(|line| {
            Error::usage(format!("{}:{line}: this line is not UTF-8", path.display()))
                .mend("save the file as UTF-8")
        })?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Ok(Source {
            path: path.into(),
            text,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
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

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let (cause, mend) = explain(error.message(), self.line_at(span.start).2);
            self.error(span, cause).mend(mend)
        })
    }

    /// An error that names a place in the file, and shows it.
    pub fn error(&self, span: Range<usize>, cause: impl Display) -> Error {
        let (number, before, line) = self.line_at(span.start);
        let column = before.chars().count() + 1;
        let indent: String = text::printable_lines(before)
            .chars()
            .map(|c| if c == '\t' { c } else { ' ' })
            .collect();
        Error::usage(format!(
            "{}:{number}:{column}: {cause}",
            self.path.display()
        ))
        .evidence(format!("{line}\n{indent}^"))
    }

    /// The number of the line that holds `offset`, its text up to there, and its whole text.
    fn line_at(&self, offset: usize) -> (usize, &str, &str) {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        (before.matches('\n').count() + 1, &before[start..], line)
    }
}

/// The cause and the mend, from the parser's message and the line it is about.
fn explain(message: &str, line: &str) -> (String, String) {
    if let Some(rest) = message.strip_prefix("unknown field `") {
        let mut words = rest.split('`').step_by(2).filter(|word| !word.is_empty());
        let key = words.next().unwrap_or_default();
        let known: Vec<&str> = words.collect();
        let mend = match text::nearest(&key.to_lowercase(), known.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("the keys here are: {}", known.join(", ")),
        };
        return (format!("unknown key `{key}`"), mend);
    }
    let header = line
        .trim()
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let mend = if message.starts_with("missing field") {
        "add it to this section".into()
    } else if let Some(name) = header.filter(|_| message.contains("map, expected a sequence")) {
        format!("write [[{name}]], with two brackets")
    } else if message.contains("expected a sequence") {
        "write a list, such as [\"one\", \"two\"]".into()
    } else if line.contains(['“', '”', '‘', '’']) && !line.contains('"') {
        "use straight quotes".into()
    } else if line.contains('\u{a0}') {
        "replace the no-break space on this line with an ordinary one".into()
    } else if message.contains("escape") || message.contains("unicode") {
        "in 'single quotes', a backslash stands for itself".into()
    } else {
        "the file is TOML: `key = \"text\"` on each line, under [sections]".into()
    };
    (message.replace("missing field", "missing key"), mend)
}

/// Reads UTF-8 or UTF-16, with or without a byte order mark. Fails with the first bad line.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).map_err(|_| 1_usize)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => utf16(u16::from_be_bytes)?,
        _ => str::from_utf8(bytes)
            .map_err(|error| {
                bytes[..error.valid_up_to()]
                    .split(|&byte| byte == b'\n')
                    .count()
            })?
            .to_owned(),
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
