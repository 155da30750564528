//! Facts about sockets, terminals and timers that `/proc`'s text files lack. Linux only.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;
use std::{io, mem};

use nix::fcntl::{AT_FDCWD, OFlag};
use nix::unistd::Pid;

use super::{PollFd, fd, os};
use crate::backend;

/// A netlink socket for sock_diag(7) queries.
pub(crate) fn sock_diag_socket() -> io::Result<File> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    let protocol = libc::NETLINK_SOCK_DIAG;
    // SAFETY: it takes no pointers, and the descriptor is new.
    Ok(unsafe { os::new_fd(libc::socket(libc::AF_NETLINK, kind, protocol)) }?.into())
}

/// The protocol of the socket behind a `/proc` link, such as `TCPv6` or `UNIX-STREAM`.
pub(crate) fn socket_protocol(link: &str) -> Option<String> {
    let (link, key) = (CString::new(link).ok()?, c"system.sockprotoname");
    let mut name = [0u8; 32];
    let (start, capacity) = (name.as_mut_ptr().cast(), name.len());
    // SAFETY: both strings end in a NUL, and the pointer and the capacity come from one array.
    let length = unsafe { libc::getxattr(link.as_ptr(), key.as_ptr(), start, capacity) };
    let name = String::from_utf8_lossy(name.get(..usize::try_from(length).ok()?)?);
    Some(name.trim_end_matches('\0').to_owned())
}

/// Whether a process's socket has a timeout for sending, or for receiving. `None` if we may not ask.
pub(crate) fn socket_has_timeout(pid: u32, socket: u32, sending: bool) -> Option<bool> {
    let copy;
    let socket = if pid == std::process::id() {
        socket as RawFd
    } else {
        copy = copy_descriptor(pid, socket)?;
        copy.as_raw_fd()
    };
    let option = match sending {
        true => libc::SO_SNDTIMEO,
        false => libc::SO_RCVTIMEO,
    };
    let mut length = size_of::<libc::timeval>() as libc::socklen_t;
    // SAFETY: all zeros is a valid `timeval`, and getsockopt writes `length` bytes at most.
    unsafe {
        let mut time: libc::timeval = mem::zeroed();
        let value = (&raw mut time).cast();
        let result = libc::getsockopt(socket, libc::SOL_SOCKET, option, value, &mut length);
        (result == 0).then_some(time.tv_sec != 0 || time.tv_usec != 0)
    }
}

/// Returns once a process's terminal has received all that was written to its other side.
///
/// If we may not copy the descriptor, `link` is opened instead.
pub(crate) fn wait_for_terminal_input(pid: u32, terminal: u32, link: Option<&str>) {
    let reopen = || {
        let flags = OFlag::O_NOCTTY | OFlag::O_NONBLOCK;
        fd::open_at(AT_FDCWD, &CString::new(link?).ok()?, flags).ok()
    };
    let copy;
    let terminal = if pid == std::process::id() {
        terminal as RawFd
    } else {
        copy = copy_descriptor(pid, terminal).or_else(reopen);
        copy.as_ref().map_or(-1, AsRawFd::as_raw_fd)
    };
    // A poll that finds no input waits for the kernel's queued work. If it finds input, that work
    // may be about to wake the reader. It does so under a lock, which counting the input also takes.
    PollFd::readable(terminal).is_ready();
    fd::unread_bytes(terminal);
}

fn copy_descriptor(pid: u32, descriptor: u32) -> Option<OwnedFd> {
    if backend::is_disabled("pidfd_getfd") {
        return None;
    }
    let process = os::pidfd(Pid::from_raw(pid.cast_signed()))?;
    // SAFETY: it takes no pointers, and the descriptor is new.
    unsafe {
        let copy = libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0);
        os::new_fd(copy as RawFd).ok()
    }
}

/// Whether this process has an `alarm` set. That of another process cannot be seen.
pub(crate) fn own_alarm_is_set() -> bool {
    // SAFETY: all zeros is a valid `itimerval`, and getitimer writes one.
    let left = unsafe {
        let mut timer: libc::itimerval = mem::zeroed();
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut timer);
        timer.it_value
    };
    left.tv_sec != 0 || left.tv_usec != 0
}

/// Returns once every timer that is already due has fired, on each CPU that we may use.
///
/// A CPU fires its timers in order, so a very short sleep on each CPU is enough.
pub(crate) fn wait_for_due_timers() {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: all zeros is a valid CPU set, each index is within it, and only our thread is moved.
    unsafe {
        let mut allowed: libc::cpu_set_t = mem::zeroed();
        if libc::sched_getaffinity(0, SIZE, &mut allowed) != 0 {
            return;
        }
        for cpu in (0..SIZE * 8).filter(|&cpu| libc::CPU_ISSET(cpu, &allowed)) {
            let mut one = mem::zeroed();
            libc::CPU_SET(cpu, &mut one);
            libc::sched_setaffinity(0, SIZE, &one);
            std::thread::sleep(Duration::from_micros(1));
        }
        libc::sched_setaffinity(0, SIZE, &allowed);
    }
}
