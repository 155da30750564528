//! Small helpers for paths, folders and file times.

use std::borrow::Cow;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Removes `.` and `..` without asking the file system. A leading `..` stays.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir if normal.is_absolute() || normal.file_name().is_some() => {
                normal.pop();
            }
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// `path` from `root`, or all of `path` if it is not inside `root`.
pub fn display_from(root: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path);
    relative.display().to_string()
}

/// Empty if `path` has no name.
pub fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    extensions.iter().any(|known| extension == *known)
}

/// The paths inside `folder`. There are none if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Identifies a program. The change time cannot, because every new hard link changes it.
pub type SizeAndTime = (u64, SystemTime);

pub fn size_and_time(path: &Path) -> Option<SizeAndTime> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

/// Since 1970. Unlike the modification time, it cannot be set back.
pub fn change_time(file: &Metadata) -> Duration {
    Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

/// File times are coarse: a write just after `time` can get a time just before it.
pub fn is_surely_before(file_time: Duration, time: SystemTime) -> bool {
    UNIX_EPOCH + file_time + clock_tick(file_time) < time
}

/// The time now, as the kernel would give it to a file. On Linux that lags the precise clock.
pub fn file_clock() -> SystemTime {
    #[cfg(target_os = "linux")]
    const CLOCK: libc::clockid_t = libc::CLOCK_REALTIME_COARSE;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_REALTIME;
    // SAFETY: all zeros is a valid time, and the call writes only to it.
    let now = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(CLOCK, &mut now);
        now
    };
    UNIX_EPOCH + Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// The longest step of the file system clock that gave this time since 1970.
pub fn clock_tick(time: Duration) -> Duration {
    Duration::from_millis(if time.subsec_nanos() == 0 { 2000 } else { 20 })
}
