//! Calls as any other Unix makes them. `linux.rs` has the same names, and their meanings.

use std::ffi::CStr;
use std::os::fd::{OwnedFd, RawFd};
use std::time::Duration;

use super::PollFd;

pub(super) const WAIT_FOR_ALL: i32 = 0;
pub(super) const MAX_RSS_UNIT: u64 = if cfg!(target_vendor = "apple") {
    1
} else {
    1024
};

pub(super) fn errno_location() -> *mut i32 {
    #[cfg(any(target_os = "netbsd", target_os = "openbsd", target_os = "android"))]
    use libc::__errno as location;
    #[cfg(not(any(target_os = "netbsd", target_os = "openbsd", target_os = "android")))]
    use libc::__error as location;
    // SAFETY: it takes nothing and cannot fail.
    unsafe { location() }
}

pub(crate) fn thread_id() -> u32 {
    0
}

pub(super) fn poll(fds: &mut [PollFd], timeout: Option<Duration>) -> i32 {
    let millis = timeout.map_or(-1, |timeout| {
        i32::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
    });
    // SAFETY: `PollFd` is a `pollfd`, and the slice is live.
    unsafe { libc::poll(fds.as_mut_ptr().cast(), fds.len() as _, millis) }
}

pub(super) fn set_name(_: &CStr) {}

pub(super) fn become_subreaper() -> bool {
    false
}

/// Does nothing: only Linux restricts inspection in this way.
pub fn allow_inspection_by(_: u32) {}

pub(super) fn die_with_parent() {}

pub(super) fn pidfd(_: libc::pid_t) -> Option<OwnedFd> {
    None
}

/// # Safety
/// No owner of a descriptor from `first` up may use it again.
pub(super) unsafe fn close_from(first: RawFd) {
    // SAFETY: the caller's promise. The limit can be "unlimited", hence the bound.
    unsafe {
        for fd in first..libc::getdtablesize().min(1 << 16) {
            libc::close(fd);
        }
    }
}

pub(super) fn fork_to_exec(child: &mut dyn FnMut()) -> libc::pid_t {
    // SAFETY: the caller has one thread, and the new process ends here unless it execs.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            child();
            libc::_exit(127);
        }
        pid
    }
}

/// This uses the C library's allocator, which `fork` leaves usable on these systems.
pub(super) fn for_each_entry(dir: RawFd, visit: &mut dyn FnMut(&CStr)) {
    // SAFETY: the stream owns a copy of `dir`, and each name is used before the next is read.
    unsafe {
        let stream = libc::fdopendir(libc::dup(dir));
        if stream.is_null() {
            return;
        }
        loop {
            let entry = libc::readdir(stream);
            if entry.is_null() {
                break;
            }
            visit(CStr::from_ptr((&raw const (*entry).d_name).cast()));
        }
        libc::closedir(stream);
    }
}

pub(crate) fn await_exit_notices() {}
