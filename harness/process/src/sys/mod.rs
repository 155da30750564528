//! System calls that the standard library lacks. Only this module and `warden` have `unsafe` code.
//!
//! Calls go through nix where its `fs` and `signal` features have them. Each further feature would
//! slow down every user's build, so the others use libc.

mod call;
mod fd;
mod limit;
mod poll;
mod search;
mod signal;
mod socket;
pub(crate) mod terminal;
#[allow(dead_code, reason = "only Linux has a tracer")]
pub(crate) mod times;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod os;

#[cfg(target_os = "linux")]
mod inspect;

#[cfg(all(
    target_os = "linux",
    target_pointer_width = "64",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod trace;
#[cfg(all(
    target_os = "linux",
    target_pointer_width = "64",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) use trace::*;

use nix::errno::Errno;

pub(crate) use call::{Call, Timeout, decode};
#[cfg(target_os = "linux")]
pub use inspect::*;
pub(crate) use socket::UnixSocketInfo;
pub use {fd::*, limit::*, os::*, poll::*, search::find, signal::*};

/// Repeats a call that a signal interrupted.
fn retry<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

/// The time on a clock such as `CLOCK_MONOTONIC`.
pub(crate) fn clock_time(clock: i32) -> Option<std::time::Duration> {
    // SAFETY: all zeros is a valid `timespec`, and clock_gettime writes one.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        (libc::clock_gettime(clock as _, &mut time) == 0).then_some(time)
    }?;
    Some(std::time::Duration::new(
        time.tv_sec.try_into().ok()?,
        time.tv_nsec as u32,
    ))
}

/// On Linux, the exact CPU time of all the threads of a process.
pub(crate) fn cpu_time_of(pid: u32) -> Option<std::time::Duration> {
    // This is the id that `clock_getcpuclockid` computes.
    clock_time(!pid.cast_signed() << 3 | 2)
}

/// Waits for a child, and returns its pid, status and resource usage. The pid is 0 if `WNOHANG`
/// found none.
pub(crate) fn wait4(pid: i32, flags: i32) -> nix::Result<(i32, i32, libc::rusage)> {
    // SAFETY: all zeros is a valid `rusage`, and wait4 writes one `rusage` and one int.
    retry(|| unsafe {
        let (mut status, mut usage) = std::mem::zeroed();
        let pid = Errno::result(libc::wait4(pid, &mut status, flags, &mut usage))?;
        Ok((pid, status, usage))
    })
}
