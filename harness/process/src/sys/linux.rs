//! Calls as Linux makes them. `other.rs` has the same names.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{OwnedFd, RawFd};
use std::ptr;
use std::time::Duration;

use super::{PollFd, fd};

/// Also reap children whose exit signal is not SIGCHLD.
pub(super) const WAIT_FOR_ALL: i32 = libc::__WALL;
pub(super) const MAX_RSS_UNIT: u64 = 1024;

pub(super) fn errno_location() -> *mut i32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::__errno_location() }
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub(super) fn poll(fds: &mut [PollFd], timeout: Option<Duration>) -> i32 {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: timeout.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: `PollFd` is a `pollfd`, the slice is live, and the timeout is null or live.
    unsafe {
        libc::ppoll(
            fds.as_mut_ptr().cast(),
            fds.len() as _,
            timeout,
            ptr::null(),
        )
    }
}

pub(super) fn set_name(name: &CStr) {
    // SAFETY: the name ends in a NUL.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

pub(super) fn become_subreaper() -> bool {
    // SAFETY: it takes numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) == 0 }
}

/// Lets `pid` and its descendants read this process's system calls. Yama allows only ancestors.
pub fn allow_inspection_by(pid: u32) {
    // SAFETY: it takes no pointers. Without Yama it fails, and is not needed.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(pid)) };
}

pub(super) fn die_with_parent() {
    // SAFETY: it takes numbers.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
}

pub(super) fn pidfd(pid: libc::pid_t) -> Option<OwnedFd> {
    // SAFETY: it takes numbers, and the descriptor is new.
    unsafe { fd::own(libc::syscall(libc::SYS_pidfd_open, pid, 0) as RawFd) }
}

/// Closes `first` and every descriptor above it.
///
/// # Safety
/// No owner of one of them may use it again.
pub(super) unsafe fn close_from(first: RawFd) {
    // SAFETY: the caller's promise.
    if unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) } == 0 {
        return;
    }
    let close = |fd| {
        // SAFETY: the caller's promise.
        unsafe { libc::close(fd) };
    };
    let Some(list) = fd::open_at(libc::AT_FDCWD, c"/proc/self/fd", libc::O_DIRECTORY) else {
        return (first..1 << 16).for_each(close);
    };
    let list_fd = std::os::fd::AsRawFd::as_raw_fd(&list);
    for_each_entry(list_fd, &mut |name| {
        let fd = name.to_str().ok().and_then(|name| name.parse().ok());
        fd.filter(|&fd| fd >= first && fd != list_fd).map(close);
    });
}

/// Runs `child`, which should exec, in a new process. The caller must have one thread, all signals
/// blocked and no handlers. Memory is borrowed until the exec, which saves a second copy of it.
pub(super) fn fork_to_exec(mut child: &mut dyn FnMut()) -> libc::pid_t {
    #[repr(align(16))]
    struct Stack(#[expect(dead_code)] [u8; 32 * 1024]);

    extern "C" fn enter(child: *mut c_void) -> i32 {
        // SAFETY: it points at `child` in the frame below, which is suspended until we are done.
        unsafe { (*child.cast::<&mut dyn FnMut()>())() };
        127
    }

    let mut stack = MaybeUninit::<Stack>::uninit();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends us, so the child alone uses our memory and its stack.
    unsafe {
        libc::clone(
            enter,
            stack.as_mut_ptr().add(1).cast(),
            flags,
            (&raw mut child).cast(),
        )
    }
}

/// Visits the names in a folder that was just opened, without allocating.
pub(super) fn for_each_entry(dir: RawFd, visit: &mut dyn FnMut(&CStr)) {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    #[repr(align(8))]
    struct Records([u8; 2048]);

    let mut buffer = Records([0; 2048]);
    loop {
        // SAFETY: the pointer and the length are of one live array.
        let count = unsafe {
            libc::syscall(
                libc::SYS_getdents64,
                dir,
                buffer.0.as_mut_ptr(),
                buffer.0.len(),
            )
        };
        let Some(mut records) = usize::try_from(count)
            .ok()
            .filter(|&count| count > 0)
            .and_then(|count| buffer.0.get(..count))
        else {
            return;
        };
        while let Some(&[low, high]) = records.get(LENGTH_AT..LENGTH_AT + 2) {
            let Some((record, rest)) =
                records.split_at_checked(u16::from_ne_bytes([low, high]).into())
            else {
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

/// Returns once every process already seen as a zombie has woken its parent.
///
/// The kernel marks the zombie and wakes the parent under one lock, and any wait takes that lock.
pub(crate) fn await_exit_notices() {
    // SAFETY: `siginfo_t` is plain data, and waitid writes one. With WNOWAIT it reaps nothing.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::waitid(
            libc::P_ALL,
            0,
            &mut info,
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        );
    }
}
