//! Each thread's `/proc` files, kept open between looks.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use crate::cached_file::CachedFile;
use crate::procfs::{self, ThreadStatus};
use crate::without;

/// In a tree with more threads, a thread that sleeps keeps only the files that check that.
pub(super) const FEW_THREADS: usize = 32;

/// A process and one of its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ThreadId {
    pub pid: u32,
    pub tid: u32,
}

impl ThreadId {
    pub fn main_thread(pid: u32) -> Self {
        Self { pid, tid: pid }
    }

    fn path(self, file: &str) -> String {
        format!("/proc/{}/task/{}/{file}", self.pid, self.tid)
    }
}

/// Where a thread is blocked. The kernel tells this only for a thread that is off its run queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum BlockedAt {
    Running,
    /// Blocked in a system call.
    Call {
        number: i64,
        args: [u64; 6],
    },
    /// Blocked in this kernel function. `wchan` tells no more than that.
    Function(String),
    /// Blocked outside any call that we can name.
    Other,
    /// We may not inspect the thread.
    Forbidden,
}

impl BlockedAt {
    /// Parses the `syscall` file: `running`, or a call's number, six arguments and two addresses.
    fn parse(line: &[u8]) -> Self {
        let mut words = [0u64; 9];
        let (mut index, mut radix) = (0, 10);
        // An iterator would be slow in a build that is not optimised.
        let mut rest = line;
        while let &[byte, ref tail @ ..] = rest {
            rest = tail;
            match byte {
                b'r' => return Self::Running,
                b' ' if index + 1 < words.len() => index += 1,
                b'x' => radix = 16,
                b'0'..=b'9' => words[index] = words[index] * radix + (byte - b'0') as u64,
                b'a'..=b'f' => words[index] = words[index] * radix + (byte - b'a' + 10) as u64,
                b'\n' => {}
                _ => return Self::Other,
            }
        }
        let [number, args @ .., stack, code] = words;
        match index {
            0 => Self::Running,
            // A 32-bit program on a 64-bit kernel numbers its calls differently.
            8 if cfg!(target_pointer_width = "32") || (stack | code) >> 32 != 0 => Self::Call {
                number: number.cast_signed(),
                args,
            },
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy)]
enum FileName {
    Status,
    Children,
    Syscall,
    Wchan,
    Cmdline,
    Schedstat,
    Stat,
}

const NAMES: [&str; 7] = [
    "status",
    "children",
    "syscall",
    "wchan",
    "cmdline",
    "schedstat",
    "stat",
];

/// A thread that a look found blocked. All this stays true until it runs, except for its children
/// and what `status` says of its process.
#[derive(Debug)]
pub(super) struct Sleeper {
    /// Its `schedstat` file, which counts its turns on a CPU and is much cheaper than `status`.
    schedstat: Vec<u8>,
    pub status: Arc<ThreadStatus>,
    pub children: Vec<u32>,
    pub blocked_at: BlockedAt,
    command: Option<Vec<String>>,
}

/// The open files of one thread.
#[derive(Debug, Default)]
struct OpenFiles {
    files: [Option<CachedFile>; NAMES.len()],
    /// The thread's context switches when Yama last refused `syscall`. The kernel logs each
    /// refusal, so we try again only after the thread has run.
    refused_at: Option<u64>,
    sleeper: Option<Sleeper>,
    is_marked: bool,
}

#[derive(Debug, Default)]
pub(super) struct ThreadFiles {
    /// Sorted. In a build that is not optimised, hashing a key costs as much as reading a file.
    ids: Vec<ThreadId>,
    entries: Vec<OpenFiles>,
    buffer: Vec<u8>,
    /// The latest index that was asked for. The next is usually the same, or beside it.
    latest: usize,
}

/// Whether an error only means that the thread has ended.
pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

impl ThreadFiles {
    fn index(&mut self, id: ThreadId) -> usize {
        let mut near = self.latest.saturating_sub(1);
        while near <= self.latest + 1 && near < self.ids.len() {
            if self.ids[near] == id {
                self.latest = near;
                return near;
            }
            near += 1;
        }
        self.latest = self.ids.binary_search(&id).unwrap_or_else(|index| {
            self.ids.insert(index, id);
            self.entries.insert(index, OpenFiles::default());
            index
        });
        self.latest
    }

    fn read(&mut self, id: ThreadId, name: FileName) -> io::Result<&[u8]> {
        let index = self.index(id);
        let slot = &mut self.entries[index].files[name as usize];
        // A file that fails is closed, so that a thread that reuses the id gets a fresh one.
        if let Some(cached) = slot.take() {
            let bytes = procfs::reread(&cached.0, &mut self.buffer)?;
            *slot = Some(cached);
            return Ok(bytes);
        }
        let file = File::open(id.path(NAMES[name as usize]))?;
        let bytes = procfs::reread(&file, &mut self.buffer)?;
        *slot = CachedFile::new(file);
        Ok(bytes)
    }

