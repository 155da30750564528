//! Patterns for paths, with the same syntax as `.gitignore`.

use std::path::Path;
use std::str::FromStr;

use glob::MatchOptions;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    written: String,
    glob: glob::Pattern,
    /// How many `../` it starts with.
    parent_count: usize,
    /// It has a `/` before its end, so it is a path and not just a name.
    anchored: bool,
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.written
    }

    /// Whether the pattern, written in `folder`, matches `file` or a folder above it.
    pub fn matches(&self, folder: &Path, file: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let is_match = |path: &Path| self.glob.matches_with(&path.to_string_lossy(), options);
        if self.glob.as_str().starts_with('/') && file.ancestors().any(is_match) {
            return true;
        }
        let start = folder.ancestors().nth(self.parent_count).unwrap_or(folder);
        if self.anchored {
            let below = file.strip_prefix(start).unwrap_or(file);
            return below
                .ancestors()
                .any(|path| is_match(path) || is_match(&Path::new("/").join(path)));
        }
        let shared = start.iter().zip(file).take_while(|(a, b)| a == b).count();
        file.iter().skip(shared).any(|name| is_match(name.as_ref()))
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.replace('\\', "/");
        let text = text.trim_end_matches('/');
        let rest = text.trim_start_matches("./").trim_start_matches("../");
        if rest.is_empty() || rest.starts_with('!') {
            return Err(format!(
                "{text:?} is not a valid pattern; write a pattern such as \"checks/\" or \"*.t\""
            ));
        }
        Ok(Pattern {
            written: text.into(),
            glob: glob::Pattern::new(rest).map_err(|error| format!("{text:?}: {}", error.msg))?,
            parent_count: text[..text.len() - rest.len()].matches("../").count(),
            anchored: text.contains('/'),
        })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
