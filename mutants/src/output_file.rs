//! Writes a file in one step, so that nobody reads a part of it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Checks that [`write_atomically`] can write to `path`, without changing the file.
pub fn check_writable(path: &Path) -> io::Result<()> {
    if !is_stream(path) {
        temp_file_beside(&resolve_symlinks(path))?;
    }
    Ok(())
}

/// A reader of `path` sees either the old file or the complete new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Opening these again would give a file a second write position, and would fail for a socket.
    if path == Path::new("/dev/stdout") {
        return io::stdout().write_all(bytes);
    } else if path == Path::new("/dev/stderr") {
        return io::stderr().write_all(bytes);
    } else if is_stream(path) {
        return std::fs::OpenOptions::new()
            .append(true)
            .open(path)?
            .write_all(bytes);
    }
    let path = resolve_symlinks(path);
    let mut temp = temp_file_beside(&path)?;
    temp.write_all(bytes)?;
    temp.as_file().sync_all()?;
    temp.persist(path)
        .map(drop)
        .map_err(|failure| failure.error)
}

/// A terminal, a pipe or `/dev/null` must be written to, not replaced.
fn is_stream(path: &Path) -> bool {
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd"]
        .iter()
        .any(|start| path.starts_with(start));
    is_descriptor || path.metadata().is_ok_and(|file| !file.is_file())
}

fn resolve_symlinks(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn temp_file_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // Opened here so that it gets the umask's permissions, not a temporary file's private ones.
    tempfile::Builder::new()
        .prefix(".misfire-")
        .make_in(folder, |path| std::fs::File::create_new(path))
}
