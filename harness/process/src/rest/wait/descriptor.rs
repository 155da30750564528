//! Classifying a wait on descriptors by what could make them ready.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::sets::{self, Member};
use super::{Classifier, Description, Kind, Timer};
use crate::procfs;
use crate::rest::descriptors::{Descriptor, FdTarget};
use crate::rest::net::{Protocol, Traffic};
use crate::rest::terminal::TerminalSide;
use crate::rest::thread_files::ThreadId;

/// The kernel allows no deeper nesting of epoll sets.
const MAX_EPOLL_DEPTH: u8 = 5;
const MAX_LISTED: usize = 6;

/// A kind, and a noun such as "a pipe".
pub(super) type FdDescription = (Kind, &'static str);

/// How a thread waits on a descriptor.
#[derive(Clone, Copy, Debug)]
pub(super) struct WaitMode {
    writing: bool,
    /// True in `epoll`, `poll` or `select`. False in a blocking call on this descriptor.
    polled: bool,
}

impl WaitMode {
    pub fn blocking(writing: bool) -> Self {
        let polled = false;
        Self { writing, polled }
    }

    fn polled(writing: bool) -> Self {
        let polled = true;
        Self { writing, polled }
    }
}

impl Classifier<'_> {
    pub(super) fn describe_set(
        &self,
        owner: ThreadId,
        members: Option<Vec<Member>>,
    ) -> Description {
        let Some(members) = members else {
            let what = "waiting for events on descriptors that cannot be listed";
            return (Kind::Unknown, what.into());
        };
        let mut sources = self.describe_members(owner, &members, 0);
        // Sort by kind, so that the descriptor that decides the kind is always listed. Then sort
        // by text, because the numbers depend on what other threads had open at the time.
        sources.sort_unstable();
        let Some(&((kind, _), _)) = sources.first() else {
            return (Kind::Stuck, "blocked for ever".into());
        };
        let mut names: Vec<_> = sources
            .iter()
            .take(MAX_LISTED)
            .map(|((_, noun), fd)| format!("{noun} (fd {fd})"))
            .collect();
        if sources.len() > MAX_LISTED {
            names.push(format!("{} more", sources.len() - MAX_LISTED));
        }
        (kind, format!("waiting for events on {}", names.join(", ")))
    }

    fn describe_members(
        &self,
        owner: ThreadId,
        members: &[Member],
        depth: u8,
    ) -> Vec<(FdDescription, u32)> {
        let describe = |&Member { fd, writing }: &Member| {
            let mode = WaitMode::polled(writing);
            (self.describe_fd(Descriptor { owner, fd }, mode, depth), fd)
        };
        members.iter().map(describe).collect()
    }

    pub(super) fn describe_fd(
        &self,
        descriptor: Descriptor,
        mode: WaitMode,
        depth: u8,
    ) -> FdDescription {
        match descriptor.target() {
            None => (Kind::Unknown, "a closed descriptor"),
            Some(FdTarget::Pipe(inode)) => self.pipe(descriptor, inode, mode),
            Some(FdTarget::Socket(inode)) => match Protocol::of(descriptor) {
                Protocol::Unix => self.unix(descriptor, inode),
                Protocol::Tcp => self.tcp(inode),
                Protocol::Udp => (Kind::Peer, "a UDP socket"),
                Protocol::Other => (Kind::Unknown, "a socket"),
            },
            Some(FdTarget::Object(name)) => self.object(descriptor, &name, depth),
            Some(FdTarget::Path(path)) => {
                match fs::metadata(descriptor.link()).map(|file| file.file_type()) {
                    Ok(file) if file.is_fifo() => (Kind::Peer, "a named pipe"),
                    _ if TerminalSide::of(&path).is_some() => {
                        self.terminal(descriptor, &path, mode)
                    }
                    _ => (Kind::Unknown, "a device or a file"),
                }
            }
        }
    }

    fn terminal(&self, descriptor: Descriptor, path: &str, mode: WaitMode) -> FdDescription {
        let own = self.snapshot.scope.terminal;
        match own.filter(|own| own.is(descriptor, path)) {
            Some(own) if !mode.polled && !mode.writing && own.read_has_timeout() => {
                (Kind::Timer, "a terminal that has a timeout")
            }
            Some(_) if !mode.writing => (Kind::Stuck, "a terminal on which nobody types"),
            _ => (Kind::Peer, "a terminal"),
        }
    }

    fn object(&self, descriptor: Descriptor, name: &str, depth: u8) -> FdDescription {
        let field = |key| Some(procfs::field(&descriptor.info()?, key)?.to_owned());
        match name {
            "eventfd" if self.holds_io_uring(descriptor.owner) => {
                (Kind::Unknown, "an eventfd that an io_uring may signal")
            }
            "eventfd" => (Kind::Stuck, "an eventfd"),
            "inotify" if self.watches_only_pipes(descriptor) => (Kind::Stuck, "a watch on a pipe"),
            "inotify" | "fanotify" => (Kind::Peer, "a watch on files"),
            "timerfd"
                if self.has_virtual_clock && field("it_value").as_deref() == Some("(0, 0)") =>
            {
                (Kind::Stuck, "a timerfd")
            }
            "timerfd"
                if ["it_value", "it_interval"]
                    .map(field)
                    .iter()
                    .all(|time| time.as_deref() == Some("(0, 0)")) =>
            {
                self.saw_unset_timerfd.set(true);
                (Kind::Stuck, "a timerfd that is not set")
            }
            "timerfd" => {
                let timer = field("it_value").and_then(|value| Timer::of_timerfd(&value));
                let timers = timer.into_iter().chain(self.first_timerfd.get());
                self.first_timerfd
                    .set(timers.min_by_key(|timer| timer.length));
                (Kind::Timer, "a timerfd")
            }
            "signalfd" if self.has_virtual_clock => (Kind::Stuck, "a signalfd"),
            "signalfd" => match field("sigmask")
                .and_then(|mask| u64::from_str_radix(&mask, 16).ok())
            {
                Some(mask) if mask & (1 << (libc::SIGALRM - 1)) == 0 => (Kind::Stuck, "a signalfd"),
                _ => (Kind::Unknown, "a signalfd that receives SIGALRM"),
            },
            "pidfd" => match field("Pid").and_then(|pid| pid.parse::<i32>().ok()) {
                Some(-1) => (Kind::Stuck, "a process that has ended"),
                Some(pid) if self.snapshot.has_process(pid.cast_unsigned()) => {
                    (Kind::Stuck, "a process's end")
                }
                _ => (Kind::Peer, "the exit of a process outside the tree"),
            },
            "eventpoll" => {
                let members = sets::epoll(descriptor).filter(|_| depth < MAX_EPOLL_DEPTH);
                let kind = members.map_or(Kind::Unknown, |members| {
                    let sources = self.describe_members(descriptor.owner, &members, depth + 1);
                    let kinds = sources.iter().map(|&((kind, _), _)| kind);
                    kinds.min().unwrap_or(Kind::Stuck)
                });
                (kind, "an epoll set")
            }
            "io_uring" => (Kind::Unknown, "an io_uring"),
            _ => (Kind::Unknown, "a kernel object"),
        }
    }

    fn holds_io_uring(&self, owner: ThreadId) -> bool {
        self.fds_in_tree().iter().any(|(descriptor, target)| {
            descriptor.owner.pid == owner.pid
                && matches!(target, FdTarget::Object(name) if name == "io_uring")
        })
    }

    /// A blocking call on one of the pipes of a process. Without `syscall`, we cannot tell which.
    pub(super) fn any_pipe(&self, owner: ThreadId, writing: bool) -> Kind {
        let mode = WaitMode::blocking(writing);
        let kind = |(descriptor, target): &(Descriptor, FdTarget)| {
            let is_pipe = || match target {
                FdTarget::Pipe(_) => true,
                FdTarget::Path(_) => {
                    fs::metadata(descriptor.link()).is_ok_and(|file| file.file_type().is_fifo())
                }
                _ => false,
            };
            (descriptor.owner.pid == owner.pid && is_pipe() && descriptor.allows(writing))
                .then(|| self.describe_fd(*descriptor, mode, 0).0)
        };
        self.fds_in_tree()
            .iter()
            .filter_map(kind)
            .min()
            .unwrap_or(Kind::Unknown)
    }

    /// Whether an inotify descriptor watches only pipes that stay within the tree and the watcher.
    fn watches_only_pipes(&self, inotify: Descriptor) -> bool {
        let is_inner_pipe = |line: &str| {
            let value =
                |key| u64::from_str_radix(line.split_once(key)?.1.split(' ').next()?, 16).ok();
            let (inode, device) = (value(" ino:")?, value(" sdev:")?);
            let (pipe, _) = self
                .fds_in_tree()
                .iter()
                .find(|(_, target)| *target == FdTarget::Pipe(inode))?;
            // Pipes live on a device with major number 0, which the kernel prints as just its minor.
            let its_device = fs::metadata(pipe.link()).ok()?.dev();
            let minor = (its_device & 0xFF) | (its_device >> 12 & !0xFF);
            let mode = WaitMode::polled(false);
            Some(minor == device && self.pipe(*pipe, inode, mode).0 == Kind::Stuck)
        };
        inotify.info().is_some_and(|info| {
            info.lines()
                .filter(|line| line.starts_with("inotify "))
                .all(|line| is_inner_pipe(line) == Some(true))
        })
    }

    fn pipe(&self, descriptor: Descriptor, inode: u64, mode: WaitMode) -> FdDescription {
        const INSIDE: FdDescription = (Kind::Stuck, "a pipe");
        const OUTSIDE: FdDescription = (Kind::Peer, "a pipe that leads outside the tree");
        let scope = &self.snapshot.scope;
        if scope.is_drained(inode) {
            // The reader may have made room, and be about to wake the writer.
            return if mode.writing {
                (Kind::Peer, "a pipe that is being read")
            } else {
                INSIDE
            };
        }
        if scope.is_inside(inode) {
            return INSIDE;
        }
        let pipe = FdTarget::Pipe(inode);
        let writes = descriptor.allows(true);
        let is_other_end =
            |(other, target): &(Descriptor, FdTarget)| *target == pipe && other.allows(!writes);
        if self.fds_of_neighbours().contains(&pipe) {
            OUTSIDE
        } else if self.fds_in_tree().iter().any(is_other_end) {
            INSIDE
        } else if !mode.polled || descriptor.fd <= 2 || self.fds_outside_tree().contains(&pipe) {
            OUTSIDE
        } else {
            // A closed pipe stays in an epoll set. A blocking call on it would have returned.
            (Kind::Stuck, "a pipe whose other end is closed")
        }
    }

    fn tcp(&self, inode: u64) -> FdDescription {
        let mut connections = self.snapshot.connections.iter();
        let Some(connection) = connections.find(|found| found.near.inode == inode) else {
            return (Kind::Unknown, "a TCP socket that is not connected");
        };
        match (connection.traffic(), connection.far) {
            _ if connection.near.is_listener() => (Kind::Listener, "a listening TCP socket"),
            (Traffic::InFlight, _) => (Kind::Timer, "a TCP connection that the kernel is retrying"),
            (Traffic::Idle, Some(far)) if self.has_socket(far.inode) => {
                (Kind::Stuck, "a TCP connection")
            }
            (Traffic::ReceiverFull, Some(far)) if self.has_socket(far.inode) => {
                (Kind::Unknown, "a TCP connection that is full")
            }
            _ => (Kind::Peer, "a TCP connection that leads outside the tree"),
        }
    }

    /// Whether only the tree, or the watcher, can use this socket.
    pub(super) fn has_socket(&self, inode: u64) -> bool {
        let socket = FdTarget::Socket(inode);
        let is_in_tree = || self.fds_in_tree().iter().any(|(_, fd)| *fd == socket);
        self.snapshot.scope.is_inside(inode)
            || (is_in_tree() && !self.fds_of_neighbours().contains(&socket))
    }
}
