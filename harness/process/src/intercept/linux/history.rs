//! Keeps a [`History`], if the configuration asks for one. It never changes what a program does.

use std::collections::BTreeMap;
use std::fs;

use super::decode::{Subject, word};
use super::files::{End, OpenFile};
use super::gate::GateKey;
use super::state::State;
use super::thread::{Thread, signal_bit};
use crate::intercept::{Birth, Call, CallId, Handlers, History, Operation, Record, Stack, Target};
use crate::procfs;
use crate::sys::{self, Tracee, arch};

const MAX_RECORDS: usize = 200_000;
const MAX_STACKS: usize = 500;
const STACK_PAGES: u64 = 32;
const PAGE: u64 = 4096;

#[derive(Default)]
pub(super) struct Recorder {
    history: History,
    handlers: BTreeMap<u32, Handlers>,
    /// The position of each arrival that the director has not answered.
    held: BTreeMap<CallId, usize>,
    stacks: usize,
}

impl Recorder {
    /// The threads that exist by now count as started before the first record.
    pub fn restart(&mut self) {
        self.take();
        (self.history.births.values_mut()).for_each(|birth| birth.position = 0);
    }

    pub fn take(&mut self) -> History {
        self.held.clear();
        let empty = History {
            births: self.history.births.clone(),
            ..History::default()
        };
        std::mem::replace(&mut self.history, empty)
    }

    pub fn on_birth(&mut self, parent: &Thread, tid: u32, pid: u32) {
        let birth = Birth {
            parent: parent.tid(),
            parent_pid: parent.pid,
            pid,
            position: self.history.records.len(),
        };
        self.history.births.insert(tid, birth);
        let inherited = self.handlers.get(&parent.pid).copied();
        self.handlers.insert(pid, inherited.unwrap_or_default());
    }

    pub fn on_exec(&mut self, pid: u32) {
        let handlers = self.handlers.entry(pid).or_default();
        (handlers.caught, handlers.interrupting) = (0, 0);
    }

    /// At the entry of `rt_sigaction`.
    pub fn on_sigaction(&mut self, thread: &Thread) {
        let [signal, address, ..] = thread.call.entry.args;
        // The handler, and then the flags.
        let Ok(Some(action)) = thread.tracee.read(address, 16) else {
            return;
        };
        let (handler, flags) = (word(&action, 0) as usize, word(&action, 1));
        let (bit, is_caught) = (signal_bit(signal as i32), handler > libc::SIG_IGN);
        let restarts = flags & libc::SA_RESTART as u64 != 0;
        let handlers = self.handlers.entry(thread.pid).or_default();
        for (set, is_in) in [
            (&mut handlers.caught, is_caught),
            (&mut handlers.interrupting, is_caught && !restarts),
            (&mut handlers.ignored, handler == libc::SIG_IGN),
        ] {
            *set = if is_in { *set | bit } else { *set & !bit };
        }
    }

    pub fn on_release(&mut self, id: CallId) {
        let History { records, .. } = &mut self.history;
        let now = records.len();
        if let Some(record) = self.held.remove(&id).and_then(|at| records.get_mut(at)) {
            record.held_until = Some(now);
        }
    }
}

impl State {
    pub fn record(&mut self, thread: &Thread, call: &Call, gate: Option<GateKey>) {
        let Some(mut recorder) = self.recorder.take_if(|_| self.config.records_all) else {
            return;
        };
        let position = recorder.history.records.len();
        recorder.history.is_truncated |= position == MAX_RECORDS;
        if position < MAX_RECORDS {
            let is_wanted = self.is_wanted(call);
            recorder
                .held
                .extend(is_wanted.then_some((call.id, position)));
            // An event loop's stack does not say who will read.
            let wants_stack = recorder.stacks < MAX_STACKS
                && thread.call.decoded.set.is_none()
                && (self.config.stacks_at.iter()).any(|point| point.matches(call));
            recorder.stacks += usize::from(wants_stack);
            let (target, may_block) = self.target(thread, call.operation, gate);
            let parts = thread.buffers().ok().filter(|parts| !parts.is_empty());
            let sum = |sum: u64, [_, length]: [u64; 2]| sum.saturating_add(length);
            recorder.history.records.push(Record {
                call: call.clone(),
                target,
                may_block,
                length: parts.map(|parts| parts.into_iter().fold(0, sum)),
                handlers: (recorder.handlers.get(&call.pid).copied()).unwrap_or_default(),
                held_until: is_wanted.then_some(usize::MAX),
                stack: wants_stack.then(|| stack(thread.tracee)).flatten(),
            });
        }
        self.recorder = Some(recorder);
    }

