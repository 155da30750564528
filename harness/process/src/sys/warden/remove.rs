//! Removing a scratch folder without allocating. No link is followed, and no mount entered.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use crate::sys::{errno, fd, os};

/// Deeper folders are moved to the top first, which bounds both the stack and the descriptors.
const DEEPEST: usize = 32;

struct Removal {
    top: RawFd,
    device: libc::dev_t,
    /// How many entries have been removed or moved.
    progress: u64,
}

pub(super) fn folder(path: &CStr) {
    let mut progress = 0;
    // A listing may skip entries while others are removed, so go round until nothing changes.
    while !unlink(libc::AT_FDCWD, path, libc::AT_REMOVEDIR) {
        let Some(top) = enter(libc::AT_FDCWD, path) else {
            return;
        };
        let Some(stat) = fd::stat(top.as_raw_fd()) else {
            return;
        };
        let mut removal = Removal {
            top: top.as_raw_fd(),
            device: stat.st_dev,
            progress,
        };
        removal.empty(&top, 0);
        if removal.progress == progress {
            return;
        }
        progress = removal.progress;
    }
}

impl Removal {
    fn empty(&mut self, dir: &OwnedFd, depth: usize) {
        let dir = dir.as_raw_fd();
        if fd::stat(dir).is_none_or(|stat| stat.st_dev != self.device) {
            return;
        }
        // SAFETY: fchmod takes numbers. A test may have left the folder read-only.
        unsafe { libc::fchmod(dir, 0o700) };
        os::for_each_entry(dir, &mut |name| {
            if name != c"."
                && name != c".."
                && (unlink(dir, name, 0) || self.remove_folder(dir, name, depth))
            {
                self.progress += 1;
            }
        });
    }

    fn remove_folder(&mut self, dir: RawFd, name: &CStr, depth: usize) -> bool {
        let Some(inner) = enter(dir, name) else {
            return false;
        };
        if depth < DEEPEST {
            self.empty(&inner, depth + 1);
            return unlink(dir, name, libc::AT_REMOVEDIR);
        }
        let mut new_name = [0u8; 40];
        let _ = write!(&mut new_name[..], ".misfire-deep-{}", self.progress);
        // SAFETY: both names end in a NUL: the new one is shorter than its buffer of zeros.
        unsafe {
            libc::fchmod(inner.as_raw_fd(), 0o700);
            libc::renameat(dir, name.as_ptr(), self.top, new_name.as_ptr().cast()) == 0
        }
    }
}

fn enter(dir: RawFd, name: &CStr) -> Option<OwnedFd> {
    let open = || fd::open_at(dir, name, libc::O_DIRECTORY | libc::O_NOFOLLOW);
    open().or_else(|| {
        // SAFETY: the name ends in a NUL. It is no link, or the error would have been another.
        (errno() == libc::EACCES && unsafe { libc::fchmodat(dir, name.as_ptr(), 0o700, 0) } == 0)
            .then(open)?
    })
}

fn unlink(dir: RawFd, name: &CStr, flags: i32) -> bool {
    // SAFETY: the name ends in a NUL.
    unsafe { libc::unlinkat(dir, name.as_ptr(), flags) == 0 }
}
