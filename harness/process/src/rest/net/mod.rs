//! Bytes in flight.
//!
//! A write to a pipe or a Unix socket wakes its reader before it returns. A write over loopback or
//! to a terminal may not: the kernel may deliver it later, while every thread of the tree sleeps.

mod peer;
mod sock_diag;
mod tcp;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{fs, mem};

pub use peer::{SocketPeer, tcp_has_unread};
pub(crate) use sock_diag::SockDiag;
pub(super) use tcp::{Connection, Traffic};

use super::descriptors::{self, Descriptor, FdTarget};
use super::fd_copy::Lenders;
use super::terminal::{self, TerminalSide};
use super::thread_files::ThreadId;
use crate::{procfs, sys};
use tcp::TcpSocket;

/// Traffic that has not moved for this long is waiting for a retransmission timer, or will never
/// move, as behind NAT. It then counts as a timer, so that it cannot prevent rest for ever.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Tcp,
    Udp,
    Unix,
    Other,
}

impl Protocol {
    pub fn of(socket: Descriptor) -> Self {
        match sys::socket_protocol(&socket.link()).as_deref() {
            // Go listens with MPTCP, whose first subflow is in the TCP tables under the same inode.
            Some("TCP" | "TCPv6" | "MPTCP" | "MPTCPv6") => Self::Tcp,
            Some("UDP" | "UDPv6") => Self::Udp,
            Some("UNIX" | "UNIX-STREAM") => Self::Unix,
            _ => Self::Other,
        }
    }
}

/// A process's sockets, by inode, and terminals. They stay valid until one of its threads runs.
#[derive(Debug, Default)]
struct Endpoints {
    switches: Vec<u64>,
    protocols: BTreeMap<u64, Protocol>,
    addresses: BTreeMap<u64, (SocketAddr, SocketAddr)>,
    terminals: Vec<(TerminalSide, Descriptor)>,
}

/// What a watch remembers of its tree's sockets and terminals.
#[derive(Debug, Default)]
pub(super) struct NetworkState {
    endpoints: BTreeMap<u32, Endpoints>,
    diag: Option<SockDiag>,
    in_flight: Vec<(Connection, Instant)>,
}

impl NetworkState {
    /// The tree's TCP sockets, or `None` while bytes may be in flight.
    ///
    /// Each process is given as one live thread, and the context switches of all its threads.
    pub fn idle_connections(
        &mut self,
        processes: impl Iterator<Item = (ThreadId, Vec<u64>)>,
        lenders: &Lenders,
    ) -> Option<Vec<Connection>> {
        let mut before = mem::take(&mut self.endpoints);
        let mut connections = Vec::new();
        let mut sends_packets = false;
        let mut terminals = Vec::new();
        for (owner, switches) in processes {
            let mut endpoints = before.remove(&owner.pid).unwrap_or_default();
            if endpoints.switches != switches {
                endpoints.switches = switches;
                endpoints.refresh(owner);
            }
            let uses = |wanted| endpoints.protocols.values().any(|&found| found == wanted);
            let uses_tcp = uses(Protocol::Tcp);
            sends_packets |= uses_tcp || uses(Protocol::Udp);
            if uses_tcp {
                connections.extend(self.connections(owner, &mut endpoints));
            }
            terminals.extend(&endpoints.terminals);
            self.endpoints.insert(owner.pid, endpoints);
        }
        terminal::wait_for_delivery(terminals, lenders).ok()?;

        let now = Instant::now();
        let since = |connection| {
            let earlier = self.in_flight.iter().find(|(seen, _)| *seen == connection);
            earlier.map_or(now, |&(_, since)| since)
        };
        let in_flight = connections
            .iter()
            .filter(|connection| connection.traffic() == Traffic::InFlight);
        self.in_flight = in_flight
            .map(|&connection| (connection, since(connection)))
            .collect();
        let moving = self
            .in_flight
            .iter()
            .any(|&(_, since)| now - since < STALL_TIMEOUT);
        (!(moving || (sends_packets && has_backlog()))).then_some(connections)
    }

