//! Bytes in flight through a pseudo-terminal.
//!
//! A write to either side only queues work for a kernel thread, which wakes the reader later.
//! Until then every thread of the tree may sleep, so a look waits for that work.

use super::descriptors::Descriptor;
use crate::sys;

/// The order is the delivery order: bytes that reach the program's side may be echoed to the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TerminalSide {
    Program,
    Master,
}

impl TerminalSide {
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
pub(super) fn wait_for_delivery(mut terminals: Vec<(TerminalSide, Descriptor)>) {
    terminals.sort_by_key(|&(side, _)| side);
    // With no master in the tree, all input is from an outside peer.
    if !matches!(terminals.last(), Some((TerminalSide::Master, _))) {
        return;
    }
    for (side, descriptor) in terminals {
        // Opening a master's link would make a new terminal, and `/dev/tty` would be our own.
        let may_reopen = side == TerminalSide::Program
            && std::fs::read_link(descriptor.link()).is_ok_and(|path| path.starts_with("/dev/pts"));
        let link = may_reopen.then(|| descriptor.link());
        sys::wait_for_terminal_input(descriptor.owner.pid, descriptor.fd, link.as_deref());
    }
}
