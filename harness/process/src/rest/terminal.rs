//! Bytes in flight through a pseudo-terminal.
//!
//! A write to either side only queues work for a kernel thread, which wakes the reader later.
//! Until then every thread of the tree may sleep, so a look waits for that work.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use super::descriptors::Descriptor;
use super::fd_copy::Lenders;
use crate::{procfs, sys};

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

/// The program's side of a terminal whose master the watcher reads, and never writes to.
#[derive(Clone, Copy, Debug)]
pub(super) struct OwnTerminal {
    fd: RawFd,
    /// Its file system, since each has its own numbers, and its device number.
    device: (u64, u64),
}

impl OwnTerminal {
    pub fn of(terminal: &File) -> io::Result<Self> {
        let (fd, file) = (terminal.as_raw_fd(), terminal.metadata()?);
        let device = (file.dev(), file.rdev());
        Ok(Self { fd, device })
    }

    /// Whether `descriptor`, which has this path, is this terminal.
    pub fn is(&self, descriptor: Descriptor, path: &str) -> bool {
        const TERMINAL_FIELD: usize = 4;
        let controlling = || {
            let stat = fs::read(format!("/proc/{}/stat", descriptor.owner.pid)).ok()?;
            procfs::stat_fields(&stat)?
                .nth(TERMINAL_FIELD)?
                .parse()
                .ok()
        };
        match path {
            "/dev/tty" => controlling() == Some(self.device.1),
            _ => {
                fs::metadata(descriptor.link()).is_ok_and(|it| (it.dev(), it.rdev()) == self.device)
            }
        }
    }

    pub fn read_has_timeout(&self) -> bool {
        sys::terminal::terminal_read_has_timeout(self.fd)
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
