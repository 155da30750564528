//! How many unread bytes the other end of a socket has.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::{Connection, SockDiag, Traffic};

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

/// Whether bytes written to a loopback connection are in flight or unread. `None` for any other
/// socket, and where the kernel does not say.
pub fn tcp_has_unread(socket: &TcpStream) -> Option<bool> {
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let local = plain(socket.local_addr().ok()?);
    // A connection that was reset has no peer.
    let Ok(remote) = socket.peer_addr().map(plain) else {
        return Some(false);
    };
    let diag = SockDiag::open().ok()?;
    let near = diag.tcp(local, remote).filter(|near| near.is_local())?;
    let far = diag.tcp(remote, local);
    let is_moving = Connection { near, far }.traffic() != Traffic::Idle;
    Some(is_moving || far.is_some_and(|far| far.unread > 0))
}
