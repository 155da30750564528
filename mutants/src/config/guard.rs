//! A `[[guard]]`: from what the user wrote to what it does to their files.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::{Source, patch};
use crate::error::Result;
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

/// Refuses what is wrong whatever the project's files hold.
pub(super) fn check(entries: &[Spanned<Entry>], source: &Source) -> Result<()> {
    let mut names = HashSet::new();
    for entry in entries.iter().map(Spanned::get_ref) {
        let name = entry.name.get_ref();
        let keys = [
            ("file", &entry.file),
            ("find", &entry.find),
            ("replace", &entry.replace),
        ];
        let missing = keys.iter().find(|(_, value)| value.is_none());
        let (problem, mend) = if name.is_empty() || name.contains(',') {
            (
                "needs another name".into(),
                "a name is not empty and has no comma",
            )
        } else if !names.insert(name) {
            (
                "is listed twice".into(),
                "give each guard its own name; a patch can revert several places together",
            )
        } else if entry.patch.is_some() && (entry.find.is_some() || entry.replace.is_some()) {
            (
                "has both `patch` and `find` or `replace`".into(),
                "keep one of the two ways",
            )
        } else if let (None, Some((key, _))) = (&entry.patch, missing) {
            (
                format!("has no `{key}`"),
                "give `file`, `find` and `replace` (\"\" deletes the text), or give `patch`",
            )
        } else if entry
            .find
            .as_ref()
            .is_some_and(|find| find.get_ref().is_empty())
        {
            ("has an empty `find`".into(), "quote the text of the fix")
        } else if entry.find.is_some() && entry.find == entry.replace {
            (
                "changes nothing".into(),
                "`replace` is the code as it would be without the fix",
            )
        } else {
            continue;
        };
        return Err(source
            .error(entry.name.span(), format!("guard {name:?} {problem}"))
            .help(mend));
    }
    Ok(())
}

impl Entry {
    pub(super) fn patch(&self) -> Option<&str> {
        self.patch.as_ref().map(|patch| patch.get_ref().as_str())
    }

    pub(super) fn resolve(&self, source: &Source) -> Result<FileGuard> {
        let name = self.name.get_ref();
        let refuse = |at: &Spanned<String>, (cause, mend): Problem| {
            source
                .error(at.span(), format!("guard {name:?}: {cause}"))
                .help(mend)
        };
        let read = |written: &Spanned<String>| {
            let path = source.resolve(written.get_ref());
            fs::read(&path).map_err(|error| {
                let cause = format!("could not read {}: {error}", path.display());
                refuse(
                    written,
                    (cause, "paths start from the folder of misfire.toml".into()),
                )
            })
        };
        let rewrites = match (&self.patch, &self.file, &self.find, &self.replace) {
            (Some(written), file, ..) => {
                let file = file.as_ref().map(|file| source.resolve(file.get_ref()));
                let locate = |name: &Path| locate(name, source.folder(), file.as_deref());
                patch::apply(&read(written)?, locate).map_err(|(cause, mend)| {
                    refuse(written, (format!("{} {cause}", written.get_ref()), mend))
                })?
            }
            (None, Some(file), Some(find), Some(replace)) => {
                let intact = read(file)?;
                let reverted = replace_once(&intact, find.get_ref(), replace.get_ref()).map_err(
                    |(cause, mend)| refuse(find, (format!("in {}, {cause}", file.get_ref()), mend)),
                )?;
                let path = source.resolve(file.get_ref());
                vec![Rewrite {
                    path,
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

/// A cause and its mend.
pub(super) type Problem = (String, String);

/// The file that a patch means. `git diff` starts paths from the top of the repository, and
/// `diff -u` from wherever it was run, so the guard's own `file` is the last resort.
fn locate(name: &Path, folder: &Path, file: Option<&Path>) -> PathBuf {
    let top = folder
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    let candidates = [Some(folder), top]
        .into_iter()
        .flatten()
        .map(|start| start.join(name));
    let found = candidates
        .chain(file.map(PathBuf::from))
        .find(|path| path.exists());
    found.unwrap_or_else(|| folder.join(name))
}

/// A line break in `find` matches either kind, and one in `replace` becomes the file's kind.
pub(super) fn replace_once(text: &[u8], find: &str, replace: &str) -> Result<Vec<u8>, Problem> {
    let line_of = |offset: usize| text[..offset].split(|&byte| byte == b'\n').count();
    let matches: Vec<Range<usize>> = (0..text.len())
        .filter(|&at| !(text[at] == b'\n' && text[..at].ends_with(b"\r") && find.starts_with('\n')))
        .filter_map(|at| Some(at..at + length_of_match(&text[at..], find.as_bytes())?))
        .collect();
    match &matches[..] {
        [] => Err(("`find` matches nothing".into(), advice(text, find))),
        [only] => {
            let line_end = text[only.start..].iter().position(|&byte| byte == b'\n');
            let is_crlf = line_end.is_some_and(|at| text[..only.start + at].ends_with(b"\r"));
            let replace = match is_crlf {
                true => replace.replace("\r\n", "\n").replace('\n', "\r\n"),
                false => replace.into(),
            };
            Ok([&text[..only.start], replace.as_bytes(), &text[only.end..]].concat())
        }
        many => {
            let lines: Vec<_> = many
                .iter()
                .take(8)
                .map(|m| line_of(m.start).to_string())
                .collect();
            let more = if many.len() > lines.len() {
                ", …"
            } else {
                ""
            };
            Err((
                format!(
                    "`find` matches {} times, on lines {}{more}",
                    many.len(),
                    lines.join(", ")
                ),
                "it must match exactly once: add text from around the place that you mean".into(),
            ))
        }
    }
}

fn length_of_match(text: &[u8], find: &[u8]) -> Option<usize> {
    let mut at = 0;
    for &byte in find {
        at += usize::from(byte == b'\n' && text.get(at) == Some(&b'\r'));
        (text.get(at) == Some(&byte)).then_some(())?;
        at += 1;
    }
    Some(at)
}

fn advice(text: &[u8], find: &str) -> String {
    let text = String::from_utf8_lossy(text);
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    if !find.trim().is_empty() && squeeze(&text).contains(&squeeze(find)) {
        return "the text is there with other white space: copy it from the file, tabs and indentation included".into();
    }
    let wanted = find.trim().lines().next().unwrap_or_default();
    let nearest = text
        .lines()
        .enumerate()
        .filter(|(_, line)| line.len() < 500)
        .map(|(index, line)| {
            (
                strsim::normalized_levenshtein(line.trim(), wanted),
                index + 1,
                line.trim(),
            )
        })
        .filter(|(likeness, ..)| *likeness > 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, number, line)) => format!(
            "copy the text from the file as it is now; the nearest is line {number}: {line}"
        ),
        None => {
            "copy the text from the file as it is now; `find` is plain text, not a pattern".into()
        }
    }
}
