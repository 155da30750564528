//! File operations that never follow a symlink, and whose changes build tools always detect.

use crate::paths::normalize;

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Content {
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

/// What is at `path`. A folder gives `None`.
pub(super) fn read(path: &Path) -> io::Result<Option<Content>> {
    Ok(match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_symlink() => Some(Content::Link(fs::read_link(path)?)),
        Ok(metadata) if metadata.is_file() => Some(Content::File {
            bytes: fs::read(path)?,
            mode: metadata.permissions().mode() & 0o777,
        }),
        _ => None,
    })
}

/// Replaces whatever is at `path`. Writing in place could reach another file through a link.
pub(super) fn write(path: &Path, content: &Content) -> io::Result<()> {
    remove(path)?;
    match content {
        Content::Link(target) => symlink(target, path),
        Content::File { bytes, mode } => {
            let mut file = File::create_new(path)?;
            file.write_all(bytes)?;
            file.set_permissions(Permissions::from_mode(*mode))
        }
    }
}

/// Removes a file, a link or a whole folder, if there is one.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(_) => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Tests leave read-only folders behind.
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        Ok(_) => fs::remove_file(path),
    }
}

pub(super) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}

/// Makes a file newer than everything built so far. For a link, this touches its target if that
/// is inside `tree`, because build tools look only at the target.
pub(super) fn touch(path: &Path, tree: &Path) -> io::Result<()> {
    if !path.is_symlink() {
        // The kernel's timestamp comes from a coarser clock, and may equal that of the last build.
        return set_modified(path, SystemTime::now());
    }
    match path.canonicalize() {
        Ok(target) if target.starts_with(tree) => touch_below(&target, |_| true),
        _ => Ok(()),
    }
}

pub(super) fn touch_below(top: &Path, matches: impl Fn(&Path) -> bool) -> io::Result<()> {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = fs::symlink_metadata(&path)?;
        if metadata.is_dir() {
            pending.extend(fs::read_dir(&path)?.flatten().map(|entry| entry.path()));
        } else if metadata.is_file() && matches(&path) {
            set_modified(&path, SystemTime::now())?;
        }
    }
    Ok(())
}

/// Whether the file system that holds `path` keeps only whole seconds.
pub(super) fn has_coarse_times(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).is_ok_and(|metadata| metadata.ctime_nsec() == 0)
}

/// Waits for the next whole second, because some caches and older versions of `make` compare file
/// times only in whole seconds.
pub fn wait_for_next_second() {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    std::thread::sleep(Duration::from_secs(now.as_secs() + 1) - now);
}

/// Resolves the symlinks in the existing folders above `path`, but not `path` itself.
pub(super) fn resolve_folders(path: &Path) -> PathBuf {
    let resolved = path.ancestors().skip(1).find_map(|folder| {
        let below = path.strip_prefix(folder).ok()?;
        Some(folder.canonicalize().ok()?.join(below))
    });
    normalize(resolved.as_deref().unwrap_or(path))
}
