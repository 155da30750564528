//! What each system call means to the tracer.

use crate::intercept::Operation;
use crate::sys::arch;

/// A path in the caller's memory, and the descriptor that it is relative to.
#[derive(Clone, Copy, Debug)]
pub(super) struct PathArg {
    pub dir: i32,
    pub address: u64,
}

/// What an operation acts on, as the call's arguments give it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Subject {
    None,
    Fd(i32),
    FdRange(u32, u32),
    Path(PathArg),
    TwoPaths(PathArg, PathArg),
    /// A socket, and the address that the call gives it.
    Address {
        fd: i32,
        address: u64,
        length: u64,
    },
    /// A socket that has its address already.
    Bound(i32),
    Signal(i32),
    /// The arguments of `waitid`.
    Children {
        kind: u32,
        id: u64,
        options: i32,
    },
    CloneFlags(u64),
    /// The address of the flags.
    CloneArgs(u64),
}

/// How a read or write gives its memory. The numbers are indices of arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Buffer {
    None,
    /// An address at 1, and a length at 2.
    Plain,
    /// An array of `iovec` at 1, and a count at 2.
    Vector,
    /// A `msghdr` at 1.
    Message,
    /// An array that starts with a `msghdr` at 1, and a count at 2.
    Messages,
    /// No memory, and a length at this index.
    Length(usize),
}

/// The descriptors that a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WaitSet {
    Epoll,
    Poll,
    Select,
}

