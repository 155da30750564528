//! Calls to the operating system.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use misfire_process::Tree;

/// Notices that a fixture was run, which a fixture that is killed at once cannot record itself.
pub(super) struct Openings(Option<File>);

impl Openings {
    /// Watches the fixture's folder, since every fixture is a link to the same file.
    #[cfg(target_os = "linux")]
    pub fn of(fixture: &Path) -> Self {
        use std::os::fd::{AsRawFd, FromRawFd};
        use std::os::unix::ffi::OsStrExt;
        let watch = || {
            let folder = std::ffi::CString::new(fixture.parent()?.as_os_str().as_bytes()).ok()?;
            // SAFETY: the descriptor is new and checked before it is owned, and `folder` ends in NUL.
            unsafe {
                let fd = libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK);
                let queue = (fd >= 0).then(|| File::from_raw_fd(fd))?;
                libc::inotify_add_watch(queue.as_raw_fd(), folder.as_ptr(), libc::IN_OPEN);
                Some(queue)
            }
        };
        Self(watch())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of(_: &Path) -> Self {
        Self(None)
    }

    /// Whether a file of this name was among the first to be opened.
    pub fn include(self, name: &str) -> bool {
        let mut events = [0; 4096];
        let length = self.0.and_then(|mut queue| queue.read(&mut events).ok());
        // The kernel pads each name with NULs, and the length before it ends in one.
        let mut names = events[..length.unwrap_or(0)].split(|&byte| byte == 0);
        names.any(|found| found == name.as_bytes())
    }
}

/// The CPU time of a tree's live processes, and of those that they have reaped.
pub(super) fn cpu_time_of(tree: &Tree) -> Duration {
    let processes = tree.survivors().unwrap_or_default();
    processes.iter().map(|process| cpu_time(process.pid)).sum()
}

/// Zero without `/proc`.
fn cpu_time(pid: u32) -> Duration {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let stat = String::from_utf8_lossy(&stat);
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let times = after_name.split_whitespace().skip(11).take(4);
    let ticks: u64 = times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    // `/proc` counts in hundredths of a second, whatever the kernel's own rate.
    Duration::from_millis(ticks * 10)
}
