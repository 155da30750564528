//! One name for the state of all that is copied, so that what was built from it can be kept.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::survey::Survey;

/// Call it before the files are read. Any later write then leads to another version, because this
/// waits out the tick of the file system's clock in which the last write fell.
pub(super) fn of(survey: &Survey) -> u64 {
    let (mut hasher, mut newest) = (DefaultHasher::new(), (0, 0));
    for (path, entry) in &survey.entries {
        let file = &entry.metadata;
        path.hash(&mut hasher);
        if !file.is_dir() {
            let changed = (file.ctime(), file.ctime_nsec());
            (file.len(), file.ino(), changed).hash(&mut hasher);
            newest = newest.max(changed);
        }
    }
    let tick = Duration::from_millis(if newest.1 == 0 { 2000 } else { 20 });
    let written = UNIX_EPOCH + Duration::new(newest.0.max(0) as u64, newest.1 as u32);
    if let Ok(rest) = (written + tick).duration_since(SystemTime::now()) {
        std::thread::sleep(rest.min(tick));
    }
    hasher.finish()
}
