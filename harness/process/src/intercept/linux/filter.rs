//! The seccomp filters, which decide in the kernel whether a call stops.
//!
//! A filter cannot be changed, so a thread gets one more whenever it must stop for more calls.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W,
};

use super::clock::{self, Condition};
use super::decode::{Decoded, Timeout, WaitSet, decode};
use crate::intercept::{Config, Operation, SystemPoint};
use crate::sys::arch;

/// Tells our stops from those that a program's own filter asks for.
pub(super) const TAG: u32 = 0x6D66;
/// The tag of a call of another ABI.
pub(super) const FOREIGN_TAG: u32 = TAG + 1;
const STOP: u32 = libc::SECCOMP_RET_TRACE | TAG;
/// Above every call that `decode` knows.
const CALL_LIMIT: i64 = 456;

pub(crate) type Instruction = [u8; 8];

/// The reasons for which a thread stops: a set of operations, and a few more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stops(u32);

impl Stops {
    /// What is needed to name things later, and to hide the tracer from the program.
    pub const BASE: Self = Self(1 << 31);
    /// Every `epoll`, `poll` and `select`.
    pub const WAIT_SETS: Self = Self(1 << 30);
    const RANDOM: Self = Self(1 << 29);
    /// `rt_sigaction`, which a history follows.
    const HANDLERS: Self = Self(1 << 24);
    /// Every call that reads a clock, sets a timer or has a timeout.
    const CLOCK: Self = Self(1 << 28);

    pub fn of(operation: Operation) -> Self {
        Self(1 << operation as u32)
    }

    pub fn for_point(point: &SystemPoint) -> Self {
        match (point.operation(), point.is_after()) {
            (gated @ (Operation::Read | Operation::Wait), false) => {
                Self::of(gated).and(Self::WAIT_SETS)
            }
            // A new thread stops by itself.
            (Operation::Thread, false) => Self::default(),
            (Operation::Thread, true) => Self::of(Operation::Spawn),
            (operation, _) => Self::of(operation),
        }
    }

    pub fn at_start(config: &Config) -> Self {
        let points = config.points.iter().map(Self::for_point);
        let listed = Operation::ALL.map(Self::of).into_iter();
        let seeded = config
            .seed
            .map(|_| Self::RANDOM.and(Self::of(Operation::Open)));
        (points
            .chain(listed.filter(|_| config.records_all))
            .chain(config.keeps_history.then_some(Self::HANDLERS))
            .chain(seeded)
            .chain(config.has_virtual_clock.then_some(Self::CLOCK)))
        .fold(Self::BASE, Self::and)
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub fn program(self) -> Vec<Instruction> {
        let foreign = give(libc::SECCOMP_RET_TRACE | FOREIGN_TAG);
        let mut program = vec![
            load(ARCH_OFFSET),
            jump(BPF_JEQ, arch::AUDIT_ARCH, 1, 0),
            foreign,
            load(NUMBER_OFFSET),
            // A negative number is no call in any ABI.
            jump(BPF_JGE, 1 << 31, 2, 0),
            jump(BPF_JGE, arch::FIRST_FOREIGN_CALL, 0, 1),
            foreign,
        ];
        // The kernel caches the verdict on each call whose arguments are not loaded.
        for number in 0..CALL_LIMIT {
            let verdict = self.verdict(number);
            if !verdict.is_empty() {
                program.push(jump(BPF_JEQ, number as u32, 0, verdict.len() as u8));
                program.extend(verdict);
            }
        }
        program.push(give(libc::SECCOMP_RET_ALLOW));
        program
    }

    /// The instructions that decide on one call. None, if it is allowed.
    fn verdict(self, number: i64) -> Vec<Instruction> {
        let is_base = self.has(Self::BASE);
        let call = decode(number, [0; 6]);
        let is_wanted = (call.operations.iter())
            .any(|&(operation, _)| self.has(Self::of(operation)))
            || (call.set.is_some() && self.has(Self::WAIT_SETS))
            || (number == libc::SYS_rt_sigaction && self.has(Self::HANDLERS))
            || (number == libc::SYS_getrandom && self.has(Self::RANDOM));
        let allow = libc::SECCOMP_RET_ALLOW;
        if self.has(Self::CLOCK)
            && !is_wanted
            && let Some(conditions) = clock::stops_if(number)
        {
            return if_all(&conditions);
        }
        match number {
            libc::SYS_fcntl if is_wanted => {
                let locks = [
                    libc::F_SETLK,
                    libc::F_SETLKW,
                    libc::F_OFD_SETLK,
                    libc::F_OFD_SETLKW,
                ];
                by_argument(1, BPF_JEQ, &locks, STOP, allow)
            }
            _ if is_wanted => vec![give(STOP)],
            _ if !is_base => Vec::new(),
            // The tracer could not read the memory of a process that is not dumpable.
            libc::SYS_prctl => by_argument(0, BPF_JEQ, &[libc::PR_SET_DUMPABLE], STOP, allow),
            // What goes through an io_uring would pass no point.
            libc::SYS_io_uring_setup => vec![give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32)],
            libc::SYS_clone => by_argument(0, BPF_JSET, &[libc::CLONE_UNTRACED], STOP, allow),
            // An ignored signal can end these calls early, and hiding that takes their arguments.
            libc::SYS_write | libc::SYS_sendto if arch::FORGETS_CALLS => {
                by_argument(2, BPF_JGT, &[libc::PIPE_BUF as i32], STOP, allow)
            }
            libc::SYS_setsockopt if arch::FORGETS_CALLS => {
                if_all(&clock::stops_if(number).unwrap_or_default())
            }
            libc::SYS_ptrace | libc::SYS_socketpair => vec![give(STOP)],
            _ => match (call.set, call.timeout) {
                (Some(WaitSet::Epoll), Some(Timeout::Millis(index))) => {
                    by_argument(index, BPF_JEQ, &[0], allow, STOP)
                }
                _ if always_stops(&call) => vec![give(STOP)],
                _ => Vec::new(),
            },
        }
    }
}

