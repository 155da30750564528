//! How much of a fixture's output nobody read.
//!
//! A pipe's contents go with its last descriptor, so the stage opens one of its own as a fixture
//! ends. Another writer would then miss a broken pipe. So it does not for a fixture with
//! descendants, and at rest it lets go of any pipe that still has a writer.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use misfire_fixtures::journal::Entry;
use misfire_process::{SocketPeer, Stream};

use crate::sys;

/// Enough for the latest spawns, and far from any limit on descriptors.
const MOST_STREAMS: usize = 128;

#[derive(Default)]
pub(crate) struct Unread {
    streams: VecDeque<(String, Stream, Backlog)>,
}

/// Where the bytes of a stream wait for their reader.
enum Backlog {
    Pipe(File),
    Socket(SocketPeer),
    /// A socket that was empty when its writer left.
    Nothing,
}

impl Backlog {
    fn of(pid: u32, stream: Stream) -> Option<Self> {
        let path = format!("/proc/{pid}/fd/{}", descriptor(stream));
        let file = std::fs::metadata(path).ok()?;
        match file.file_type().is_socket() {
            true => SocketPeer::of(file.ino()).map(Self::Socket),
            false => sys::open_pipe(pid, stream).map(Self::Pipe),
        }
    }

    fn bytes(&self) -> Option<u64> {
        match self {
            Self::Pipe(pipe) => sys::unread_bytes(pipe),
            Self::Socket(peer) => peer.unread(),
            Self::Nothing => Some(0),
        }
    }
}

impl Unread {
    /// Keeps the streams of a fixture that is about to end, or only the one that it is `closing`.
    pub fn keep_pipes_of(
        &mut self,
        actor: &str,
        pid: u32,
        closing: Option<i32>,
        entries: &[Entry],
    ) {
        let is_kin = |entry: &Entry| {
            entry.actor != actor && entry.actor.split('/').next() == actor.split('/').next()
        };
        if entries.iter().any(is_kin) {
            return;
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            let backlog = match closing.is_none_or(|closing| closing == descriptor(stream)) {
                true => Backlog::of(pid, stream),
                false => None,
            };
            let backlog = backlog.map(|backlog| match backlog {
                Backlog::Socket(peer) if peer.unread() == Some(0) => Backlog::Nothing,
                backlog => backlog,
            });
            self.streams
                .extend(backlog.map(|backlog| (actor.to_owned(), stream, backlog)));
        }
        self.streams
            .drain(..self.streams.len().saturating_sub(MOST_STREAMS));
    }

    /// At rest: lets go of the pipes that another process writes to, and says whether there were any.
    pub fn release_shared(&mut self) -> bool {
        let before = self.streams.len();
        self.streams.retain(
            |(.., backlog)| !matches!(backlog, Backlog::Pipe(pipe) if sys::has_writer(pipe)),
        );
        self.streams.len() < before
    }

    /// The bytes left in a stream that was kept, or that `pid` still holds.
    pub fn bytes(&self, actor: &str, pid: u32, stream: Stream) -> Option<u64> {
        let mut streams = self.streams.iter();
        match streams.find(|(owner, kept, _)| owner == actor && *kept == stream) {
            Some((.., backlog)) => backlog.bytes(),
            None => Backlog::of(pid, stream)?.bytes(),
        }
    }

    /// A sentence for each stream that was left with bytes in it.
    pub fn evidence(&self) -> Vec<String> {
        let sentence = |(actor, stream, backlog): &(String, Stream, Backlog)| {
            let bytes = backlog.bytes().filter(|&bytes| bytes > 0)?;
            let unit = if bytes == 1 { "byte" } else { "bytes" };
            Some(format!(
                "{actor} wrote {bytes} {unit} to {} that nobody read",
                name(*stream)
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

fn name(stream: Stream) -> &'static str {
    match stream {
        Stream::Stdout => "stdout",
        Stream::Stderr => "stderr",
    }
}
