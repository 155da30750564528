//! Registers and call numbers: all that the tracer knows about x86-64 and aarch64.
//!
//! Calls that both have are named by libc's `SYS_` constants.

pub(crate) use this::*;

/// The call number that makes the kernel skip a call.
pub(crate) const NO_CALL: i64 = -1;

/// A stopped thread's general registers.
#[derive(Clone, Copy)]
pub(crate) struct Registers(pub(super) libc::user_regs_struct);

#[cfg(target_arch = "x86_64")]
mod this {
    use libc::*;

    use super::Registers;
    use crate::sys::{Entry, Tracee};

    pub(crate) const AUDIT_ARCH: u32 = 0xC000_003E;
    /// Whether a signal stop shows its call only if a filter has stopped that call.
    pub(crate) const FORGETS_CALLS: bool = false;
    /// x32 shares `AUDIT_ARCH`, and numbers its calls from here.
    pub(crate) const FIRST_FOREIGN_CALL: u32 = 0x4000_0000;
    pub(crate) const SYS_SENDFILE: i64 = SYS_sendfile;
    pub(crate) const SYS_RENAMEAT: i64 = SYS_renameat;
    pub(crate) const SYS_SYNC_FILE_RANGE: i64 = SYS_sync_file_range;
    pub(crate) const SYS_POLL: Option<i64> = Some(SYS_poll);
    const CREAT_FLAGS: u64 = (O_CREAT | O_WRONLY | O_TRUNC) as u64;
    pub(crate) const SYS_SELECT: Option<i64> = Some(SYS_select);
    pub(crate) const SYS_ALARM: Option<i64> = Some(SYS_alarm);
    pub(crate) const SYS_TIME: Option<i64> = Some(SYS_time);

    /// The call that both architectures have in place of an older one. A timeout keeps its form.
    #[expect(non_upper_case_globals)]
    pub(crate) fn modern(number: i64, args: [u64; 6]) -> (i64, [u64; 6]) {
        let ([a, b, ..], cwd) = (args, AT_FDCWD as u64);
        let at = |number| (number, [cwd, a, 0, 0, 0, 0]);
        match number {
            SYS_open => (SYS_openat, [cwd, a, b, 0, 0, 0]),
            SYS_creat => (SYS_openat, [cwd, a, CREAT_FLAGS, 0, 0, 0]),
            SYS_stat | SYS_lstat | SYS_access => at(SYS_newfstatat),
            SYS_unlink | SYS_rmdir => at(SYS_unlinkat),
            SYS_mkdir => at(SYS_mkdirat),
            SYS_rename => (SYS_renameat, [cwd, a, cwd, b, 0, 0]),
            SYS_fork => (SYS_clone, [0; 6]),
            SYS_vfork => (SYS_clone, [CLONE_VFORK as u64, 0, 0, 0, 0, 0]),
            SYS_pipe => (SYS_pipe2, args),
            SYS_epoll_wait => (SYS_epoll_pwait, args),
            SYS_epoll_create => (SYS_epoll_create1, [0; 6]),
            SYS_poll => (SYS_ppoll, args),
            SYS_select => (SYS_pselect6, args),
            _ => (number, args),
        }
    }

    impl Registers {
        pub fn set_args(&mut self, args: [u64; 6]) {
            let r = &mut self.0;
            [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9] = args;
        }

        pub fn set_result(&mut self, result: i64) {
            self.0.rax = result as u64;
        }

        pub fn stack(&self) -> u64 {
            self.0.rsp
        }

        /// The number, arguments and result of the call that a signal stop comes at the end of.
        pub fn ending_call(&self, _: Option<Entry>) -> Option<(i64, [u64; 6], i64)> {
            let r = &self.0;
            let args = [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9];
            (r.orig_rax as i64 >= 0).then_some((r.orig_rax as i64, args, r.rax as i64))
        }

