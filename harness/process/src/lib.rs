//! Run a process tree, capture its output, detect when it is at rest, and end it.
//!
//! | To | Use |
//! |---|---|
//! | run a program to its end, within limits | [`run`] |
//! | drive a program step by step | [`Tree`] |
//! | learn whether every thread of a tree is blocked, and on what | [`Watch`] |
//!
//! A *tree* is a program, called the *root*, and all its descendants. Its parent is a *warden*: a
//! small process that adopts all orphans, and ends the whole tree when asked to or when its own
//! parent dies. A tree is *at rest* when every thread is blocked and no wake-up is pending.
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
//!
//! # Stability
//!
//! Every item in this documentation is stable. Items that are hidden from it are there for
//! misfire's other crates: do not use them in new code. Messages and descriptions, such as
//! [`Wait::what`], are for people to read, and their wording may change.

#[cfg(not(unix))]
compile_error!("misfire runs on Unix: list it under [target.'cfg(unix)'.dev-dependencies]");

mod backend;
mod backoff;
mod cached_file;
mod cancel;
mod end;
#[doc(hidden)]
pub mod intercept;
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
mod warden;
mod without;

pub use backend::Backend;
pub use cancel::Cancel;
pub use end::{Crash, End};
pub use launch::{Launch, Stdin};
pub use process::{Process, State};
pub use rest::{Busy, Kind, Look, Rest, Timer, Wait, Watch};
pub use run::{Hang, Limits, Outcome, run};
pub use tail::Tail;
pub use tree::{Event, Stream, Tree};

// Version 0.1.0 documented these, so they must keep working.
#[doc(hidden)]
pub use {
    backend::deadlocks_are_reported,
    backoff::Backoff,
    end::{Status, classify, signal_name},
};
