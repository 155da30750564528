//! Removing a scratch folder without allocating. It follows no link, and enters no other mount.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmod, fchmodat, fstat};
use nix::unistd::UnlinkatFlags::{NoRemoveDir, RemoveDir};
use nix::unistd::unlinkat;

use crate::sys;

/// Deeper folders are moved to the top first, which limits the stack and the open descriptors.
const MAX_DEPTH: usize = 32;

struct Remover<'a> {
    top: BorrowedFd<'a>,
    device: libc::dev_t,
    /// How many entries have been removed or moved.
    progress: u64,
}

pub(super) fn folder(path: &CStr) {
    let mut progress = 0;
    // A listing may skip entries while others are removed, so repeat until nothing changes.
    while unlinkat(AT_FDCWD, path, RemoveDir).is_err() {
        let Ok(top) = open_folder(AT_FDCWD, path) else {
            return;
        };
        let Ok(stat) = fstat(&top) else {
            return;
        };
        let mut remover = Remover {
            top: top.as_fd(),
            device: stat.st_dev,
            progress,
        };
        remover.remove_contents(top.as_fd(), 0);
        if remover.progress == progress {
            return;
        }
        progress = remover.progress;
    }
}

impl Remover<'_> {
    fn remove_contents(&mut self, dir: BorrowedFd<'_>, depth: usize) {
        if !fstat(dir).is_ok_and(|stat| stat.st_dev == self.device) {
            return;
        }
        // A test may have left the folder read-only.
        let _ = fchmod(dir, Mode::S_IRWXU);
        sys::for_each_entry(dir, &mut |name| {
            if name == c"." || name == c".." {
                return;
            }
            let removed =
                unlinkat(dir, name, NoRemoveDir).or_else(|_| self.remove_folder(dir, name, depth));
            self.progress += u64::from(removed.is_ok());
        });
    }

    fn remove_folder(&mut self, dir: BorrowedFd<'_>, name: &CStr, depth: usize) -> nix::Result<()> {
        let inner = open_folder(dir, name)?;
        if depth < MAX_DEPTH {
            self.remove_contents(inner.as_fd(), depth + 1);
            return unlinkat(dir, name, RemoveDir);
        }
        let mut new_name = [0u8; 40];
        let _ = write!(&mut new_name[..], ".misfire-deep-{}", self.progress);
        let new_name = CStr::from_bytes_until_nul(&new_name).or(Err(Errno::EINVAL))?;
        let _ = fchmod(&inner, Mode::S_IRWXU);
        renameat(dir, name, self.top, new_name)
    }
}

fn open_folder(dir: BorrowedFd<'_>, name: &CStr) -> nix::Result<OwnedFd> {
    let open = || sys::open_at(dir, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW);
    match open() {
        // It is not a link, because opening a link gives another error.
        Err(Errno::EACCES) => {
            fchmodat(dir, name, Mode::S_IRWXU, FchmodatFlags::FollowSymlink)?;
            open()
        }
        result => result,
    }
}
