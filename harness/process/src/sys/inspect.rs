//! What Linux tells about sockets and timers outside `/proc`'s text files.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;
use std::{io, mem};

use super::{PollFd, fd, os};

/// A socket on which to ask the kernel about other sockets.
pub(crate) fn diag_socket() -> io::Result<File> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: it takes numbers, and the descriptor is new.
    let socket = unsafe {
        fd::own(libc::socket(
            libc::AF_NETLINK,
            kind,
            libc::NETLINK_SOCK_DIAG,
        ))
    };
    socket.map(File::from).ok_or_else(io::Error::last_os_error)
}

/// The protocol of the socket behind a `/proc` link, such as `TCPv6` or `UNIX-STREAM`.
pub(crate) fn socket_protocol(link: &str) -> Option<String> {
    let link = CString::new(link).ok()?;
    let mut name = [0u8; 32];
    // SAFETY: both strings end in a NUL, and the pointer and the length are of one live array.
    let length = unsafe {
        libc::getxattr(
            link.as_ptr(),
            c"system.sockprotoname".as_ptr(),
            name.as_mut_ptr().cast(),
            name.len(),
        )
    };
    let name = name.get(..usize::try_from(length).ok()?)?;
    Some(
        String::from_utf8_lossy(name)
            .trim_end_matches('\0')
            .to_owned(),
    )
}

/// Whether a process's socket has `SO_SNDTIMEO` (or else `SO_RCVTIMEO`), if we may ask.
pub(crate) fn socket_has_timeout(pid: u32, socket: u32, sending: bool) -> Option<bool> {
    let copy;
    let socket = if pid == std::process::id() {
        socket as RawFd
    } else {
        copy = copy_descriptor(pid, socket)?;
        copy.as_raw_fd()
    };
    let option = if sending {
        libc::SO_SNDTIMEO
    } else {
        libc::SO_RCVTIMEO
    };
    let mut time = libc::timeval {
        tv_sec: 0,
        tv_usec: 0,
    };
    let mut length = size_of_val(&time) as libc::socklen_t;
    // SAFETY: getsockopt writes `length` bytes at most.
    let result = unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            option,
            (&raw mut time).cast(),
            &mut length,
        )
    };
    (result == 0).then_some(time.tv_sec != 0 || time.tv_usec != 0)
}

/// Returns once a process's terminal has taken in all that was written to its other side.
///
/// Where the descriptor may not be copied, `link` is opened instead.
pub(crate) fn await_terminal_input(pid: u32, terminal: u32, link: Option<&str>) {
    let reopen = || {
        let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
        fd::open_at(libc::AT_FDCWD, &CString::new(link?).ok()?, flags)
    };
    let copy;
    let terminal = if pid == std::process::id() {
        terminal as RawFd
    } else {
        copy = copy_descriptor(pid, terminal).or_else(reopen);
        copy.as_ref().map_or(-1, AsRawFd::as_raw_fd)
    };
    // A poll that finds no input waits for the queued work. If it finds some, that work may be
    // about to wake the reader, under a lock that counting the input takes too.
    PollFd::readable(terminal).is_ready();
    fd::unread_bytes(terminal);
}

fn copy_descriptor(pid: u32, descriptor: u32) -> Option<OwnedFd> {
    if crate::procfs::is_withheld("pidfd_getfd") {
        return None;
    }
    let process = os::pidfd(pid.cast_signed())?;
    // SAFETY: it takes numbers, and the descriptor is new.
    unsafe {
        fd::own(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0) as RawFd)
    }
}

/// Whether this process has an `alarm` set. Another's cannot be seen.
pub(crate) fn own_alarm_is_set() -> bool {
    // SAFETY: `itimerval` is plain numbers, and getitimer writes one.
    let left = unsafe {
        let mut timer: libc::itimerval = mem::zeroed();
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut timer);
        timer.it_value
    };
    left.tv_sec != 0 || left.tv_usec != 0
}

/// Returns once every timer that is already due has fired, on each CPU that we may use.
///
/// A CPU fires its timers in order, so it is enough to sleep an instant on each.
pub(crate) fn await_due_timers() {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: a CPU set is plain bits, each index is within it, and only our own thread is moved.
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
