//! Serves fixtures and armed programs, which call over the stage's socket.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use misfire_process::link::{Call, Reply, Request};
use misfire_process::{Backend, Watch};

use super::Director;
use super::state::{Caller, State, Wish};
use crate::failure::{Failure, How};
use crate::schedule::Ticket;

pub(super) struct Link {
    listener: UnixListener,
    lines: Vec<Line>,
}

/// One connection, which carries one call.
struct Line {
    stream: Arc<UnixStream>,
    heard: Vec<u8>,
    ticket: Option<Ticket>,
}

impl Link {
    pub fn new(listener: UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            lines: Vec::new(),
        })
    }

    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.lines
            .iter()
            .map(|line| line.stream.as_fd())
            .chain([self.listener.as_fd()])
            .collect()
    }

    /// Takes new calls and notices hang-ups. Says whether there were any.
    pub fn serve(
        &mut self,
        director: &Director,
        mut watch: Option<&mut Watch>,
    ) -> io::Result<bool> {
        let mut any = false;
        loop {
            let stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Interrupted | ErrorKind::ConnectionAborted
                    ) =>
                {
                    continue;
                }
                Err(error) => return Err(error),
            };
            stream.set_nonblocking(true)?;
            watch.iter_mut().for_each(|watch| _ = watch.inside(&stream));
            self.lines.push(Line {
                stream: Arc::new(stream),
                heard: Vec::new(),
                ticket: None,
            });
        }
        self.lines.retain_mut(|line| {
            let known = line.heard.len();
            let is_open = (&*line.stream)
                .read_to_end(&mut line.heard)
                .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            let has_call = line.heard.len() > known && line.heard.ends_with(b"\n");
            if has_call {
                line.ticket = director.with(|state| take_call(state, line, director.has_spec));
            }
            if let Some(ticket) = line.ticket.filter(|_| !is_open) {
                director.with(|state| state.withdraw(ticket));
            }
            any |= has_call || !is_open;
            is_open
        });
        Ok(any)
    }
}

/// Answers a call, or gives the ticket under which it waits.
fn take_call(state: &mut State, line: &Line, has_spec: bool) -> Option<Ticket> {
    let Call {
        actor,
        pid,
        request,
    } = match Call::decode(&line.heard) {
        Ok(call) => call,
        Err(error) => {
            state.abandon(Failure::inconclusive(error.to_string()));
            return None;
        }
    };
    state.is_impure = true;
    let caller = Caller::Elsewhere {
        link: Arc::clone(&line.stream),
        actor,
        pid,
    };
    let without_rest = Backend::current()
        .require_rest()
        .err()
        .map(|error| error.to_string());
    let keep_pipes = |state: &mut State, closing| {
        state
            .unread
            .keep_pipes_of(caller.actor(), pid, closing, state.log.read());
        Reply::Go
    };
    let reply = match (request, without_rest) {
        (Request::WaitPushBack, Some(why)) => Reply::Refused(why),
        (Request::WaitPushBack, None) => return Some(state.enlist(caller, Wish::PushBack)),
        (Request::WaitIdle, Some(why)) if !state.is_minded => {
            state.abandon(Failure::new(
                How::Skipped,
                format!("`wait idle` needs to see rest; {why}"),
            ));
            return None;
        }
        (Request::WaitIdle, _) => return Some(state.enlist(caller, Wish::Idle)),
        (Request::WaitReleased, _) if has_spec => {
            return Some(state.enlist(caller, Wish::Released));
        }
        (Request::WaitReleased, _) => Reply::Unaided,
        (Request::Sleep(time), _) => match &state.clock {
            Some(clock) => {
                // tokio's clock has whole milliseconds, and cannot hold `Duration::MAX`.
                let ms = time.as_nanos().div_ceil(1_000_000).min(1 << 40);
                let end = clock.now() + std::time::Duration::from_millis(ms as u64);
                return Some(state.enlist(caller, Wish::Sleep(end)));
            }
            None => Reply::Unaided,
        },
        (Request::Starting, _) => {
            state.note_ends();
            Reply::Go
        }
        // Only at rest could a pipe that has other writers be let go of.
        (Request::Leaving | Request::Closing(_), Some(_)) => Reply::Go,
        (Request::Leaving, _) => keep_pipes(state, None),
        (Request::Closing(fd), _) => keep_pipes(state, Some(fd)),
        (Request::Point { name, key }, _) => {
            match state.arrive(caller.clone(), &name, key.as_deref()) {
                Some(ticket) => return Some(ticket),
                None => Reply::Go,
            }
        }
        (Request::Fault { name, key }, _) => {
            match state.fault(
                |event, detail| caller.entry(event, detail),
                &name,
                key.as_deref(),
            ) {
                true => Reply::Fail,
                false => Reply::Go,
            }
        }
    };
    state.answers.push((caller, reply));
    None
}
