//! One traced thread, and the edits that the tracer makes to its calls.

use std::time::Instant;

use nix::errno::Errno;

use super::clock::{Expiry, NewTimer};
use super::decode::{Decoded, decode};
use super::filter::Stops;
use super::gate::GateKey;
use super::seed::Generator;
use super::sets::Ready;
use crate::intercept::{Key, Operation};
use crate::sys::arch::{NO_CALL, Registers};
use crate::sys::{Entry, Tracee};

/// ESRCH means that the thread was killed. Its end is reported next.
pub(super) type Result<T = ()> = nix::Result<T>;

// Results with which the kernel restarts a call. Only a tracer sees them.
/// Unless a handler without `SA_RESTART` runs.
pub(super) const RESTART_SYS: i64 = -512;
/// Unless any handler runs.
pub(super) const RESTART_NO_HANDLER: i64 = -514;
/// Likewise, but as `restart_syscall`, which no filter stops.
pub(super) const RESTART_BLOCK: i64 = -516;

pub(super) fn is_restart(result: i64) -> bool {
    (RESTART_BLOCK..=RESTART_SYS).contains(&result)
}

pub(super) fn error(errno: i32) -> i64 {
    -i64::from(errno)
}

/// x86-64 lets a function use this much memory below its stack pointer.
const RED_ZONE: u64 = 128;
/// It must fit in the margin that Go keeps at the end of each stack.
pub(super) const SCRATCH_SIZE: usize = 128;
/// More would take signal handlers that are interrupted in turn.
const MAX_UNFINISHED: usize = 4;

/// A call in progress.
pub(super) struct Syscall {
    pub entry: Entry,
    pub decoded: Decoded,
    /// How many of its operations are past their points.
    pub passed: usize,
    /// Whether it was counted as an arrival, which a restart must not repeat.
    pub has_arrived: bool,
    /// Whether a probe has found that it will not block.
    pub is_probed: bool,
    /// The child that a wait will get.
    pub child: Option<u32>,
    /// The limit of `Action::Short`.
    pub limit: Option<u64>,
    /// The `after-` points that are still to come.
    pub after: Vec<(Operation, Subjects)>,
    /// When its timeout ends, on the real clock.
    pub deadline: Option<Instant>,
    /// When it ends on the virtual clock.
    pub expiry: Option<Expiry>,
    /// The timer that it creates or sets, if it succeeds.
    pub new_timer: Option<NewTimer>,
    /// Whether the kernel runs it with other arguments.
    pub is_edited: bool,
    /// Memory that was changed, with what to put back at the exit.
    pub patches: Vec<(u64, Vec<u8>)>,
    /// The sets that a `select` was given, which its result overwrites.
    pub select_sets: Vec<(u64, Vec<u8>)>,
    pub ready: Vec<Ready>,
    pub result: i64,
    has_grown_stack: bool,
}

/// The keys of an `after-` point.
pub(super) enum Subjects {
    Known(Vec<Key>),
    /// A stream may get its name while the call blocks.
    Fd(i32),
    /// The child in the call's result.
    Child,
}

impl Syscall {
    pub fn new(entry: Entry) -> Self {
        Self {
            entry,
            decoded: decode(entry.number, entry.args),
            passed: 0,
            has_arrived: false,
            is_probed: false,
            child: None,
            limit: None,
            after: Vec::new(),
            deadline: None,
            expiry: None,
            new_timer: None,
            is_edited: false,
            patches: Vec::new(),
            select_sets: Vec::new(),
            ready: Vec::new(),
            result: 0,
            has_grown_stack: false,
        }
    }

    /// Whether starting on it afresh would lose anything.
    pub fn has_progress(&self) -> bool {
        self.passed > 0
            || self.is_probed
            || self.child.is_some()
            || self.deadline.is_some()
            || self.expiry.is_some()
    }
}

