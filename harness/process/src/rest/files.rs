//! Each thread's `/proc` files, kept open from look to look.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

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
    /// Reads `running`, or a call's number, its six arguments, and the stack and code addresses.
    fn parse(line: &[u8]) -> Self {
        let mut words = [0u64; 9];
        let (mut index, mut radix) = (0, 10);
        for &byte in line {
            match byte {
                b'r' => return Self::Running,
                b' ' if index + 1 < words.len() => index += 1,
                b'x' => radix = 16,
                b'0'..=b'9' => words[index] = words[index] * radix + u64::from(byte - b'0'),
                b'a'..=b'f' => words[index] = words[index] * radix + u64::from(byte - b'a' + 10),
                b'\n' => {}
                _ => return Self::Elsewhere,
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
            _ => Self::Elsewhere,
        }
    }
}

#[derive(Clone, Copy)]
enum Name {
    Status,
    Children,
    Syscall,
    Wchan,
    Cmdline,
}

const NAMES: [&str; 5] = ["status", "children", "syscall", "wchan", "cmdline"];

/// What is kept of one thread.
#[derive(Debug, Default)]
struct Kept {
    files: [Option<File>; NAMES.len()],
    /// The kernel logs each refusal of Yama's, so it is asked again only once the thread has run.
    refused_at: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Files {
    /// Sorted. In a build that is not optimised, hashing a key costs as much as reading a file.
    ids: Vec<Id>,
    kept: Vec<Kept>,
    open: usize,
    buffer: Vec<u8>,
}

/// Whether an error only means that the thread has ended.
pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

impl Files {
    fn index(&mut self, id: Id) -> usize {
        self.ids.binary_search(&id).unwrap_or_else(|index| {
            self.ids.insert(index, id);
            self.kept.insert(index, Kept::default());
            index
        })
    }

    fn read(&mut self, id: Id, name: Name) -> io::Result<&[u8]> {
        let index = self.index(id);
        let slot = &mut self.kept[index].files[name as usize];
        let file = match slot.take() {
            Some(file) => {
                self.open -= 1;
                file
            }
            None => File::open(format!(
                "/proc/{}/task/{}/{}",
                id.0, id.1, NAMES[name as usize]
            ))?,
        };
        // A file that fails is closed, so that a thread that reuses the id gets a fresh one.
        let bytes = procfs::reread(&file, &mut self.buffer)?;
        if self.open < MOST_KEPT_OPEN {
            self.open += 1;
            *slot = Some(file);
        }
        Ok(bytes)
    }

    pub fn status(&mut self, id: Id) -> io::Result<ThreadStatus> {
        ThreadStatus::parse(self.read(id, Name::Status)?).ok_or_else(|| {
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
        Ok(procfs::pids_in(self.read(id, Name::Children)?))
    }

    /// The arguments of the thread's process, or `name` if they are gone.
    pub fn command(&mut self, id: Id, name: &str) -> Vec<String> {
        procfs::arguments(self.read(id, Name::Cmdline).unwrap_or_default(), name)
    }

    /// `switches` is the thread's count as last read.
    pub fn place(&mut self, id: Id, switches: u64) -> Place {
        let index = self.index(id);
        if self.kept[index].refused_at != Some(switches) && !procfs::is_withheld("syscall") {
            match self.read(id, Name::Syscall) {
                Ok(line) => return Place::parse(line),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.kept[index].refused_at = Some(switches);
                }
                Err(_) => {}
            }
        }
        // `wchan` says 0 both of a thread that runs and of one that we may not inspect. The link
        // to the program needs the same right, and tells them apart.
        let forbidden = || {
            fs::read_link(format!("/proc/{}/task/{}/exe", id.0, id.1))
                .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        };
        match self.read(id, Name::Wchan) {
            Ok(b"0") if !forbidden() => Place::Running,
            Ok(b"0") | Err(_) => Place::Hidden,
            Ok(name) => Place::Function(String::from_utf8_lossy(name).into_owned()),
        }
    }

    /// The descriptors that are kept open, sorted.
    pub fn descriptors(&self) -> Vec<u32> {
        let files = self.kept.iter().flat_map(|kept| &kept.files).flatten();
        let mut fds: Vec<_> = files.map(|file| file.as_raw_fd().cast_unsigned()).collect();
        fds.sort_unstable();
        fds
    }

    /// How many threads it knows.
    pub fn threads(&self) -> usize {
        self.ids.len()
    }

    /// Closes the files of the threads that are not `wanted`.
    pub fn keep(&mut self, wanted: impl Fn(Id) -> bool) {
        for index in (0..self.ids.len()).rev() {
            if !wanted(self.ids[index]) {
                self.ids.remove(index);
                self.open -= self.kept.remove(index).files.iter().flatten().count();
            }
        }
    }

    pub fn forget(&mut self, thread: Id) {
        self.keep(|id| id != thread);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn each_form_of_the_syscall_file_is_read() {
        let call = Place::Call {
            number: 232,
            args: [3, 0xab, 0, u64::MAX, 0, 0x10],
        };
        for (line, expected) in [
            ("running\n", Place::Running),
            ("", Place::Running),
            ("-1 0x7ffd0000a000 0x7f000000b000\n", Place::Elsewhere),
            (
                "232 0x3 0xab 0x0 0xffffffffffffffff 0x0 0x10 0x7ffd0000a000 0x7f000000b000\n",
                call,
            ),
            (
                "3 0x0 0x0 0x0 0x0 0x0 0x0 0xffd0a000 0xf7f0b000\n",
                Place::Elsewhere,
            ),
        ] {
            assert_eq!(Place::parse(line.as_bytes()), expected, "{line}");
        }
    }
}
