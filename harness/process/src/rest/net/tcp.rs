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
pub(crate) struct TcpSocket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub state: u8,
    pub timer: u8,
    pub unread: u32,
    /// Bytes, and a FIN, that were written and may not have arrived.
    pub unacknowledged: u32,
    /// 0 for an end that is closed, or not yet accepted.
    pub inode: u64,
    /// The total bytes sent. `None` if an acknowledgement could send more, or wake a writer.
    pub sent: Option<u64>,
    /// The total bytes received, if known.
    pub received: Option<u64>,
}

/// A socket of the tree, with its other end if that is on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Connection {
    pub near: TcpSocket,
    pub far: Option<TcpSocket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Traffic {
    Idle,
    /// The receiver's buffer is full. A zero-window probe may still find room later.
    ReceiverFull,
    /// A packet is on its way, or held back for an acknowledgement.
    InFlight,
}

impl TcpSocket {
    pub fn is_listener(&self) -> bool {
        self.state == LISTEN
    }

    pub fn is_local(&self) -> bool {
        !self.is_listener()
            && (self.remote.ip().is_loopback() || self.remote.ip() == self.local.ip())
    }

    /// Parses a line of `/proc/net/tcp` or `tcp6`.
    pub fn parse(line: &str) -> Option<Self> {
        let hex = |text| u32::from_str_radix(text, 16).ok();
        let address = |text: &str| {
            let (ip, port) = text.split_once(':')?;
            let word = |at: usize| u32::from_str_radix(ip.get(at..at + 8)?, 16).ok();
            let word = |at| word(at).map(u32::to_ne_bytes);
            let ip = if ip.len() == 8 {
                IpAddr::from(word(0)?)
            } else {
                let words = [word(0)?, word(8)?, word(16)?, word(24)?];
                IpAddr::from(<[u8; 16]>::try_from(words.as_flattened()).ok()?)
            };
            let port = u16::from_str_radix(port, 16).ok()?;
            Some(SocketAddr::new(ip.to_canonical(), port))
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
            _ if self.unacknowledged == 0 => Traffic::Idle,
            // Only the acknowledgement is missing, which the other end delays for 40 ms.
            ESTABLISHED
                if self.sent.is_some()
                    && other.is_some_and(|other| other.received == self.sent) =>
            {
                Traffic::Idle
            }
            _ if self.timer == ZERO_WINDOW_TIMER && other.is_some_and(|other| other.unread > 0) => {
                Traffic::ReceiverFull
            }
            _ => Traffic::InFlight,
        }
    }
}

impl Connection {
    pub fn traffic(&self) -> Traffic {
        if !self.near.is_local() {
            return Traffic::Idle;
        }
        let inbound = self
            .far
            .map_or(Traffic::Idle, |far| far.traffic_to(Some(&self.near)));
        self.near.traffic_to(self.far.as_ref()).max(inbound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_is_whatever_could_still_wake_a_reader() {
        let idle = TcpSocket {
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
        let sending = TcpSocket {
            unacknowledged: 5,
            ..idle
        };
        let probing = TcpSocket {
            timer: ZERO_WINDOW_TIMER,
            ..sending
        };
        let full = TcpSocket { unread: 9, ..idle };
        let remote_host = TcpSocket {
            remote: "192.0.2.1:2".parse().unwrap(),
            ..sending
        };
        for (near, far, expected) in [
            (idle, Some(idle), Traffic::Idle),
            (full, Some(idle), Traffic::Idle),
            (sending, Some(idle), Traffic::InFlight),
            (idle, Some(sending), Traffic::InFlight),
            (
                TcpSocket {
                    sent: Some(5),
                    ..sending
                },
                Some(idle),
                Traffic::Idle,
            ),
            (
                TcpSocket {
                    sent: Some(6),
                    ..sending
                },
                Some(idle),
                Traffic::InFlight,
            ),
            (idle, None, Traffic::InFlight),
            (
                TcpSocket {
                    state: SYN_SENT,
                    ..idle
                },
                None,
                Traffic::InFlight,
            ),
            (
                idle,
                Some(TcpSocket {
                    state: SYN_RECEIVED,
                    ..idle
                }),
                Traffic::InFlight,
            ),
            (probing, Some(full), Traffic::ReceiverFull),
            (probing, Some(idle), Traffic::InFlight),
            (
                TcpSocket {
                    state: LISTEN,
                    ..sending
                },
                None,
                Traffic::Idle,
            ),
            (remote_host, None, Traffic::Idle),
        ] {
            assert_eq!(
                Connection { near, far }.traffic(),
                expected,
                "{near:?} {far:?}"
            );
        }
    }
}
