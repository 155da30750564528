//! `SO_RCVTIMEO` and `SO_SNDTIMEO`. The tracer keeps them, and the kernel's sockets have none.

use super::super::decode::Subject;
use super::super::entry::Progress;
use super::super::files::{End, OpenFile};
use super::super::filter::Stops;
use super::super::state::State;
use super::super::thread::{Result, Thread, error};
use super::calls::{TIMEOUT_OPTIONS, Unit};
use super::word;
use crate::intercept::Operation;
use crate::sys;

const TIMEVAL_SIZE: usize = 16;

fn socket(thread: &Thread, fd: i32) -> Option<u64> {
    match OpenFile::of(thread.tid(), fd)?.end? {
        End::Socket(inode) => Some(inode),
        _ => None,
    }
}

fn is_unix(thread: &Thread, fd: i32) -> bool {
    let link = format!("/proc/{}/fd/{fd}", thread.tid());
    sys::socket_protocol(&link).is_some_and(|name| name.starts_with("UNIX"))
}

impl State {
    pub(super) fn start_socket_option(
        &mut self,
        thread: &mut Thread,
        args: &mut [u64; 6],
    ) -> Result<Progress> {
        let [fd, _, name, value, length, _] = *args;
        let option = TIMEOUT_OPTIONS.iter().position(|&it| it == name as i32);
        let Some((inode, side)) = socket(thread, fd as i32).zip(option.map(|at| at % 2)) else {
            return Ok(Progress::Passed);
        };
        let timeouts = &mut self.clock()?.socket_timeouts;
        if thread.call.entry.number == libc::SYS_getsockopt {
            let room = thread.tracee.read(length, 4)?;
            let room =
                room.and_then(|it| usize::try_from(i32::from_ne_bytes(*it.first_chunk()?)).ok());
            let Some((room, timeouts)) = room.zip(timeouts.get(&inode)) else {
                return Ok(Progress::Passed);
            };
            let bytes = &Unit::Micros.encode(timeouts[side])[..room.min(TIMEVAL_SIZE)];
            (thread.tracee).write(length, &(bytes.len() as u32).to_ne_bytes())?;
            return thread.answer_with(value, bytes, 0);
        }
        let bytes = thread.tracee.read(value, TIMEVAL_SIZE)?;
        let timeout = bytes.and_then(|bytes| match word(&bytes, 0).cast_signed() {
            // The kernel takes this to mean that no call may block.
            ..0 => Some(1),
            _ => Unit::Micros.parse(&bytes),
        });
        let Some(timeout) = timeout.filter(|_| length as i32 >= TIMEVAL_SIZE as i32) else {
            return Ok(Progress::Passed);
        };
        args[3] = thread.scratch(&[0; TIMEVAL_SIZE])?;
        timeouts.entry(inode).or_default()[side] = timeout;
        if timeout != 0 {
            self.stop_for_socket_timeouts();
        }
        Ok(Progress::Passed)
    }

    /// Stopping at every read and write is slow, so it starts only when a socket gets a timeout.
    /// Any process may get that socket.
    pub fn stop_for_socket_timeouts(&mut self) {
        let stops = [Operation::Read, Operation::Write, Operation::Accept].map(Stops::of);
        let stops = stops.into_iter().fold(self.stops, Stops::and);
        if stops != self.stops {
            self.stops = stops;
            self.interrupt_outdated_threads();
        }
    }

    /// Starts the timeout of a call on a socket that has one.
    pub fn start_socket_timeout(&self, thread: &mut Thread) -> Result {
        let clock = self.clock.as_ref();
        let Some(clock) = clock.filter(|clock| !clock.socket_timeouts.is_empty()) else {
            return Ok(());
        };
        let expiry = |&(operation, subject): &(Operation, Subject)| {
            let (Subject::Fd(fd) | Subject::Bound(fd) | Subject::Address { fd, .. }) = subject
            else {
                return None;
            };
            let side = match operation {
                Operation::Read | Operation::Accept => 0,
                Operation::Write | Operation::Connect => 1,
                _ => return None,
            };
            let timeout = clock.socket_timeouts.get(&socket(thread, fd)?)?[side];
            let errno = match operation {
                Operation::Connect if !is_unix(thread, fd) => libc::EINPROGRESS,
                _ => libc::EAGAIN,
            };
            let at = clock.deadline(timeout, None).filter(|_| timeout != 0)?;
            Some(clock.expiry(at, error(errno)))
        };
        let operations = thread.call.decoded.operations.iter();
        thread.call.expiry = (thread.call.expiry).or_else(|| operations.filter_map(expiry).next());
        Ok(())
    }

    /// An accepted TCP connection starts with the timeouts of its listener.
    pub(super) fn inherit_socket_timeouts(&mut self, thread: &Thread, result: i64) -> Result {
        if let [(Operation::Accept, Subject::Bound(fd))] = thread.call.decoded.operations[..]
            && let Some((listener, new)) = socket(thread, fd).zip(socket(thread, result as i32))
            && !is_unix(thread, fd)
        {
            let timeouts = &mut self.clock()?.socket_timeouts;
            let inherited = timeouts.get(&listener).copied();
            timeouts.extend(inherited.map(|inherited| (new, inherited)));
        }
        Ok(())
    }
}
