//! Own a process tree: spawn it, tail it, see it rest and end it.
//!
//! | To | Use |
//! |---|---|
//! | run a program to its end, within limits | [`run`] |
//! | drive a program step by step | [`Tree`] |
//! | learn whether every thread of a tree is blocked, and on what | [`Watch`] |
//!
//! Every tree hangs below a *warden*: a small process that adopts all orphans, and ends the whole
//! tree when asked to or when its parent dies.
//!
//! ```
//! use misfire_process::{End, Launch, Limits, run};
//!
//! let mut launch = Launch::new("sh");
//! launch.args(["-c", "echo bad token >&2; exit 3"]);
//! let outcome = run(&launch, &Limits::default())?;
//!
//! assert_eq!(outcome.end, End::Exit(3));
//! assert_eq!(outcome.stderr.text(), "bad token\n");
//! # Ok::<(), std::io::Error>(())
//! ```

#[cfg(not(unix))]
compile_error!("misfire runs on Unix: list it under [target.'cfg(unix)'.dev-dependencies]");

mod backend;
mod backoff;
mod cancel;
mod end;
#[doc(hidden)]
pub mod internal;
mod launch;
#[doc(hidden)]
pub mod link;
mod memory;
mod probe;
mod process;
mod procfs;
mod rest;
mod run;
mod sys;
mod tail;
mod text;
mod tree;

pub use backend::{Backend, deadlocks_are_reported};
pub use backoff::Backoff;
pub use cancel::Cancel;
pub use end::{Crash, End, Status, classify, signal_name};
pub use launch::{Launch, Stdin};
pub use process::{Process, State};
pub use rest::{Busy, Kind, Look, Rest, Wait, Watch};
pub use run::{Hang, Limits, Outcome, run};
pub use tail::Tail;
pub use tree::{Event, Stream, Tree};

// For misfire's other crates.
#[doc(hidden)]
pub use internal::{SocketPeer, find, kernel_limits, printable};
