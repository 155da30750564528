//! Detects renamed files. Git cannot do this when the new file is not in the index yet.

use std::collections::HashMap;

use super::{FileChange, Mode, Version};

/// The same as git's default.
const MIN_SIMILARITY_PERCENT: usize = 50;

/// Beyond this many pairs, only files of the same name or length are compared.
const MAX_PAIRS: usize = 100_000;

pub(super) fn pair(mut files: Vec<FileChange>) -> Vec<FileChange> {
    let (mut deleted, mut added) = (Vec::new(), Vec::new());
    for (index, file) in files.iter().enumerate() {
        match (&file.old, &file.new) {
            (Some(old), None) => deleted.push((index, old, lines(old))),
            (None, Some(new)) => added.push((index, new, lines(new))),
            _ => {}
        }
    }
    let exhaustive = deleted.len() * added.len() <= MAX_PAIRS;
    let mut candidates = Vec::new();
    for (from, old, old_lines) in &deleted {
        for (to, new, new_lines) in &added {
            let same_name = old.path.file_name() == new.path.file_name();
            let same_kind = (old.mode == Mode::Symlink) == (new.mode == Mode::Symlink);
            if !same_kind || !(exhaustive || same_name || old.bytes.len() == new.bytes.len()) {
                continue;
            }
            let common: usize = old_lines
                .iter()
                .map(|(line, bytes)| new_lines.get(line).map_or(0, |other| *bytes.min(other)))
                .sum();
            let percent = 100 * common / old.bytes.len().max(new.bytes.len()).max(1);
            if percent >= MIN_SIMILARITY_PERCENT {
                candidates.push((std::cmp::Reverse((percent, same_name)), *from, *to));
            }
        }
    }
    candidates.sort();
    for (_, from, to) in candidates {
        if files[to].old.is_none() {
            files[to].old = files[from].old.take();
        }
    }
    files.retain(|file| file.old.is_some() || file.new.is_some());
    files.sort_by(|a, b| a.path().cmp(b.path()));
    files
}

/// How many bytes each distinct line accounts for.
fn lines(version: &Version) -> HashMap<&[u8], usize> {
    let mut lines = HashMap::new();
    for line in version.bytes.split_inclusive(|&byte| byte == b'\n') {
        *lines.entry(line).or_default() += line.len();
    }
    lines
}