    pub fn status(&mut self, id: ThreadId) -> io::Result<ThreadStatus> {
        ThreadStatus::parse(self.read(id, FileName::Status)?).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::Unsupported,
                "this kernel's /proc does not count context switches",
            )
        })
    }

    /// What an earlier look saw of this thread, if it has not run since. It may have been woken.
    pub fn sleeper(&mut self, id: ThreadId) -> Option<&Sleeper> {
        let index = self.index(id);
        self.entries[index].sleeper.as_ref()?;
        let length = self.read(id, FileName::Schedstat).map_or(0, <[u8]>::len);
        let slot = &mut self.entries[index].sleeper;
        if *slot.as_ref()?.schedstat != self.buffer[..length] {
            *slot = None;
        }
        slot.as_ref()
    }

    /// The letter of the thread's state. It is `R` from the moment that the thread is woken.
    pub fn state(&mut self, id: ThreadId) -> io::Result<Option<u8>> {
        let line = self.read(id, FileName::Stat)?;
        // The name before it may hold a bracket, but is short.
        let start = &line[..line.len().min(96)];
        let name_end = start.iter().rposition(|&byte| byte == b')');
        Ok(name_end.and_then(|end| line.get(end + 2).copied()))
    }

    /// `None` if the kernel does not count a thread's turns.
    pub fn schedstat(&mut self, id: ThreadId) -> Option<Vec<u8>> {
        let line = self.read(id, FileName::Schedstat).ok()?;
        (!line.ends_with(b" 0\n") && !without::is_disabled("schedstat")).then(|| line.to_vec())
    }

    /// Remembers a thread that was blocked all the while that these facts were read.
    pub fn remember(
        &mut self,
        id: ThreadId,
        schedstat: Vec<u8>,
        status: Arc<ThreadStatus>,
        children: Vec<u32>,
        blocked_at: BlockedAt,
    ) {
        let index = self.index(id);
        let entry = &mut self.entries[index];
        if self.ids.len() > FEW_THREADS && (status.threads == 1 || id.tid != id.pid) {
            entry.files[FileName::Status as usize] = None;
            entry.files[FileName::Children as usize] = None;
            entry.files[FileName::Syscall as usize] = None;
        }
        entry.sleeper = Some(Sleeper {
            schedstat,
            status,
            children,
            blocked_at,
            command: None,
        });
    }

    /// The thread's children. Empty if the kernel has no `children` file.
    pub fn children(&mut self, id: ThreadId) -> io::Result<Vec<u32>> {
        if !procfs::has_children_file() {
            return Ok(Vec::new());
        }
        Ok(procfs::pids_in(self.read(id, FileName::Children)?))
    }

    /// The arguments of the thread's process, or `name` if they are gone.
    pub fn command(&mut self, id: ThreadId, name: &str) -> Vec<String> {
        let index = self.index(id);
        if let Some(Sleeper {
            command: Some(command),
            ..
        }) = &self.entries[index].sleeper
        {
            return command.clone();
        }
        let command = procfs::arguments(self.read(id, FileName::Cmdline).unwrap_or_default(), name);
        let entry = &mut self.entries[index];
        if let Some(sleeper) = &mut entry.sleeper {
            sleeper.command = Some(command.clone());
            entry.files[FileName::Cmdline as usize] = None;
        }
        command
    }

    /// `switches` is the thread's latest count of context switches.
    pub fn blocked_at(&mut self, id: ThreadId, switches: u64) -> BlockedAt {
        let index = self.index(id);
        if self.entries[index].refused_at != Some(switches) && !without::is_disabled("syscall") {
            match self.read(id, FileName::Syscall) {
                Ok(line) => return BlockedAt::parse(line),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.entries[index].refused_at = Some(switches);
                }
                Err(_) => {}
            }
        }
        // `wchan` is 0 both for a running thread and for one that we may not inspect. The `exe`
        // link needs the same permission, so it shows which case this is.
        let forbidden = || {
            fs::read_link(id.path("exe"))
                .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        };
        match self.read(id, FileName::Wchan) {
            Ok(b"0") if !forbidden() => BlockedAt::Running,
            Ok(b"0") | Err(_) => BlockedAt::Forbidden,
            Ok(name) => BlockedAt::Function(String::from_utf8_lossy(name).into_owned()),
        }
    }

    pub fn contains(&self, id: ThreadId) -> bool {
        self.ids.binary_search(&id).is_ok()
    }

    /// Closes the files of all other threads.
    pub fn retain(&mut self, wanted: impl ExactSizeIterator<Item = ThreadId>) {
        if wanted.len() == self.ids.len() {
            return;
        }
        for id in wanted {
            let index = self.index(id);
            self.entries[index].is_marked = true;
        }
        for index in (0..self.ids.len()).rev() {
            if !std::mem::take(&mut self.entries[index].is_marked) {
                self.ids.remove(index);
                self.entries.remove(index);
            }
        }
    }

    pub fn forget(&mut self, thread: ThreadId) {
        let index = self.index(thread);
        self.ids.remove(index);
        self.entries.remove(index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn each_form_of_the_syscall_file_is_read() {
        let call = BlockedAt::Call {
            number: 232,
            args: [3, 0xab, 0, u64::MAX, 0, 0x10],
        };
        for (line, expected) in [
            ("running\n", BlockedAt::Running),
            ("", BlockedAt::Running),
            ("-1 0x7ffd0000a000 0x7f000000b000\n", BlockedAt::Other),
            (
                "232 0x3 0xab 0x0 0xffffffffffffffff 0x0 0x10 0x7ffd0000a000 0x7f000000b000\n",
                call,
            ),
            (
                "3 0x0 0x0 0x0 0x0 0x0 0x0 0xffd0a000 0xf7f0b000\n",
                BlockedAt::Other,
            ),
        ] {
            assert_eq!(BlockedAt::parse(line.as_bytes()), expected, "{line}");
        }
    }
}
