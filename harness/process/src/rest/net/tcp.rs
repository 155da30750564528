//! Whether the kernel still has work to do on a TCP connection.

use std::net::{IpAddr, SocketAddr};

const ESTABLISHED: u8 = 1;
const SYN_SENT: u8 = 2;
const SYN_RECEIVED: u8 = 3;
pub(super) const TIME_WAIT: u8 = 6;
pub(super) const LISTEN: u8 = 10;
const ZERO_WINDOW_TIMER: u8 = 4;

/// One end of a connection, or a listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tcp {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub state: u8,
    pub timer: u8,
    pub unread: u32,
    /// Bytes, and a FIN, that were written and may not have arrived.
    pub unacknowledged: u32,
    /// 0 for an end that is closed, or not yet accepted.
    pub inode: u64,
    /// All the bytes sent, given only if an acknowledgement would neither send more nor wake a writer.
    pub sent: Option<u64>,
    /// All the bytes received, where known.
    pub received: Option<u64>,
}

/// A socket of the tree, with its other end if that is on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Connection {
    pub near: Tcp,
    pub far: Option<Tcp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Traffic {
    Settled,
    /// A sender waits for a reader that has not read. Its probes may yet find room.
    PushedBack,
    /// A packet is on its way, or held back for an acknowledgement.
    InFlight,
}

impl Tcp {
    pub fn is_listener(&self) -> bool {
        self.state == LISTEN
    }

    pub fn stays_on_this_machine(&self) -> bool {
        !self.is_listener()
            && (self.remote.ip().is_loopback() || self.remote.ip() == self.local.ip())
    }

    /// Reads a line of `/proc/net/tcp` or `tcp6`.
    pub fn parse(line: &str) -> Option<Self> {
        let hex = |text| u32::from_str_radix(text, 16).ok();
        let address = |text: &str| {
            let (ip, port) = text.split_once(':')?;
            let word = |at: usize| {
                Some(
                    u32::from_str_radix(ip.get(at..at + 8)?, 16)
                        .ok()?
                        .to_ne_bytes(),
                )
            };
            let ip = match ip.len() {
                8 => IpAddr::from(word(0)?),
                _ => IpAddr::from(
                    <[u8; 16]>::try_from([word(0)?, word(8)?, word(16)?, word(24)?].as_flattened())
                        .ok()?,
                ),
            };
            Some(SocketAddr::new(
                ip.to_canonical(),
                u16::from_str_radix(port, 16).ok()?,
            ))
        };
        let words: Vec<_> = line.split_ascii_whitespace().collect();
        let &[_, local, remote, state, queues, timer, _, _, _, inode, ..] = words.as_slice() else {
            return None;
        };
        let (unacknowledged, unread) = queues.split_once(':')?;
        Some(Self {
            local: address(local)?,
            remote: address(remote)?,
            state: hex(state)? as u8,
            timer: hex(timer.split_once(':')?.0)? as u8,
            unread: hex(unread)?,
            unacknowledged: hex(unacknowledged)?,
            inode: inode.parse().ok()?,
            sent: None,
            received: None,
        })
    }

    fn traffic_to(&self, other: Option<&Self>) -> Traffic {
        match self.state {
            SYN_SENT | SYN_RECEIVED => Traffic::InFlight,
            // The other end has sent a reset, or has not had the handshake's last packet.
            ESTABLISHED if other.is_none() => Traffic::InFlight,
            _ if self.unacknowledged == 0 => Traffic::Settled,
            // Only the acknowledgement is missing, which the other end puts off for 40 ms.
            ESTABLISHED
                if self.sent.is_some()
                    && other.is_some_and(|other| other.received == self.sent) =>
            {
                Traffic::Settled
            }
            _ if self.timer == ZERO_WINDOW_TIMER && other.is_some_and(|other| other.unread > 0) => {
                Traffic::PushedBack
            }
            _ => Traffic::InFlight,
        }
    }
}

impl Connection {
    pub fn traffic(&self) -> Traffic {
        if !self.near.stays_on_this_machine() {
            return Traffic::Settled;
        }
        let inbound = self
            .far
            .map_or(Traffic::Settled, |far| far.traffic_to(Some(&self.near)));
        self.near.traffic_to(self.far.as_ref()).max(inbound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_is_whatever_could_still_wake_a_reader() {
        let idle = Tcp {
            local: "127.0.0.1:1".parse().unwrap(),
            remote: "127.0.0.1:2".parse().unwrap(),
            state: ESTABLISHED,
            timer: 0,
            unread: 0,
            unacknowledged: 0,
            inode: 1,
            sent: None,
            received: Some(5),
        };
        let sending = Tcp {
            unacknowledged: 5,
            ..idle
        };
        let probing = Tcp {
            timer: ZERO_WINDOW_TIMER,
            ..sending
        };
        let full = Tcp { unread: 9, ..idle };
        let abroad = Tcp {
            remote: "192.0.2.1:2".parse().unwrap(),
            ..sending
        };
        for (near, far, expected) in [
            (idle, Some(idle), Traffic::Settled),
            (full, Some(idle), Traffic::Settled),
            (sending, Some(idle), Traffic::InFlight),
            (idle, Some(sending), Traffic::InFlight),
            (
                Tcp {
                    sent: Some(5),
                    ..sending
                },
                Some(idle),
                Traffic::Settled,
            ),
            (
                Tcp {
                    sent: Some(6),
                    ..sending
                },
                Some(idle),
                Traffic::InFlight,
            ),
            (idle, None, Traffic::InFlight),
            (
                Tcp {
                    state: SYN_SENT,
                    ..idle
                },
                None,
                Traffic::InFlight,
            ),
            (
                idle,
                Some(Tcp {
                    state: SYN_RECEIVED,
                    ..idle
                }),
                Traffic::InFlight,
            ),
            (probing, Some(full), Traffic::PushedBack),
            (probing, Some(idle), Traffic::InFlight),
            (
                Tcp {
                    state: LISTEN,
                    ..sending
                },
                None,
                Traffic::Settled,
            ),
            (abroad, None, Traffic::Settled),
        ] {
            assert_eq!(
                Connection { near, far }.traffic(),
                expected,
                "{near:?} {far:?}"
            );
        }
    }
}
