//! ptrace and seccomp. Only the thread that seized a tracee may make ptrace requests about it.

pub(crate) mod arch;
mod clock_page;
mod sleeper;

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::{mem, ptr};

use nix::errno::Errno;

use super::retry;
use arch::Registers;
pub(crate) use clock_page::{ClockCode, ClockPage};
pub(crate) use sleeper::Sleeper;

// The C libraries disagree on the type of a request, and lack some.
const POKETEXT: i64 = 4;
const CONT: i64 = 7;
const SYSCALL: i64 = 24;
const GETEVENTMSG: i64 = 0x4201;
const GETREGSET: i64 = 0x4204;
const SETREGSET: i64 = 0x4205;
const SEIZE: i64 = 0x4206;
const INTERRUPT: i64 = 0x4207;
const LISTEN: i64 = 0x4208;
const PEEKSIGINFO: i64 = 0x4209;
const GETSIGMASK: i64 = 0x420A;
const SETSIGMASK: i64 = 0x420B;
const GET_SYSCALL_INFO: i64 = 0x420E;
const NT_PRSTATUS: usize = 1;

/// Only the calling thread's children and tracees, so that the process's other children are left alone.
const OWN: i32 = libc::__WALL | libc::__WNOTHREAD;

/// A system call as the program made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Entry {
    pub instruction: u64,
    pub stack: u64,
    pub number: i64,
    pub args: [u64; 6],
}

/// Where in a call a thread has stopped.
pub(crate) enum CallStop {
    /// Before the filters run.
    Entry(Entry),
    /// A filter asked for the stop, with this tag.
    Filter(Entry, u32),
    Exit(i64),
    /// The call is of another ABI.
    Foreign,
}

/// A traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tracee(pub u32);

impl Tracee {
    /// # Safety
    /// If the request takes `data` as a pointer, it is valid for what the request reads or writes.
    unsafe fn request(self, request: i64, address: usize, data: usize) -> nix::Result<()> {
        // SAFETY: the caller guarantees it.
        let result =
            unsafe { libc::syscall(libc::SYS_ptrace, request, i64::from(self.0), address, data) };
        Errno::result(result).map(drop)
    }

    fn plain_request(self, request: i64, data: i32) -> nix::Result<()> {
        // SAFETY: it is used only for requests that take a number.
        unsafe { self.request(request, 0, data as usize) }
    }

    /// Traces it and all that it starts. They are killed if the calling thread ends.
    pub fn seize(self) -> nix::Result<()> {
        let options = libc::PTRACE_O_EXITKILL
            | libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC;
        self.plain_request(SEIZE, options)
    }

    /// With `to_call`, it stops again at the next entry to or exit from a call.
    pub fn resume(self, to_call: bool, signal: i32) -> nix::Result<()> {
        self.plain_request(if to_call { SYSCALL } else { CONT }, signal)
    }

    /// Leaves it in its group stop until SIGCONT.
    pub fn listen(self) -> nix::Result<()> {
        self.plain_request(LISTEN, 0)
    }

    /// Makes it stop soon. A call that it is blocked in is interrupted.
    pub fn interrupt(self) {
        // It fails only for a thread that has ended.
        let _ = self.plain_request(INTERRUPT, 0);
    }

    /// The new thread of a fork event, or the former id of the thread of an exec event.
    pub fn event_thread(self) -> nix::Result<u32> {
        let mut message = 0_u64;
        // SAFETY: it writes one long.
        unsafe { self.request(GETEVENTMSG, 0, &raw mut message as usize) }?;
        Ok(message as u32)
    }

    pub fn call_stop(self) -> nix::Result<CallStop> {
        /// A `ptrace_syscall_info`. At an exit, the result is in place of the number.
        #[derive(Default)]
        #[repr(C)]
        struct Info {
            kind: u8,
            arch: u32,
            entry: Entry,
            tag: u32,
        }
        let mut info = Info::default();
        // SAFETY: it writes at most the given size, and any bytes are a valid `Info`.
        unsafe { self.request(GET_SYSCALL_INFO, size_of::<Info>(), &raw mut info as usize) }?;
        match info.kind {
            _ if info.arch != arch::AUDIT_ARCH => Ok(CallStop::Foreign),
            1 => Ok(CallStop::Entry(info.entry)),
            2 => Ok(CallStop::Exit(info.entry.number)),
            3 => Ok(CallStop::Filter(info.entry, info.tag)),
            // Another thread's exec has replaced it.
            _ => Err(Errno::ESRCH),
        }
    }

