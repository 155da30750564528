//! System points: stopping a tree's threads at their system calls, with seccomp and ptrace.
//!
//! It is not a public API, and any release may change it. Points can be parsed on every platform.
//! Tracing needs Linux 5.3 on x86-64 or aarch64.

mod call;
mod config;
mod errno;
mod glob;
mod operation;
mod point;
mod unsupported;

pub use call::{Action, Actor, Call, CallId, Event, Key, StdStream};
pub use config::Config;
pub use errno::Errno;
pub use operation::Operation;
pub use point::{ParseError, SystemPoint};
pub use unsupported::{Tracer, check};