        /// At a signal stop: the ending call is made again, unless a handler runs.
        pub fn restart(&mut self, _: i64, _: [u64; 6]) {
            const ERESTARTNOHAND: i64 = 514;
            self.set_result(-ERESTARTNOHAND);
        }

        /// The instruction pointer, the stack pointer, and the registers by their DWARF numbers.
        pub fn for_unwinding(&self) -> (u64, u64, Vec<u64>) {
            let r = &self.0;
            let low = [r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp];
            let high = [r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15];
            (r.rip, r.rsp, [low, high].concat())
        }

        /// Goes back to the instruction that made the last call, to make this one.
        pub fn rewind(&mut self, number: i64, args: [u64; 6]) {
            self.set_args(args);
            self.0.rax = number as u64;
            self.0.rip -= 2;
        }
    }

    impl Tracee {
        /// Sets the registers, and the call that the kernel runs or restarts.
        pub fn set_call(self, mut registers: Registers, number: i64) -> nix::Result<()> {
            registers.0.orig_rax = number as u64;
            self.set_registers(registers)
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod this {
    use super::Registers;
    use crate::sys::{Entry, Tracee};

    pub(crate) const AUDIT_ARCH: u32 = 0xC000_00B7;
    pub(crate) const FORGETS_CALLS: bool = true;
    /// No other ABI shares `AUDIT_ARCH`.
    pub(crate) const FIRST_FOREIGN_CALL: u32 = 1 << 31;
    // Not every release of libc has these three. They are from `asm-generic/unistd.h`.
    pub(crate) const SYS_SENDFILE: i64 = 71;
    pub(crate) const SYS_RENAMEAT: i64 = 38;
    pub(crate) const SYS_SYNC_FILE_RANGE: i64 = 84;
    pub(crate) const SYS_POLL: Option<i64> = None;
    pub(crate) const SYS_SELECT: Option<i64> = None;
    pub(crate) const SYS_ALARM: Option<i64> = None;
    pub(crate) const SYS_TIME: Option<i64> = None;
    const NT_ARM_SYSTEM_CALL: usize = 0x404;

    pub(crate) fn modern(number: i64, args: [u64; 6]) -> (i64, [u64; 6]) {
        (number, args)
    }

    impl Registers {
        pub fn set_args(&mut self, args: [u64; 6]) {
            self.0.regs[..6].copy_from_slice(&args);
        }

        /// The result replaces the first argument.
        pub fn set_result(&mut self, result: i64) {
            self.0.regs[0] = result as u64;
        }

        pub fn stack(&self) -> u64 {
            self.0.sp
        }

        /// By the time of a signal stop, the kernel has discarded the call and its first argument.
        /// The other registers show whether it is the latest call that a filter stopped.
        pub fn ending_call(&self, filtered: Option<Entry>) -> Option<(i64, [u64; 6], i64)> {
            let (r, call) = (&self.0, filtered?);
            let is_same = (r.pc, r.sp) == (call.instruction, call.stack)
                && r.regs[8] as i64 == call.number
                && r.regs[1..6] == call.args[1..];
            is_same.then_some((call.number, call.args, r.regs[0] as i64))
        }

        /// The kernel has decided on a restart before the stop, so a result cannot ask for one.
        pub fn restart(&mut self, number: i64, args: [u64; 6]) {
            self.rewind(number, args);
        }

        pub fn for_unwinding(&self) -> (u64, u64, Vec<u64>) {
            let r = &self.0;
            (r.pc, r.sp, [&r.regs[..], &[r.sp]].concat())
        }

        pub fn rewind(&mut self, number: i64, args: [u64; 6]) {
            self.set_args(args);
            self.0.regs[8] = number as u64;
            self.0.pc -= 4;
        }
    }

    impl Tracee {
        pub fn set_call(self, registers: Registers, number: i64) -> nix::Result<()> {
            self.set_registers(registers)?;
            self.set_register_set(NT_ARM_SYSTEM_CALL, &(number as i32))
        }
    }
}
