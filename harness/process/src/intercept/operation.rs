//! The operations that a system point can name.

use std::fmt;

/// A family of system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs)]
#[rustfmt::skip]
pub enum Operation {
    Spawn, Exec, Wait, Kill, Exit, Thread, Pipe, Read, Write, Close, Open, Stat, Rename, Remove,
    Mkdir, Sync, Lock, Bind, Listen, Connect, Accept,
}

/// What an operation takes as its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyForm {
    None,
    Path,
    Actor,
    Signal,
    StreamOrPath,
    PortOrPath,
}

impl Operation {
    /// Every operation.
    #[rustfmt::skip]
    pub const ALL: [Self; 21] = {
        use Operation::*;
        [Spawn, Exec, Wait, Kill, Exit, Thread, Pipe, Read, Write, Close, Open, Stat, Rename, Remove,
         Mkdir, Sync, Lock, Bind, Listen, Connect, Accept]
    };

    /// Its name in a point, such as `read`.
    pub fn name(self) -> &'static str {
        #[rustfmt::skip]
        const NAMES: [&str; 21] = [
            "spawn", "exec", "wait", "kill", "exit", "thread", "pipe", "read", "write", "close", "open",
            "stat", "rename", "remove", "mkdir", "sync", "lock", "bind", "listen", "connect", "accept",
        ];
        NAMES[self as usize]
    }

    /// The operation that covers the system call of this name, if its own name is quite different.
    pub(super) fn covering(call: &str) -> Option<Self> {
        Some(match call {
            "fork" | "vfork" | "clone" | "clone3" | "posix_spawn" => Self::Spawn,
            "signal" | "tgkill" | "raise" => Self::Kill,
            "socketpair" => Self::Pipe,
            "recv" | "recvfrom" | "recvmsg" | "pread" | "pread64" => Self::Read,
            "send" | "sendto" | "sendmsg" | "pwrite" | "pwrite64" => Self::Write,
            "creat" | "create" => Self::Open,
            "access" | "newfstatat" => Self::Stat,
            "unlink" | "unlinkat" | "rmdir" | "delete" => Self::Remove,
            "fsync" | "fdatasync" | "flush" => Self::Sync,
            "fcntl" => Self::Lock,
            _ => return None,
        })
    }

    pub(super) fn key_form(self) -> KeyForm {
        use Operation::*;
        match self {
            Spawn | Exit | Thread | Pipe => KeyForm::None,
            Wait => KeyForm::Actor,
            Kill => KeyForm::Signal,
            Read | Write | Close => KeyForm::StreamOrPath,
            Exec | Open | Stat | Rename | Remove | Mkdir | Sync | Lock => KeyForm::Path,
            Bind | Listen | Connect | Accept => KeyForm::PortOrPath,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
