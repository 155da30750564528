//! Brings the copy up to date, writing only what differs.
//!
//! Build tools go by modification times. So a file that is up to date is never touched, and one
//! that changes becomes newer than every earlier build, whatever its time in the user's tree.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::hash::Hash;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::files::{self, Content};
use super::relocate::{self, Mirror};
use super::scan::{Entry, Scan};
use super::slot::Slot;
use super::{WithPath, git_dir};
use crate::digest::hash;
use crate::error::Result;

/// If the stamps file starts with anything else, the copy is deleted and made again.
const FORMAT: &str = "misfire scratch 1\n";

/// Maps the metadata hash of each original to that of its copy, from when the two were equal.
type Stamps = HashMap<u64, u64>;

pub(super) fn sync(scan: &Scan, mirror: &Mirror, slot: &Slot) -> Result<()> {
    let before = load(&slot.stamps());
    if before.is_none() {
        tracing::debug!("no usable copy from an earlier run, so starting with no files or builds");
        for folder in [slot.tree(), slot.target()] {
            files::remove(&folder).at(&folder)?;
        }
    }
    for folder in [slot.tree(), slot.target()] {
        fs::create_dir_all(&folder).at(&folder)?;
    }
    let edited = fs::read(slot.edited()).unwrap_or_default();
    let edited = edited.split(|&byte| byte == 0).map(OsStr::from_bytes);
    let edited: HashSet<&Path> = edited.map(Path::new).collect();
    remove_extra_files(Path::new("/"), scan, mirror)?;
    for folder in scan.roots.iter().filter_map(|root| root.parent()) {
        fs::create_dir_all(mirror.path(folder)).at(folder)?;
    }

    let now = SystemTime::now();
    let roots = hash(&scan.roots.iter().collect::<std::collections::BTreeSet<_>>());
    let mut after = Stamps::new();
    let mut outdated = Vec::new();
    for (original, entry) in &scan.entries {
        let copy = mirror.path(original);
        if entry.metadata.is_dir() {
            fs::create_dir_all(&copy).at(&copy)?;
            continue;
        }
        let key = hash(&(original, stamp(&entry.metadata)));
        let known = before.as_ref().and_then(|stamps| stamps.get(&key));
        let found = fs::symlink_metadata(&copy).map(|metadata| hash(&(roots, stamp(&metadata))));
        if !entry.metadata.is_symlink() && found.as_ref().is_ok_and(|found| known == Some(found)) {
            after.extend(found.map(|found| (key, found)));
            continue;
        }
        // A rebuilt output gets its old time back, so that `make` still sees if it is out of date.
        let is_build_output = entry.ignored && known.is_some() && !edited.contains(copy.as_path());
        let keeps_time = before.is_none() || is_build_output;
        outdated.push((original, entry, copy, key, keeps_time));
    }

    if before.is_some() && !outdated.is_empty() && files::has_coarse_times(&slot.stamps()) {
        files::wait_for_next_second();
    }
    // Oldest first, so that new times keep the order of the old ones.
    outdated.sort_by_key(|(_, entry, ..)| {
        (entry.metadata.is_symlink(), entry.metadata.modified().ok())
    });
    let mut written = 0;
    for (original, entry, copy, key, keeps_time) in outdated {
        match update(original, entry, &copy, mirror).inspect(|&wrote| written += u64::from(wrote)) {
            Ok(false) => {}
            Ok(true) if !keeps_time => files::touch(&copy, mirror.tree()).at(&copy)?,
            Ok(true) if entry.metadata.is_symlink() => {}
            Ok(true) => {
                let time = entry.metadata.modified().at(original)?.min(now);
                files::set_modified(&copy, time).at(&copy)?;
            }
            Err(error) if entry.ignored && error.kind() == ErrorKind::PermissionDenied => continue,
            Err(_) if fs::symlink_metadata(original).is_err() => continue,
            Err(error) => return Err(error).at(original),
        }
        let found = hash(&(roots, stamp(&fs::symlink_metadata(&copy).at(&copy)?)));
        let is_trusted = !is_too_recent_to_trust(&entry.metadata, now);
        after.insert(key, if is_trusted { found } else { 0 });
    }
    tracing::debug!(files = after.len(), written, "the copy is up to date");
    for repository in &scan.repositories {
        git_dir::create(repository, &mirror.path(repository)).at(repository)?;
    }
    if before.as_ref() != Some(&after) {
        save(&slot.stamps(), &after).at(&slot.stamps())?;
    }
    files::remove(&slot.edited()).at(&slot.edited())
}

