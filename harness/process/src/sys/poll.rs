//! Waiting for descriptors. Nothing here allocates, so the warden may use all of it.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use nix::errno::Errno;

use super::{os, retry};

/// A descriptor, and what to wait for on it. An error or a hang-up always makes it ready.
///
/// A negative descriptor is never ready.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct PollFd(libc::pollfd);

impl PollFd {
    fn new(fd: RawFd, events: libc::c_short) -> Self {
        let revents = 0;
        Self(libc::pollfd {
            fd,
            events,
            revents,
        })
    }

    /// Ready when a read would not block.
    pub fn readable(fd: RawFd) -> Self {
        Self::new(fd, libc::POLLIN)
    }

    /// Ready when a write would not block.
    pub fn writable(fd: RawFd) -> Self {
        Self::new(fd, libc::POLLOUT)
    }

    /// Ready only after an error or a hang-up.
    pub fn broken(fd: RawFd) -> Self {
        // macOS watches only the descriptors that ask for an event. Linux ignores this one.
        Self::new(fd, libc::POLLHUP)
    }

    /// Whether the last [`poll`] found it ready.
    pub fn was_ready(&self) -> bool {
        self.0.revents != 0
    }

    /// Whether it is ready now. This does not wait.
    pub fn is_ready(self) -> bool {
        self.events_now() != 0
    }

    fn events_now(self) -> libc::c_short {
        let mut fds = [self];
        let _ = retry(|| os::raw_poll(&mut fds, Some(Duration::ZERO)));
        fds[0].0.revents
    }
}

/// Waits until a descriptor is ready, and returns the index of the first that is.
///
/// Returns `None` after the timeout, or if a signal interrupts the wait.
pub fn poll(fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<Option<usize>> {
    match os::raw_poll(fds, timeout) {
        Ok(_) => Ok(fds.iter().position(PollFd::was_ready)),
        Err(Errno::EINTR) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether any descriptor is ready now. This does not wait. After an error, none is.
pub fn poll_now(fds: &mut [PollFd]) -> bool {
    !fds.is_empty()
        && retry(|| os::raw_poll(fds, Some(Duration::ZERO))).is_ok_and(|count| count > 0)
}

/// Whether the other end of a pipe or a socket will write no more. Some data may still be unread.
pub fn writer_has_closed(fd: RawFd) -> bool {
    #[cfg(target_os = "linux")]
    let (events, closed) = (libc::POLLRDHUP, libc::POLLRDHUP | libc::POLLHUP);
    #[cfg(not(target_os = "linux"))]
    let (events, closed) = (libc::POLLIN, libc::POLLHUP);
    PollFd::new(fd, events).events_now() & closed != 0
}
