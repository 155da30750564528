//! Our ends of the pipes to a program's standard streams. None of them ever blocks.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use crate::sys;
use crate::tail::Tail;

/// More than a terminal holds. It does not count the bytes that are still on their way to the master.
const TERMINAL_CAPACITY: u64 = 128 << 10;

/// A program's stdin, while there are bytes left to send.
pub(super) struct Input {
    pub pipe: PipeWriter,
    /// Kept open, so that a write can never raise SIGPIPE in this process.
    _reader: PipeReader,
    bytes: Vec<u8>,
    sent: usize,
}

impl Input {
    /// Also returns the program's end of the pipe.
    pub fn new(bytes: Vec<u8>) -> io::Result<(Self, PipeReader)> {
        let (reader, pipe) = io::pipe()?;
        sys::set_nonblocking(pipe.as_raw_fd())?;
        let input = Self {
            pipe,
            _reader: reader.try_clone()?,
            bytes,
            sent: 0,
        };
        Ok((input, reader))
    }

    /// Writes as much as fits in the pipe, and returns whether all has been sent.
    pub fn write(&mut self) -> bool {
        self.sent += self.pipe.write(&self.bytes[self.sent..]).unwrap_or(0);
        self.sent == self.bytes.len()
    }
}

/// A program's stdout or stderr.
pub(super) struct Output {
    /// `None` after the end of the stream.
    pub pipe: Option<PipeReader>,
    pub tail: Tail,
    /// If `pipe` is a terminal's master: the program's side. While it is open, the master never hangs up.
    pub terminal: Option<File>,
}

impl Output {
    /// Also returns the program's end of the pipe.
    pub fn new(tail_limit: usize) -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        sys::set_nonblocking(pipe.as_raw_fd())?;
        let (pipe, tail) = (Some(pipe), Tail::new(tail_limit));
        let terminal = None;
        Ok((
            Self {
                pipe,
                tail,
                terminal,
            },
            writer,
        ))
    }

    /// Reads a new terminal instead of the pipe, and returns the program's side of it.
    pub fn open_terminal(&mut self) -> io::Result<&File> {
        let [master, program] = sys::terminal::open_terminal()?;
        sys::set_nonblocking(master.as_raw_fd())?;
        self.pipe = Some(OwnedFd::from(master).into());
        Ok(self.terminal.insert(program))
    }

    /// Reads only what the pipe holds now, so that endless output cannot keep the caller here.
    pub fn read(&mut self, buffer: &mut [u8], mut on_bytes: impl FnMut(&[u8])) {
        let Some(pipe) = &mut self.pipe else {
            return;
        };
        // An empty pipe needs one read, which shows whether the stream has ended.
        let mut left = match self.terminal {
            Some(_) => TERMINAL_CAPACITY,
            None => sys::unread_bytes(pipe.as_raw_fd()).unwrap_or(0).max(1),
        };
        while left > 0
            && let Ok(count) = pipe.read(buffer)
        {
            if count == 0 {
                self.pipe = None;
                return;
            }
            left = left.saturating_sub(count as u64);
            self.tail.push(&buffer[..count]);
            on_bytes(&buffer[..count]);
        }
    }
}