/// Why the tracer made a thread run a call of its own.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    MapFilter,
    InstallFilter {
        at: u64,
        stops: Stops,
    },
    UnmapFilter(u64),
    OpenClock,
    /// With the descriptor of the clock's page.
    MapClock(u64),
    CloseClock(u64),
    FireTimerfd,
    GrowStack,
    EditEpoll,
    ResetHandler(i32),
    /// To learn whether a read has data. With `may_pass`, the read runs even if it has none.
    PollProbe {
        may_pass: bool,
    },
    PeekProbe,
    ChildProbe,
}

/// Where a thread is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    /// A new thread, before its first instruction.
    Start,
    Entry,
    /// At the entry of a read or a wait, until this gate opens.
    Gate(GateKey),
    Exit,
    /// At the exit of a wait for descriptors, until the director has seen its arrivals.
    Results,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// Its first stop has not been seen.
    New,
    /// It runs, and does not stop at the exit of its call.
    Free,
    /// It stops at the exit of its call.
    InCall,
    /// It runs a call of the tracer's in place of its own. These were its registers.
    Injected(Purpose, Registers),
    /// It writes the rest of a write that had moved `done` bytes.
    Finishing {
        registers: Registers,
        done: i64,
    },
    Held(Hold),
    /// In a group stop.
    Listening,
}

pub(super) struct Thread {
    pub tracee: Tracee,
    pub pid: u32,
    pub phase: Phase,
    /// What its filters stop for.
    pub stops: Stops,
    /// The next step of adding a filter, or of mapping the clock.
    pub upgrade: Option<Purpose>,
    /// Its latest call that stopped.
    pub call: Syscall,
    /// Calls that it will make again.
    pub unfinished: Vec<Syscall>,
    /// Its own signal mask, while the tracer blocks all signals until its next call.
    pub saved_mask: Option<u64>,
    /// Whether a filter stopped its latest call. If not, a rewound call needs `PTRACE_SYSCALL`.
    pub is_filtered: bool,
    /// Whether it has been interrupted, and has not stopped since.
    pub is_interrupted: bool,
    /// Whether its latest call must keep its result, though that is EINTR or short.
    pub keeps_result: bool,
    /// The signal that it must die of.
    pub crash: Option<i32>,
    pub random: Generator,
    /// The virtual time at which it, or its program, started.
    pub started: u64,
}

impl Thread {
    pub fn new(tid: u32, pid: u32, stops: Stops, random: Generator) -> Box<Self> {
        Box::new(Self {
            tracee: Tracee(tid),
            pid,
            phase: Phase::New,
            stops,
            upgrade: None,
            call: Syscall::new(Entry::default()),
            unfinished: Vec::new(),
            saved_mask: None,
            is_filtered: true,
            is_interrupted: false,
            keeps_result: false,
            crash: None,
            random,
            started: 0,
        })
    }

    pub fn tid(&self) -> u32 {
        self.tracee.0
    }

