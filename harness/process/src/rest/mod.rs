//! Reading rest from the kernel. `docs/rest.md` has the argument for why it is sound.

mod descriptors;
mod files;
mod kernel;
mod net;
mod snapshot;
mod terminal;
mod wait;
mod watch;

use std::fmt;
use std::sync::OnceLock;

pub use kernel::kernel_limits;
pub use net::SocketPeer;
pub use wait::{Kind, Wait};
pub use watch::Watch;

use crate::Process;
use crate::text::printable;
use snapshot::Snapshot;

/// What one look at a tree saw.
#[derive(Debug)]
pub enum Look {
    /// Something can still run, or moved during the look.
    Busy(Busy),
    /// At one instant during the look, every thread was blocked and no wake-up was on its way.
    Rest(Rest),
}

/// Who kept a tree from rest. Its `Display` is a sentence for a report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Busy {
    /// The process, or 0 if the cause is in none, such as unread output.
    pub pid: u32,
    /// The thread, or 0.
    pub tid: u32,
    /// The thread's name, if it has been read.
    pub thread: String,
    /// Words such as "is running".
    pub why: &'static str,
}

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.pid, self.thread.as_str()) {
            (0, _) => f.write_str(self.why),
            (pid, "") => write!(f, "process {pid} {}", self.why),
            (pid, thread) => write!(
                f,
                "thread '{}' of process {pid} {}",
                printable(thread),
                self.why
            ),
        }
    }
}

/// A tree at rest.
#[derive(Debug)]
pub struct Rest {
    snapshot: Snapshot,
    processes: Vec<Process>,
    waits: OnceLock<Vec<Wait>>,
}

impl Rest {
    /// The watched processes, parents first. Zombies are among them; ignored processes are not.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// What each live thread waits on.
    ///
    /// This is read at the first call, so make that before waking or ending the tree. A thread
    /// that has moved by then counts as [`Kind::Timer`], since a timer that is now spent may have
    /// woken it.
    pub fn waits(&self) -> &[Wait] {
        self.waits.get_or_init(|| wait::examine(&self.snapshot))
    }

    /// Whether some thread's wait is of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.waits().iter().any(|wait| wait.kind == kind)
    }

    /// Whether there are threads, and all are [`Kind::Stuck`].
    ///
    /// The caller decides whether to say so: see [`deadlocks_are_reported`](crate::deadlocks_are_reported).
    pub fn is_deadlock(&self) -> bool {
        !self.waits().is_empty() && self.waits().iter().all(|wait| wait.kind == Kind::Stuck)
    }
}
