//! Calls on descriptors. Nothing here allocates, so the warden may use all of it.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl, openat};
use nix::sys::stat::Mode;

use super::retry;

/// Only for a descriptor that no other process shares, since they would all see the change.
pub fn set_nonblocking(fd: RawFd) -> io::Result<()> {
    // SAFETY: F_SETFL takes no pointers.
    Errno::result(unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) })?;
    Ok(())
}

/// How many bytes a pipe holds. Linux answers for either end.
pub fn unread_bytes(fd: RawFd) -> Option<u64> {
    let mut count: libc::c_int = -1;
    // SAFETY: FIONREAD writes one int.
    unsafe { libc::ioctl(fd, libc::FIONREAD, &raw mut count) };
    u64::try_from(count).ok()
}

/// `None` if the descriptor has been closed.
pub fn inode(fd: RawFd) -> Option<u64> {
    // SAFETY: all zeros is a valid `stat`, and fstat writes one.
    unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        (libc::fstat(fd, &mut stat) == 0).then_some(stat.st_ino as _)
    }
}

/// The read and write ends of a pipe that an exec closes.
pub(crate) fn pipe() -> nix::Result<[OwnedFd; 2]> {
    let ends: [OwnedFd; 2] = nix::unistd::pipe()?.into();
    for end in &ends {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok(ends)
}

/// Opens `name` in `dir` for reading.
pub(crate) fn open_at(dir: impl AsFd, name: &CStr, flags: OFlag) -> nix::Result<OwnedFd> {
    retry(|| openat(&dir, name, flags | OFlag::O_CLOEXEC, Mode::empty()))
}

/// Returns the bytes read: none at the end of the file, or after an error.
pub(crate) fn read(fd: impl AsFd, buffer: &mut [u8]) -> &[u8] {
    let count = retry(|| nix::unistd::read(&fd, buffer));
    &buffer[..count.unwrap_or(0)]
}

/// Writes a few bytes. Errors are ignored, because the reader may be gone.
pub(crate) fn write(fd: RawFd, bytes: &[u8]) {
    // SAFETY: the pointer and the length come from one slice.
    let _ = retry(|| Errno::result(unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) }));
}
