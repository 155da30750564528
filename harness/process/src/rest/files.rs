//! Each thread's `/proc` files, kept open from look to look.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;

use crate::procfs::{self, ThreadStatus};

/// More would eat into the descriptors of a program that watches itself.
const MOST_KEPT_OPEN: usize = 192;

/// A process and one of its threads.
pub(super) type Id = (u32, u32);

/// Where a thread is, by the one account that the kernel gives only of a thread off its run queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Running,
    /// Blocked in a system call.
    Call {
        number: i64,
        args: [u64; 6],
    },
    /// Blocked in this kernel function: all that `wchan` tells.
    Function(String),
    /// Blocked outside any call that we can name.
    Elsewhere,
    /// We may not know.
    Hidden,
}

impl Place {
    fn parse(line: &str) -> Self {
        let mut words = line.split_ascii_whitespace();
        let Some(Ok(number)) = words.next().map(str::parse) else {
            return Self::Running;
        };
        let values: Vec<_> = words
            .filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
            .collect();
        match values.split_first_chunk() {
            // A 32-bit program on a 64-bit kernel numbers its calls differently.
            Some((_, &[stack, code]))
                if cfg!(target_pointer_width = "64") && (stack | code) >> 32 == 0 =>
            {
                Self::Elsewhere
            }
            Some((&args, _)) => Self::Call { number, args },
            None => Self::Elsewhere,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Files {
    open: HashMap<(Id, &'static str), File>,
    buffer: Vec<u8>,
}

/// Whether an error only means that the thread has ended.
pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

impl Files {
    fn read(&mut self, id: Id, name: &'static str) -> io::Result<&[u8]> {
        let file = match self.open.remove(&(id, name)) {
            Some(file) => file,
            None => File::open(format!("/proc/{}/task/{}/{name}", id.0, id.1))?,
        };
        // A file that fails is closed, so that a thread that reuses the id gets a fresh one.
        let bytes = procfs::reread(&file, &mut self.buffer)?;
        if self.open.len() < MOST_KEPT_OPEN {
            self.open.insert((id, name), file);
        }
        Ok(bytes)
    }

    pub fn status(&mut self, id: Id) -> io::Result<ThreadStatus> {
        ThreadStatus::parse(self.read(id, "status")?).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::Unsupported,
                "this kernel's /proc does not count context switches",
            )
        })
    }

    /// The thread's children. None where the kernel does not list them.
    pub fn children(&mut self, id: Id) -> io::Result<Vec<u32>> {
        if !procfs::lists_children() {
            return Ok(Vec::new());
        }
        Ok(procfs::pids_in(self.read(id, "children")?))
    }

    pub fn place(&mut self, id: Id) -> Place {
        if !procfs::is_withheld("syscall")
            && let Ok(line) = self.read(id, "syscall")
        {
            return Place::parse(&String::from_utf8_lossy(line));
        }
        // `wchan` says 0 both of a thread that runs and of one that we may not inspect. The link
        // to the program needs the same right, and tells them apart.
        let forbidden = || {
            fs::read_link(format!("/proc/{}/task/{}/exe", id.0, id.1))
                .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        };
        match self.read(id, "wchan") {
            Ok(b"0") if !forbidden() => Place::Running,
            Ok(b"0") | Err(_) => Place::Hidden,
            Ok(name) => Place::Function(String::from_utf8_lossy(name).into_owned()),
        }
    }

    /// Closes the files of all other threads.
    pub fn keep(&mut self, threads: &HashSet<Id>) {
        self.open.retain(|(id, _), _| threads.contains(id));
    }

    pub fn forget(&mut self, thread: Id) {
        self.open.retain(|(id, _), _| *id != thread);
    }
}
