//! Bytes on their way across a pseudo-terminal.
//!
//! A write to either side only queues work for a kernel thread, which wakes the reader later, while
//! every thread of the tree may sleep. That work can be waited for.

use super::descriptors::Descriptor;
use crate::sys;

/// The order is that of delivery: what reaches the program's side may be echoed to the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Program,
    Master,
}

impl Side {
    /// The side of a terminal that has this path, if it is one.
    pub fn of(path: &str) -> Option<Self> {
        match path {
            "/dev/ptmx" | "/dev/pts/ptmx" => Some(Self::Master),
            "/dev/tty" | "/dev/console" => Some(Self::Program),
            _ => (path.starts_with("/dev/tty") || path.starts_with("/dev/pts/"))
                .then_some(Self::Program),
        }
    }
}

/// Returns once all that was written to these terminals has woken its reader.
pub(super) fn await_delivery(mut terminals: Vec<(Side, Descriptor)>) {
    terminals.sort_by_key(|&(side, _)| side);
    // With no master in the tree, whatever comes is from an outside peer.
    if terminals
        .last()
        .is_none_or(|&(side, _)| side != Side::Master)
    {
        return;
    }
    for (side, descriptor) in terminals {
        // Opening a master's link would make a new terminal, and `/dev/tty` would be our own.
        let may_reopen = side == Side::Program
            && std::fs::read_link(descriptor.link()).is_ok_and(|path| path.starts_with("/dev/pts"));
        let link = may_reopen.then(|| descriptor.link());
        sys::await_terminal_input(descriptor.owner.0, descriptor.fd, link.as_deref());
    }
}
