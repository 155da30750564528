//! How much waits to be read at the far end of a Unix socket.

use super::Diag;

/// The other end of a connected Unix socket. This does not keep it open.
#[derive(Clone, Copy, Debug)]
pub struct SocketPeer(u64);

impl SocketPeer {
    /// The peer of the socket with this inode, if it has one and the system says so.
    pub fn of(inode: u64) -> Option<Self> {
        Diag::open().ok()?.unix(inode).ok()?.peer.map(Self)
    }

    /// The bytes that it has been sent and has not read. `None` once it is closed.
    pub fn unread(self) -> Option<u64> {
        Diag::open().ok()?.unix(self.0).ok()?.unread
    }
}
