//! What a warden tells its parent: one [`Startup`], then one [`RootExit`].
//!
//! A root that is to be traced first sends [`Startup::AwaitsTracer`], and waits for one byte.

use std::os::fd::RawFd;

use nix::errno::Errno;

/// The warden's descriptor for the socket to its parent.
pub(super) const SOCKET: RawFd = 3;

/// Three numbers. Both ends are the same program, so the format needs no version.
pub(super) type Message = [[u8; 8]; 3];

/// Whether the root was started.
#[derive(Clone, Copy)]
pub(super) enum Startup {
    /// It runs, with this pid.
    Running(i32),
    /// It has this pid, and has not run its program yet.
    AwaitsTracer(i32),
    /// Its working directory could not be entered.
    BadCwd(i32),
    /// Something else failed. Like `BadCwd`, it holds an `errno`.
    Failed(i32),
}

impl From<Errno> for Startup {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno as i32)
    }
}

impl Startup {
    pub fn encode(self) -> Message {
        let (tag, value) = match self {
            Self::Running(pid) => (1, pid),
            Self::BadCwd(code) => (2, code),
            Self::Failed(code) => (3, code),
            Self::AwaitsTracer(pid) => (4, pid),
        };
        [tag, i64::from(value), 0].map(i64::to_ne_bytes)
    }

    pub fn decode(message: Message) -> Option<Self> {
        let [tag, value, _] = message.map(i64::from_ne_bytes);
        match tag {
            1 => Some(Self::Running(value as i32)),
            2 => Some(Self::BadCwd(value as i32)),
            3 => Some(Self::Failed(value as i32)),
            4 => Some(Self::AwaitsTracer(value as i32)),
            _ => None,
        }
    }
}

/// How the root ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RootExit {
    /// The status from `waitpid`.
    pub status: i32,
    /// Whether the root was the last process of the tree.
    pub was_last: bool,
    /// In bytes, or 0 if unknown.
    pub peak_memory: u64,
}

impl RootExit {
    pub(super) fn encode(self) -> Message {
        let peak_memory = self.peak_memory.cast_signed();
        [self.status.into(), self.was_last.into(), peak_memory].map(i64::to_ne_bytes)
    }

    pub(super) fn decode(message: Message) -> Self {
        let [status, was_last, peak_memory] = message.map(i64::from_ne_bytes);
        Self {
            status: status as i32,
            was_last: was_last != 0,
            peak_memory: peak_memory.cast_unsigned(),
        }
    }
}
