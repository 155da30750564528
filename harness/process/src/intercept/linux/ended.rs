//! Streams whose writer a process knows to have ended.
//!
//! All that a child wrote can be read once it has ended, so a correct parent may then read only until
//! the stream seems empty. A gate on such a stream hides nothing. It holds the thread that reads.

use super::files::{End, OpenFile};
use super::gate::{GateKey, Position};
use super::state::State;
use super::thread::{Result, Thread};
use crate::procfs;

impl State {
    /// Records the far ends of the streams to which a new process or program can write.
    pub fn list_outputs(&mut self, pid: u32) {
        let fds = procfs::numbered(&format!("/proc/{pid}/fd")).unwrap_or_default();
        let files = (fds.into_iter()).filter_map(|fd| OpenFile::of(pid, fd.cast_signed()));
        let ends = files.filter_map(|file| file.end.filter(|_| file.allows(true)));
        let far = ends.filter_map(|end| self.names.far_end(end)).collect();
        self.names.outputs.insert(pid, far);
    }

    /// A wait or a pidfd has told this thread of the end of `child`.
    pub fn learn_of_end(&mut self, thread: &Thread, child: u32) -> Result {
        let outputs = self.names.outputs.get(&child).cloned().unwrap_or_default();
        let ended = &mut self.process(thread.pid)?.ended_streams;
        for end in outputs {
            ended.entry(end).or_default().insert(thread.tid());
        }
        Ok(())
    }

    /// Whether this thread may be told that a stream has no data, or that a child has not ended.
    pub fn is_hidden(&self, thread: &Thread, key: GateKey, uses_epoll: bool) -> bool {
        self.position(thread.pid, key) == Some(Position::Closed)
            && !matches!(key, GateKey::Stream(end) if self.knows_of_end(thread, end, uses_epoll))
    }

    /// A runtime such as Go's calls `epoll` on any thread at any time. Those calls stay hidden, or
    /// chance would decide whether the data is late.
    fn knows_of_end(&self, thread: &Thread, end: End, uses_epoll: bool) -> bool {
        let process = self.processes.get(&thread.pid);
        let told = process.and_then(|process| process.ended_streams.get(&end));
        told.is_some_and(|told| {
            !uses_epoll || (told.contains(&thread.tid()) && !self.config.always_hides_from_epoll)
        })
    }

    /// At the entry of an `epoll` wait: brings back each entry that this thread must see.
    pub fn show_ended_streams(&mut self, thread: &Thread) -> Result {
        for key in Vec::from_iter(self.process(thread.pid)?.gates.keys().copied()) {
            if !self.is_hidden(thread, key, true)
                && let Some(gate) = self.process(thread.pid)?.gates.get_mut(&key)
                && let Some(muted) = gate.muted.take()
            {
                self.rearm_epoll(thread.pid, Some(thread.tid()), key, &muted);
            }
        }
        Ok(())
    }
}
