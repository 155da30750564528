//! The files that differ between a commit and the working tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Repo, fields, path_of, tool_output};
use crate::error::{Context, Error, Result};

/// Everything that differs between the merge base and the working tree.
#[derive(Debug, Clone)]
pub struct Change {
    /// The merge base.
    pub base: String,
    /// In order of path. Files inside submodules are listed like any other.
    pub files: Vec<FileChange>,
    /// The changed files that a sparse checkout leaves out.
    pub not_checked_out: Vec<PathBuf>,
}

/// One file, before and after. At least one side is there; the paths differ after a rename.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    /// As the base would be checked out here, line endings included. `None` for a new file.
    pub old: Option<Version>,
    /// As it is in the working tree. `None` for a deleted file.
    pub new: Option<Version>,
}

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    /// Relative to the root of the repository.
    pub path: PathBuf,
    pub mode: Mode,
    /// Its content, or a symlink's target.
    pub bytes: Vec<u8>,
}

/// The kinds of file that git distinguishes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    File,
    Executable,
    Symlink,
}

impl Mode {
    /// As git writes it.
    pub fn octal(self) -> &'static str {
        match self {
            Mode::File => "100644",
            Mode::Executable => "100755",
            Mode::Symlink => "120000",
        }
    }
}

impl Version {
    pub fn new(path: &Path, mode: Mode, bytes: Vec<u8>) -> Self {
        let path = path.into();
        Self { path, mode, bytes }
    }
}

impl FileChange {
    /// Where the file is now, or was if it is gone.
    pub fn path(&self) -> &Path {
        let version = self.new.as_ref().or(self.old.as_ref());
        &version.expect("a change has at least one side").path
    }

    /// Whether the file moved.
    pub fn is_rename(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if old.path != new.path)
    }
}

/// A path that may have changed. Git also lists files whose timestamp is the only difference.
#[derive(Default)]
struct Candidate {
    old: Option<(Mode, String)>,
    /// From git, which knows whether the file system has an executable bit.
    new_mode: Option<Mode>,
}

const SUBMODULE: &str = "160000";

pub(super) fn files_since(repo: &Repo, base: &str) -> Result<Vec<FileChange>> {
    if let Some(entry) = fields(&repo.git(["ls-files", "-z", "--unmerged"])?).next() {
        let path = entry.splitn(2, |&byte| byte == b'\t').last();
        let path = path_of(path.unwrap_or(entry));
        return Err(
            Error::usage(format!("{} has an unresolved conflict", path.display()))
                .help("resolve it, and `git add` the file"),
        );
    }
    let mut files = Vec::new();
    let mut candidates = BTreeMap::<PathBuf, Candidate>::new();
    let raw = repo.git([
        "diff-index",
        "-z",
        "--no-renames",
        "--ignore-submodules=none",
        base,
        "--",
    ])?;
    let mut raw = fields(&raw);
    while let (Some(header), Some(path)) = (raw.next(), raw.next()) {
        let (header, path) = (String::from_utf8_lossy(&header[1..]), path_of(path));
        let [old_mode, new_mode, old_id, ..] = header.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        if (old_mode, new_mode) == (SUBMODULE, SUBMODULE) {
            files.extend(in_submodule(repo, &path, old_id)?);
        }
        let candidate = Candidate {
            old: mode_of(old_mode).map(|mode| (mode, old_id.to_owned())),
            new_mode: mode_of(new_mode),
        };
        candidates.insert(path, candidate);
    }
    for path in repo.paths(["ls-files", "-z", "--others", "--exclude-standard"])? {
        if tool_output::is_tool_output(&repo.root, &path) {
            tracing::debug!(
                ?path,
                "not part of the change: untracked, and written by a tool"
            );
        } else {
            candidates.entry(path).or_default();
        }
    }

    let ids = current_ids(repo, &candidates)?;
    for (path, candidate) in &candidates {
        let current_mode =
            mode_on_disk(&repo.root, path).map(|mode| candidate.new_mode.unwrap_or(mode));
        let current_id = ids.get(path.as_path());
        if matches!(&candidate.old, Some((mode, id)) if Some(*mode) == current_mode && Some(id) == current_id)
        {
            continue;
        }
        let new = current_mode
            .map(|mode| read_new(repo, path, mode))
            .transpose()?;
        let old = candidate.old.as_ref();
        let mut old = old
            .map(|(mode, id)| read_old(repo, path, *mode, id))
            .transpose()?;
        if let (Some(old), Some(new)) = (&mut old, &new) {
            match_line_endings(repo, old, new)?;
        }
        if old != new {
            files.push(FileChange { old, new });
        }
    }
    Ok(files)
}

/// Takes out the files that only seem deleted, or would not be checked out if they came back.
pub(super) fn outside_checkout(repo: &Repo, files: &mut Vec<FileChange>) -> Result<Vec<PathBuf>> {
    if files.iter().all(|file| file.new.is_some()) {
        return Ok(Vec::new());
    }
    let tagged = repo.git(["ls-files", "-z", "-t"])?;
    let skipped = fields(&tagged).filter_map(|entry| entry.strip_prefix(b"S "));
    let skipped = BTreeSet::from_iter(skipped.map(path_of));
    let is_outside = |file: &mut FileChange| {
        let is_missing = |path: &&Path| repo.root.join(path).symlink_metadata().is_err();
        let top = file.path().ancestors().take_while(is_missing).last();
        top.is_some_and(|top| {
            let next = skipped.range(top.to_owned()..).next();
            next.is_some_and(|path| path.starts_with(top))
        })
    };
    let outside = files.extract_if(.., is_outside);
    Ok(outside.map(|file| file.path().into()).collect())
}

