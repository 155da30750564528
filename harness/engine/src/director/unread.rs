//! How much of a fixture's output nobody read.
//!
//! A pipe's contents disappear with its last descriptor, so the director opens one of its own when
//! a fixture ends. Another writer would then not get SIGPIPE. So the director keeps no pipe of a
//! fixture that has descendants, and at rest it closes any pipe that still has a writer.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::AsRawFd;

use misfire_fixtures::journal::Entry;
use misfire_process::Stream;
use misfire_process::internal::{PollFd, SocketPeer, open_pipe, unread_bytes};

use super::log::Log;

/// Enough for the latest spawns, and far below any limit on descriptors.
const MAX_STREAMS: usize = 128;

#[derive(Default)]
pub(super) struct Unread {
    streams: VecDeque<(String, Stream, Buffer)>,
}

/// Where the bytes of a stream wait for their reader.
enum Buffer {
    Pipe(File),
    Socket(SocketPeer),
    /// A socket that was empty when its writer ended.
    Empty,
}

impl Buffer {
    fn of(pid: u32, stream: Stream) -> Option<Self> {
        let fd = descriptor(stream);
        let pipe = open_pipe(pid, fd).map(Self::Pipe);
        pipe.or_else(|| SocketPeer::of_fd(pid, fd).map(Self::Socket))
    }

    fn bytes(&self) -> Option<u64> {
        match self {
            Self::Pipe(pipe) => unread_bytes(pipe.as_raw_fd()),
            Self::Socket(peer) => peer.unread(),
            Self::Empty => Some(0),
        }
    }

    fn has_writer(&self) -> bool {
        matches!(self, Self::Pipe(pipe) if !PollFd::broken(pipe.as_raw_fd()).is_ready())
    }
}

impl Unread {
    /// Keeps the streams of a fixture that is about to end, or only the one that it is `closing`.
    pub fn keep(&mut self, actor: &str, pid: u32, closing: Option<i32>, log: &mut Log) {
        let family = actor.split('/').next().unwrap_or(actor);
        let is_related =
            |entry: &&Entry| entry.actor != actor && entry.actor.split('/').next() == Some(family);
        if log.read_actors(family).iter().any(is_related) {
            return;
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            if closing.is_some_and(|closing| closing != descriptor(stream)) {
                continue;
            }
            let buffer = match Buffer::of(pid, stream) {
                Some(Buffer::Socket(peer)) if peer.unread() == Some(0) => Buffer::Empty,
                Some(buffer) => buffer,
                None => continue,
            };
            self.streams.push_back((actor.to_owned(), stream, buffer));
        }
        let excess = self.streams.len().saturating_sub(MAX_STREAMS);
        self.streams.drain(..excess);
    }

    /// At rest: closes the pipes that another process writes to, and says whether there were any.
    pub fn close_shared(&mut self) -> bool {
        let before = self.streams.len();
        self.streams.retain(|(.., buffer)| !buffer.has_writer());
        self.streams.len() < before
    }

    /// The bytes left in a stream that was kept, or that `pid` still holds.
    pub fn bytes(&self, actor: &str, pid: u32, stream: Stream) -> Option<u64> {
        let mut streams = self.streams.iter();
        match streams.find(|(owner, kept, _)| owner == actor && *kept == stream) {
            Some((.., buffer)) => buffer.bytes(),
            None => Buffer::of(pid, stream)?.bytes(),
        }
    }

    /// A sentence for each stream that still has bytes in it.
    pub fn describe(&self) -> Vec<String> {
        let sentence = |(actor, stream, buffer): &(String, Stream, Buffer)| {
            let bytes = buffer.bytes().filter(|&bytes| bytes > 0)?;
            let unit = if bytes == 1 { "byte" } else { "bytes" };
            let name = if *stream == Stream::Stdout {
                "stdout"
            } else {
                "stderr"
            };
            Some(format!(
                "{actor} wrote {bytes} {unit} to {name} that nobody read"
            ))
        };
        let mut sentences: Vec<String> = self.streams.iter().filter_map(sentence).collect();
        sentences.sort();
        sentences
    }
}

fn descriptor(stream: Stream) -> i32 {
    match stream {
        Stream::Stdout => 1,
        Stream::Stderr => 2,
    }
}
