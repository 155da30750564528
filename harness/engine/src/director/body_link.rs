//! The director's end of the connections to a spec's body.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use misfire_process::Watch;
use misfire_process::internal::PollFd;

use super::Director;
use super::link::Listener;
use crate::protocol::{self, Notice, Wire};

/// A body that is stopped reads and answers nothing, and must not block the director for ever.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct BodyLink {
    listener: Listener,
    /// The connections, in the order in which the body opened them.
    streams: Vec<UnixStream>,
    received: Vec<u8>,
    /// Whether a notice could not be delivered, because the body had closed its connections.
    pub has_lost_notice: bool,
}

impl BodyLink {
    const REQUESTS: usize = 0;
    const NOTICES: usize = 1;
    const LENDER: usize = 2;

    pub fn bind(path: &Path) -> io::Result<Self> {
        Ok(Self {
            listener: Listener::bind(path)?,
            streams: Vec::new(),
            received: Vec::new(),
            has_lost_notice: false,
        })
    }

    /// What to wait on for the next request.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(match self.streams.len() {
            0..=Self::NOTICES => self.listener.as_fd(),
            _ => self.streams[Self::REQUESTS].as_fd(),
        })
    }

    /// Answers the next request, and says whether there was one.
    pub fn serve(
        &mut self,
        director: &mut Director,
        watch: &mut Option<Watch>,
    ) -> io::Result<bool> {
        while self.streams.len() <= Self::NOTICES {
            let Some(stream) = self.listener.accept()? else {
                return Ok(false);
            };
            stream.set_nonblocking(false)?;
            stream.set_write_timeout(Some(TIMEOUT))?;
            stream.set_read_timeout(Some(TIMEOUT))?;
            self.streams.push(stream);
            watch
                .iter_mut()
                .for_each(|watch| _ = self.descriptor().map(|fd| watch.inside(fd)));
        }
        let Some(mut requests) = self.streams.get(Self::REQUESTS) else {
            return Ok(false);
        };
        if !PollFd::readable(requests.as_raw_fd()).is_ready() {
            return Ok(false);
        }
        let mut buffer = [0; 4096];
        match requests.read(&mut buffer) {
            Ok(count @ 1..) => self.received.extend(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // A body that has closed all its descriptors connects again for its next request.
            _ => {
                self.end_lender();
                self.streams.clear();
                self.received.clear();
                (watch.iter_mut()).for_each(|watch| _ = watch.inside(&self.listener));
            }
        }
        // The body waits for each reply, so there is one request at most.
        if self.received.ends_with(b"\n") {
            let request = protocol::decode(&std::mem::take(&mut self.received))?;
            self.send(Self::REQUESTS, director.answer(request))?;
        }
        Ok(true)
    }

    /// The connection of [`BodyInfo::lender_thread`](crate::protocol::BodyInfo::lender_thread).
    pub fn lender(&mut self) -> io::Result<Option<UnixStream>> {
        if self.streams.len() == Self::LENDER {
            self.streams.extend(self.listener.accept()?);
        }
        self.streams
            .get(Self::LENDER)
            .map(UnixStream::try_clone)
            .transpose()
    }

    /// Makes the lender's thread return, even though a watch has a copy of its connection.
    pub fn end_lender(&self) {
        if let Some(lender) = self.streams.get(Self::LENDER) {
            let _ = lender.shutdown(std::net::Shutdown::Both);
        }
    }

    pub fn notify(&mut self, notice: Notice) -> io::Result<()> {
        self.has_lost_notice |= !self.send(Self::NOTICES, notice)?;
        Ok(())
    }

    /// Sends a notice that the body answers, and gives the answer if it comes in time.
    pub fn ask<T: Wire>(&mut self, notice: Notice) -> io::Result<Option<T>> {
        if !self.send(Self::NOTICES, notice)? {
            return Ok(None);
        }
        let mut line = Vec::new();
        let read = BufReader::new(&self.streams[Self::NOTICES]).read_until(b'\n', &mut line);
        Ok(read.and_then(|_| protocol::decode(&line)).ok())
    }

    /// Says whether the connection was open.
    fn send(&self, stream: usize, message: impl Wire) -> io::Result<bool> {
        let Some(mut stream) = self.streams.get(stream) else {
            return Ok(false);
        };
        match stream.write_all(&protocol::encode(message)) {
            Err(error)
                if [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset].contains(&error.kind()) =>
            {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }
}
