//! System points: stopping a tree's threads at their system calls, with seccomp and ptrace.
//!
//! It is not a public API, and any release may change it. Points can be parsed on every platform.
//! Tracing needs Linux 5.4 on x86-64 or aarch64.

mod call;
mod config;
mod deadline;
mod errno;
mod glob;
mod history;
mod operation;
mod point;

#[cfg_attr(
    all(
        target_os = "linux",
        target_pointer_width = "64",
        target_endian = "little",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ),
    path = "linux/mod.rs"
)]
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_pointer_width = "64",
        target_endian = "little",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "unsupported.rs"
)]
mod tracer;

pub use call::{Action, Actor, Call, CallId, Event, Key, StdStream, TEMP_PREFIX};
pub use config::Config;
pub use deadline::{Check, Deadline, Rechecked, next_skip};
pub use errno::Errno;
pub use history::{Birth, Handlers, History, Record, Stack, Target};
pub use operation::Operation;
pub use point::{ParseError, SystemPoint};
pub use tracer::{Tracer, check};

/// What the tracer knows about a blocked thread that `/proc` does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "only Linux has a tracer")]
pub(crate) enum Traced {
    /// The director holds it.
    Held,
    /// Its process was stopped by a signal.
    GroupStop,
    /// It waits in `vfork` for a child that has not called exec.
    Vfork,
    /// It is in a probe that stands in for the call with this number and these arguments.
    Call(i64, [u64; 6]),
    /// It sleeps on the virtual clock.
    Sleep,
    /// Its call has a timeout on the virtual clock, and none in the kernel.
    Timeout,
}
