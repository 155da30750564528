//! Changing files in the copy, and changing them back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::files::{self, Content};
use super::{Scratch, WithPath, relocate};
use crate::error::{Error, Result};
use crate::git::{FileChange, Mode, Version};
use crate::paths::{has_extension, normalize};

/// One file that differs from the user's. Paths are the user's: absolute, or relative to the root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Edit {
    /// Gives a file this content, and keeps its mode. A symlink is followed within the copy.
    Write(PathBuf, Vec<u8>),
    /// Puts exactly this version in place.
    Put(Version),
    /// Deletes a file.
    Remove(PathBuf),
}

impl Edit {
    /// The edits that take a file back to the base.
    pub fn reverting(file: &FileChange) -> Vec<Edit> {
        let moved = file
            .new
            .iter()
            .filter(|_| file.old.is_none() || file.is_rename());
        let remove = moved.map(|new| Edit::Remove(new.path.clone()));
        remove.chain(file.old.clone().map(Edit::Put)).collect()
    }

    /// The file that it changes.
    pub fn path(&self) -> &Path {
        match self {
            Edit::Write(path, _) | Edit::Remove(path) | Edit::Put(Version { path, .. }) => path,
        }
    }
}

impl Scratch {
    /// Applies these edits to the copy, and undoes all earlier ones.
    ///
    /// Only files whose content changes are written, and each becomes newer than every build.
    pub fn apply(&mut self, edits: &[Edit]) -> Result<()> {
        if files::has_coarse_times(&self.slot.stamps()) {
            files::wait_for_next_second();
        }
        let mut wanted = BTreeMap::new();
        for edit in edits {
            let mut original = normalize(&self.original(&self.original.join(edit.path())));
            let replaces_a_link = |other: &Edit| matches!(other, Edit::Remove(link) if original.starts_with(self.original.join(link)));
            original = match edit {
                Edit::Write(..) if original.exists() => original.canonicalize().at(&original)?,
                _ if edits.iter().any(replaces_a_link) => original,
                _ => files::resolve_folders(&original),
            };
            if !self.mirror.covers(&original) {
                return Err(outside_the_copy(edit.path()));
            }
            let copy = self.mirror.path(&original);
            self.save_original(&copy)?;
            let content = self.content(edit, &original, &self.intact[&copy]);
            wanted.insert(copy, content);
        }
        let state = |copy| (copy, wanted.get(copy).unwrap_or(&self.intact[copy]));
        // Removals go first, deepest first: a file may have become a folder, or the reverse.
        for (copy, content) in self.intact.keys().rev().map(state) {
            if content.is_none() {
                self.clear(copy).at(copy)?;
            }
        }
        for (copy, content) in self.intact.keys().map(state) {
            if let Some(content) = content {
                self.put(copy, content)?;
            }
        }
        Ok(())
    }

    /// Undoes all edits.
    pub fn restore(&mut self) -> Result<()> {
        self.apply(&[])
    }

    /// Makes the matching files newer than every build, as if they had been edited.
    pub fn touch_matching(&self, matches: impl Fn(&Path) -> bool) -> Result<()> {
        files::touch_below(&self.root, matches).at(&self.root)
    }

    /// Keeps a file's content from before its first edit. The path is also logged on disk, so that
    /// the next run can repair the copy if this one is killed.
    fn save_original(&mut self, copy: &Path) -> Result<()> {
        if !self.intact.contains_key(copy) {
            let log = self.slot.edited();
            let entry = [copy.as_os_str().as_bytes(), b"\0"].concat();
            let opened = OpenOptions::new().append(true).create(true).open(&log);
            opened.at(&log)?.write_all(&entry).at(&log)?;
            let content = if has_no_symlink_above(copy) {
                files::read(copy).at(copy)?
            } else {
                None
            };
            self.intact.insert(copy.into(), content);
        }
        Ok(())
    }

    fn content(&self, edit: &Edit, original: &Path, intact: &Option<Content>) -> Option<Content> {
        let (bytes, mode) = match (edit, intact) {
            (Edit::Remove(_), _) => return None,
            (Edit::Write(_, bytes), Some(Content::File { mode, .. })) => (bytes, *mode),
            (Edit::Write(_, bytes), _) => (bytes, 0o644),
            (Edit::Put(Version { bytes, mode, .. }), _) => match mode {
                Mode::File => (bytes, 0o644),
                Mode::Executable => (bytes, 0o755),
                Mode::Symlink => {
                    let target = Path::new(OsStr::from_bytes(bytes));
                    return Some(Content::Link(self.mirror.link_target(original, target)));
                }
            },
        };
        let bytes = match relocate::contains_paths(original) {
            true => self.mirror.text(bytes),
            false => bytes.clone(),
        };
        Some(Content::File { bytes, mode })
    }

    fn clear(&self, copy: &Path) -> io::Result<()> {
        if !has_no_symlink_above(copy)
            || !fs::symlink_metadata(copy).is_ok_and(|found| !found.is_dir())
        {
            return Ok(());
        }
        remove_bytecode(copy)?;
        fs::remove_file(copy)?;
        // Git has no empty folders, and Python would import one as a package.
        let mut folders = copy.ancestors().skip(1).take_while(|it| *it != self.root);
        let _ = folders.try_for_each(fs::remove_dir);
        Ok(())
    }

    fn put(&self, copy: &Path, content: &Content) -> Result<()> {
        if !has_no_symlink_above(copy) {
            return Err(outside_the_copy(&self.original(copy)));
        }
        if files::read(copy).at(copy)?.as_ref() == Some(content) {
            return Ok(());
        }
        let before = fs::symlink_metadata(copy).and_then(|found| found.modified());
        fs::create_dir_all(copy.parent().unwrap_or(copy))
            .and_then(|()| files::write(copy, content))
            .and_then(|()| files::touch(copy, self.mirror.tree()))
            .and_then(|()| remove_bytecode(copy))
            .and_then(|()| before.map_or(Ok(()), |before| invalidate_bytecode(copy, before)))
            .at(copy)
    }
}

fn outside_the_copy(path: &Path) -> Error {
    Error::usage(format!("{} points outside the scratch copy", path.display())).help(
        "list the folder that it points to under `include` in the [scratch] section of misfire.toml",
    )
}

/// Whether no folder above `path` is a symlink. A test may have just created one.
fn has_no_symlink_above(path: &Path) -> bool {
    files::resolve_folders(path) == path
}

/// Bytecode may also be beside a symlink to the source, or under a prefix that the command sets.
/// We cannot delete it there, so each version of the source gets a different whole second.
fn invalidate_bytecode(source: &Path, before: SystemTime) -> io::Result<()> {
    if source.is_symlink() || !has_extension(source, &["py"]) {
        return Ok(());
    }
    let next_second = before + Duration::from_secs(1);
    files::set_modified(source, SystemTime::now().max(next_second))
}

/// Python reuses bytecode if the source has the same length and the same time in whole seconds.
fn remove_bytecode(source: &Path) -> io::Result<()> {
    match has_extension(source, &["py"]) {
        true => files::remove(&source.with_file_name("__pycache__")),
        false => Ok(()),
    }
}