    pub fn registers(self) -> nix::Result<Registers> {
        // SAFETY: all zeros are valid registers, and the kernel writes at most `iov_len` bytes.
        unsafe {
            let mut registers: libc::user_regs_struct = mem::zeroed();
            let mut vector = libc::iovec {
                iov_base: (&raw mut registers).cast(),
                iov_len: size_of_val(&registers),
            };
            self.request(GETREGSET, NT_PRSTATUS, &raw mut vector as usize)?;
            Ok(Registers(registers))
        }
    }

    pub fn set_registers(self, registers: Registers) -> nix::Result<()> {
        self.set_register_set(NT_PRSTATUS, &registers.0)
    }

    fn set_register_set<T>(self, set: usize, value: &T) -> nix::Result<()> {
        let mut vector = libc::iovec {
            iov_base: ptr::from_ref(value).cast_mut().cast(),
            iov_len: size_of::<T>(),
        };
        // SAFETY: the kernel reads `value`, and writes only to `vector`.
        unsafe { self.request(SETREGSET, set, &raw mut vector as usize) }
    }

    /// The blocked signals, signal 1 in bit 0.
    pub fn signal_mask(self) -> nix::Result<u64> {
        let mut mask = 0_u64;
        // SAFETY: it writes 8 bytes.
        unsafe { self.request(GETSIGMASK, 8, &raw mut mask as usize) }?;
        Ok(mask)
    }

    pub fn set_signal_mask(self, mask: u64) -> nix::Result<()> {
        // SAFETY: it reads 8 bytes.
        unsafe { self.request(SETSIGMASK, 8, &raw const mask as usize) }
    }

    /// Whether a signal is queued for this stopped thread or its process, or that cannot be told.
    pub fn has_pending_signal(self) -> bool {
        [0_u64, 1].into_iter().any(|is_shared| {
            // A `ptrace_peeksiginfo_args` that asks for the first signal.
            let (args, mut info) = ([0, is_shared | 1 << 32], [0_u64; 16]);
            let tid = i64::from(self.0);
            // SAFETY: it reads 16 bytes, and writes one `siginfo_t` of 128.
            unsafe { libc::syscall(libc::SYS_ptrace, PEEKSIGINFO, tid, &args, &mut info) != 0 }
        })
    }

    /// Signals this thread of `pid`. Any number works, unlike with nix's `Signal`.
    pub fn signal_thread(self, pid: u32, signal: i32) {
        // SAFETY: it takes no pointers. A tracee's id is not reused until its tracer has reaped it.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, self.0, signal) };
    }

    /// Signals its whole process.
    pub fn signal_process(self, signal: i32) {
        // SAFETY: as for `signal_thread`.
        unsafe { libc::kill(self.0.cast_signed(), signal) };
    }

    /// Sends the signal of a POSIX timer to this process, or to one of its threads.
    pub fn signal_from_timer(self, thread: Option<u32>, signal: i32, timer: [i32; 2], value: u64) {
        /// A `siginfo_t` whose code is `SI_TIMER`.
        #[repr(C)]
        struct Info {
            /// The signal, an error, the code and padding.
            head: [i32; 4],
            /// The timer's id, and its overrun count.
            timer: [i32; 2],
            value: u64,
            rest: [u64; 12],
        }
        let (head, rest) = ([signal, 0, libc::SI_TIMER, 0], [0; 12]);
        let info = Info {
            head,
            timer,
            value,
            rest,
        };
        // SAFETY: each call reads 128 bytes, and the ids are as for `signal_thread`.
        unsafe {
            match thread {
                Some(tid) => libc::syscall(libc::SYS_rt_tgsigqueueinfo, self.0, tid, signal, &info),
                None => libc::syscall(libc::SYS_rt_sigqueueinfo, self.0, signal, &info),
            }
        };
    }

