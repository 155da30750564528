//! Facts about sockets, terminals and timers that `/proc`'s text files lack. Linux only.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{io, mem};

use nix::errno::Errno;

use super::{PollFd, fd, os, retry};
use crate::without;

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

/// Whether a socket has a timeout for sending, or for receiving.
pub(crate) fn socket_has_timeout(socket: RawFd, sending: bool) -> Option<bool> {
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

/// Returns once a terminal has received all that was written to its other side.
pub(crate) fn wait_for_terminal_input(terminal: RawFd) {
    // A poll that finds no input waits for the kernel's queued work. If it finds input, that work
    // may be about to wake the reader. It does so under a lock, which counting the input also takes.
    PollFd::readable(terminal).is_ready();
    fd::unread_bytes(terminal);
}

pub(crate) fn copy_descriptor(pid: u32, descriptor: u32) -> Option<OwnedFd> {
    if without::is_disabled("pidfd_getfd") {
        return None;
    }
    let process = os::pidfd(pid)?;
    // SAFETY: it takes no pointers, and the descriptor is new.
    unsafe {
        let copy = libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0);
        os::new_fd(copy as RawFd).ok()
    }
}

/// A control message with room for one descriptor.
#[repr(C)]
struct Rights(libc::cmsghdr, RawFd);

/// Calls `transfer` with a message of two numbers, which has room for `rights` if they are given.
fn with_message(
    numbers: &mut [u32; 2],
    rights: Option<&mut Rights>,
    mut transfer: impl FnMut(&mut libc::msghdr) -> isize,
) -> io::Result<()> {
    let iov_len = size_of_val(numbers);
    let iov_base = numbers.as_mut_ptr().cast();
    let mut data = libc::iovec { iov_base, iov_len };
    // SAFETY: all zeros is a valid, empty `msghdr`.
    let mut message: libc::msghdr = unsafe { mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    if let Some(rights) = rights {
        message.msg_controllen = size_of::<Rights>() as _;
        message.msg_control = (&raw mut *rights).cast();
    }
    match retry(|| Errno::result(transfer(&mut message)))? == iov_len.cast_signed() {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

impl Rights {
    fn new(fd: RawFd) -> Self {
        // SAFETY: all zeros is a valid `cmsghdr`.
        let mut header: libc::cmsghdr = unsafe { mem::zeroed() };
        header.cmsg_len = (mem::offset_of!(Self, 1) + size_of::<RawFd>()) as _;
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        Self(header, fd)
    }
}

/// Sends two numbers, and a copy of `fd` if one is given.
pub(crate) fn send_with_fd(
    to: &UnixStream,
    mut numbers: [u32; 2],
    fd: Option<RawFd>,
) -> io::Result<()> {
    with_message(&mut numbers, fd.map(Rights::new).as_mut(), |message| {
        // SAFETY: the message points at live buffers, with their lengths.
        unsafe { libc::sendmsg(to.as_raw_fd(), message, libc::MSG_NOSIGNAL) }
    })
}

/// Receives what [`send_with_fd`] sent.
pub(crate) fn receive_with_fd(from: &UnixStream) -> io::Result<([u32; 2], Option<OwnedFd>)> {
    let (mut numbers, mut rights) = ([0; 2], Rights::new(-1));
    with_message(&mut numbers, Some(&mut rights), |message| {
        // SAFETY: the message points at live buffers, with their lengths.
        unsafe { libc::recvmsg(from.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC) }
    })?;
    let has_fd = rights.0.cmsg_type == libc::SCM_RIGHTS;
    // SAFETY: it is still -1, unless the kernel has put a new descriptor there.
    let fd = has_fd.then(|| unsafe { os::new_fd(rights.1) });
    Ok((numbers, fd.and_then(Result::ok)))
}

/// Whether this process has an `alarm` set. That of another process cannot be seen.
pub fn own_alarm_is_set() -> bool {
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
