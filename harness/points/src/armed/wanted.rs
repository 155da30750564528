//! The table by which a stage tells other processes which names it wants.
//!
//! It is a file of flags beside the stage's socket, indexed by a hash of the name. Two names that
//! share a flag cost one needless call to the stage, and nothing else.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

const FLAGS: usize = 4096;
/// The flag of a name that the spec has given. Any other flag but 0 means that a search wants all names.
const NAMED: u8 = 2;
/// What a process marks as lost, beside the socket, if it cannot report to the stage.
pub const ARRIVAL: &str = "arrival";

/// FNV-1a: the same in every process and every release.
pub fn hash(text: &str) -> u64 {
    let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, text.as_bytes());
    // An iterator would be slow in a build that is not optimised.
    while let [byte, tail @ ..] = rest {
        (hash, rest) = ((hash ^ *byte as u64).wrapping_mul(0x0100_0000_01b3), tail);
    }
    hash
}

fn flag_of(name: &str) -> usize {
    (hash(name) % FLAGS as u64) as usize
}

fn beside(socket: &Path) -> PathBuf {
    socket.with_extension("wanted")
}

/// The stage's end of the table.
#[derive(Debug)]
pub struct Writer(File, AtomicBool);

impl Writer {
    /// Makes the table for the stage at `socket`, with every flag set to `all`.
    pub fn create(socket: &Path, all: bool) -> io::Result<Self> {
        let file = File::create(beside(socket))?;
        file.write_all_at(&[all.into(); FLAGS], 0)?;
        Ok(Self(file, all.into()))
    }

    /// Asks other processes to report `name`.
    pub fn want(&self, name: &str) -> io::Result<()> {
        self.1.store(true, Ordering::Relaxed);
        self.0.write_all_at(&[NAMED], flag_of(name) as u64)
    }

    /// Whether any name is wanted.
    pub fn wants_any(&self) -> bool {
        self.1.load(Ordering::Relaxed)
    }
}

/// An armed program's end of the table.
pub(super) struct Reader(&'static [AtomicU8]);

impl Reader {
    pub(super) fn open(socket: &Path) -> io::Result<Self> {
        super::sys::map_flags(&File::open(beside(socket))?, FLAGS).map(Self)
    }

    pub(super) fn wants(&self, name: &str) -> bool {
        self.0[flag_of(name)].load(Ordering::Relaxed) != 0
    }

    pub(super) fn names(&self, name: &str) -> bool {
        self.0[flag_of(name)].load(Ordering::Relaxed) == NAMED
    }
}
