//! How many unread bytes the other end of a Unix socket has.

use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::SockDiag;

/// The other end of a connected Unix socket. This does not keep it open.
#[derive(Clone, Copy, Debug)]
pub struct SocketPeer(u64);

impl SocketPeer {
    /// The peer of the socket that a process has as `fd`, if that is a connected Unix socket.
    pub fn of_fd(pid: u32, fd: RawFd) -> Option<Self> {
        let file = std::fs::metadata(format!("/proc/{pid}/fd/{fd}")).ok()?;
        Self::of(file.file_type().is_socket().then(|| file.ino())?)
    }

    /// The peer of the socket with this inode.
    pub fn of(inode: u64) -> Option<Self> {
        SockDiag::open().ok()?.unix(inode).ok()?.peer.map(Self)
    }

    /// The bytes that it has been sent and has not read. `None` once it is closed.
    pub fn unread(self) -> Option<u64> {
        SockDiag::open().ok()?.unix(self.0).ok()?.unread
    }
}
