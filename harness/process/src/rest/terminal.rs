//! Bytes in flight through a pseudo-terminal.
//!
//! A write to either side only queues work for a kernel thread, which wakes the reader later.
//! Until then every thread of the tree may sleep, so a look waits for that work.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use super::descriptors::Descriptor;
use super::fd_copy::Lenders;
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
///
/// It fails if a lender does not reply in time.
pub(super) fn wait_for_delivery(
    mut terminals: Vec<(TerminalSide, Descriptor)>,
    lenders: &Lenders,
) -> io::Result<()> {
    terminals.sort_by_key(|&(side, _)| side);
    // With no master in the tree, all input is from an outside peer.
    if !matches!(terminals.last(), Some((TerminalSide::Master, _))) {
        return Ok(());
    }
    for (side, descriptor) in terminals {
        let wait = |terminal| {
            sys::wait_for_terminal_input(terminal);
            Some(())
        };
        if lenders.with_copy(descriptor, wait)?.is_none() && side == TerminalSide::Program {
            reopen(descriptor).and_then(|terminal| wait(terminal.as_raw_fd()));
        }
    }
    Ok(())
}

/// Only for the program's side: opening a master's link would create a new terminal.
fn reopen(descriptor: Descriptor) -> Option<File> {
    // `/dev/tty` would be our own terminal.
    let path = fs::read_link(descriptor.link()).ok();
    path.filter(|path| path.starts_with("/dev/pts"))?;
    let mut options = File::options();
    options
        .read(true)
        .custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
    options.open(descriptor.link()).ok()
}
