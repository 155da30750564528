//! Asking the kernel about sockets, as `ss` does. The layouts are those of sock_diag(7).

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr};

use super::tcp::TcpSocket;
use crate::{sys, without};

const HEADER: usize = 16;
const ERROR: u16 = 2;
const DONE: u16 = 3;
const BY_FAMILY: u16 = 20;
const REQUEST: u16 = 1;
const DUMP: u16 = 0x300;
const NO_COOKIE: [u8; 8] = [0xFF; 8];
const UNIX: u8 = 1;
const INET: u8 = 2;
const INET6: u8 = 10;
const PROTOCOL_TCP: u8 = 6;
const TCP_INFO: u16 = 2;
const MEMORY_INFO: u16 = 7;

/// A Unix socket.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct UnixSocket {
    pub is_listener: bool,
    pub is_bound_datagram: bool,
    /// The inode of the other end, if that is accepted and still open.
    pub peer: Option<u64>,
    /// Whether both directions are shut, as after the other end was closed.
    pub shut: bool,
    /// The bytes that wait to be read from it.
    pub unread: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct SockDiag(File);

impl SockDiag {
    pub fn open() -> io::Result<Self> {
        if without::is_disabled("sock_diag") {
            return Err(io::ErrorKind::Unsupported.into());
        }
        sys::sock_diag_socket().map(Self)
    }

    pub fn unix(&self, inode: u64) -> io::Result<UnixSocket> {
        const SHOW_NAME_PEER_AND_QUEUES: u32 = 0b1_0101;
        const NAME: u16 = 0;
        const PEER: u16 = 2;
        const QUEUES: u16 = 4;
        const SHUTDOWN: u16 = 6;
        const DATAGRAM: u8 = 2;

        let request = [
            &[UNIX, 0, 0, 0][..],
            &u32::MAX.to_ne_bytes(),
            &(inode as u32).to_ne_bytes(),
            &SHOW_NAME_PEER_AND_QUEUES.to_ne_bytes(),
            &NO_COOKIE,
        ];
        let answer = self
            .query(&request.concat(), 0)?
            .pop()
            .ok_or_else(malformed)?;
        let (&[_, kind, state, ..], rest) =
            answer.split_first_chunk::<16>().ok_or_else(malformed)?;
        let mut socket = UnixSocket {
            is_listener: state == super::tcp::LISTEN,
            ..UnixSocket::default()
        };
        for (name, value) in attributes(rest) {
            match name {
                NAME => socket.is_bound_datagram = kind == DATAGRAM,
                PEER => socket.peer = number(value, 0).filter(|&peer| peer != 0).map(u64::from),
                QUEUES => socket.unread = number(value, 0).map(u64::from),
                SHUTDOWN => socket.shut = value == [3],
                _ => {}
            }
        }
        Ok(socket)
    }

    /// Every TCP socket that a process could hold. This walks the kernel's whole table.
    pub fn all_tcp(&self) -> io::Result<Vec<TcpSocket>> {
        let states = (!(1u32 << super::tcp::TIME_WAIT)).to_ne_bytes();
        let dump = |family| {
            let request = [&[family, PROTOCOL_TCP, 0, 0][..], &states, &[0; 48]];
            self.query(&request.concat(), DUMP)
        };
        let answers = dump(INET)?
            .into_iter()
            .chain(dump(INET6).unwrap_or_default());
        Ok(answers.filter_map(|answer| parse_tcp(&answer)).collect())
    }

