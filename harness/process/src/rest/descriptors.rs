//! What a process's descriptors refer to.

use std::fs;

use super::thread_files::ThreadId;
use crate::cached_file::CachedFile;
use crate::procfs;

/// What a descriptor refers to. Pipes and sockets are identified by their inodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum FdTarget {
    Pipe(u64),
    Socket(u64),
    /// A kernel object such as `eventfd`.
    Object(String),
    Path(String),
}

impl FdTarget {
    fn parse(link: &str) -> Self {
        let inode = |prefix| link.strip_prefix(prefix)?.strip_suffix(']')?.parse().ok();
        if let Some(inode) = inode("pipe:[") {
            Self::Pipe(inode)
        } else if let Some(inode) = inode("socket:[") {
            Self::Socket(inode)
        } else if let Some(name) = link.strip_prefix("anon_inode:") {
            Self::Object(name.trim_matches(['[', ']']).to_owned())
        } else if link.starts_with("pidfd:") {
            Self::Object("pidfd".to_owned())
        } else {
            Self::Path(link.to_owned())
        }
    }
}

/// A descriptor of a process. `owner` is a live thread, because one that has exited shows none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Descriptor {
    pub owner: ThreadId,
    pub fd: u32,
}

impl Descriptor {
    pub fn link(self) -> String {
        format!("/proc/{}/fd/{}", self.owner.tid, self.fd)
    }

    pub fn target(self) -> Option<FdTarget> {
        let link = fs::read_link(self.link()).ok()?;
        Some(FdTarget::parse(&link.to_string_lossy()))
    }

    pub fn info(self) -> Option<String> {
        procfs::text(&format!("/proc/{}/fdinfo/{}", self.owner.tid, self.fd))
    }

    /// Whether it is open for writing, or, if `writing` is false, for reading.
    pub fn allows(self, writing: bool) -> bool {
        let flags = self
            .info()
            .and_then(|info| i32::from_str_radix(procfs::field(&info, "flags")?, 8).ok());
        let forbidding = match writing {
            true => libc::O_RDONLY,
            false => libc::O_WRONLY,
        };
        flags.is_some_and(|flags| flags & libc::O_ACCMODE != forbidding)
    }
}

/// The open descriptors of a process. In this process, it skips the watches' many files.
pub(super) fn open_in(owner: ThreadId) -> Vec<(Descriptor, FdTarget)> {
    let mut fds = procfs::numbered(&format!("/proc/{}/fd", owner.tid)).unwrap_or_default();
    if owner.pid == std::process::id() {
        CachedFile::exclude_from(&mut fds);
    }
    let descriptors = fds.into_iter().map(|fd| Descriptor { owner, fd });
    descriptors
        .filter_map(|descriptor| Some((descriptor, descriptor.target()?)))
        .collect()
}