/// The index of a relative timeout that the kernel does not shorten when it restarts the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timeout {
    Millis(usize),
    Timespec(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Decoded {
    /// In the order of their arrivals. Only a copy between two descriptors has more than one.
    pub operations: Vec<(Operation, Subject)>,
    pub buffer: Buffer,
    /// The `MSG_` flags of a socket call.
    pub flags: i32,
    pub set: Option<WaitSet>,
    pub timeout: Option<Timeout>,
    /// Whether any signal ends it with EINTR. Under ptrace, even an ignored one does.
    pub never_restarts: bool,
}

#[expect(non_upper_case_globals)]
pub(super) fn decode(original: i64, args: [u64; 6]) -> Decoded {
    use Operation::*;
    use libc::*;

    let (number, args) = arch::modern(original, args);
    let int = |index: usize| args[index] as i32;
    let fd = |index| Subject::Fd(int(index));
    let at = |index: usize| PathArg {
        dir: int(index),
        address: args[index + 1],
    };
    let nothing = Decoded {
        operations: Vec::new(),
        buffer: Buffer::None,
        flags: 0,
        set: None,
        timeout: None,
        never_restarts: false,
    };
    let one = |operation, subject| Decoded {
        operations: vec![(operation, subject)],
        ..nothing.clone()
    };
    let transfer = |operation, buffer, flags| Decoded {
        buffer,
        flags,
        ..one(operation, fd(0))
    };
    let copy = |from, to, length| Decoded {
        operations: vec![(Read, fd(from)), (Write, fd(to))],
        buffer: Buffer::Length(length),
        ..nothing.clone()
    };
    let wait = |set, timeout, never_restarts| Decoded {
        set,
        timeout,
        never_restarts,
        ..nothing.clone()
    };
    let children = |kind, id, options| one(Wait, Subject::Children { kind, id, options });
    let address = Subject::Address {
        fd: int(0),
        address: args[1],
        length: args[2] & 0xFFFF_FFFF,
    };
    match number {
        SYS_clone => one(Spawn, Subject::CloneFlags(args[0])),
        SYS_clone3 => one(Spawn, Subject::CloneArgs(args[0])),
        SYS_execve => {
            let (dir, address) = (AT_FDCWD, args[0]);
            one(Exec, Subject::Path(PathArg { dir, address }))
        }
        SYS_execveat => one(Exec, Subject::Path(at(0))),
        SYS_waitid => children(args[0] as u32, args[1], int(3)),
        SYS_wait4 => {
            let kind = match int(0) {
                -1 => P_ALL,
                ..=0 => P_PGID,
                _ => P_PID,
            };
            children(kind, int(0).unsigned_abs().into(), int(2) | WEXITED)
        }
        SYS_kill | SYS_tkill | SYS_rt_sigqueueinfo | SYS_pidfd_send_signal => {
            one(Kill, Subject::Signal(int(1)))
        }
        SYS_tgkill | SYS_rt_tgsigqueueinfo => one(Kill, Subject::Signal(int(2))),
        SYS_exit_group => one(Exit, Subject::None),
        SYS_pipe2 | SYS_socketpair => one(Pipe, Subject::None),

        SYS_read | SYS_pread64 => transfer(Read, Buffer::Plain, 0),
        SYS_readv | SYS_preadv | SYS_preadv2 => transfer(Read, Buffer::Vector, 0),
        SYS_recvfrom => transfer(Read, Buffer::Plain, int(3)),
        SYS_recvmsg => transfer(Read, Buffer::Message, int(2)),
        SYS_recvmmsg => transfer(Read, Buffer::Messages, int(3)),
        SYS_write | SYS_pwrite64 => transfer(Write, Buffer::Plain, 0),
        SYS_writev | SYS_pwritev | SYS_pwritev2 => transfer(Write, Buffer::Vector, 0),
        SYS_sendto => transfer(Write, Buffer::Plain, int(3)),
        SYS_sendmsg => transfer(Write, Buffer::Message, int(2)),
        SYS_sendmmsg => transfer(Write, Buffer::Messages, int(3)),
        SYS_splice if int(5) & SPLICE_F_NONBLOCK as i32 != 0 => Decoded {
            flags: MSG_DONTWAIT,
            ..copy(0, 2, 4)
        },
        SYS_splice | SYS_copy_file_range => copy(0, 2, 4),
        arch::SYS_SENDFILE => copy(1, 0, 3),
        SYS_close => one(Close, fd(0)),
        SYS_close_range if args[2] & u64::from(CLOSE_RANGE_CLOEXEC) == 0 => {
            one(Close, Subject::FdRange(args[0] as u32, args[1] as u32))
        }

        SYS_openat | SYS_openat2 => one(Open, Subject::Path(at(0))),
        SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 => {
            one(Stat, Subject::Path(at(0)))
        }
        SYS_fstat => one(Stat, fd(0)),
        arch::SYS_RENAMEAT | SYS_renameat2 => one(Rename, Subject::TwoPaths(at(0), at(2))),
        SYS_unlinkat => one(Remove, Subject::Path(at(0))),
        SYS_mkdirat => one(Mkdir, Subject::Path(at(0))),
        SYS_fsync | SYS_fdatasync | SYS_syncfs | arch::SYS_SYNC_FILE_RANGE => one(Sync, fd(0)),
        SYS_sync | SYS_msync => one(Sync, Subject::None),
        // The filter stops only an `fcntl` that locks.
        SYS_flock | SYS_fcntl => one(Lock, fd(0)),

        SYS_bind => one(Bind, address),
        SYS_connect => one(Connect, address),
        SYS_listen => one(Listen, Subject::Bound(int(0))),
        SYS_accept | SYS_accept4 => one(Accept, Subject::Bound(int(0))),

        SYS_epoll_pwait => wait(Some(WaitSet::Epoll), Some(Timeout::Millis(3)), true),
        SYS_epoll_pwait2 => wait(Some(WaitSet::Epoll), Some(Timeout::Timespec(3)), true),
        SYS_ppoll => {
            let timeout = (Some(original) == arch::SYS_POLL).then_some(Timeout::Millis(2));
            wait(Some(WaitSet::Poll), timeout, false)
        }
        SYS_pselect6 => wait(Some(WaitSet::Select), None, false),
        SYS_rt_sigtimedwait => wait(None, Some(Timeout::Timespec(2)), true),
        SYS_semtimedop => wait(None, Some(Timeout::Timespec(3)), true),
        SYS_io_getevents => wait(None, Some(Timeout::Timespec(4)), true),
        SYS_semop => wait(None, None, true),
        _ => nothing,
    }
}

/// The 64-bit word at this index of some memory.
pub(super) fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_ne_bytes(bytes.as_chunks().0[index])
}

pub(super) fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}