    /// The one TCP socket with these addresses.
    pub fn tcp(&self, local: SocketAddr, remote: SocketAddr) -> Option<TcpSocket> {
        let padded = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(ip) => ip.octets(),
        };
        let family = if local.is_ipv4() { INET } else { INET6 };
        let extensions = 1 << (TCP_INFO - 1) | 1 << (MEMORY_INFO - 1);
        let request = [
            &[family, PROTOCOL_TCP, extensions, 0][..],
            &u32::MAX.to_ne_bytes(),
            &local.port().to_be_bytes(),
            &remote.port().to_be_bytes(),
            &padded(local),
            &padded(remote),
            &[0; 4],
            &NO_COOKIE,
        ];
        // With no such connection, the kernel answers with the port's listener.
        parse_tcp(&self.query(&request.concat(), 0).ok()?.pop()?)
            .filter(|socket| socket.remote == remote)
    }

    fn query(&self, request: &[u8], flags: u16) -> io::Result<Vec<Vec<u8>>> {
        let length = (HEADER + request.len()) as u32;
        let header = [
            &length.to_ne_bytes()[..],
            &BY_FAMILY.to_ne_bytes(),
            &(REQUEST | flags).to_ne_bytes(),
            &[0; 8],
        ]
        .concat();
        (&self.0).write_all(&[&header, request].concat())?;

        let mut answers = Vec::new();
        let mut buffer = vec![0; if flags == DUMP { 32 * 1024 } else { 4096 }];
        loop {
            let count = (&self.0).read(&mut buffer)?;
            let mut messages = &buffer[..count];
            while let (Some(length), Some(kind)) = (number(messages, 0), bytes(messages, 4)) {
                let body = messages
                    .get(HEADER..length as usize)
                    .ok_or_else(malformed)?;
                let code = number(body, 0).unwrap_or(0).cast_signed();
                match u16::from_ne_bytes(kind) {
                    ERROR | DONE if code < 0 => return Err(io::Error::from_raw_os_error(-code)),
                    ERROR | DONE => return Ok(answers),
                    _ => answers.push(body.to_vec()),
                }
                messages = messages
                    .get((length as usize).next_multiple_of(4)..)
                    .unwrap_or_default();
            }
            if flags != DUMP {
                return Ok(answers);
            }
        }
    }
}

/// Parses an `inet_diag_msg`, with its `tcp_info` and `SK_MEMINFO` attributes if it has them.
fn parse_tcp(answer: &[u8]) -> Option<TcpSocket> {
    let [family, state, timer] = bytes(answer, 0)?;
    let address = |port_at, ip_at| {
        let ip = if family == INET {
            IpAddr::from(bytes::<4>(answer, ip_at)?)
        } else {
            IpAddr::from(bytes::<16>(answer, ip_at)?)
        };
        Some(SocketAddr::new(
            ip.to_canonical(),
            u16::from_be_bytes(bytes(answer, port_at)?),
        ))
    };
    let attribute = |wanted| {
        attributes(answer.get(72..)?).find_map(|(name, value)| (name == wanted).then_some(value))
    };
    let counter = |at| bytes(attribute(TCP_INFO)?, at).map(u64::from_ne_bytes);
    let sent = || {
        let unsent = number(attribute(TCP_INFO)?, 144)?;
        let (sent, retransmitted) = (counter(200)?, counter(208)?);
        let memory = attribute(MEMORY_INFO)?;
        let (capacity, queued) = (number(memory, 12)?, number(memory, 20)?);
        sent.checked_sub(retransmitted)
            .filter(|_| unsent == 0 && queued < capacity / 2)
    };
    Some(TcpSocket {
        sent: sent(),
        received: counter(128),
        local: address(4, 8)?,
        remote: address(6, 24)?,
        state,
        timer,
        unread: number(answer, 56)?,
        unacknowledged: number(answer, 60)?,
        inode: number(answer, 68)?.into(),
    })
}

/// The names and values that follow a message's fixed part.
fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let length = usize::from(u16::from_ne_bytes(bytes(rest, 0)?));
        let attribute = (u16::from_ne_bytes(bytes(rest, 2)?), rest.get(4..length)?);
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(attribute)
    })
}

fn bytes<const N: usize>(message: &[u8], at: usize) -> Option<[u8; N]> {
    message.get(at..)?.first_chunk().copied()
}

fn number(message: &[u8], at: usize) -> Option<u32> {
    bytes(message, at).map(u32::from_ne_bytes)
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}
