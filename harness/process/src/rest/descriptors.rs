//! What a process's descriptors lead to.

use std::fs;

use super::files::Id;
use crate::procfs;

/// What a descriptor leads to. Pipes and sockets are known by their inodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Pipe(u64),
    Socket(u64),
    /// A kernel object such as `eventfd`.
    Object(String),
    Path(String),
}

impl Target {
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

/// A descriptor, reached through a live thread: a main thread that has exited shows none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Descriptor {
    pub owner: Id,
    pub fd: u32,
}

impl Descriptor {
    pub fn link(self) -> String {
        format!("/proc/{}/fd/{}", self.owner.1, self.fd)
    }

    pub fn target(self) -> Option<Target> {
        Some(Target::parse(
            &fs::read_link(self.link()).ok()?.to_string_lossy(),
        ))
    }

    pub fn info(self) -> Option<String> {
        procfs::text(&format!("/proc/{}/fdinfo/{}", self.owner.1, self.fd))
    }

    /// Whether it is open for writing, or else for reading.
    pub fn allows(self, writing: bool) -> bool {
        let flags = self
            .info()
            .and_then(|info| i32::from_str_radix(procfs::field(&info, "flags")?, 8).ok());
        let other_way_only = if writing {
            libc::O_RDONLY
        } else {
            libc::O_WRONLY
        };
        flags.is_some_and(|flags| flags & libc::O_ACCMODE != other_way_only)
    }
}

/// All that a process has open. In our own, most are the watch's files, which are passed over.
pub(super) fn held_by(owner: Id, own_files: &[u32]) -> Vec<(Descriptor, Target)> {
    let mut fds = procfs::numbered(&format!("/proc/{}/fd", owner.1)).unwrap_or_default();
    if owner.0 == std::process::id() {
        fds.retain(|fd| own_files.binary_search(fd).is_err());
    }
    let descriptors = fds.into_iter().map(|fd| Descriptor { owner, fd });
    descriptors
        .filter_map(|descriptor| Some((descriptor, descriptor.target()?)))
        .collect()
}