/// Removes what the user deleted, and what earlier runs left behind.
fn remove_extra_files(folder: &Path, scan: &Scan, mirror: &Mirror) -> Result<()> {
    let copy = mirror.path(folder);
    for found in fs::read_dir(&copy).at(&copy)? {
        let found = found.at(&copy)?;
        let original: PathBuf = folder.join(found.file_name());
        let is_folder = found.file_type().at(&copy)?.is_dir();
        if is_folder && original.ends_with(".git") && scan.repositories.iter().any(|r| r == folder)
        {
            continue;
        }
        let leads_to_root = || scan.roots.iter().any(|root| root.starts_with(&original));
        let wants_folder = match scan.entries.get(&original) {
            Some(entry) => Some(entry.metadata.is_dir()),
            None => leads_to_root().then_some(true),
        };
        let is_inaccessible = is_folder && found.metadata().at(&copy)?.mode() & 0o700 != 0o700;
        if wants_folder != Some(is_folder) || is_inaccessible {
            files::remove(&found.path()).at(&found.path())?;
        } else if is_folder {
            remove_extra_files(&original, scan, mirror)?;
        }
    }
    Ok(())
}

/// Brings `copy` up to date. Returns whether it had to be written.
fn update(original: &Path, entry: &Entry, copy: &Path, mirror: &Mirror) -> io::Result<bool> {
    let mode = entry.metadata.mode() & 0o777;
    let content = if entry.metadata.is_symlink() {
        Content::Link(mirror.link_target(original, &fs::read_link(original)?))
    } else if relocate::contains_paths(original)
        || entry.ignored && relocate::is_generated_build_file(original)
    {
        let mut bytes = fs::read(original)?;
        if !bytes.contains(&0) {
            bytes = mirror.text(&bytes);
        }
        Content::File { bytes, mode }
    } else {
        let same_metadata = |m: Metadata| {
            m.is_file() && m.mode() & 0o777 == mode && m.len() == entry.metadata.len()
        };
        if fs::symlink_metadata(copy).is_ok_and(same_metadata) && same_bytes(original, copy)? {
            return Ok(false);
        }
        files::remove(copy)?;
        // This shares blocks with the original where the file system can.
        return fs::copy(original, copy).map(|_| true);
    };
    if files::read(copy)?.as_ref() == Some(&content) {
        return Ok(false);
    }
    files::write(copy, &content).map(|()| true)
}

fn same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    let mut a = BufReader::new(File::open(a)?);
    let mut b = BufReader::new(File::open(b)?);
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}

/// A second write within one tick of the file system's clock would leave the same stamp.
fn is_too_recent_to_trust(metadata: &Metadata, now: SystemTime) -> bool {
    let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    metadata.ctime() + 2 >= now as i64
}

/// Includes the time of the last change of status, which no tool can set back.
fn stamp(m: &Metadata) -> impl Hash + use<> {
    let times = [(m.mtime(), m.mtime_nsec()), (m.ctime(), m.ctime_nsec())];
    (m.len(), m.mode(), m.ino(), times)
}

fn load(path: &Path) -> Option<Stamps> {
    let bytes = fs::read(path).ok()?;
    let (words, _) = bytes.strip_prefix(FORMAT.as_bytes())?.as_chunks::<8>();
    let pair = |pair: &[[u8; 8]]| (u64::from_le_bytes(pair[0]), u64::from_le_bytes(pair[1]));
    Some(words.chunks_exact(2).map(pair).collect())
}

fn save(path: &Path, stamps: &Stamps) -> io::Result<()> {
    let mut bytes = FORMAT.as_bytes().to_vec();
    for (original, copy) in stamps {
        bytes.extend([original.to_le_bytes(), copy.to_le_bytes()].concat());
    }
    let partial = path.with_extension("partial");
    fs::write(&partial, bytes)?;
    fs::rename(partial, path)
}
