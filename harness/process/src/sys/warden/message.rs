//! What a warden tells its parent: one [`Start`], then one [`Report`].

/// Three numbers. Both ends are the same program, so there is no version.
pub(crate) type Message = [[u8; 8]; 3];

/// Whether the root was started. A failure holds an `errno`.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    Running(libc::pid_t),
    NoFolder(i32),
    Failed(i32),
}

impl Start {
    pub fn last_error() -> Self {
        Self::Failed(crate::sys::errno())
    }

    pub fn encode(self) -> Message {
        let (tag, value) = match self {
            Self::Running(pid) => (1, pid),
            Self::NoFolder(code) => (2, code),
            Self::Failed(code) => (3, code),
        };
        [tag, i64::from(value), 0].map(i64::to_ne_bytes)
    }

    pub fn decode(message: Message) -> Option<Self> {
        let [tag, value, _] = message.map(i64::from_ne_bytes);
        match tag {
            1 => Some(Self::Running(value as i32)),
            2 => Some(Self::NoFolder(value as i32)),
            3 => Some(Self::Failed(value as i32)),
            _ => None,
        }
    }
}

/// How the root ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    /// As `waitpid` gives it.
    pub status: i32,
    /// Whether it left no process behind.
    pub alone: bool,
    /// In bytes, or 0 if unknown.
    pub peak_memory: u64,
}

impl Report {
    pub fn encode(self) -> Message {
        [
            self.status.into(),
            self.alone.into(),
            self.peak_memory.cast_signed(),
        ]
        .map(i64::to_ne_bytes)
    }

    pub fn decode(message: Message) -> Self {
        let [status, alone, peak_memory] = message.map(i64::from_ne_bytes);
        Self {
            status: status as i32,
            alone: alone != 0,
            peak_memory: peak_memory.cast_unsigned(),
        }
    }
}
