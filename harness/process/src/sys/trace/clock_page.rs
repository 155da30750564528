//! The memory that holds the virtual time, and the code with which a traced program reads it.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{self, NonNull};

use nix::errno::Errno;

use crate::sys::times::{PAGE_NAME, Times};

/// A page that every process of the tree maps.
pub(crate) struct ClockPage {
    file: File,
    times: NonNull<Times>,
}

// SAFETY: the mapping belongs to no thread, and holds only atomics.
unsafe impl Send for ClockPage {}

impl ClockPage {
    pub const SIZE: usize = size_of::<Times>();

    pub fn new() -> io::Result<Self> {
        let (name, flags) = (PAGE_NAME, libc::MFD_CLOEXEC);
        // SAFETY: the name ends in a zero, and nothing else owns the new descriptor.
        let file = unsafe {
            let fd = libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags);
            File::from_raw_fd(Errno::result(fd)? as i32)
        };
        file.set_len(Self::SIZE as u64)?;
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let at =
            unsafe { libc::mmap(ptr::null_mut(), Self::SIZE, access, libc::MAP_SHARED, fd, 0) };
        let times = NonNull::new(at.cast()).filter(|_| at != libc::MAP_FAILED);
        let times = times.ok_or_else(io::Error::last_os_error)?;
        Ok(Self { file, times })
    }

    pub fn times(&self) -> &Times {
        // SAFETY: it is mapped until the drop, and any bytes are valid atomics.
        unsafe { self.times.as_ref() }
    }

    /// The path by which another process of this user opens it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }
}

impl Drop for ClockPage {
    fn drop(&mut self) {
        // SAFETY: it is our mapping, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.times.as_ptr().cast(), Self::SIZE) };
    }
}

/// Position-independent replacements for the vDSO's functions.
///
/// The code starts with the address of the page. While that is 0, each function makes its system call.
pub(crate) struct ClockCode {
    pub bytes: &'static [u8],
    /// Each function's name and offset.
    pub functions: [(&'static str, usize); 3],
}

impl ClockCode {
    #[cfg(target_arch = "x86_64")]
    pub fn get() -> Option<Self> {
        let (start, gettime, timeofday, time, end): (*const u8, usize, usize, usize, usize);
        // SAFETY: it only takes the addresses of bytes that it puts among the constants.
        let bytes = unsafe {
            std::arch::asm!(
                "lea {start}, [rip + 20f]",
                "lea {gettime}, [rip + 30f]",
                "lea {timeofday}, [rip + 40f]",
                "lea {time}, [rip + 50f]",
                "lea {end}, [rip + 60f]",
                ".pushsection .rodata.misfire_clock, \"a\"",
                "20: .quad 0",
                // Reads the clock whose id is in ecx. It gives the seconds in rax and the
                // nanoseconds in rdx, or sets the zero flag if the page does not have that clock.
                "22: mov r8, [rip + 20b]",
                "test r8, r8",
                "jz 23f",
                "test ecx, ecx",
                "jnz 24f",
                "rdtsc",
                "shl rdx, 32",
                "or rdx, rax",
                "mov rax, rdx",
                "sub rax, [r8 + {date_cycles}]",
                "cmp rax, 5 * {date_step}",
                "jb 24f",
                "mov [r8 + {date_cycles}], rdx",
                "lock add qword ptr [r8 + 8], {date_step}",
                "24: mov rcx, [r8 + 8 + 8 * rcx]",
                "test rcx, rcx",
                "jz 23f",
                "mov eax, {read_time}",
                "lock xadd [r8], rax",
                "add rcx, rax",
                // Dividing by 10^9, as a compiler does it.
                "mov rax, rcx",
                "shr rax, 9",
                "movabs rdx, 0x44B82FA09B5A53",
                "mul rdx",
                "shr rdx, 11",
                "mov rax, rdx",
                "imul r9, rax, 1000000000",
                "mov rdx, rcx",
                "sub rdx, r9",
                "test r8, r8",
                "23: ret",
                // clock_gettime(edi, rsi)
                "30: endbr64",
                "mov ecx, edi",
                "cmp ecx, {clock_ids}",
                "jae 32f",
                "call 22b",
                "jz 32f",
                "mov [rsi], rax",
                "mov [rsi + 8], rdx",
                "xor eax, eax",
                "ret",
                "32: mov eax, {sys_gettime}",
                "syscall",
                "ret",
                // gettimeofday(rdi, rsi). Only the kernel knows the time zone.
                "40: endbr64",
                "test rsi, rsi",
                "jnz 42f",
                "test rdi, rdi",
                "jz 42f",
                "xor ecx, ecx",
                "call 22b",
                "jz 42f",
                "mov [rdi], rax",
                "imul rdx, rdx, 274877907",
                "shr rdx, 38",
                "mov [rdi + 8], rdx",
                "xor eax, eax",
                "ret",
                "42: mov eax, {sys_timeofday}",
                "syscall",
                "ret",
                // time(rdi)
                "50: endbr64",
                "xor ecx, ecx",
                "call 22b",
                "jz 53f",
                "test rdi, rdi",
                "jz 52f",
                "mov [rdi], rax",
                "52: ret",
                "53: mov eax, {sys_time}",
                "syscall",
                "ret",
                "60:",
                ".popsection",
                start = out(reg) start,
                gettime = out(reg) gettime,
                timeofday = out(reg) timeofday,
                time = out(reg) time,
                end = out(reg) end,
                read_time = const crate::sys::times::READ_TIME,
                date_step = const crate::sys::times::DATE_STEP,
                date_cycles = const std::mem::offset_of!(Times, date_cycles),
                clock_ids = const crate::sys::times::CLOCK_IDS,
                sys_gettime = const libc::SYS_clock_gettime,
                sys_timeofday = const libc::SYS_gettimeofday,
                sys_time = const libc::SYS_time,
                options(nomem, nostack, preserves_flags),
            );
            std::slice::from_raw_parts(start, end - start.addr())
        };
        let functions = [
            ("clock_gettime", gettime),
            ("gettimeofday", timeofday),
            ("time", time),
        ];
        let functions = functions.map(|(name, at)| (name, at - start.addr()));
        Some(Self { bytes, functions })
    }

    /// Programs on other processors read the clock with system calls.
    #[cfg(not(target_arch = "x86_64"))]
    pub fn get() -> Option<Self> {
        None
    }
}
