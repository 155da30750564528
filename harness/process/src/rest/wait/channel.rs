//! Who could make a descriptor ready.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::sets::{self, Member};
use super::{Finding, Inquiry, Kind};
use crate::procfs;
use crate::rest::descriptors::{Descriptor, Target};
use crate::rest::files::Id;
use crate::rest::net::{Diag, Protocol, Traffic};
use crate::rest::terminal::Side;

/// The kernel allows no deeper nesting of epoll sets.
const DEEPEST_SET: u8 = 5;
const MOST_NAMED: usize = 6;

/// A kind, and a noun such as "a pipe".
type Source = (Kind, &'static str);

/// How a thread waits on a descriptor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Interest {
    pub writing: bool,
    /// In a set, as opposed to in a blocking call of its own.
    pub polled: bool,
}

impl Inquiry<'_> {
    pub(super) fn polling(&self, owner: Id, members: Option<Vec<Member>>) -> Finding {
        let Some(members) = members else {
            return (
                Kind::Unknown,
                "waiting for events on descriptors that cannot be listed".into(),
            );
        };
        let mut sources = self.sources(owner, &members, 0);
        // Whatever decides the kind comes first, so that it is never among those left out.
        // Then the words decide, since the numbers depend on what other threads had open meanwhile.
        sources.sort_unstable();
        let Some(&((kind, _), _)) = sources.first() else {
            return (Kind::Stuck, "blocked for ever".into());
        };
        let mut names: Vec<_> = sources
            .iter()
            .take(MOST_NAMED)
            .map(|((_, noun), fd)| format!("{noun} (fd {fd})"))
            .collect();
        if sources.len() > MOST_NAMED {
            names.push(format!("{} more", sources.len() - MOST_NAMED));
        }
        (kind, format!("waiting for events on {}", names.join(", ")))
    }

    fn sources(&self, owner: Id, members: &[Member], depth: u8) -> Vec<(Source, u32)> {
        let source = |&Member { fd, writing }: &Member| {
            (
                self.channel(
                    Descriptor { owner, fd },
                    Interest {
                        writing,
                        polled: true,
                    },
                    depth,
                ),
                fd,
            )
        };
        members.iter().map(source).collect()
    }

    pub(super) fn channel(&self, descriptor: Descriptor, interest: Interest, depth: u8) -> Source {
        match descriptor.target() {
            None => (Kind::Unknown, "a closed descriptor"),
            Some(Target::Pipe(inode)) => self.pipe(descriptor, inode, interest),
            Some(Target::Socket(inode)) => match Protocol::of(descriptor) {
                Protocol::Unix => self.unix(inode),
                Protocol::Tcp => self.tcp(inode),
                Protocol::Udp => (Kind::Peer, "a UDP socket"),
                Protocol::Other => (Kind::Unknown, "a socket"),
            },
            Some(Target::Object(name)) => self.object(descriptor, &name, depth),
            Some(Target::Path(path)) => {
                match fs::metadata(descriptor.link()).map(|file| file.file_type()) {
                    Ok(file) if file.is_fifo() => (Kind::Peer, "a named pipe"),
                    _ if Side::of(&path).is_some() => (Kind::Peer, "a terminal"),
                    _ => (Kind::Unknown, "a device or a file"),
                }
            }
        }
    }

    fn object(&self, descriptor: Descriptor, name: &str, depth: u8) -> Source {
        let field = |key| Some(procfs::field(&descriptor.info()?, key)?.to_owned());
        match name {
            "eventfd" if self.holds_io_uring(descriptor.owner) => {
                (Kind::Unknown, "an eventfd that an io_uring may signal")
            }
            "eventfd" => (Kind::Stuck, "an eventfd"),
            "inotify" if self.watches_only_pipes(descriptor) => (Kind::Stuck, "a watch on a pipe"),
            "inotify" | "fanotify" => (Kind::Peer, "a watch on files"),
            "timerfd"
                if ["it_value", "it_interval"]
                    .map(field)
                    .iter()
                    .all(|time| time.as_deref() == Some("(0, 0)")) =>
            {
                self.saw_spent_timer.set(true);
                (Kind::Stuck, "a timerfd that is not set")
            }
            "timerfd" => (Kind::Timer, "a timerfd"),
            "signalfd" => match field("sigmask")
                .and_then(|mask| u64::from_str_radix(&mask, 16).ok())
            {
                Some(mask) if mask & (1 << (libc::SIGALRM - 1)) == 0 => (Kind::Stuck, "a signalfd"),
                _ => (Kind::Unknown, "a signalfd that takes SIGALRM"),
            },
            "pidfd" => match field("Pid").and_then(|pid| pid.parse::<i32>().ok()) {
                Some(-1) => (Kind::Stuck, "a process that has ended"),
                Some(pid)
                    if self
                        .snapshot
                        .processes()
                        .any(|threads| threads[0].id.0.cast_signed() == pid) =>
                {
                    (Kind::Stuck, "a process's end")
                }
                _ => (Kind::Peer, "the end of a process outside the tree"),
            },
            "eventpoll" => {
                let members = sets::epoll(descriptor).filter(|_| depth < DEEPEST_SET);
                let sources =
                    members.map(|members| self.sources(descriptor.owner, &members, depth + 1));
                let kind = |sources: Vec<(Source, u32)>| {
                    sources
                        .iter()
                        .map(|&((kind, _), _)| kind)
                        .min()
                        .unwrap_or(Kind::Stuck)
                };
                (sources.map_or(Kind::Unknown, kind), "an epoll set")
            }
            "io_uring" => (Kind::Unknown, "an io_uring"),
            _ => (Kind::Unknown, "a kernel object"),
        }
    }

    fn holds_io_uring(&self, owner: Id) -> bool {
        self.held_inside().iter().any(|(descriptor, target)| {
            descriptor.owner.0 == owner.0
                && matches!(target, Target::Object(name) if name == "io_uring")
        })
    }

    /// A blocking call on some pipe of this process: all that is known where `syscall` is withheld.
    pub(super) fn any_pipe(&self, owner: Id, writing: bool) -> Kind {
        let interest = Interest {
            writing,
            polled: false,
        };
        let kind = |(descriptor, target): &(Descriptor, Target)| {
            let is_pipe = || match target {
                Target::Pipe(_) => true,
                Target::Path(_) => {
                    fs::metadata(descriptor.link()).is_ok_and(|file| file.file_type().is_fifo())
                }
                _ => false,
            };
            (descriptor.owner.0 == owner.0 && is_pipe() && descriptor.allows(writing))
                .then(|| self.channel(*descriptor, interest, 0).0)
        };
        self.held_inside()
            .iter()
            .filter_map(kind)
            .min()
            .unwrap_or(Kind::Unknown)
    }

    /// Whether all that an inotify descriptor watches is pipes that only the tree or the watcher reads.
    fn watches_only_pipes(&self, inotify: Descriptor) -> bool {
        let is_inner_pipe = |line: &str| {
            let value =
                |key| u64::from_str_radix(line.split_once(key)?.1.split(' ').next()?, 16).ok();
            let (inode, device) = (value(" ino:")?, value(" sdev:")?);
            let (pipe, _) = self
                .held_inside()
                .iter()
                .find(|(_, target)| *target == Target::Pipe(inode))?;
            // Pipes live on a device with major number 0, which the kernel prints as just its minor.
            let its_device = fs::metadata(pipe.link()).ok()?.dev();
            let minor = (its_device & 0xFF) | (its_device >> 12 & !0xFF);
            let interest = Interest {
                writing: false,
                polled: true,
            };
            Some(minor == device && self.pipe(*pipe, inode, interest).0 == Kind::Stuck)
        };
        inotify.info().is_some_and(|info| {
            info.lines()
                .filter(|line| line.starts_with("inotify "))
                .all(|line| is_inner_pipe(line) == Some(true))
        })
    }

    fn pipe(&self, descriptor: Descriptor, inode: u64, interest: Interest) -> Source {
        const INSIDE: Source = (Kind::Stuck, "a pipe");
        const OUTSIDE: Source = (Kind::Peer, "a pipe that leads outside the tree");
        let scope = &self.snapshot.scope;
        if scope.is_drained(inode) {
            // The reader may have made room, and be about to say so.
            return if interest.writing {
                (Kind::Peer, "a pipe that is being read")
            } else {
                INSIDE
            };
        }
        if scope.is_inside(inode) {
            return INSIDE;
        }
        let pipe = Target::Pipe(inode);
        let writes = descriptor.allows(true);
        let is_other_end =
            |(other, target): &(Descriptor, Target)| *target == pipe && other.allows(!writes);
        if self.held_nearby().contains(&pipe) {
            OUTSIDE
        } else if self.held_inside().iter().any(is_other_end) {
            INSIDE
        } else if !interest.polled || descriptor.fd <= 2 || self.held_anywhere().contains(&pipe) {
            OUTSIDE
        } else {
            // A pipe stays in an epoll set after its end was read. Only there can it have no peer.
            (Kind::Stuck, "a pipe whose other end is closed")
        }
    }

    fn unix(&self, inode: u64) -> Source {
        let Some(socket) = self.diag().and_then(|diag| diag.unix(inode).ok()) else {
            return (Kind::Unknown, "a Unix socket whose peer cannot be found");
        };
        match socket.peer {
            Some(peer) if !self.has_socket(peer) => {
                (Kind::Peer, "a Unix socket that leads outside the tree")
            }
            _ if socket.reachable => (Kind::Listener, "a listening Unix socket"),
            None if !socket.shut => (Kind::Peer, "a Unix socket that nobody has accepted"),
            _ => (Kind::Stuck, "a Unix socket"),
        }
    }

    fn tcp(&self, inode: u64) -> Source {
        let connections = &self.snapshot.connections;
        let Some(connection) = connections
            .iter()
            .find(|connection| connection.near.inode == inode)
        else {
            return (Kind::Unknown, "a TCP socket that is not connected");
        };
        match (connection.traffic(), connection.far) {
            _ if connection.near.is_listener() => (Kind::Listener, "a listening TCP socket"),
            (Traffic::InFlight, _) => (Kind::Timer, "a TCP connection that the kernel is retrying"),
            (Traffic::Settled, Some(far)) if self.has_socket(far.inode) => {
                (Kind::Stuck, "a TCP connection")
            }
            (Traffic::PushedBack, Some(far)) if self.has_socket(far.inode) => {
                (Kind::Unknown, "a TCP connection that is full")
            }
            _ => (
                Kind::Peer,
                "a TCP connection whose other end is not held in the tree",
            ),
        }
    }

    /// Whether only the tree, or the watcher, can use this socket.
    fn has_socket(&self, inode: u64) -> bool {
        let socket = Target::Socket(inode);
        self.snapshot.scope.is_inside(inode)
            || (self
                .held_inside()
                .iter()
                .any(|(_, target)| *target == socket)
                && !self.held_nearby().contains(&socket))
    }

    pub(super) fn leads_to_watcher(&self, socket: u64) -> bool {
        let peer = self.diag().and_then(|diag| diag.unix(socket).ok()?.peer);
        peer.is_some_and(|peer| self.snapshot.scope.is_inside(peer))
    }

    fn diag(&self) -> Option<&Diag> {
        self.diag.get_or_init(|| Diag::open().ok()).as_ref()
    }
}