    /// Whether the processes last asked about have a terminal open.
    pub fn has_terminal(&self) -> bool {
        self.endpoints.values().any(|it| !it.terminals.is_empty())
    }

    fn connections(&mut self, owner: ThreadId, endpoints: &mut Endpoints) -> Vec<Connection> {
        self.query_sock_diag(owner, endpoints)
            .unwrap_or_else(|| read_tcp_tables(owner, endpoints))
    }

    /// The fast way: once a socket's addresses are known, it is looked up directly.
    fn query_sock_diag(
        &mut self,
        owner: ThreadId,
        endpoints: &mut Endpoints,
    ) -> Option<Vec<Connection>> {
        let namespace = |of: &str| fs::read_link(format!("/proc/{of}/ns/net")).ok();
        if namespace(&owner.tid.to_string()) != namespace("thread-self") {
            return None;
        }
        if self.diag.is_none() {
            self.diag = SockDiag::open().ok();
        }
        let diag = self.diag.as_ref()?;
        let mut all = None;
        let mut connections = Vec::new();
        for (&inode, &protocol) in &endpoints.protocols {
            if protocol != Protocol::Tcp {
                continue;
            }
            let known = endpoints
                .addresses
                .get(&inode)
                .and_then(|&(local, remote)| diag.tcp(local, remote));
            let near = match known.filter(|socket| socket.inode == inode) {
                Some(near) => near,
                None => {
                    if all.is_none() {
                        all = Some(diag.all_tcp().ok()?);
                    }
                    // A socket that is not connected, or was reset, is in no table.
                    let Some(&near) = all.iter().flatten().find(|socket| socket.inode == inode)
                    else {
                        continue;
                    };
                    near
                }
            };
            endpoints.addresses.insert(inode, (near.local, near.remote));
            let far = near
                .is_local()
                .then(|| diag.tcp(near.remote, near.local))
                .flatten();
            connections.push(Connection { near, far });
        }
        Some(connections)
    }
}

/// The slow way, if sock_diag is missing or the process is in another network namespace.
fn read_tcp_tables(owner: ThreadId, endpoints: &Endpoints) -> Vec<Connection> {
    let read = |name| procfs::text(&format!("/proc/{}/net/{name}", owner.tid));
    let tables = ["tcp", "tcp6"].map(read);
    let rows = tables.iter().flatten().flat_map(|table| table.lines());
    let all: Vec<_> = rows.filter_map(TcpSocket::parse).collect();
    let connection = |&near: &TcpSocket| {
        let is_far = |far: &&TcpSocket| (far.local, far.remote) == (near.remote, near.local);
        let far = all.iter().find(is_far).copied();
        Connection { near, far }
    };
    let is_open = |socket: &&TcpSocket| endpoints.protocols.contains_key(&socket.inode);
    all.iter().filter(is_open).map(connection).collect()
}

impl Endpoints {
    fn refresh(&mut self, owner: ThreadId) {
        let known = mem::take(&mut self.protocols);
        self.terminals.clear();
        for (descriptor, target) in descriptors::open_in(owner) {
            if let FdTarget::Path(path) = &target {
                self.terminals
                    .extend(TerminalSide::of(path).map(|side| (side, descriptor)));
            }
            if let FdTarget::Socket(inode) = target {
                let protocol = known
                    .get(&inode)
                    .copied()
                    .filter(|&protocol| protocol != Protocol::Other);
                self.protocols
                    .insert(inode, protocol.unwrap_or_else(|| Protocol::of(descriptor)));
            }
        }
        self.addresses
            .retain(|inode, _| self.protocols.contains_key(inode));
    }
}

/// Whether some CPU has packets queued for delivery. Kernels before 5.10 do not say.
fn has_backlog() -> bool {
    const BACKLOG_COLUMN: usize = 11;
    let table = procfs::text("/proc/net/softnet_stat").unwrap_or_default();
    table
        .lines()
        .filter_map(|cpu| cpu.split(' ').nth(BACKLOG_COLUMN))
        .any(|length| length != "00000000")
}
