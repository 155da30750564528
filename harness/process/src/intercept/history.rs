//! The record of a tree's arrivals at system points, from which a search learns what to try.

use std::collections::BTreeMap;

use super::call::Call;

/// What [`Tracer::take_history`](super::Tracer::take_history) returns.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Every arrival at which the tracer stopped, in order, with those of fixtures.
    pub records: Vec<Record>,
    /// The start of each thread but the first, by its id.
    pub births: BTreeMap<u32, Birth>,
    /// Whether there were more arrivals than it keeps.
    pub is_truncated: bool,
    /// Whether a thread was told that a stream with held data had none, and never waited for it again.
    /// It is set even if no records are kept.
    pub has_denied_data: bool,
}

/// The start of a thread or a process.
#[derive(Clone, Copy, Debug)]
pub struct Birth {
    /// The thread that started it.
    pub parent: u32,
    /// The process of that thread.
    pub parent_pid: u32,
    /// The new thread's process.
    pub pid: u32,
    /// How many records came before it.
    pub position: usize,
}

/// One arrival.
#[derive(Clone, Debug)]
pub struct Record {
    /// Its `id` has no meaning here.
    pub call: Call,
    /// What the call acts on.
    pub target: Target,
    /// Whether the call waits if it cannot finish at once.
    pub may_block: bool,
    /// How many bytes a read or a write asks to move, if that is known.
    pub length: Option<u64>,
    /// How the process treats signals at this moment.
    pub handlers: Handlers,
    /// If the director was asked: how many records came before the call went on.
    pub held_until: Option<usize>,
    /// The caller's stack, if the call matches [`Config::stacks_at`](super::Config::stacks_at).
    pub stack: Option<Box<Stack>>,
}

/// What a call acts on. Both ends of a pipe or a socket pair have the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A pipe, with or without a name.
    Pipe(u64),
    /// A Unix socket that carries a stream of bytes.
    UnixStream(u64),
    /// A TCP socket.
    Tcp(u64),
    /// Any other socket.
    Socket(u64),
    /// A regular file, or a path that is being opened.
    File {
        /// Whether it is open, or being opened, for writing.
        is_writable: bool,
        /// Whether the call may create or truncate it.
        creates: bool,
    },
    /// Anything else, or nothing.
    Other,
}

impl Target {
    /// The number of a pipe or a socket.
    pub fn channel(self) -> Option<u64> {
        match self {
            Self::Pipe(id) | Self::UnixStream(id) | Self::Tcp(id) | Self::Socket(id) => Some(id),
            Self::File { .. } | Self::Other => None,
        }
    }
}

/// Sets of signals. Signal N is bit N - 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handlers {
    /// Those that have a handler.
    pub caught: u64,
    /// Those whose handler has no `SA_RESTART`, and so ends a blocked call with EINTR.
    pub interrupting: u64,
    /// Those that are ignored.
    pub ignored: u64,
}

/// All that is needed to unwind a thread's stack after it has ended.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The address after the instruction that made the call.
    pub instruction: u64,
    /// The general registers, by their DWARF numbers.
    pub registers: Vec<u64>,
    /// The address of `memory`: the stack pointer.
    pub start: u64,
    /// The innermost part of the stack.
    pub memory: Vec<u8>,
    /// The text of `/proc/PID/maps`.
    pub maps: String,
}
