//! Calls to the operating system.

mod epoll;
mod file_calls;
mod local_cell;
mod memory;
mod process_state;
mod random;
pub mod stacks;

use std::mem::MaybeUninit;
use std::time::Duration;

pub use self::epoll::hook_epoll;
pub use self::file_calls::{FileUse, hook_file_calls};
pub use self::local_cell::{LocalCell, Snapshot};
pub use self::memory::Image;
pub use self::process_state::{Environment, exit_before_creating_files};
pub use self::random::{RandomHooks, hook_getrandom};

/// Bounds on the CPU time that this process's other threads, ended ones included, have used.
pub fn time_of_other_threads() -> (Duration, Duration) {
    let read = |clock| {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the call writes one timespec.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let bounds = |_| {
        let before = read(libc::CLOCK_THREAD_CPUTIME_ID);
        let process = read(libc::CLOCK_PROCESS_CPUTIME_ID);
        (
            process.saturating_sub(read(libc::CLOCK_THREAD_CPUTIME_ID)),
            process.saturating_sub(before),
        )
    };
    // An interrupt widens one reading, but hardly all.
    (0..8)
        .map(bounds)
        .fold((Duration::ZERO, Duration::MAX), |a, b| {
            (a.0.max(b.0), a.1.min(b.1))
        })
}

/// Whether this process has reaped a child.
pub fn has_reaped_children() -> bool {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: `usage` is read only after a call that filled it.
    unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr()) != 0
            || usage.assume_init().ru_maxrss > 0
    }
}

/// Sets how late the kernel may end this thread's timed waits. Zero restores the default.
pub fn set_timer_slack(slack: Duration) {
    let nanos = libc::c_ulong::try_from(slack.as_nanos()).unwrap_or(libc::c_ulong::MAX);
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointers.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, nanos)
    };
    #[cfg(not(target_os = "linux"))]
    let _ = nanos;
}

/// Whether this process, with the rights that it has now, may not enter `dir`.
pub fn is_forbidden(dir: &std::path::Path) -> bool {
    let inside = dir.join(".").metadata();
    inside.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

/// Writes out what C code has buffered.
pub fn flush_c_streams() {
    // SAFETY: a null pointer means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}
