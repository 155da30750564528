//! The meaning of a blocked system call, from its number and arguments.

/// The timeout of a blocking call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Timeout {
    None,
    Millis(u32),
    /// The address of a `timespec`.
    At(u64),
    /// The address of a `timeval`.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    MicrosAt(u64),
    /// The address of a `timespec` that holds a deadline on this clock.
    Deadline {
        address: u64,
        clock: i32,
    },
}

/// What a blocking system call waits for. Addresses are in the memory of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Call {
    /// A sleep, or with no timeout given here, a rare timed call.
    Sleep(Timeout),
    /// A timed wait that was restarted after a stop or a signal. The original call is not shown.
    Restarted,
    Futex {
        address: u64,
        private: bool,
        timeout: Timeout,
    },
    Child,
    Signal(Timeout),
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
        timeout: Timeout,
    },
    Select {
        count: u32,
        sets: [u64; 3],
        timeout: Timeout,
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
    let is_set = |index: usize| args[index] != 0;
    let millis =
        |index: usize| u32::try_from(args[index] as i32).map_or(Timeout::None, Timeout::Millis);
    let if_set = |index, timeout| {
        if is_set(index) {
            timeout
        } else {
            Timeout::None
        }
    };
    let at = |index: usize| if_set(index, Timeout::At(args[index]));
    let deadline = |index: usize, clock| {
        let address = args[index];
        if_set(index, Timeout::Deadline { address, clock })
    };
    let epoll = |timeout| Call::Epoll { fd, timeout };
    let poll = |timeout| Call::Poll {
        list: args[0],
        count: args[1] as u32,
        timeout,
    };
    let select = |timeout| Call::Select {
        count: args[0] as u32,
        sets: [args[1], args[2], args[3]],
        timeout,
    };
    match number as c_long {
        SYS_nanosleep => Call::Sleep(at(0)),
        SYS_clock_nanosleep if args[1] as i32 & TIMER_ABSTIME == 0 => Call::Sleep(at(2)),
        SYS_clock_nanosleep => Call::Sleep(deadline(2, args[0] as i32)),
        SYS_restart_syscall => Call::Restarted,
        SYS_futex => Call::Futex {
            address: args[0],
            private: args[1] as i32 & FUTEX_PRIVATE_FLAG != 0,
            timeout: match args[1] as i32 & !FUTEX_PRIVATE_FLAG {
                FUTEX_WAIT => at(3),
                FUTEX_LOCK_PI => deadline(3, CLOCK_REALTIME),
                operation if operation & FUTEX_CLOCK_REALTIME != 0 => deadline(3, CLOCK_REALTIME),
                _ => deadline(3, CLOCK_MONOTONIC),
            },
        },
        SYS_wait4 | SYS_waitid => Call::Child,
        SYS_rt_sigsuspend => Call::Signal(Timeout::None),
        SYS_rt_sigtimedwait => Call::Signal(at(2)),
        SYS_recvmmsg | SYS_mq_timedreceive | SYS_mq_timedsend if is_set(4) => {
            Call::Sleep(Timeout::None)
        }
        SYS_semtimedop if is_set(3) => Call::Sleep(Timeout::None),
        SYS_read | SYS_readv | SYS_preadv2 | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => {
            Call::Read(fd)
        }
        SYS_write | SYS_writev | SYS_pwritev2 | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => {
            Call::Write(fd)
        }
        SYS_accept | SYS_accept4 => Call::Accept(fd),
        SYS_epoll_pwait => epoll(millis(3)),
        SYS_epoll_pwait2 => epoll(at(3)),
        // This is how the C libraries make `pause` where the kernel has none.
        #[cfg(not(target_arch = "x86_64"))]
        SYS_ppoll if args[..4] == [0; 4] => Call::Signal(Timeout::None),
        SYS_ppoll => poll(at(2)),
        SYS_pselect6 => select(at(4)),
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait => epoll(millis(3)),
        #[cfg(target_arch = "x86_64")]
        SYS_poll => poll(millis(2)),
        #[cfg(target_arch = "x86_64")]
        SYS_select => select(if_set(4, Timeout::MicrosAt(args[4]))),
        #[cfg(target_arch = "x86_64")]
        SYS_pause => Call::Signal(Timeout::None),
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
