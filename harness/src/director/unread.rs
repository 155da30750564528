//! How much of a fixture's output nobody read.
//!
//! A pipe's contents go with its last descriptor, so the stage opens one of its own as a fixture
//! ends. It does not for a fixture with descendants, who would then miss a broken pipe.

use std::collections::VecDeque;
use std::fs::File;

use misfire_fixtures::journal::Entry;
use misfire_process::Stream;

use crate::sys;

/// Enough for the latest spawns, and far from any limit on descriptors.
const MOST_PIPES: usize = 128;

#[derive(Default)]
pub(crate) struct Unread {
    pipes: VecDeque<(String, Stream, File)>,
}

impl Unread {
    /// Keeps the pipes of a fixture that is about to end, or only the one that it is `closing`.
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
        for (fd, stream) in [(1, Stream::Stdout), (2, Stream::Stderr)] {
            if closing.is_none_or(|closing| closing == fd) {
                self.pipes.extend(
                    sys::open_pipe(pid, stream).map(|pipe| (actor.to_owned(), stream, pipe)),
                );
            }
        }
        self.pipes
            .drain(..self.pipes.len().saturating_sub(MOST_PIPES));
    }

    /// The bytes left in a stream, if it is a pipe that was kept, or that `pid` still holds.
    pub fn bytes(&self, actor: &str, pid: u32, stream: Stream) -> Option<u64> {
        match self
            .pipes
            .iter()
            .find(|(owner, kept, _)| owner == actor && *kept == stream)
        {
            Some((.., pipe)) => sys::unread_bytes(pipe),
            None => sys::unread_bytes(&sys::open_pipe(pid, stream)?),
        }
    }

    /// A sentence for each stream that was left with bytes in it.
    pub fn evidence(&self) -> Vec<String> {
        let sentence = |(actor, stream, pipe): &(String, Stream, File)| {
            let bytes = sys::unread_bytes(pipe).filter(|&bytes| bytes > 0)?;
            let unit = if bytes == 1 { "byte" } else { "bytes" };
            Some(format!(
                "{actor} wrote {bytes} {unit} to {} that nobody read",
                name(*stream)
            ))
        };
        let mut sentences: Vec<String> = self.pipes.iter().filter_map(sentence).collect();
        sentences.sort();
        sentences
    }
}

fn name(stream: Stream) -> &'static str {
    match stream {
        Stream::Stdout => "stdout",
        Stream::Stderr => "stderr",
    }
}