fn always_stops(call: &Decoded) -> bool {
    use Operation::*;
    // `Wait`: a parent can reap a child only after the tracer has, though its pidfd is ready before.
    // The others give actors and sockets their names.
    let is_needed =
        |&(operation, _): &_| matches!(operation, Wait | Exec | Bind | Listen | Connect);
    call.never_restarts || call.operations.iter().any(is_needed)
}

// Offsets in a `seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
const ARGS_OFFSET: u32 = 16;

/// Tests the low half of an argument against each of `values`.
fn by_argument(
    index: usize,
    test: u32,
    values: &[i32],
    if_any: u32,
    otherwise: u32,
) -> Vec<Instruction> {
    let mut verdict = vec![load(ARGS_OFFSET + 8 * index as u32)];
    for (done, &value) in values.iter().enumerate() {
        verdict.push(jump(test, value as u32, (values.len() - done) as u8, 0));
    }
    verdict.extend([give(otherwise), give(if_any)]);
    verdict
}

/// Stops a call whose arguments meet every condition.
fn if_all(conditions: &[Condition]) -> Vec<Instruction> {
    let mut verdict = Vec::new();
    for &condition in conditions {
        // Each test skips the instruction that follows it if the condition holds.
        let low_half = |index: usize| ARGS_OFFSET + 8 * index as u32;
        match condition {
            Condition::OneOf(index, mask, values) => {
                verdict.push(load(low_half(index)));
                verdict.push(instruction(BPF_ALU | BPF_AND, mask as u32, 0, 0));
                for (done, &value) in values.iter().enumerate() {
                    verdict.push(jump(BPF_JEQ, value as u32, (values.len() - done) as u8, 0));
                }
            }
            Condition::IsPositive(index) => verdict.extend([
                load(low_half(index)),
                jump(BPF_JGE, 1 << 31, 1, 0),
                jump(BPF_JEQ, 0, 0, 1),
            ]),
            Condition::IsNotZero(index) => {
                verdict.extend([load(low_half(index)), jump(BPF_JEQ, 0, 0, 1)]);
            }
            Condition::IsNotNull(index) => verdict.extend([
                load(low_half(index)),
                jump(BPF_JEQ, 0, 0, 3),
                load(low_half(index) + 4),
                jump(BPF_JEQ, 0, 0, 1),
            ]),
        }
        verdict.push(give(libc::SECCOMP_RET_ALLOW));
    }
    verdict.push(give(STOP));
    verdict
}

fn load(offset: u32) -> Instruction {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

fn jump(test: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> Instruction {
    instruction(BPF_JMP | test, value, skip_if_true, skip_if_false)
}

fn give(action: u32) -> Instruction {
    instruction(BPF_RET, action, 0, 0)
}

/// A `sock_filter`.
fn instruction(code: u32, value: u32, if_true: u8, if_false: u8) -> Instruction {
    let ([a, b], [c, d, e, f]) = ((code as u16).to_ne_bytes(), value.to_ne_bytes());
    [a, b, if_true, if_false, c, d, e, f]
}
