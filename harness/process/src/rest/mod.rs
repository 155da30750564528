//! Detecting rest. `docs/rest.md` explains why the method is sound.

mod descriptors;
mod fd_copy;
mod kernel;
mod net;
mod recheck;
mod snapshot;
mod terminal;
mod thread_files;
mod wait;
mod watch;

use std::fmt;
use std::sync::OnceLock;

pub use fd_copy::{can_copy_descriptors, lend_descriptors};
pub use kernel::kernel_limits;
pub use net::{SocketPeer, tcp_has_unread};
pub use wait::{Kind, Timer, Wait};
pub use watch::Watch;

use crate::process::Process;
use crate::text::printable;
use snapshot::Snapshot;

/// What one look at a tree saw.
#[derive(Debug)]
pub enum Look {
    /// Something can still run, or ran during the look.
    Busy(Busy),
    /// At one instant during the look, every thread was blocked and no wake-up was pending.
    Rest(Rest),
}

/// Why a tree is not at rest. Its `Display` is a sentence for a report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Busy {
    /// The process, or 0 if the cause is not a process, as with unread output.
    pub pid: u32,
    /// The thread, or 0.
    pub tid: u32,
    /// The thread's name, if it has been read.
    pub thread: String,
    /// The reason, such as "is running".
    pub why: &'static str,
}

impl Busy {
    /// The reason when a thread is asleep, but the kernel does not say where.
    #[doc(hidden)]
    pub const FORBIDDEN: &str = "cannot be inspected (it is set-uid, belongs to another user, or is not dumpable), so misfire cannot tell whether it is at rest";
}

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.pid, printable(&self.thread).as_str(), self.why) {
            (0, _, why) => f.write_str(why),
            (pid, "", why) => write!(f, "process {pid} {why}"),
            (pid, thread, why) => write!(f, "thread '{thread}' of process {pid} {why}"),
        }
    }
}

/// A tree at rest.
#[derive(Debug)]
pub struct Rest {
    snapshot: Box<Snapshot>,
    processes: Vec<Process>,
    waits: OnceLock<Vec<Wait>>,
}

impl Rest {
    /// The watched processes, parents first. It includes zombies, but not ignored processes.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// What each live thread waits on.
    ///
    /// The first call reads the waits, so make it before you wake or end the tree. A thread that
    /// has already woken counts as [`Kind::Timer`], because an expired timer may have woken it.
    pub fn waits(&self) -> &[Wait] {
        self.waits.get_or_init(|| wait::classify(&self.snapshot))
    }

    /// Whether some thread's wait is of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.waits().iter().any(|wait| wait.kind == kind)
    }

    /// Whether there are threads, and all are [`Kind::Stuck`].
    ///
    /// `MISFIRE_DEADLOCK=off` does not change the answer.
    pub fn is_deadlock(&self) -> bool {
        !self.waits().is_empty() && self.waits().iter().all(|wait| wait.kind == Kind::Stuck)
    }
}
