//! Classifying a wait on a Unix socket by who has its other end.

use super::descriptor::FdDescription;
use super::{Classifier, Kind};
use crate::rest::descriptors::Descriptor;
use crate::rest::net::SockDiag;
use crate::sys;

const INSIDE: FdDescription = (Kind::Stuck, "a Unix socket");
const LISTENER: FdDescription = (Kind::Listener, "a listening Unix socket");
/// As with UDP, a reply from outside the tree needs no connection.
const BOUND_DATAGRAM: FdDescription = (Kind::Peer, "a bound Unix datagram socket");

impl Classifier<'_> {
    pub(super) fn unix(&self, descriptor: Descriptor, inode: u64) -> FdDescription {
        let Some(socket) = self.diag().and_then(|diag| diag.unix(inode).ok()) else {
            let unknown = (Kind::Unknown, "a Unix socket whose peer cannot be found");
            return self.unix_without_diag(descriptor).unwrap_or(unknown);
        };
        match socket.peer {
            Some(peer) if !self.has_socket(peer) => {
                (Kind::Peer, "a Unix socket that leads outside the tree")
            }
            _ if socket.is_listener => LISTENER,
            _ if socket.is_bound_datagram => BOUND_DATAGRAM,
            None if !socket.shut => (
                Kind::Peer,
                "a Unix socket whose connection is not accepted yet",
            ),
            _ => INSIDE,
        }
    }

    /// A copy of the socket tells which process made its other end, but not who has that now.
    fn unix_without_diag(&self, descriptor: Descriptor) -> Option<FdDescription> {
        let scope = &self.snapshot.scope;
        let socket = scope
            .lenders
            .with_copy(descriptor, sys::UnixSocketInfo::of)
            .ok()??;
        let is_watchers = || {
            let mut ends = scope
                .inside
                .iter()
                .filter_map(|end| sys::UnixSocketInfo::of(end.fd));
            socket.peer_pid == std::process::id()
                && ends.any(|end| !end.name.is_empty() && end.name == socket.peer_name)
        };
        if socket.is_listener {
            Some(LISTENER)
        } else if socket.is_datagram && !socket.name.is_empty() {
            Some(BOUND_DATAGRAM)
        } else if is_watchers() {
            Some(INSIDE)
        } else {
            // The other end may have been passed to an outside process, so this is no deadlock.
            let is_inside = self.snapshot.has_process(socket.peer_pid);
            is_inside.then_some((Kind::Listener, "a Unix socket that the tree made"))
        }
    }

    pub(super) fn leads_to_watcher(&self, socket: u64) -> bool {
        let peer = self.diag().and_then(|diag| diag.unix(socket).ok()?.peer);
        peer.is_some_and(|peer| self.snapshot.scope.is_inside(peer))
    }

    fn diag(&self) -> Option<&SockDiag> {
        self.diag.get_or_init(|| SockDiag::open().ok()).as_ref()
    }
}
