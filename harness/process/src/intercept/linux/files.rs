//! What a thread's descriptors and path arguments refer to.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use super::decode::{PathArg, word};
use super::thread::{Result, Thread};
use crate::{procfs, sys};

/// The smallest page. A read of memory must not cross into one that may be missing.
const PAGE: u64 = 4096;

/// One end of something that carries a stream. Both ends of a pipe have the same inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum End {
    Pipe(u64),
    Fifo {
        device: u64,
        inode: u64,
    },
    Socket(u64),
    /// A program's side of the pseudo-terminal with this number, or another terminal.
    Terminal(Option<u32>),
    Master(u32),
}

/// What a descriptor refers to.
pub(super) struct OpenFile {
    tid: u32,
    fd: i32,
    pub end: Option<End>,
    pub path: Option<PathBuf>,
    is_pidfd: bool,
}

impl OpenFile {
    pub fn of(tid: u32, fd: i32) -> Option<Self> {
        let (end, path, is_pidfd) = (None, None, false);
        let mut file = Self {
            tid,
            fd,
            end,
            path,
            is_pidfd,
        };
        let link = fs::read_link(file.link()).ok()?;
        let text = link.to_string_lossy();
        let inode = |prefix| text.strip_prefix(prefix)?.strip_suffix(']')?.parse().ok();
        file.is_pidfd = text == "anon_inode:[pidfd]" || text.starts_with("pidfd:");
        file.end = match &*text {
            "/dev/ptmx" | "/dev/pts/ptmx" => file
                .info("tty-index")
                .and_then(|index| index.parse().ok())
                .map(End::Master),
            text if text.starts_with("/dev/pts/") || text.starts_with("/dev/tty") => {
                Some(End::Terminal(
                    text.strip_prefix("/dev/pts/")
                        .and_then(|index| index.parse().ok()),
                ))
            }
            text if text.starts_with('/') => {
                let fifo = fs::metadata(file.link())
                    .ok()
                    .filter(|file| file.file_type().is_fifo());
                fifo.map(|fifo| End::Fifo {
                    device: fifo.dev(),
                    inode: fifo.ino(),
                })
            }
            _ => (inode("pipe:[").map(End::Pipe)).or_else(|| inode("socket:[").map(End::Socket)),
        };
        let name = link.as_os_str().as_bytes();
        let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
        file.path = link
            .is_absolute()
            .then(|| OsString::from_vec(name.to_vec()).into());
        Some(file)
    }

    fn link(&self) -> String {
        format!("/proc/{}/fd/{}", self.tid, self.fd)
    }

    fn info(&self, key: &str) -> Option<String> {
        let info = procfs::text(&format!("/proc/{}/fdinfo/{}", self.tid, self.fd))?;
        procfs::field(&info, key).map(str::to_owned)
    }

    pub fn inode(&self) -> Option<u64> {
        fs::metadata(self.link()).ok().map(|file| file.ino())
    }

    pub fn is_nonblocking(&self) -> bool {
        let flags = self
            .info("flags")
            .and_then(|flags| i32::from_str_radix(&flags, 8).ok());
        flags.is_some_and(|flags| flags & libc::O_NONBLOCK != 0)
    }

    /// Whether it is open for writing or, if `writing` is false, for reading.
    pub fn allows(&self, writing: bool) -> bool {
        let bit = if writing {
            libc::S_IWUSR
        } else {
            libc::S_IRUSR
        };
        fs::symlink_metadata(self.link()).is_ok_and(|link| link.mode() & bit != 0)
    }

    /// The process of a pidfd.
    pub fn process(&self) -> Option<u32> {
        self.is_pidfd.then(|| self.info("Pid")?.parse().ok())?
    }

    /// Whether a read of this terminal may end with no input: by its modes, or for job control.
    pub fn is_terminal_that_may_not_block(&self) -> bool {
        let Some(End::Terminal(index)) = self.end else {
            return false;
        };
        let mut buffer = [0; 256];
        let stat = procfs::stat_fields(procfs::read_start(self.tid, "stat", &mut buffer));
        let is_in_background = matches!(Vec::from_iter(stat.into_iter().flatten())[..],
            [_, _, group, _, _, foreground, ..] if foreground != "-1" && foreground != group);
        let mut options = File::options();
        options
            .read(true)
            .custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
        // Opening `/dev/tty` would give our own terminal.
        let terminal = index.and_then(|_| options.open(self.link()).ok());
        is_in_background || terminal.is_some_and(|terminal| sys::reads_without_input(&terminal))
    }
}

impl Thread {
    /// A value of the auxiliary vector that the kernel gave its program.
    pub fn auxiliary_value(&self, key: u64) -> Option<u64> {
        let vector = fs::read(format!("/proc/{}/auxv", self.tid())).ok()?;
        let pair = vector.chunks_exact(16).find(|pair| word(pair, 0) == key)?;
        Some(word(pair, 1))
    }

    /// The absolute form of a path argument. An empty or null path names the descriptor itself.
    pub fn path(&self, PathArg { dir, mut address }: PathArg) -> Result<Option<PathBuf>> {
        let mut name = Vec::new();
        while address != 0 && name.len() < libc::PATH_MAX as usize {
            let length = (PAGE - address % PAGE).min(256);
            let Some(bytes) = self.tracee.read(address, length as usize)? else {
                return Ok(None);
            };
            let end = sys::find(&bytes, &[0]);
            name.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            address = if end.is_some() { 0 } else { address + length };
        }
        Ok(self.resolve(dir, Path::new(&OsString::from_vec(name))))
    }

    pub fn resolve(&self, dir: i32, name: &Path) -> Option<PathBuf> {
        let mut path = match dir {
            _ if name.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => fs::read_link(format!("/proc/{}/cwd", self.tid())).ok()?,
            dir => OpenFile::of(self.tid(), dir)?.path?,
        };
        for component in name.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = path.pop(),
                name => path.push(name),
            }
        }
        Some(path)
    }
}
