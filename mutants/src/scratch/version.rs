//! A hash of the metadata of all copied files. It is the cache key for builds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::scan::Scan;
use crate::paths::clock_tick;

/// Call it before the files are read. It waits until the file system's clock has moved past the
/// newest file, so that any later write gives a different version.
pub(super) fn of(scan: &Scan) -> u64 {
    let (mut hasher, mut newest) = (DefaultHasher::new(), (0, 0));
    for (path, entry) in &scan.entries {
        let file = &entry.metadata;
        path.hash(&mut hasher);
        if !file.is_dir() {
            let changed = (file.ctime(), file.ctime_nsec());
            (file.len(), file.ino(), changed).hash(&mut hasher);
            newest = newest.max(changed);
        }
    }
    let newest = Duration::new(newest.0.max(0) as u64, newest.1 as u32);
    let (written, tick) = (UNIX_EPOCH + newest, clock_tick(newest));
    if let Ok(remaining) = (written + tick).duration_since(SystemTime::now()) {
        std::thread::sleep(remaining.min(tick));
    }
    hasher.finish()
}
