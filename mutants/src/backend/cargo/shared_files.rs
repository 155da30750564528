//! Detects changes in the folders where tests usually share files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use itertools::Itertools;
use tracing::debug;

use crate::cargo::TestCase;
use crate::paths::{change_time, entries, file_name};

/// With more files than this, misfire stops looking and assumes a change.
const MAX_FILES: usize = 20_000;

/// Whether a file may have been created, written, renamed or removed since `time`: anywhere in the
/// workspace or `CARGO_TARGET_TMPDIR`, or near the top of the target folder or a temporary folder.
pub fn changed_since(time: SystemTime, workspace: &Path, cases: &[TestCase]) -> bool {
    // A test binary is TARGET/PROFILE/deps/NAME.
    let targets = cases.iter().map(|it| it.binary.executable.ancestors());
    let targets: BTreeSet<_> = targets.filter_map(|mut it| it.nth(3)).collect();
    let (mut trees, mut tops) = (vec![workspace.to_owned()], Vec::new());
    for target in targets {
        trees.push(target.join("tmp"));
        tops.push(target.to_owned());
    }
    tops.extend([std::env::temp_dir(), "/tmp".into()].into_iter().dedup());
    let changed = find_change(time, trees, &tops);
    debug!(?changed, "checked the folders that tests share");
    changed.is_some()
}

/// Looks at everything in `trees`, but only at the direct entries of `tops`.
fn find_change(time: SystemTime, mut trees: Vec<PathBuf>, tops: &[PathBuf]) -> Option<PathBuf> {
    let in_trees = std::iter::from_fn(|| {
        let path = trees.pop()?;
        if !path.is_symlink() && !path.ends_with(".git") && !path.join("CACHEDIR.TAG").exists() {
            trees.extend(entries(&path));
        }
        Some(path)
    });
    // These hold the traces and the private TMPDIR of each run.
    let is_ours = |path: &PathBuf| file_name(path).starts_with("misfire-");
    let with_entries = |top: &PathBuf| entries(top).filter(|it| !is_ours(it)).chain([top.clone()]);
    let mut paths = in_trees
        .chain(tops.iter().flat_map(with_entries))
        .enumerate();
    // A folder's time changes when an entry is added or removed.
    let is_changed = |path: &Path| {
        path.metadata()
            .is_ok_and(|file| latest_moment(change_time(&file)) >= time)
    };
    paths.find_map(|(count, path)| (count >= MAX_FILES || is_changed(&path)).then_some(path))
}

/// Some file systems round a time down to one or two seconds.
fn latest_moment(time: Duration) -> SystemTime {
    UNIX_EPOCH + time + Duration::from_secs(if time.subsec_nanos() == 0 { 2 } else { 0 })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_changes_in_watched_places_count() {
        for (file, is_watched) in [
            ("tree/a/b/file", true),
            ("tree/.git/b/file", false),
            ("tree/cache/b/file", false),
            ("top/file", true),
            ("top/a/file", true),
            ("top/misfire-1/file", false),
        ] {
            let home = tempfile::tempdir().unwrap();
            let [tree, top, file] = ["tree", "top", file].map(|it| home.path().join(it));
            for folder in [&tree.join("cache"), &top, file.parent().unwrap()] {
                fs::create_dir_all(folder).unwrap();
            }
            fs::write(tree.join("cache/CACHEDIR.TAG"), "").unwrap();
            let tops = [top];
            let is_changed = |time| find_change(time, vec![tree.clone()], &tops).is_some();
            // The setup counts as a change until the file system's clock has moved on.
            let mut times = std::iter::repeat_with(crate::paths::file_clock);
            let start = times.find(|&time| !is_changed(time)).unwrap();

            fs::write(&file, "").unwrap();
            fs::remove_file(&file).unwrap();

            assert_eq!(is_changed(start), is_watched, "{}", file.display());
        }
    }
}