    pub fn hold(&self) -> Option<Hold> {
        match self.phase {
            Phase::Held(hold) => Some(hold),
            _ => None,
        }
    }

    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
        self.tracee.interrupt();
    }

    /// Starts on a call, or goes on with it if it is an unfinished one.
    pub fn enter(&mut self, entry: Entry) {
        self.call = match self.unfinished.iter().rposition(|call| call.entry == entry) {
            Some(index) => self.unfinished.remove(index),
            None => Syscall::new(entry),
        };
    }

    /// Keeps what is known about the call for when it is made again.
    pub fn leave_unfinished(&mut self) {
        if self.unfinished.len() == MAX_UNFINISHED {
            self.unfinished.remove(0);
        }
        let again = Syscall::new(self.call.entry);
        self.unfinished
            .push(std::mem::replace(&mut self.call, again));
    }

    /// At an entry: the call does not run, and has this result.
    pub fn answer(&mut self, result: i64) -> Result {
        let mut registers = self.tracee.registers()?;
        registers.set_result(result);
        self.phase = Phase::Free;
        self.tracee.set_call(registers, NO_CALL)
    }

    /// At an entry: the kernel runs the call with these arguments.
    pub fn edit(&mut self, args: [u64; 6]) -> Result {
        let mut registers = self.tracee.registers()?;
        registers.set_args(args);
        self.call.is_edited = true;
        self.tracee.set_registers(registers)
    }

    /// At an entry: the kernel runs another call, whose result the program gets.
    pub fn replace(&mut self, number: i64, args: [u64; 6]) -> Result {
        let mut registers = self.tracee.registers()?;
        registers.set_args(args);
        self.call.is_edited = true;
        self.tracee.set_call(registers, number)
    }

    /// At an exit: the program sees its own arguments, and this result.
    pub fn finish(&mut self, result: i64) -> Result {
        let mut registers = self.tracee.registers()?;
        registers.set_args(self.call.entry.args);
        registers.set_result(result);
        self.tracee.set_call(registers, self.call.entry.number)
    }

    /// At an entry: the kernel runs another call in its place.
    pub fn inject(&mut self, purpose: Purpose, number: i64, some_args: &[u64]) -> Result {
        let saved = self.tracee.registers()?;
        let (mut registers, mut args) = (saved, [0; 6]);
        args[..some_args.len()].copy_from_slice(some_args);
        registers.set_args(args);
        self.phase = Phase::Injected(purpose, saved);
        self.tracee.set_call(registers, number)
    }

    /// At an entry or an exit: the thread makes its call again, after any signal handlers.
    pub fn rewind(&mut self) -> Result {
        let mut registers = self.tracee.registers()?;
        registers.rewind(self.call.entry.number, self.call.entry.args);
        self.phase = Phase::Free;
        self.leave_unfinished();
        self.tracee.set_call(registers, NO_CALL)
    }

    /// Like [`rewind`](Self::rewind), but a signal waits, and so interrupts the call as it would have.
    pub fn rewind_unnoticed(&mut self) -> Result {
        self.block_signals()?;
        self.rewind()
    }

    pub fn block_signals(&mut self) -> Result {
        if self.saved_mask.is_none() {
            self.saved_mask = Some(self.tracee.signal_mask()?);
        }
        self.tracee.set_signal_mask(u64::MAX)
    }

    pub fn restore_signals(&mut self) -> Result {
        (self.saved_mask.take()).map_or(Ok(()), |mask| self.tracee.set_signal_mask(mask))
    }

    /// Sends a signal that this thread takes before it runs on, unless it blocks that signal.
    pub fn deliver(&self, signal: i32) -> Result {
        let is_blocked = self.tracee.signal_mask()? & signal_bit(signal) != 0;
        match is_blocked {
            true => self.tracee.signal_process(signal),
            false => self.tracee.signal_thread(self.pid, signal),
        }
        Ok(())
    }

    /// Unused memory of the thread's stack, which lasts until the call ends.
    pub fn scratch_address(&self) -> u64 {
        self.call
            .entry
            .stack
            .wrapping_sub(RED_ZONE + SCRATCH_SIZE as u64)
            & !15
    }

    /// Writes to the scratch memory. After EFAULT, try [`grow_stack`](Self::grow_stack).
    pub fn scratch(&self, bytes: &[u8]) -> Result<u64> {
        let address = self.scratch_address();
        let is_written = self.tracee.write(address, bytes)?;
        is_written.then_some(address).ok_or(Errno::EFAULT)
    }

    /// Only a thread's own access makes its stack grow, so this injects a call that writes there.
    pub fn grow_stack(&mut self) -> Result {
        if std::mem::replace(&mut self.call.has_grown_stack, true) {
            return Err(Errno::EFAULT);
        }
        let args = [libc::CLOCK_MONOTONIC as u64, self.scratch_address()];
        self.inject(Purpose::GrowStack, libc::SYS_clock_gettime, &args)
    }

    /// Changes the program's memory until the call's exit.
    pub fn patch(&mut self, address: u64, old: &[u8], new: &[u8]) -> Result {
        if self.tracee.write(address, new)? {
            self.call.patches.push((address, old.to_vec()));
        }
        Ok(())
    }
}

/// A signal's bit in a mask.
pub(super) fn signal_bit(signal: i32) -> u64 {
    1_u64
        .checked_shl(signal.wrapping_sub(1) as u32)
        .unwrap_or(0)
}