fn in_submodule(repo: &Repo, path: &Path, base: &str) -> Result<Vec<FileChange>> {
    let inner = Repo {
        root: repo.root.join(path),
    };
    if !inner.root.join(".git").exists() {
        return Ok(Vec::new());
    }
    if inner.commit(base).is_none() {
        let cause = format!(
            "the submodule {} does not have its old commit {base}",
            path.display()
        );
        return Err(
            Error::usage(cause).help("run `git fetch` in it, with --unshallow if it is shallow")
        );
    }
    let mut files = files_since(&inner, base)?;
    for version in files
        .iter_mut()
        .flat_map(|f| f.old.iter_mut().chain(&mut f.new))
    {
        version.path = path.join(&version.path);
    }
    Ok(files)
}

/// The object id that `git add` would give each regular file.
fn current_ids<'a>(
    repo: &Repo,
    candidates: &'a BTreeMap<PathBuf, Candidate>,
) -> Result<BTreeMap<&'a Path, String>> {
    let is_regular =
        |path: &Path| mode_on_disk(&repo.root, path).is_some_and(|m| m != Mode::Symlink);
    let paths: Vec<&Path> = candidates
        .iter()
        .filter(|(path, candidate)| candidate.old.is_some() && is_regular(path))
        .map(|(path, _)| path.as_path())
        .collect();
    let mut ids = BTreeMap::new();
    for chunk in paths.chunks(200) {
        let command = ["hash-object", "--"].map(Path::new);
        let output = repo.git(command.iter().chain(chunk))?;
        let output = String::from_utf8_lossy(&output);
        ids.extend(chunk.iter().copied().zip(output.lines().map(str::to_owned)));
    }
    Ok(ids)
}

fn mode_of(octal: &str) -> Option<Mode> {
    [Mode::File, Mode::Executable, Mode::Symlink]
        .into_iter()
        .find(|mode| mode.octal() == octal)
}

fn mode_on_disk(root: &Path, path: &Path) -> Option<Mode> {
    // If a folder became a symlink, git treats the files below it as deleted.
    let mut folders = path.ancestors().skip(1);
    if folders.any(|dir| root.join(dir).is_symlink()) {
        return None;
    }
    let metadata = fs::symlink_metadata(root.join(path)).ok()?;
    match metadata.permissions().mode() & 0o100 {
        _ if metadata.is_symlink() => Some(Mode::Symlink),
        _ if !metadata.is_file() => None,
        0 => Some(Mode::File),
        _ => Some(Mode::Executable),
    }
}

fn read_new(repo: &Repo, path: &Path, mode: Mode) -> Result<Version> {
    let file = repo.root.join(path);
    let read: io::Result<Vec<u8>> = match file.is_symlink() {
        true => fs::read_link(&file).map(|target| target.into_os_string().into_vec()),
        false => fs::read(&file),
    };
    let bytes = read.could_not(|| format!("read {}", file.display()))?;
    Ok(Version::new(path, mode, bytes))
}

fn read_old(repo: &Repo, path: &Path, mode: Mode, id: &str) -> Result<Version> {
    let bytes = if mode == Mode::Symlink {
        repo.git(["cat-file", "blob", id])?
    } else {
        let mut as_path = OsString::from("--path=");
        as_path.push(path);
        repo.git(["cat-file".into(), "--filters".into(), as_path, id.into()])?
    };
    Ok(Version::new(path, mode, bytes))
}

/// Gives `old` the line endings of `new`, if git normalises them. Git does not count an editor's
/// choice of line ending as a change, so our diff must not count it either.
fn match_line_endings(repo: &Repo, old: &mut Version, new: &Version) -> Result<()> {
    let has_crlf = |bytes: &[u8]| memchr::memmem::find(bytes, b"\r\n").is_some();
    let wants_crlf = has_crlf(&new.bytes);
    if has_crlf(&old.bytes) == wants_crlf || old.bytes.contains(&0) || new.mode == Mode::Symlink {
        return Ok(());
    }
    let mut literal = OsString::from(":(literal)");
    literal.push(&new.path);
    let endings = repo.git(["ls-files".into(), "--eol".into(), "--".into(), literal])?;
    let endings = String::from_utf8_lossy(&endings);
    let attributes = endings.split('\t').next().unwrap_or_default();
    let automatic = repo
        .line(["config", "core.autocrlf"])
        .is_ok_and(|value| value != "false");
    let normalised =
        attributes.contains("attr/text") || automatic && !attributes.contains("attr/-text");
    if !normalised || attributes.starts_with("i/crlf") {
        return Ok(());
    }
    let mut bytes = Vec::with_capacity(old.bytes.len());
    for line in old.bytes.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) {
            Some(text) => bytes.extend([text, if wants_crlf { b"\r\n" } else { b"\n" }].concat()),
            None => bytes.extend(line),
        }
    }
    old.bytes = bytes;
    Ok(())
}
