//! A `[[guard]]`: checks its keys, and works out how it changes the user's files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::find_replace::replace_once;
use super::{ConfigFile, RELATIVE_PATHS, patch};
use crate::error::{Error, Result};
use crate::git::top_folder;
use crate::scratch::Edit;

/// A guard of `misfire.toml`, ready to revert.
#[derive(Debug)]
pub struct FileGuard {
    pub name: String,
    /// Never empty.
    pub rewrites: Vec<Rewrite>,
}

/// What reverting does to one file. `None` is a file that does not exist.
#[derive(Debug)]
pub struct Rewrite {
    /// Absolute.
    pub path: PathBuf,
    pub intact: Option<Vec<u8>>,
    pub reverted: Option<Vec<u8>>,
}

impl Rewrite {
    pub fn edit(&self) -> Edit {
        match &self.reverted {
            Some(bytes) => Edit::Write(self.path.clone(), bytes.clone()),
            None => Edit::Remove(self.path.clone()),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[guard]] section")]
pub(super) struct Entry {
    name: Spanned<String>,
    file: Option<Spanned<String>>,
    find: Option<Spanned<String>>,
    replace: Option<Spanned<String>>,
    patch: Option<Spanned<String>>,
}

/// Finds the mistakes that can be seen without reading the project's files.
pub(super) fn check(entries: &[Spanned<Entry>], source: &ConfigFile) -> Result<()> {
    let mut names = HashSet::new();
    for entry in entries.iter().map(Spanned::get_ref) {
        let name = entry.name.get_ref();
        let keys = [
            ("file", &entry.file),
            ("find", &entry.find),
            ("replace", &entry.replace),
        ];
        let missing = keys.iter().find(|(_, value)| value.is_none());
        let refuse = |problem: &str, help: &str| {
            let cause = format!("guard {name:?} {problem}");
            Err(source.error(entry.name.span(), cause).help(help))
        };
        if name.is_empty() || name.contains(',') {
            let help = "a name must not be empty or contain a comma";
            return refuse("has an invalid name", help);
        } else if !names.insert(name) {
            let help = "give each guard its own name; a patch can revert several places together";
            return refuse("is listed twice", help);
        } else if entry.patch.is_some() && (entry.find.is_some() || entry.replace.is_some()) {
            let help = "use either `patch`, or `find` and `replace`";
            return refuse("has both `patch` and `find` or `replace`", help);
        } else if let (None, Some((key, _))) = (&entry.patch, missing) {
            let help = "give `file`, `find` and `replace` (\"\" deletes the text), or give `patch`";
            return refuse(&format!("has no `{key}`"), help);
        } else if entry.find.iter().any(|find| find.get_ref().is_empty()) {
            return refuse("has an empty `find`", "set `find` to the code of the fix");
        } else if entry.find.is_some() && entry.find == entry.replace {
            let help = "set `replace` to the code as it would be without the fix";
            return refuse("changes nothing", help);
        }
    }
    Ok(())
}

impl Entry {
    pub(super) fn patch(&self) -> Option<&str> {
        self.patch.as_ref().map(|patch| patch.get_ref().as_str())
    }

    pub(super) fn resolve(&self, source: &ConfigFile) -> Result<FileGuard> {
        let name = self.name.get_ref();
        // Adds the place in misfire.toml, and the guard's name, to an error.
        let in_context = |at: &Spanned<String>, prefix: &str, error: Error| Error {
            help: error.help,
            ..source.error(
                at.span(),
                format!("guard {name:?}: {prefix}{}", error.cause),
            )
        };
        let read = |written: &Spanned<String>| {
            let path = source.resolve(written.get_ref());
            fs::read(&path).map_err(|error| {
                let cause = format!("could not read {}: {error}", path.display());
                in_context(written, "", Error::usage(cause).help(RELATIVE_PATHS))
            })
        };
        let rewrites = match (&self.patch, &self.file, &self.find, &self.replace) {
            (Some(patch), file, ..) => {
                let file = file.as_ref().map(|file| source.resolve(file.get_ref()));
                let find_file = |name: &Path| find_file(name, source.folder(), file.as_deref());
                patch::apply(&read(patch)?, find_file)
                    .map_err(|error| in_context(patch, &format!("{patch} "), error))?
            }
            (None, Some(file), Some(find), Some(replace)) => {
                let intact = read(file)?;
                let reverted = replace_once(&intact, find.get_ref(), replace.get_ref())
                    .map_err(|error| in_context(find, &format!("in {file}, "), error))?;
                vec![Rewrite {
                    path: source.resolve(file.get_ref()),
                    intact: Some(intact),
                    reverted: Some(reverted),
                }]
            }
            _ => unreachable!("`check` refuses an incomplete guard"),
        };
        Ok(FileGuard {
            name: name.clone(),
            rewrites,
        })
    }
}

/// Finds the file that a patch names. Paths from `git diff` are relative to the top of the repository.
/// Those from `diff -u` can be relative to any folder, so the guard's `file` is tried last.
fn find_file(name: &Path, folder: &Path, file: Option<&Path>) -> PathBuf {
    let from_top = top_folder(folder).map(|top| top.join(name));
    let candidates = [Some(folder.join(name)), from_top, file.map(PathBuf::from)];
    let found = candidates.into_iter().flatten().find(|path| path.exists());
    found.unwrap_or_else(|| folder.join(name))
}
