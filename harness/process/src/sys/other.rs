//! Calls that differ between systems, for any Unix but Linux. `linux.rs` documents them.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{fs::File, io};

use nix::errno::Errno;
use nix::unistd::{ForkResult, Pid, fork};

use super::PollFd;

pub(crate) const WAIT_FOR_ALL: i32 = 0;
pub(crate) const MAX_RSS_UNIT: u64 = if cfg!(target_vendor = "apple") {
    1
} else {
    1024
};

pub(crate) fn thread_id() -> u32 {
    0
}

pub(super) fn raw_poll(fds: &mut [PollFd], timeout: Option<Duration>) -> nix::Result<i32> {
    let millis = timeout.map_or(-1, |timeout| {
        i32::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
    });
    // SAFETY: a `PollFd` is a `pollfd`, and the pointer and the count come from one slice.
    Errno::result(unsafe { libc::poll(fds.as_mut_ptr().cast(), fds.len() as _, millis) })
}

pub(crate) fn set_name(_: &CStr) -> nix::Result<()> {
    Err(Errno::ENOSYS)
}

pub(crate) fn set_child_subreaper(_: bool) -> nix::Result<()> {
    Err(Errno::ENOSYS)
}

/// Does nothing: only Linux has Yama.
pub fn allow_inspection_by(_: u32) {}

pub(crate) fn die_with_parent() {}

pub(crate) fn install_filter(_: &[[u8; 8]]) -> nix::Result<()> {
    Err(Errno::ENOSYS)
}

/// Only Linux has pidfds.
pub fn pidfd(_: u32) -> Option<OwnedFd> {
    None
}

/// # Safety
/// No owner of a descriptor from `first` up may use it again.
pub(crate) unsafe fn close_from(first: RawFd) {
    // SAFETY: the caller guarantees it. The bound is needed because the limit can be "unlimited".
    unsafe {
        for fd in first..libc::getdtablesize().min(1 << 16) {
            libc::close(fd);
        }
    }
}

/// # Safety
/// The caller has one thread, and `child` makes only async-signal-safe calls.
pub(crate) unsafe fn fork_to_exec(child: &mut dyn FnMut()) -> nix::Result<Pid> {
    // SAFETY: the caller guarantees it, and the new process ends here unless it execs.
    unsafe {
        if let ForkResult::Parent { child } = fork()? {
            return Ok(child);
        }
        child();
        libc::_exit(127)
    }
}

/// This uses the C library's allocator, which `fork` leaves usable on these systems.
pub(crate) fn for_each_entry(dir: BorrowedFd<'_>, visit: &mut dyn FnMut(&CStr)) {
    // SAFETY: the stream owns a copy of `dir`, and each name is used before the next is read.
    unsafe {
        let stream = libc::fdopendir(libc::dup(dir.as_raw_fd()));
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

pub(crate) fn wait_for_exit_notices() {}

// Stubs for `inspect.rs`. A `Watch` needs Linux, so they only have to compile.

pub(crate) fn sock_diag_socket() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn socket_protocol(_: &str) -> Option<String> {
    None
}

pub(crate) fn socket_has_timeout(_: RawFd, _: bool) -> Option<bool> {
    None
}

/// Always false: only the Linux back end asks.
pub fn own_alarm_is_set() -> bool {
    false
}

pub(crate) fn wait_for_due_timers() {}

pub(crate) fn wait_for_terminal_input(_: RawFd) {}

pub(crate) fn copy_descriptor(_: u32, _: u32) -> Option<OwnedFd> {
    None
}

pub(crate) fn send_with_fd(_: &UnixStream, _: [u32; 2], _: Option<RawFd>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn receive_with_fd(_: &UnixStream) -> io::Result<([u32; 2], Option<OwnedFd>)> {
    Err(io::ErrorKind::Unsupported.into())
}
