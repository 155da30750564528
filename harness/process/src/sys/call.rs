//! The meaning of a blocked system call, from its number and arguments.

/// The timeout of an epoll wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Timeout {
    None,
    Millis(u32),
    /// The address of a `timespec`.
    At(u64),
}

/// What a blocking system call waits for. Addresses are in the memory of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Call {
    Sleep,
    /// A timed wait that was restarted after a stop or a signal. The original call is not shown.
    Restarted,
    Futex {
        address: u64,
        private: bool,
        timed: bool,
    },
    Child,
    Signal {
        timed: bool,
    },
    Read(u32),
    Write(u32),
    Accept(u32),
    Epoll {
        fd: u32,
        timeout: Timeout,
    },
    Poll {
        list: u64,
        count: u32,
        timed: bool,
    },
    Select {
        count: u32,
        sets: [u64; 3],
        timed: bool,
    },
    /// A call that we can describe, though we cannot tell what will end it.
    Opaque(&'static str),
    Unrecognised,
}

#[cfg(all(
    target_os = "linux",
    any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        target_arch = "riscv64"
    )
))]
#[allow(non_upper_case_globals)]
pub(crate) fn decode(number: i64, args: [u64; 6]) -> Call {
    use libc::*;

    let fd = args[0] as u32;
    let epoll_timeout = u32::try_from(args[3] as i32).map_or(Timeout::None, Timeout::Millis);
    let is_set = |index: usize| args[index] != 0;
    let epoll = |timeout| Call::Epoll { fd, timeout };
    let poll = |timed| Call::Poll {
        list: args[0],
        count: args[1] as u32,
        timed,
    };
    let select = Call::Select {
        count: args[0] as u32,
        sets: [args[1], args[2], args[3]],
        timed: is_set(4),
    };
    match number as c_long {
        SYS_nanosleep | SYS_clock_nanosleep => Call::Sleep,
        SYS_restart_syscall => Call::Restarted,
        SYS_futex => Call::Futex {
            address: args[0],
            private: args[1] as i32 & FUTEX_PRIVATE_FLAG != 0,
            timed: is_set(3),
        },
        SYS_wait4 | SYS_waitid => Call::Child,
        SYS_rt_sigsuspend => Call::Signal { timed: false },
        SYS_rt_sigtimedwait => Call::Signal { timed: is_set(2) },
        SYS_recvmmsg | SYS_mq_timedreceive | SYS_mq_timedsend if is_set(4) => Call::Sleep,
        SYS_semtimedop if is_set(3) => Call::Sleep,
        SYS_read | SYS_readv | SYS_preadv2 | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => {
            Call::Read(fd)
        }
        SYS_write | SYS_writev | SYS_pwritev2 | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => {
            Call::Write(fd)
        }
        SYS_accept | SYS_accept4 => Call::Accept(fd),
        SYS_epoll_pwait => epoll(epoll_timeout),
        SYS_epoll_pwait2 if is_set(3) => epoll(Timeout::At(args[3])),
        SYS_epoll_pwait2 => epoll(Timeout::None),
        SYS_ppoll => poll(is_set(2)),
        SYS_pselect6 => select,
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait => epoll(epoll_timeout),
        #[cfg(target_arch = "x86_64")]
        SYS_poll => poll(args[2] as i32 >= 0),
        #[cfg(target_arch = "x86_64")]
        SYS_select => select,
        #[cfg(target_arch = "x86_64")]
        SYS_pause => Call::Signal { timed: false },
        SYS_io_uring_enter => Call::Opaque("waiting on an io_uring"),
        SYS_flock | SYS_fcntl => Call::Opaque("waiting for a file lock"),
        SYS_openat => Call::Opaque("opening a named pipe or a device"),
        SYS_connect => Call::Opaque("connecting a socket"),
        SYS_splice | SYS_tee | SYS_sendfile => Call::Opaque("moving data between two descriptors"),
        _ => Call::Unrecognised,
    }
}

#[cfg(not(all(
    target_os = "linux",
    any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        target_arch = "riscv64"
    )
)))]
pub(crate) fn decode(_: i64, _: [u64; 6]) -> Call {
    Call::Unrecognised
}
