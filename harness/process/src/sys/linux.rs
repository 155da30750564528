//! Calls that differ between systems, for Linux. `other.rs` has the same names.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, close, gettid};

pub(crate) use nix::sys::prctl::{set_child_subreaper, set_name};

use super::{PollFd, fd};

/// Also reap children whose exit signal is not SIGCHLD.
pub(crate) const WAIT_FOR_ALL: i32 = libc::__WALL;
/// The unit of `ru_maxrss`, in bytes.
pub(crate) const MAX_RSS_UNIT: u64 = 1024;

pub(crate) fn thread_id() -> u32 {
    gettid().as_raw().cast_unsigned()
}

pub(super) fn raw_poll(fds: &mut [PollFd], timeout: Option<Duration>) -> nix::Result<i32> {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: timeout.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let (start, count) = (fds.as_mut_ptr().cast(), fds.len() as _);
    // SAFETY: a `PollFd` is a `pollfd`, there are `count` of them, and the timeout is null or valid.
    Errno::result(unsafe { libc::ppoll(start, count, timeout, ptr::null()) })
}

/// Lets `pid` and its descendants read this process's system calls. Yama allows only ancestors.
pub fn allow_inspection_by(pid: u32) {
    // SAFETY: it takes no pointers. Without Yama it fails, and is not needed.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(pid)) };
}

pub(crate) fn die_with_parent() {
    let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
}

/// Adds a filter to the calling thread and all that it starts. It does not allocate.
pub(crate) fn install_filter(program: &[[u8; 8]]) -> nix::Result<()> {
    nix::sys::prctl::set_no_new_privs()?;
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut().cast(),
    };
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads `program` and its instructions, which have 8 bytes each.
    let result = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    };
    Errno::result(result).map(drop)
}

/// Takes ownership of the result of a call that creates a descriptor.
///
/// # Safety
/// `fd` is -1, or is open and has no other owner.
pub(super) unsafe fn new_fd(fd: RawFd) -> nix::Result<OwnedFd> {
    // SAFETY: the caller guarantees it.
    Errno::result(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// `None` if there is no such process, or the system has no pidfds.
pub fn pidfd(pid: u32) -> Option<OwnedFd> {
    // SAFETY: it takes no pointers, and the descriptor is new.
    unsafe { new_fd(libc::syscall(libc::SYS_pidfd_open, pid, 0) as RawFd).ok() }
}

/// Closes `first` and every descriptor above it.
///
/// # Safety
/// No owner of one of these descriptors may use it again.
pub(crate) unsafe fn close_from(first: RawFd) {
    // SAFETY: the caller guarantees it.
    if unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) } == 0 {
        return;
    }
    let Ok(list) = fd::open_at(AT_FDCWD, c"/proc/self/fd", OFlag::O_DIRECTORY) else {
        return (first..1 << 16).for_each(|fd| _ = close(fd));
    };
    for_each_entry(list.as_fd(), &mut |name| {
        let fd = name.to_str().ok().and_then(|name| name.parse().ok());
        fd.filter(|&fd: &RawFd| fd >= first && fd != list.as_raw_fd())
            .map(close);
    });
}

/// Runs `child`, which should exec, in a new process that exits with 127 if `child` returns.
///
/// The new process shares our memory until the exec, which is faster than copying it.
///
/// # Safety
/// The caller has one thread, no signal handlers, and all signals blocked. `child` makes only
/// async-signal-safe calls, does not panic, and needs less than 32 KiB of stack.
pub(crate) unsafe fn fork_to_exec(mut child: &mut dyn FnMut()) -> nix::Result<Pid> {
    #[repr(align(16))]
    struct Stack(#[expect(dead_code)] [u8; 32 * 1024]);

    extern "C" fn enter(child: *mut c_void) -> i32 {
        // SAFETY: it points at `child` in the parent's frame, which is suspended until we are done.
        unsafe { (*child.cast::<&mut dyn FnMut()>())() };
        127
    }

    let mut stack = MaybeUninit::<Stack>::uninit();
    let top = stack.as_mut_ptr().wrapping_add(1).cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends our only thread, so only the child uses our memory and `stack`.
    let pid = unsafe { libc::clone(enter, top, flags, (&raw mut child).cast()) };
    Errno::result(pid).map(Pid::from_raw)
}

/// Visits the names in a folder that was just opened. It does not allocate, as `readdir` would.
pub(crate) fn for_each_entry(dir: BorrowedFd<'_>, visit: &mut dyn FnMut(&CStr)) {
    // Offsets in a `linux_dirent64`.
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    #[repr(align(8))]
    struct Records([u8; 2048]);

    let mut buffer = Records([0; 2048]);
    loop {
        let (start, length) = (buffer.0.as_mut_ptr(), buffer.0.len());
        // SAFETY: the pointer and the length come from one array.
        let count = unsafe { libc::syscall(libc::SYS_getdents64, dir.as_raw_fd(), start, length) };
        let count = usize::try_from(count).ok().filter(|&count| count > 0);
        let Some(mut records) = count.and_then(|count| buffer.0.get(..count)) else {
            return;
        };
        while let Some(&[low, high]) = records.get(LENGTH_AT..LENGTH_AT + 2) {
            let length = u16::from_ne_bytes([low, high]).into();
            let Some((record, rest)) = records.split_at_checked(length) else {
                return;
            };
            let Some(Ok(name)) = record.get(NAME_AT..).map(CStr::from_bytes_until_nul) else {
                return;
            };
            visit(name);
            records = rest;
        }
    }
}

/// Returns once every process that was already seen as a zombie has woken its parent.
///
/// The kernel marks the zombie and wakes the parent under one lock, and any wait takes that lock.
pub(crate) fn wait_for_exit_notices() {
    // With WNOWAIT it reaps nothing.
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    let _ = waitid(Id::All, flags);
}
