//! Copying a descriptor of a watched process, to ask it what `/proc` does not show.
//!
//! `pidfd_getfd` does that, but containers often forbid it. A process that runs misfire's code can
//! lend its descriptors over a Unix socket instead.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::descriptors::Descriptor;
use crate::{procfs, sys};

/// A lender that takes longer is stopped, or gets no CPU time.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

/// The watcher's sockets to the processes that lend descriptors.
#[derive(Clone, Debug, Default)]
pub(super) struct Lenders(Vec<(u32, Arc<Mutex<Lender>>)>);

#[derive(Debug)]
struct Lender {
    socket: UnixStream,
    requests: u32,
}

impl Lenders {
    pub fn add(&mut self, pid: u32, socket: UnixStream) {
        // It fails only for a zero duration, or a closed socket that never blocks anyway.
        let _ = socket.set_read_timeout(Some(REPLY_TIMEOUT));
        let _ = socket.set_write_timeout(Some(REPLY_TIMEOUT));
        let requests = 0;
        let lender = Mutex::new(Lender { socket, requests });
        self.0.push((pid, Arc::new(lender)));
    }

    /// Calls `ask` with a descriptor of ours for the same open file, or returns `None` if we cannot
    /// get one. It fails if a lender does not reply in time.
    pub fn with_copy<T>(
        &self,
        Descriptor { owner, fd }: Descriptor,
        ask: impl FnOnce(RawFd) -> Option<T>,
    ) -> io::Result<Option<T>> {
        if owner.pid == std::process::id() {
            return Ok(ask(fd.cast_signed()));
        }
        let lender = self.0.iter().find(|(pid, _)| *pid == owner.pid);
        let copy = match (sys::copy_descriptor(owner.pid, fd), lender) {
            (None, Some((_, lender))) => {
                let mut lender = lender.lock().unwrap_or_else(PoisonError::into_inner);
                lender.request(fd)?
            }
            (copy, _) => copy,
        };
        Ok(copy.and_then(|copy| ask(copy.as_raw_fd())))
    }
}

impl Lender {
    /// A reply repeats its request's serial number, so that a late one is never taken for the next.
    fn request(&mut self, fd: u32) -> io::Result<Option<OwnedFd>> {
        self.requests = self.requests.wrapping_add(1);
        let request = [self.requests, fd];
        let exchange = || {
            sys::send_with_fd(&self.socket, request, None)?;
            loop {
                match sys::receive_with_fd(&self.socket)? {
                    (reply, copy) if reply == request => return io::Result::Ok(copy),
                    _ => {}
                }
            }
        };
        match exchange() {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Ok(None),
            result => result,
        }
    }
}

/// Answers a [`Watch::borrow_descriptors`](super::Watch::borrow_descriptors) until its socket closes.
///
/// Run it on a thread that the watch ignores. It blocks all signals there, because a signal that
/// an ignored thread took could be pending while every watched thread slept.
pub fn lend_descriptors(socket: UnixStream) {
    sys::block_all_signals();
    // The program may close every descriptor, and the number would then not be ours to close.
    let socket = std::mem::ManuallyDrop::new(socket);
    while let Ok((request @ [_, fd], _)) = sys::receive_with_fd(&socket) {
        // If the descriptor has been closed, reply without it.
        let _ = sys::send_with_fd(&socket, request, Some(fd.cast_signed()))
            .or_else(|_| sys::send_with_fd(&socket, request, None));
    }
}

/// Whether a process may copy its children's descriptors without [`lend_descriptors`].
pub fn can_copy_descriptors() -> bool {
    let copy_own = || {
        let (socket, _) = UnixStream::pair().ok()?;
        sys::copy_descriptor(std::process::id(), socket.as_raw_fd().cast_unsigned())
    };
    procfs::ptrace_scope() < 2 && copy_own().is_some()
}