    /// Also says whether the call may block.
    fn target(
        &self,
        thread: &Thread,
        operation: Operation,
        gate: Option<GateKey>,
    ) -> (Target, bool) {
        use Operation::*;
        let decoded = &thread.call.decoded;
        let mut operations = decoded.operations.iter();
        let subject = operations.find_map(|&(known, it)| (known == operation).then_some(it));
        let fd = match (operation, subject, gate) {
            (Open, ..) => return (opened_file(thread), false),
            (Wait, Some(Subject::Children { options, .. }), _) => {
                return (Target::Other, options & libc::WNOHANG == 0);
            }
            (Read | Write | Close | Sync, Some(Subject::Fd(fd)), _) => fd,
            (Accept, Some(Subject::Bound(fd)), _) => fd,
            // An event loop has learnt that there is data.
            (_, _, Some(GateKey::Stream(End::Pipe(id)))) => return (Target::Pipe(id), false),
            (_, _, Some(GateKey::Stream(End::Socket(inode)))) => {
                return (Target::Socket(self.names.pair_of(inode)), false);
            }
            _ => return (Target::Other, false),
        };
        let Some(file) = OpenFile::of(thread.tid(), fd) else {
            return (Target::Other, false);
        };
        let link = format!("/proc/{}/fd/{fd}", thread.tid());
        let target = match file.end {
            Some(End::Pipe(id) | End::Fifo { inode: id, .. }) => Target::Pipe(id),
            Some(End::Socket(inode)) => match sys::socket_protocol(&link).as_deref() {
                Some("TCP" | "TCPv6") => Target::Tcp(inode),
                Some("UNIX-STREAM") => Target::UnixStream(self.names.pair_of(inode)),
                _ => Target::Socket(self.names.pair_of(inode)),
            },
            None if operation != Read && file.allows(true) => {
                match fs::metadata(link).is_ok_and(|file| file.is_file()) {
                    true => Target::File {
                        is_writable: true,
                        creates: false,
                    },
                    false => Target::Other,
                }
            }
            _ => Target::Other,
        };
        let may_block =
            target.channel().is_some() && operation != Close && !thread.is_nonblocking_read(&file);
        (target, may_block)
    }
}

fn opened_file(thread: &Thread) -> Target {
    let entry = thread.call.entry;
    let flags = match entry.number {
        libc::SYS_openat2 => match thread.tracee.read(entry.args[2], 8) {
            Ok(Some(how)) => word(&how, 0),
            _ => 0,
        },
        number => arch::modern(number, entry.args).1[2],
    } as i32;
    Target::File {
        is_writable: flags & libc::O_ACCMODE != libc::O_RDONLY,
        creates: flags & (libc::O_CREAT | libc::O_TRUNC) != 0,
    }
}

fn stack(tracee: Tracee) -> Option<Box<Stack>> {
    let (instruction, start, registers) = tracee.registers().ok()?.for_unwinding();
    let mut memory = Vec::new();
    for _ in 0..STACK_PAGES {
        let at = start.checked_add(memory.len() as u64)?;
        match tracee.read(at, (PAGE - at % PAGE) as usize) {
            Ok(Some(page)) => memory.extend(page),
            _ => break,
        }
    }
    Some(Box::new(Stack {
        instruction,
        registers,
        start,
        memory,
        maps: procfs::text(&format!("/proc/{}/maps", tracee.0))?,
    }))
}
