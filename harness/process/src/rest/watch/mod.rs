//! A watch over one tree, and what its owner can tell it. `passes` does the looking.

mod passes;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use super::net::NetworkState;
use super::snapshot::{Scope, WatchedFd};
use super::terminal::OwnTerminal;
use super::thread_files::{ThreadFiles, ThreadId};
use crate::backend::Backend;
use crate::intercept::Tracer;
use crate::{probe, sys};

/// Looks at a process tree, to learn whether it is at rest.
///
/// The thread that looks may be part of the tree: it ignores itself.
#[derive(Debug)]
pub struct Watch {
    scope: Scope,
    files: ThreadFiles,
    network: NetworkState,
    /// How often each thread has woken during a look.
    wake_counts: BTreeMap<ThreadId, u32>,
    /// The thread that the last look found running.
    last_busy: Option<ThreadId>,
}

impl Watch {
    /// Watches the descendants of a warden.
    ///
    /// Fails with [`Unsupported`](io::ErrorKind::Unsupported), and the reason, on the portable back end.
    pub fn below(warden: u32) -> io::Result<Self> {
        Self::new(warden, true)
    }

    /// Watches a process and its descendants. Unless it is a subreaper, its orphans are not seen.
    ///
    /// Fails like [`below`](Self::below).
    pub fn from(pid: u32) -> io::Result<Self> {
        Self::new(pid, false)
    }

    fn new(top: u32, top_is_warden: bool) -> io::Result<Self> {
        Backend::current().require_rest()?;
        Ok(Self {
            scope: Scope {
                top,
                top_is_warden,
                ..Scope::default()
            },
            files: ThreadFiles::default(),
            network: NetworkState::default(),
            wake_counts: BTreeMap::new(),
            last_busy: None,
        })
    }

    /// The calling thread's id, for [`ignore_thread`](Self::ignore_thread).
    pub fn current_thread() -> u32 {
        sys::thread_id()
    }

    /// Ignores a thread. Its children still count.
    pub fn ignore_thread(&mut self, tid: u32) -> &mut Self {
        self.scope.ignored_threads.push(tid);
        self
    }

    /// Ignores a process. Its descendants still count.
    pub fn ignore_process(&mut self, pid: u32) -> &mut Self {
        self.scope.ignored_processes.push(pid);
        self
    }

    /// Leaves a thread out of [`Rest::waits`]. Unlike an ignored thread, it must still be blocked.
    #[doc(hidden)]
    pub fn skip_wait_of(&mut self, tid: u32) -> &mut Self {
        self.scope.skipped_waits.push(tid);
        self
    }

    /// Takes no notice of this process's handler for SIGALRM, since the caller asks it for alarms.
    #[doc(hidden)]
    pub fn ignore_alarm_handler_of(&mut self, pid: u32) -> &mut Self {
        self.scope.reports_alarms = Some(pid);
        self
    }

    /// Asks a process for its descriptors over `socket`, whenever `pidfd_getfd` cannot copy one.
    ///
    /// The process runs `internal::lend_descriptors` on the other end.
    #[doc(hidden)]
    pub fn borrow_descriptors(&mut self, pid: u32, socket: UnixStream) -> &mut Self {
        self.scope.lenders.add(pid, socket);
        self
    }

    /// Registers either end of a pipe that a process outside the tree keeps reading.
    ///
    /// The tree is busy while the pipe holds bytes. The descriptor is not kept open, and is
    /// forgotten once it is closed. Anything but a pipe is ignored.
    #[doc(hidden)]
    pub fn drained(&mut self, pipe: impl AsFd) -> &mut Self {
        let fd = pipe.as_fd().as_raw_fd();
        let link = std::fs::read_link(probe::own_fd_path(fd)).unwrap_or_default();
        if link.to_string_lossy().starts_with("pipe:") {
            register(&mut self.scope.drained, fd);
        }
        self
    }

    /// Registers the watcher's end of a socket or pipe that leads into the tree, or its listener.
    ///
    /// The tree is busy while it is readable or hung up, and a thread that waits on the other end
    /// has no outside peer. The descriptor is not kept open, and is forgotten once it is closed.
    #[doc(hidden)]
    pub fn inside(&mut self, end: impl AsFd) -> &mut Self {
        register(&mut self.scope.inside, end.as_fd().as_raw_fd());
        self
    }

    /// Registers the program's side of a terminal on which nobody types. It must stay open.
    pub(crate) fn set_terminal(&mut self, terminal: &std::fs::File) -> io::Result<()> {
        self.scope.terminal = Some(OwnTerminal::of(terminal)?);
        Ok(())
    }

    pub(crate) fn set_tracer(&mut self, tracer: Option<Tracer>) {
        self.scope.tracer = tracer;
    }
}

fn register(channels: &mut Vec<WatchedFd>, fd: RawFd) {
    channels.retain(|channel| channel.fd != fd);
    channels.extend(sys::inode(fd).map(|inode| WatchedFd { fd, inode }));
}
