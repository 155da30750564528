//! Serves fixtures and armed programs, which call the director over its socket.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;

use misfire_process::internal::{PollFd, poll_now, reserve_descriptors};
use misfire_process::link::{self, Call, Reply, Request};
use misfire_process::{Backend, Watch};

use super::Director;
use super::waiters::Caller;
use crate::failure::{Failure, FailureKind};
use crate::protocol::WaitCondition;
use crate::schedule::{Origin, Ticket};

/// A listening socket that never blocks.
pub(super) struct Listener(UnixListener);

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let listener = link::bind(path)?;
        reserve_descriptors(&listener);
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    /// The next connection, if one is waiting.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        loop {
            match self.0.accept() {
                Ok((stream, _)) => {
                    reserve_descriptors(&stream);
                    return Ok(Some(stream));
                }
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock => return Ok(None),
                    ErrorKind::Interrupted | ErrorKind::ConnectionAborted => {}
                    _ => return Err(error),
                },
            }
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) struct Link {
    listener: Listener,
    connections: Vec<Connection>,
}

/// Each carries one call.
struct Connection {
    stream: Arc<UnixStream>,
    received: Vec<u8>,
    ticket: Option<Ticket>,
}

impl Link {
    pub fn bind(path: &Path) -> io::Result<Self> {
        Ok(Self {
            listener: Listener::bind(path)?,
            connections: Vec::new(),
        })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let connections = self.connections.iter().map(|one| one.stream.as_fd());
        connections.chain([self.listener.as_fd()])
    }

    /// Handles new calls and closed connections, and says whether there were any.
    pub fn serve(
        &mut self,
        director: &mut Director,
        watch: &mut Option<Watch>,
    ) -> io::Result<bool> {
        while let Some(stream) = self.listener.accept()? {
            stream.set_nonblocking(true)?;
            watch.iter_mut().for_each(|watch| _ = watch.inside(&stream));
            self.connections.push(Connection {
                stream: Arc::new(stream),
                received: Vec::new(),
                ticket: None,
            });
        }
        let readable = |connection: &Connection| PollFd::readable(connection.stream.as_raw_fd());
        let mut fds = Vec::from_iter(self.connections.iter().map(readable));
        if !poll_now(&mut fds) {
            return Ok(false);
        }
        let (mut any, mut fds) = (false, fds.iter());
        self.connections.retain_mut(|connection| {
            if !fds.next().is_some_and(PollFd::was_ready) {
                return true;
            }
            let known = connection.received.len();
            let read = (&*connection.stream).read_to_end(&mut connection.received);
            let is_open = read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            let has_call =
                connection.received.len() > known && connection.received.ends_with(b"\n");
            if has_call {
                connection.ticket = director.handle_call(connection);
            }
            if let Some(ticket) = connection.ticket.filter(|_| !is_open) {
                director.withdraw(ticket);
            }
            any |= has_call || !is_open;
            is_open
        });
        Ok(any)
    }
}

impl Director {
    /// Replies to a call, or gives the ticket under which it waits.
    fn handle_call(&mut self, connection: &Connection) -> Option<Ticket> {
        let call = Call::decode(&connection.received);
        let call = call.map_err(|error| self.abandon(Failure::inconclusive(error)));
        let Call {
            actor,
            pid,
            request,
        } = call.ok()?;
        self.is_concurrent = true;
        let link = Arc::clone(&connection.stream);
        let caller = Caller::Process { link, actor, pid };
        let wait =
            |director: &mut Self, condition| Some(director.add_waiter(caller.clone(), condition));
        let keep_streams = |director: &mut Self, closing| {
            (director.unread).keep(caller.actor(), pid, closing, &mut director.log);
            Reply::Go
        };
        let reply = match (request, Backend::current().require_rest()) {
            (Request::WaitPushBack, Err(why)) => Reply::Refused(why.to_string()),
            (Request::WaitPushBack, Ok(())) => return wait(self, WaitCondition::PushBack),
            (Request::WaitIdle, Err(why)) if !self.has_monitor => {
                let why = format!("`wait idle` needs to see rest; {why}");
                self.abandon(Failure::new(FailureKind::Skipped, why));
                return None;
            }
            (Request::WaitIdle, _) => return wait(self, WaitCondition::Idle),
            (Request::WaitReleased, _) if self.spec.is_some() => {
                return wait(self, WaitCondition::Released);
            }
            (Request::WaitReleased, _) => Reply::Unaided,
            (Request::Sleep(time), _) => match self.clock.as_ref().filter(|it| !it.covers_tree()) {
                Some(clock) => return wait(self, WaitCondition::Sleep(clock.end_of_sleep(time))),
                None => Reply::Unaided,
            },
            (Request::Starting, _) => {
                self.record_ends();
                Reply::Go
            }
            // A kept pipe that has other writers must be closed at rest, so this needs rest.
            (Request::Leaving | Request::Closing(_), Err(_)) => Reply::Go,
            (Request::Leaving, _) => keep_streams(self, None),
            (Request::Closing(fd), _) => keep_streams(self, Some(fd)),
            (Request::Signalling(parent), _) => self.allow_signal(pid, parent),
            (Request::TakingTerminal(session), _) => self.allow_foreground(session),
            (Request::Point { name, key }, _) => {
                let origin = Origin {
                    rank: pid.into(),
                    ..Origin::default()
                };
                match self.arrive(caller.clone(), &name, key.as_deref(), origin) {
                    Some(ticket) => return Some(ticket),
                    None => Reply::Go,
                }
            }
            (Request::Fault { name, key }, _) => {
                match self.arrive_at_fault(&caller, &name, key.as_deref(), pid.into()) {
                    true => Reply::Fail,
                    false => Reply::Go,
                }
            }
        };
        caller.reply(&reply);
        None
    }
}