    /// Writes whole words to memory that the program itself may not write.
    pub fn write_code(self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        for (at, part) in (address as usize..).step_by(8).zip(bytes.chunks(8)) {
            let mut word = [0; 8];
            word[..part.len()].copy_from_slice(part);
            // SAFETY: it takes the word itself, and no pointer into this process.
            unsafe { self.request(POKETEXT, at, usize::from_ne_bytes(word)) }?;
        }
        Ok(())
    }

    /// Reads its memory. `None` if the address is bad, which the kernel will tell the program too.
    pub fn read(self, address: u64, length: usize) -> nix::Result<Option<Vec<u8>>> {
        let mut bytes = vec![0; length];
        // SAFETY: the pointer and the length come from one vector.
        let is_whole = unsafe {
            self.copy(
                libc::SYS_process_vm_readv,
                address,
                bytes.as_mut_ptr(),
                length,
            )
        }?;
        Ok(is_whole.then_some(bytes))
    }

    /// Writes its memory, and returns whether the address was good.
    pub fn write(self, address: u64, bytes: &[u8]) -> nix::Result<bool> {
        let start = bytes.as_ptr().cast_mut();
        // SAFETY: the pointer and the length come from one slice, which this call only reads.
        unsafe { self.copy(libc::SYS_process_vm_writev, address, start, bytes.len()) }
    }

    /// # Safety
    /// `ours` is valid for what `call` does with `length` bytes.
    unsafe fn copy(
        self,
        call: i64,
        theirs: u64,
        ours: *mut u8,
        length: usize,
    ) -> nix::Result<bool> {
        let [ours, theirs] = [ours.cast(), theirs as *mut c_void].map(|iov_base| libc::iovec {
            iov_base,
            iov_len: length,
        });
        // SAFETY: the caller guarantees it, and `theirs` is an address in another process.
        let count =
            unsafe { libc::syscall(call, self.0, &ours, 1_usize, &theirs, 1_usize, 0_usize) };
        match Errno::result(count) {
            Err(Errno::EFAULT) => Ok(false),
            count => Ok(count? as usize == length),
        }
    }

    /// Whether it has stopped or ended, and its tracer has not collected that. Any thread may ask.
    pub fn has_uncollected_change(self) -> bool {
        peek(libc::P_PID, self.0, libc::__WALL | libc::WNOHANG).is_ok_and(|pid| pid != 0)
    }
}

fn peek(kind: libc::idtype_t, id: u32, flags: i32) -> nix::Result<i32> {
    // SAFETY: all zeros is a valid `siginfo_t`, and waitid writes one.
    retry(|| unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        Errno::result(libc::waitid(
            kind,
            id,
            &mut info,
            flags | libc::WEXITED | libc::WNOWAIT,
        ))?;
        Ok(info.si_pid())
    })
}

/// Blocks until a tracee of this thread has stopped or ended, and leaves that to be collected.
pub(crate) fn wait_for_change() -> nix::Result<()> {
    peek(libc::P_ALL, 0, OWN).map(drop)
}

/// Whether [`wait_for_change`] would return at once.
pub(crate) fn has_uncollected_change() -> bool {
    peek(libc::P_ALL, 0, OWN | libc::WNOHANG) != Ok(0)
}

/// Collects the wait status of a tracee of this thread, if one has stopped or ended.
pub(crate) fn collect_change() -> Option<(u32, i32)> {
    let mut status = 0;
    // SAFETY: it writes one int.
    let tid = unsafe { libc::waitpid(-1, &mut status, OWN | libc::WNOHANG) };
    (tid > 0).then_some((tid.cast_unsigned(), status))
}

/// Whether a seccomp filter may stop a call for a tracer.
pub(crate) fn check_seccomp() -> nix::Result<()> {
    let action = libc::SECCOMP_RET_TRACE;
    // SAFETY: it reads one `u32`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_GET_ACTION_AVAIL,
            0,
            &action,
        )
    };
    Errno::result(result).map(drop)
}

/// Whether a read of this terminal can return with no input, as with `VMIN` set to 0.
pub(crate) fn reads_without_input(terminal: &File) -> bool {
    // SAFETY: all zeros is a valid `termios`, and tcgetattr writes one.
    unsafe {
        let mut modes: libc::termios = mem::zeroed();
        libc::tcgetattr(terminal.as_raw_fd(), &mut modes) == 0
            && modes.c_lflag & libc::ICANON == 0
            && modes.c_cc[libc::VMIN] == 0
    }
}
