//! The director's end of the connections to a spec's body.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use misfire_process::Watch;
use misfire_process::internal::PollFd;

use super::Director;
use super::link::Listener;
use crate::protocol::{self, Notice, Wire};

/// A body that is stopped reads nothing, and must not block the director for ever.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct BodyLink {
    listener: Listener,
    /// The connections, in the order in which the body opened them.
    streams: Vec<UnixStream>,
    received: Vec<u8>,
    is_closed: bool,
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
            is_closed: false,
        })
    }

    /// What to wait on for the next request.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match self.streams.len() {
            _ if self.is_closed => None,
            0..=Self::NOTICES => Some(self.listener.as_fd()),
            _ => Some(self.streams[Self::REQUESTS].as_fd()),
        }
    }

    /// Answers the next request, and says whether there was one.
    pub fn serve(
        &mut self,
        director: &mut Director,
        watch: &mut Option<Watch>,
    ) -> io::Result<bool> {
        while self.streams.len() <= Self::NOTICES && !self.is_closed {
            let Some(stream) = self.listener.accept()? else {
                return Ok(false);
            };
            stream.set_nonblocking(false)?;
            stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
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
            _ => {
                self.streams.clear();
                self.is_closed = true;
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

    pub fn notify(&self, notice: Notice) -> io::Result<()> {
        self.send(Self::NOTICES, notice)
    }

    fn send(&self, stream: usize, message: impl Wire) -> io::Result<()> {
        let Some(mut stream) = self.streams.get(stream) else {
            return Ok(());
        };
        match stream.write_all(&protocol::encode(message)) {
            // The body's process is ending, and the warden reports that.
            Err(error)
                if [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset].contains(&error.kind()) =>
            {
                Ok(())
            }
            result => result,
        }
    }
}
