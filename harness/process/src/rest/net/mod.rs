//! Bytes in flight.
//!
//! A write to a pipe or a Unix socket wakes its reader before it returns. A write over loopback or
//! to a terminal need not: the kernel may deliver it later, while every thread of the tree sleeps.

mod diag;
mod peer;
mod tcp;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{fs, mem};

pub(crate) use diag::Diag;
pub use peer::SocketPeer;
pub(super) use tcp::{Connection, Traffic};

use super::descriptors::{self, Descriptor, Target};
use super::files::{Files, Id};
use super::terminal::{self, Side};
use crate::{procfs, sys};
use tcp::Tcp;

/// Traffic that stands still this long is waiting for a retry on a timer, or will never move, as
/// behind address translation. It then counts as a timer, so that it cannot forbid rest for ever.
const STALLED: Duration = Duration::from_secs(1);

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
            Some("TCP" | "TCPv6") => Self::Tcp,
            Some("UDP" | "UDPv6") => Self::Udp,
            Some("UNIX" | "UNIX-STREAM") => Self::Unix,
            _ => Self::Other,
        }
    }
}

/// A process's sockets, by inode, and terminals. They hold for as long as none of its threads runs.
#[derive(Debug, Default)]
struct Lines {
    switches: Vec<u64>,
    protocols: BTreeMap<u64, Protocol>,
    addresses: BTreeMap<u64, (SocketAddr, SocketAddr)>,
    terminals: Vec<(Side, Descriptor)>,
}

/// What a watch remembers of its tree's sockets and terminals.
#[derive(Debug, Default)]
pub(super) struct Network {
    lines: BTreeMap<u32, Lines>,
    diag: Option<Diag>,
    in_flight: Vec<(Connection, Instant)>,
}

impl Network {
    /// The tree's TCP sockets, or `None` while a packet is in flight.
    ///
    /// Each process comes as a live thread, and the switch counts of all its threads.
    pub fn settled(
        &mut self,
        processes: impl Iterator<Item = (Id, Vec<u64>)>,
        own_files: &Files,
    ) -> Option<Vec<Connection>> {
        let mut before = mem::take(&mut self.lines);
        let mut connections = Vec::new();
        let mut sends_packets = false;
        let mut terminals = Vec::new();
        for (owner, switches) in processes {
            let mut lines = before.remove(&owner.0).unwrap_or_default();
            if lines.switches != switches {
                lines.switches = switches;
                lines.list(owner, own_files);
            }
            sends_packets |= lines
                .protocols
                .values()
                .any(|protocol| matches!(protocol, Protocol::Tcp | Protocol::Udp));
            if lines
                .protocols
                .values()
                .any(|&protocol| protocol == Protocol::Tcp)
            {
                connections.extend(self.connections(owner, &mut lines));
            }
            terminals.extend(&lines.terminals);
            self.lines.insert(owner.0, lines);
        }
        terminal::await_delivery(terminals);

        let now = Instant::now();
        let since = |connection| {
            self.in_flight
                .iter()
                .find(|(seen, _)| *seen == connection)
                .map_or(now, |&(_, since)| since)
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
            .any(|&(_, since)| now - since < STALLED);
        (!(moving || (sends_packets && has_backlog()))).then_some(connections)
    }

    fn connections(&mut self, owner: Id, lines: &mut Lines) -> Vec<Connection> {
        self.ask_kernel(owner, lines).unwrap_or_else(|| {
            let tables = ["tcp", "tcp6"].map(|name| {
                procfs::text(&format!("/proc/{}/net/{name}", owner.1)).unwrap_or_default()
            });
            let all: Vec<_> = tables
                .iter()
                .flat_map(|table| table.lines())
                .filter_map(Tcp::parse)
                .collect();
            let find = |local, remote| {
                all.iter()
                    .find(|socket| (socket.local, socket.remote) == (local, remote))
                    .copied()
            };
            let held = all
                .iter()
                .filter(|socket| lines.protocols.contains_key(&socket.inode));
            held.map(|&near| Connection {
                near,
                far: find(near.remote, near.local),
            })
            .collect()
        })
    }

    /// The fast way: once a socket's addresses are known, it is looked up directly.
    fn ask_kernel(&mut self, owner: Id, lines: &mut Lines) -> Option<Vec<Connection>> {
        let namespace = |of: &str| fs::read_link(format!("/proc/{of}/ns/net")).ok();
        if namespace(&owner.1.to_string()) != namespace("thread-self") {
            return None;
        }
        if self.diag.is_none() {
            self.diag = Diag::open().ok();
        }
        let diag = self.diag.as_ref()?;
        let mut all = None;
        let mut connections = Vec::new();
        for (&inode, _) in lines
            .protocols
            .iter()
            .filter(|&(_, &protocol)| protocol == Protocol::Tcp)
        {
            let known = lines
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
            lines.addresses.insert(inode, (near.local, near.remote));
            let far = near
                .stays_on_this_machine()
                .then(|| diag.tcp(near.remote, near.local))
                .flatten();
            connections.push(Connection { near, far });
        }
        Some(connections)
    }
}

impl Lines {
    fn list(&mut self, owner: Id, own_files: &Files) {
        let known = mem::take(&mut self.protocols);
        self.terminals.clear();
        for (descriptor, target) in descriptors::held_by(owner, &own_files.descriptors()) {
            if let Target::Path(path) = &target {
                self.terminals
                    .extend(Side::of(path).map(|side| (side, descriptor)));
            }
            if let Target::Socket(inode) = target {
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
