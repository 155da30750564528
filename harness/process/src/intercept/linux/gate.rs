//! Gates, which make a stream's data or a child's end arrive late for one process.
//!
//! A gate closes when there is something to get, and that is the arrival. Until it opens, a call
//! that would block is held, one that would not finds nothing, and `epoll`, `poll` and `select`
//! leave the descriptor out. An open gate lets one call through.

use super::decode::Buffer;
use super::entry::Progress;
use super::epoll::{self, Edit};
use super::files::{End, OpenFile};
use super::state::{Arrival, State};
use super::thread::{Hold, Phase, Result, Subjects, Thread, error};
use crate::intercept::{Action, Call, CallId, Key, Operation};
use crate::procfs;

/// A program that reads more often spins, and would keep the tree from rest.
const MAX_REFUSALS: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GateKey {
    Stream(End),
    Child(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    /// The director may resume the arrival at once, so threads wait and nothing is hidden yet.
    Undecided,
    Closed,
    Open(Action),
}

pub(super) struct Gate {
    pub position: Position,
    /// The descriptor on which it was found. A wait for a child has none.
    pub fd: Option<i32>,
    /// What to restore in epoll sets. `None` unless an epoll result was hidden.
    pub muted: Option<Vec<Edit>>,
    /// How many reads it has answered with EAGAIN.
    refusals: u32,
}

impl GateKey {
    pub fn of(file: &OpenFile) -> Option<Self> {
        (file.end.map(Self::Stream)).or_else(|| file.process().map(Self::Child))
    }
}

impl State {
    pub fn position(&self, pid: u32, key: GateKey) -> Option<Position> {
        Some(self.processes.get(&pid)?.gates.get(&key)?.position)
    }

    /// Records the arrival, and closes a gate if it is wanted.
    pub fn arrive_at_gate(
        &mut self,
        thread: &Thread,
        call: Call,
        key: GateKey,
        fd: Option<i32>,
    ) -> Result {
        let pid = call.pid;
        if self.arrive(thread, call, Some(key)) {
            let (position, muted) = (Position::Undecided, None);
            self.process(pid)?.gates.insert(
                key,
                Gate {
                    position,
                    fd,
                    muted,
                    refusals: 0,
                },
            );
        }
        Ok(())
    }

    /// The arrival that there would be if this descriptor had something to get.
    pub fn describe_ready(
        &self,
        thread: &Thread,
        fd: i32,
        file: &OpenFile,
        key: GateKey,
    ) -> Option<Call> {
        match key {
            GateKey::Stream(End::Socket(inode)) if self.names.listeners.contains(&inode) => None,
            GateKey::Stream(_) => {
                let keys = self.file_keys(thread, Operation::Read, fd, file)?;
                self.describe(thread, Operation::Read, false, keys)
            }
            GateKey::Child(pid) => self.describe_end(thread, pid),
        }
    }

    fn describe_end(&self, thread: &Thread, child: u32) -> Option<Call> {
        let keys = vec![Key::Actor(self.names.ended.get(&child)?.clone())];
        self.describe(thread, Operation::Wait, false, keys)
    }

    pub fn pass_read(&mut self, thread: &mut Thread, fd: i32) -> Result<Progress> {
        let Some(file) = OpenFile::of(thread.tid(), fd) else {
            return Ok(Progress::Passed);
        };
        let Some(keys) = self.file_keys(thread, Operation::Read, fd, &file) else {
            return Ok(Progress::Passed);
        };
        self.expect_after(thread, Operation::Read, Subjects::Fd(fd));
        let Some(end) = file.end else {
            return Ok(self.hold_if_wanted(thread, Operation::Read, keys));
        };
        self.start_socket_timeout(thread)?;
        let (key, flags) = (GateKey::Stream(end), thread.call.decoded.flags);
        if !takes_stream_data(thread) {
            return Ok(Progress::Passed);
        }
        if self.position(thread.pid, key).is_none() {
            let Some(call) = self.describe(thread, Operation::Read, false, keys) else {
                return Ok(Progress::Passed);
            };
            // A stream gets its name when the child execs, which may be while this read blocks.
            let may_get_name = || {
                let points = self.config.points.iter();
                points
                    .filter(|point| point.covers(&call.actor, call.is_fixture))
                    .any(|point| point.has_far_stream())
            };
            let is_listed = self.config.records_all && !call.is_fixture;
            if !thread.call.is_probed && (is_listed || self.is_wanted(&call) || may_get_name()) {
                if !file.allows(false) {
                    return Ok(Progress::Passed);
                }
                if !file.is_terminal_that_may_not_block() {
                    thread.probe_read(fd, &file)?;
                    return Ok(Progress::Diverted);
                }
            }
            self.arrive_at_gate(thread, call, key, Some(fd))?;
        }
        if self.position(thread.pid, key) == Some(Position::Closed)
            && thread.is_nonblocking_read(&file)
            && let is_watched = epoll::is_watched(thread.tid(), fd)
            && self.is_hidden(thread, key, is_watched)
            && self.may_refuse(thread.pid, key)?
        {
            if !is_watched {
                self.denied.insert(thread.tid());
            }
            thread.answer(error(libc::EAGAIN))?;
            return Ok(Progress::Diverted);
        }
        self.pass_gate(thread, key, flags & libc::MSG_PEEK == 0)
    }

    /// Whether a read may get EAGAIN. If not, it is held, since the program would only try again.
    fn may_refuse(&mut self, pid: u32, key: GateKey) -> Result<bool> {
        let process = self.process(pid)?;
        let refusals = process.gates.get_mut(&key).map(|gate| {
            gate.refusals += 1;
            gate.refusals
        });
        Ok(refusals <= Some(MAX_REFUSALS) && !process.hung_up.contains(&key))
    }

    pub fn pass_wait(
        &mut self,
        thread: &mut Thread,
        kind: u32,
        id: u64,
        options: i32,
    ) -> Result<Progress> {
        if !self.config.records_all && !self.may_want(thread, Operation::Wait, false) {
            return Ok(Progress::Passed);
        }
        let Some(child) = thread.call.child else {
            thread.probe_children(kind, id, options)?;
            return Ok(Progress::Diverted);
        };
        let key = GateKey::Child(child);
        // A child that has only stopped is no arrival.
        if let (None, Some(call)) = (
            self.position(thread.pid, key),
            self.describe_end(thread, child),
        ) {
            self.arrive_at_gate(thread, call, key, None)?;
        }
        // Only a pidfd can tell the program later that it should ask again.
        let gate = self.process(thread.pid)?.gates.get(&key);
        let is_hidden =
            gate.is_some_and(|gate| gate.position == Position::Closed && gate.fd.is_some());
        if is_hidden && options & libc::WNOHANG != 0 && !matches!(kind, libc::P_ALL | libc::P_PGID)
        {
            thread.report_no_child()?;
            thread.answer(0)?;
            return Ok(Progress::Diverted);
        }
        self.pass_gate(thread, key, options & libc::WNOWAIT == 0)
    }

    /// Unless the call `takes` what it gets, the gate stays open for the next one.
    fn pass_gate(&mut self, thread: &mut Thread, key: GateKey, takes: bool) -> Result<Progress> {
        let gates = &mut self.process(thread.pid)?.gates;
        let Some(gate) = gates.get_mut(&key) else {
            return Ok(Progress::Passed);
        };
        let Position::Open(action) = gate.position else {
            // Another thread may take the data first.
            thread.call.is_probed = false;
            thread.phase = Phase::Held(Hold::Gate(key));
            self.denied.remove(&thread.tid());
            return Ok(Progress::Diverted);
        };
        gate.position = Position::Open(Action::Continue);
        if takes {
            gates.remove(&key);
        }
        thread.call.has_arrived = true;
        self.act_at_entry(thread, action)
    }

    /// The director holds this arrival.
    pub fn hide_gate(&mut self, id: CallId) {
        let Some(&Arrival {
            pid,
            gate: Some(key),
            ..
        }) = self.arrivals.get(&id)
        else {
            return;
        };
        if let Some(gate) = self
            .process(pid)
            .ok()
            .and_then(|process| process.gates.get_mut(&key))
        {
            gate.position = Position::Closed;
        }
        self.retry_gated_threads(pid);
    }

    pub fn open_gate(
        &mut self,
        Arrival { pid, tid, .. }: Arrival,
        key: GateKey,
        mut action: Action,
    ) {
        let is_at_gate =
            |thread: &Thread| thread.pid == pid && thread.hold() == Some(Hold::Gate(key));
        // An event loop that sees the end of a stream may never read it.
        if !self.threads.values().any(|thread| is_at_gate(thread)) {
            let threads = self.threads.values_mut().filter(|thread| thread.pid == pid);
            match (action, threads.max_by_key(|thread| thread.tid() == tid)) {
                (Action::Signal(signal), Some(thread)) => thread.tracee.signal_process(signal),
                (Action::Crash(signal), Some(thread)) => {
                    thread.crash_with(signal);
                    thread.interrupt();
                }
                _ => {}
            }
            if matches!(action, Action::Signal(_) | Action::Crash(_)) {
                action = Action::Continue;
            }
        }
        let Some(gate) = self
            .process(pid)
            .ok()
            .and_then(|process| process.gates.get_mut(&key))
        else {
            return;
        };
        let was_closed = gate.position == Position::Closed;
        gate.position = Position::Open(action);
        if was_closed {
            let muted = gate.muted.take().unwrap_or_default();
            self.rearm_epoll(pid, None, key, &muted);
            // Each makes its wait again, with the descriptor back in it.
            let threads = self.threads.values_mut().filter(|thread| thread.pid == pid);
            let waiting = threads.filter(|thread| {
                matches!(thread.phase, Phase::InCall) && thread.call.decoded.set.is_some()
            });
            waiting.for_each(|thread| thread.interrupt());
        }
        self.retry_gated_threads(pid);
    }

    fn retry_gated_threads(&mut self, pid: u32) {
        let threads = self.threads.values().filter(|thread| thread.pid == pid);
        let mut held =
            Vec::from_iter(threads.filter_map(|thread| Some((thread.tid(), thread.hold()?))));
        // A wait must see that a gate is open before a read uses it up.
        held.sort_by_key(|&(_, hold)| hold != Hold::Results);
        for (tid, hold) in held {
            match hold {
                Hold::Gate(_) => self.with_thread(tid, 0, Self::advance),
                Hold::Results => self.with_thread(tid, 0, Self::finish_wait),
                Hold::Start | Hold::Entry | Hold::Exit => {}
            }
        }
    }

    /// The arrivals at closed gates whose descriptors the program has closed.
    pub fn abandoned_gates(&self) -> Vec<CallId> {
        let is_abandoned = |&Arrival { pid, gate, .. }: &Arrival| {
            let (key, threads) = (
                gate?,
                self.threads.values().filter(|thread| thread.pid == pid),
            );
            let fd = self.processes.get(&pid)?.gates.get(&key)?.fd?;
            let has_it = |thread: &Thread, fd| {
                OpenFile::of(thread.tid(), fd).and_then(|file| GateKey::of(&file)) == Some(key)
            };
            let needs_it = |thread: &Thread| {
                let open =
                    || procfs::numbered(&format!("/proc/{}/fd", thread.tid())).unwrap_or_default();
                thread.hold() == Some(Hold::Gate(key))
                    || has_it(thread, fd)
                    || open()
                        .into_iter()
                        .any(|fd| has_it(thread, fd.cast_signed()))
            };
            Some(!threads.into_iter().any(|thread| needs_it(thread)))
        };
        let abandoned = self
            .arrivals
            .iter()
            .filter(|(_, arrival)| is_abandoned(arrival) == Some(true));
        abandoned.map(|(&id, _)| id).collect()
    }
}

/// False for a read that returns at once with no ordinary data, or with an error.
fn takes_stream_data(thread: &Thread) -> bool {
    let (entry, decoded) = (thread.call.entry, &thread.call.decoded);
    let is_empty = matches!(decoded.buffer, Buffer::Plain | Buffer::Vector) && entry.args[2] == 0;
    !is_empty
        && !matches!(
            entry.number,
            libc::SYS_pread64 | libc::SYS_preadv | libc::SYS_copy_file_range
        )
        && decoded.flags & (libc::MSG_OOB | libc::MSG_ERRQUEUE) == 0
}
