//! Calls on raw descriptors. None allocates, so the warden may use them all.

use std::ffi::CStr;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use super::retry;

/// Only for a descriptor that no other process shares, since they would all see the change.
pub fn set_nonblocking(fd: RawFd) -> io::Result<()> {
    // SAFETY: F_SETFL takes a number, and touches no memory.
    if unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// How many bytes a pipe holds. Linux answers for either end.
pub fn unread_bytes(fd: RawFd) -> Option<u64> {
    let mut count: libc::c_int = -1;
    // SAFETY: FIONREAD writes one int.
    unsafe { libc::ioctl(fd, libc::FIONREAD, &raw mut count) };
    u64::try_from(count).ok()
}

pub(super) fn stat(fd: RawFd) -> Option<libc::stat> {
    // SAFETY: `stat` is plain numbers, and fstat writes one.
    unsafe {
        let mut stat = std::mem::zeroed();
        (libc::fstat(fd, &mut stat) == 0).then_some(stat)
    }
}

pub(crate) fn inode(fd: RawFd) -> Option<u64> {
    stat(fd).map(|stat| stat.st_ino as _)
}

/// Takes over the result of a call that makes a descriptor.
///
/// # Safety
/// `fd` is negative, or open and owned by nothing else.
pub(super) unsafe fn own(fd: RawFd) -> Option<OwnedFd> {
    // SAFETY: the caller's promise.
    (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Opens `name` in `dir` for reading.
pub(crate) fn open_at(dir: RawFd, name: &CStr, flags: i32) -> Option<OwnedFd> {
    // SAFETY: `name` ends in a NUL, and the descriptor is new.
    unsafe {
        own(retry(|| {
            libc::openat(dir, name.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC | flags)
        }))
    }
}

/// The bytes read: none at the end, or on an error.
pub(crate) fn read(fd: RawFd, buffer: &mut [u8]) -> &[u8] {
    // SAFETY: the pointer and the length are of one live slice.
    let count = retry(|| unsafe { libc::read(fd, buffer.as_mut_ptr().cast(), buffer.len()) });
    &buffer[..usize::try_from(count).unwrap_or(0)]
}

/// Writes a few bytes to a reader that may be gone.
pub(super) fn write(fd: RawFd, bytes: &[u8]) {
    // SAFETY: the pointer and the length are of one live slice.
    retry(|| unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) });
}
