//! Hides the interruptions that only a traced thread has.
//!
//! The kernel drops an ignored signal at once, unless its target is traced. Then the signal ends a
//! blocked call, as `PTRACE_INTERRUPT` does too.

use std::time::{Duration, Instant};

use super::decode::{Timeout, bytes_of, decode, word};
use super::files::OpenFile;
use super::thread::{
    Phase, RESTART_BLOCK, RESTART_NO_HANDLER, Result, Syscall, Thread, error, is_restart,
    signal_bit,
};
use crate::intercept::Operation;
use crate::procfs;
use crate::sys::arch::{self, NO_CALL, Registers};

const STOP_SIGNALS: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// A thread's sets of signals.
pub(super) struct Signals(String);

impl Signals {
    pub fn of(tid: u32) -> Self {
        Self(procfs::text(&format!("/proc/{tid}/task/{tid}/status")).unwrap_or_default())
    }

    fn set(&self, name: &str) -> u64 {
        let digits = procfs::field(&self.0, name).unwrap_or_default();
        u64::from_str_radix(digits, 16).unwrap_or(0)
    }

    fn catches(&self, signal: i32) -> bool {
        self.set("SigCgt") & signal_bit(signal) != 0
    }

    fn ignores(&self, signal: i32) -> bool {
        self.set("SigIgn") & signal_bit(signal) != 0
            || (IGNORED_BY_DEFAULT.contains(&signal) && !self.catches(signal))
    }

    pub fn is_pending(&self, signal: i32) -> bool {
        (self.set("SigPnd") | self.set("ShdPnd")) & signal_bit(signal) != 0
    }

    /// Whether the thread will be killed as soon as it runs.
    pub fn has_fatal(&self) -> bool {
        let harmless: u64 = (STOP_SIGNALS.into_iter().chain(IGNORED_BY_DEFAULT))
            .map(signal_bit)
            .sum();
        let spared = self.set("SigBlk") | self.set("SigIgn") | self.set("SigCgt") | harmless;
        (self.set("SigPnd") | self.set("ShdPnd")) & !spared != 0
    }
}

impl Thread {
    fn ending_call(&self, registers: Registers) -> Option<(i64, [u64; 6], i64)> {
        registers.ending_call(self.is_filtered.then_some(self.call.entry))
    }

    /// The thread is about to take a signal.
    pub fn on_signal(&mut self, signal: i32) -> Result {
        let is_wait = |call: &Syscall| call.decoded.operations.is_empty();
        let has_timeout = |call: &Syscall| is_wait(call) || call.expiry.is_some();
        if self.unfinished.iter().any(has_timeout) && Signals::of(self.tid()).catches(signal) {
            // The wait ends with EINTR. If the program makes it again, its timeout starts again.
            self.unfinished.retain(|call| !is_wait(call));
            (self.unfinished.iter_mut()).for_each(|call| call.expiry = None);
        }
        self.hide_interruption(Some(signal))
    }

    /// A stop does end some calls with EINTR in a process that is not traced.
    pub fn on_group_stop(&mut self) -> Result {
        let mut registers = self.tracee.registers()?;
        if let Some((number, args, RESTART_NO_HANDLER)) = self.ending_call(registers)
            && decode(number, args).never_restarts
        {
            self.unfinished.retain(|call| !call.decoded.never_restarts);
            registers.set_result(error(libc::EINTR));
            self.tracee.set_registers(registers)?;
        }
        if let Phase::Finishing { registers, done } = self.phase {
            self.restore_signals()?;
            self.after_rest_of_write(registers, done, 0)?;
        }
        (self.phase, self.keeps_result) = (Phase::Listening, true);
        Ok(())
    }

    /// Goes on with a call that does not stop at its exit, if `signal` or an interrupt has ended it early.
    pub fn hide_interruption(&mut self, signal: Option<i32>) -> Result {
        if !matches!(self.phase, Phase::Free) {
            return Ok(());
        }
        let keeps_result = match signal {
            Some(libc::SIGCONT) => std::mem::take(&mut self.keeps_result),
            _ => self.keeps_result,
        };
        let mut registers = self.tracee.registers()?;
        let Some((number, mut args, result)) =
            self.ending_call(registers).filter(|_| !keeps_result)
        else {
            return Ok(());
        };
        let is_write = matches!(number, libc::SYS_write | libc::SYS_sendto);
        let is_unnoticed = || {
            signal.is_none_or(|signal| {
                signal != libc::SIGPIPE && Signals::of(self.tid()).ignores(signal)
            })
        };
        if is_write && (1..args[2] as i64).contains(&result) {
            let blocks = OpenFile::of(self.tid(), args[0] as i32)
                .is_some_and(|file| file.end.is_some() && !file.is_nonblocking())
                && (number == libc::SYS_write || args[3] as i32 & libc::MSG_DONTWAIT == 0);
            if blocks && is_unnoticed() {
                self.phase = Phase::Finishing {
                    registers,
                    done: result,
                };
                (args[1], args[2]) = (args[1] + result as u64, args[2] - result as u64);
                registers.rewind(number, args);
                self.block_signals()?;
                return self.tracee.set_call(registers, NO_CALL);
            }
        }
        // A call on a socket that has a timeout is never restarted.
        let is_socket_call = || {
            use Operation::*;
            matches!(
                decode(number, args).operations[..],
                [(Read | Write | Accept | Connect, _), ..]
            )
        };
        // It could not be gated as `restart_syscall`.
        let is_endless_poll = Some(number) == arch::SYS_POLL && (args[2] as i32) < 0;
        let has_ended = (result == error(libc::EINTR) && is_socket_call())
            || (result == RESTART_BLOCK && is_endless_poll);
        if has_ended && is_unnoticed() {
            registers.restart(number, args);
            return self.tracee.set_registers(registers);
        }
        Ok(())
    }

    /// The program sees one write, of all the bytes that both parts moved.
    pub fn after_rest_of_write(
        &mut self,
        mut registers: Registers,
        done: i64,
        result: i64,
    ) -> Result {
        self.keeps_result = result <= 0 && !is_restart(result);
        registers.set_result(done + result.max(0));
        self.tracee.set_registers(registers)
    }

    /// Gives a wait that was restarted only the time that it has left.
    pub fn keep_deadline(&mut self, args: &mut [u64; 6]) -> Result {
        let left =
            (self.call.deadline).map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = match (self.call.decoded.timeout, left) {
            (None, _) => None,
            (Some(Timeout::Millis(index)), None) => u64::try_from(args[index] as i32)
                .ok()
                .map(Duration::from_millis),
            (Some(Timeout::Timespec(index)), None) if args[index] == 0 => None,
            (Some(Timeout::Timespec(index)), None) => (self.tracee.read(args[index], 16)?)
                .and_then(|time| {
                    Duration::from_secs(word(&time, 0))
                        .checked_add(Duration::from_nanos(word(&time, 1)))
                }),
            (Some(Timeout::Millis(index)), Some(left)) => {
                args[index] = left.as_nanos().div_ceil(1_000_000) as u64;
                return Ok(());
            }
            (Some(Timeout::Timespec(index)), Some(left)) => {
                args[index] =
                    self.scratch(&bytes_of(&[left.as_secs(), left.subsec_nanos().into()]))?;
                return Ok(());
            }
        };
        self.call.deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Ok(())
    }
}
