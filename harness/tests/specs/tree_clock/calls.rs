//! Every system call that reads a clock, has a timeout or sets a timer.
//!
//! `on_the_real_clock` checks these expectations against the kernel itself.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each passes libc its own locals"
)]

use std::io::{self, Read, Write};
use std::mem::zeroed;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use libc::*;

use crate::support::run;

/// The length of a short wait in seconds, and by how much any wait may be late.
#[derive(Clone, Copy)]
struct Scale(i64, Duration);

const VIRTUAL: Scale = Scale(600, Duration::from_millis(1));
static SIGNALS: AtomicU32 = AtomicU32::new(0);

impl Scale {
    fn spec(self, units: i64) -> timespec {
        let (tv_sec, tv_nsec) = (self.0 * units, 0);
        timespec { tv_sec, tv_nsec }
    }

    fn val(self, units: i64) -> timeval {
        let (tv_sec, tv_usec) = (self.0 * units, 0);
        timeval { tv_sec, tv_usec }
    }

    fn time(self, units: i64) -> Duration {
        Duration::from_secs((self.0 * units) as u64)
    }

    fn setting(self, first: i64, interval: i64) -> itimerspec {
        let [it_value, it_interval] = [first, interval].map(|units| self.spec(units));
        itimerspec {
            it_interval,
            it_value,
        }
    }

    /// What `clock` shows one unit from now.
    fn soon(self, clock: clockid_t) -> timespec {
        let mut time = self.spec(0);
        assert_eq!(unsafe { clock_gettime(clock, &mut time) }, 0);
        time.tv_sec += self.0;
        time
    }

    #[track_caller]
    fn is_about(self, time: Duration, units: i64) {
        let wanted = self.time(units);
        assert!(
            time.abs_diff(wanted) <= self.1,
            "{time:?} is not {wanted:?}"
        );
    }

    #[track_caller]
    fn is_left(self, time: timespec, units: i64) {
        self.is_about(
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32),
            units,
        );
    }

    /// The call takes this long, and gives this result or this error, negated.
    #[track_caller]
    fn takes<T: TryInto<i64>>(self, units: i64, result: i32, call: impl FnOnce() -> T) {
        let started = Instant::now();
        let found = match call().try_into().ok().unwrap() {
            -1 => -io::Error::last_os_error().raw_os_error().unwrap(),
            found => found as i32,
        };
        assert_eq!(found, result);
        self.is_about(started.elapsed(), units);
    }
}

/// A timer signals the process, so the checks run in a child that has one thread.
fn in_child(scale: Scale, check: fn(Scale)) {
    extern "C" fn count(_: i32) {
        SIGNALS.fetch_add(1, SeqCst);
    }
    unsafe {
        let child = fork();
        if child == 0 {
            signal(SIGALRM, count as extern "C" fn(i32) as usize);
            _exit(std::panic::catch_unwind(|| check(scale)).is_err().into());
        }
        let mut status = -1;
        waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
    }
}

fn reads(scale: Scale) {
    let seconds = |time: timespec| time.tv_sec as f64 + time.tv_nsec as f64 / 1e9;
    let all = || unsafe {
        let (mut time, mut day, mut info) = (scale.spec(0), scale.val(0), zeroed());
        let mut all = Vec::new();
        for clock in [0, 1, 4, 5, 6, 7, 11] {
            clock_gettime(clock, &mut time);
            all.push(seconds(time));
            syscall(SYS_clock_gettime, clock, &mut time);
            all.push(seconds(time));
        }
        gettimeofday(&mut day, null_mut());
        all.push(day.tv_sec as f64 + day.tv_usec as f64 / 1e6);
        syscall(SYS_gettimeofday, &mut day, &mut [0; 2]);
        all.push(day.tv_sec as f64 + day.tv_usec as f64 / 1e6);
        sysinfo(&mut info);
        let whole = [
            libc::time(null_mut()),
            times(null_mut()) / 100,
            info.uptime as _,
        ];
        (all, whole)
    };
    let (before, cpu) = (all(), scale.soon(CLOCK_PROCESS_CPUTIME_ID));
    std::thread::sleep(scale.time(1));
    let after = all();
    for (before, after) in before.0.iter().zip(&after.0) {
        scale.is_about(Duration::from_secs_f64(after - before), 1);
    }
    for (before, after) in before.1.iter().zip(&after.1) {
        assert!((after - before - scale.0).abs() <= 1, "{before} {after}");
    }
    let [exact, by_call, ..] = after.0[..] else {
        unreachable!()
    };
    assert!(
        [by_call, after.0[14], after.0[15]]
            .iter()
            .all(|it| (it - exact).abs() < 0.01)
    );
    assert!(seconds(scale.soon(CLOCK_PROCESS_CPUTIME_ID)) - seconds(cpu) < 0.5);
}

fn waits(scale: Scale) {
    let (one, millis) = (scale.spec(1), scale.0 as i32 * 1000);
    let (reader, _writer) = io::pipe().unwrap();
    let fd = reader.as_raw_fd();
    unsafe {
        scale.takes(1, 0, || syscall(SYS_nanosleep, &one, 0));
        scale.takes(1, 0, || {
            clock_nanosleep(CLOCK_BOOTTIME, 0, &one, null_mut())
        });
        for clock in [CLOCK_MONOTONIC, CLOCK_REALTIME] {
            let until = scale.soon(clock);
            scale.takes(1, 0, || {
                clock_nanosleep(clock, TIMER_ABSTIME, &until, null_mut())
            });
            // That time has now passed, on the virtual clock alone.
            scale.takes(0, 0, || {
                clock_nanosleep(clock, TIMER_ABSTIME, &until, null_mut())
            });
        }
        let bad = timespec {
            tv_nsec: 1_000_000_000,
            ..one
        };
        scale.takes(0, -EINVAL, || syscall(SYS_nanosleep, &bad, 0));

        let futex = |operation: i32, value: u32, time: timespec| {
            syscall(
                SYS_futex,
                &0_u32,
                operation | FUTEX_PRIVATE_FLAG,
                value,
                &time,
                0,
                !0,
            )
        };
        scale.takes(1, -ETIMEDOUT, || futex(FUTEX_WAIT, 0, one));
        scale.takes(0, -EAGAIN, || futex(FUTEX_WAIT, 1, one));
        let until = scale.soon(CLOCK_MONOTONIC);
        scale.takes(1, -ETIMEDOUT, || futex(FUTEX_WAIT_BITSET, 0, until));
        scale.takes(0, -ETIMEDOUT, || futex(FUTEX_WAIT_BITSET, 0, until));
        scale.takes(0, -EAGAIN, || futex(FUTEX_WAIT_BITSET, 1, until));
        let real = FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME;
        scale.takes(1, -ETIMEDOUT, || futex(real, 0, scale.soon(CLOCK_REALTIME)));

        let (events, revents) = (POLLIN, 77);
        let mut list = pollfd {
            fd,
            events,
            revents,
        };
        scale.takes(1, 0, || poll(&mut list, 1, millis));
        assert_eq!(list.revents, 0);
        let mut left = one;
        scale.takes(1, 0, || syscall(SYS_ppoll, &mut list, 1, &mut left, 0, 8));
        scale.is_left(left, 0);
        let (mut set, mut left) = (zeroed(), scale.val(1));
        FD_SET(fd, &mut set);
        scale.takes(1, 0, || {
            select(fd + 1, &mut set, null_mut(), null_mut(), &mut left)
        });
        // musl gives the kernel a copy of the timeout.
        assert!(!FD_ISSET(fd, &set) && (left.tv_sec == 0 || cfg!(target_env = "musl")));

        let (epoll, mut event, mut signals) = (epoll_create1(0), zeroed(), zeroed());
        scale.takes(1, 0, || epoll_wait(epoll, &mut event, 1, millis));
        sigemptyset(&mut signals);
        sigaddset(&mut signals, SIGUSR1);
        scale.takes(1, 0, || epoll_pwait(epoll, &mut event, 1, millis, &signals));
        scale.takes(1, -EAGAIN, || sigtimedwait(&signals, null_mut(), &one));
        sigprocmask(SIG_BLOCK, null(), &mut signals);
        assert_eq!(sigismember(&signals, SIGUSR1), 0);

        // A child's end sends an ignored signal, which must not renew the timeout.
        if fork() == 0 {
            nanosleep(&one, null_mut());
            _exit(0);
        }
        scale.takes(2, 0, || poll(&mut list, 1, 2 * millis));
    }
}

fn signal_timers(scale: Scale) {
    unsafe {
        let mut left = scale.spec(0);
        alarm(scale.0 as u32);
        scale.takes(1, -EINTR, || nanosleep(&scale.spec(3), &mut left));
        scale.is_left(left, 2);
        alarm(3 * scale.0 as u32);
        std::thread::sleep(scale.time(1));
        assert_eq!(alarm(0), 2 * scale.0 as u32);

        let [it_value, it_interval] = [2, 1].map(|units| scale.val(units));
        let mut setting = itimerval {
            it_interval,
            it_value,
        };
        syscall(SYS_setitimer, ITIMER_REAL, &setting, 0);
        scale.takes(2, -EINTR, || pause());
        // The handler has `SA_RESTART`, which a wait with a timeout does not obey.
        let wait = || syscall(SYS_futex, &0_u32, FUTEX_WAIT, 0, &scale.spec(5));
        scale.takes(1, -EINTR, wait);
        syscall(
            SYS_setitimer,
            ITIMER_REAL,
            &zeroed::<itimerval>(),
            &mut setting,
        );
        assert_eq!(setting.it_interval.tv_sec, scale.0);
        assert_eq!(SIGNALS.load(SeqCst), 3);

        let (mut event, mut signals, mut info) = (zeroed::<sigevent>(), zeroed(), zeroed());
        (event.sigev_notify, event.sigev_signo) = (SIGEV_SIGNAL, SIGRTMIN());
        event.sigev_value.sival_ptr = 42 as _;
        sigemptyset(&mut signals);
        sigaddset(&mut signals, SIGRTMIN());
        sigprocmask(SIG_BLOCK, &signals, null_mut());
        let (mut timer, mut setting) = (zeroed(), scale.setting(2, 2));
        assert_eq!(timer_create(CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        timer_settime(timer, 0, &setting, null_mut());
        scale.takes(2, SIGRTMIN(), || sigwaitinfo(&signals, &mut info));
        assert_eq!(
            (info.si_code, info.si_value().sival_ptr as usize),
            (SI_TIMER, 42)
        );
        std::thread::sleep(scale.time(5));
        scale.takes(0, SIGRTMIN(), || sigwaitinfo(&signals, &mut info));
        assert_eq!(timer_getoverrun(timer), 1);
        timer_gettime(timer, &mut setting);
        scale.is_left(setting.it_value, 1);
        timer_delete(timer);
        scale.takes(2, -EAGAIN, || {
            sigtimedwait(&signals, &mut info, &scale.spec(2))
        });
    }
}

fn timerfds(scale: Scale) {
    unsafe {
        let ticks = |fd| {
            let mut count = -1_i64;
            read(fd, (&raw mut count).cast(), 8);
            count
        };
        let (fd, mut setting) = (timerfd_create(CLOCK_MONOTONIC, 0), scale.setting(1, 2));
        timerfd_settime(fd, 0, &setting, null_mut());
        scale.takes(1, 1, || ticks(fd));
        std::thread::sleep(scale.time(5));
        scale.takes(0, 2, || ticks(fd));
        timerfd_gettime(fd, &mut setting);
        scale.is_left(setting.it_value, 1);
        scale.is_left(setting.it_interval, 2);

        let mut until = scale.setting(0, 0);
        until.it_value = scale.soon(CLOCK_MONOTONIC);
        timerfd_settime(fd, TFD_TIMER_ABSTIME, &until, &mut setting);
        scale.is_left(setting.it_value, 1);
        let copy = dup(fd);
        close(fd);
        scale.takes(1, 1, || ticks(copy));
        timerfd_settime(copy, TFD_TIMER_ABSTIME, &until, null_mut());
        scale.takes(0, 1, || ticks(copy));

        // A timer outlives the process that set it.
        if fork() == 0 {
            _exit(timerfd_settime(copy, 0, &scale.setting(1, 0), null_mut()));
        }
        scale.takes(1, 1, || ticks(copy));
        timerfd_settime(copy, 0, &scale.setting(1, 0), null_mut());
        timerfd_settime(copy, 0, &scale.setting(0, 0), null_mut());
        let (fd, events, revents) = (copy, POLLIN, 0);
        scale.takes(2, 0, || {
            ppoll(
                &mut pollfd {
                    fd,
                    events,
                    revents,
                },
                1,
                &scale.spec(2),
                null(),
            )
        });
    }
}

fn sockets(scale: Scale) {
    let count = |result: io::Result<usize>| result.map_or(-1, |count| count as i64);
    let (mut near, mut far) = UnixStream::pair().unwrap();
    near.set_read_timeout(Some(scale.time(2))).unwrap();
    assert_eq!(near.read_timeout().unwrap(), Some(scale.time(2)));
    assert_eq!(near.write_timeout().unwrap(), None);
    scale.takes(2, -EAGAIN, || count(near.read(&mut [0])));
    far.write_all(b"x").unwrap();
    scale.takes(0, 1, || count(near.read(&mut [0])));
    unsafe { alarm(scale.0 as u32) };
    scale.takes(1, -EINTR, || count(near.read(&mut [0])));

    near.set_write_timeout(Some(scale.time(1))).unwrap();
    let much = vec![0; 1 << 22];
    scale.takes(1, 1, || {
        i32::from(count(near.write(&much)) < much.len() as i64)
    });
    scale.takes(1, -EAGAIN, || count(near.write(&much)));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (fd, time) = (listener.as_raw_fd(), scale.val(1));
    unsafe { setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, (&raw const time).cast(), 16) };
    scale.takes(1, -EAGAIN, || count(listener.accept().map(|_| 0)));
    let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut accepted, _) = listener.accept().unwrap();
    scale.takes(1, -EAGAIN, || count(accepted.read(&mut [0])));
}

const ALL: [fn(Scale); 5] = [reads, waits, signal_timers, timerfds, sockets];

#[misfire::test(intercept, clock = "virtual")]
fn all_agree() {
    ALL.into_iter().for_each(|check| in_child(VIRTUAL, check));
}

#[test]
#[ignore = "it takes most of a minute"]
fn on_the_real_clock() {
    let scale = Scale(1, Duration::from_millis(200));
    ALL.into_iter().for_each(|check| in_child(scale, check));
}

#[misfire_macros::needs_rest]
#[test]
fn they_agree_where_the_vdso_cannot_be_patched() {
    run(
        "tree_clock::calls::all_agree",
        &[("MISFIRE_WITHOUT", "vdso")],
    )
    .passed_saying(&[]);
}

/// The calls that Docker's default profile refuses, of those that a tracer or a clock has a use for.
#[misfire_macros::needs_rest]
#[test]
fn they_agree_under_a_containers_seccomp_profile() {
    let refused = [
        SYS_pidfd_getfd,
        SYS_kcmp,
        SYS_process_madvise,
        SYS_perf_event_open,
        SYS_userfaultfd,
        SYS_bpf,
        SYS_unshare,
        SYS_setns,
        SYS_clock_settime,
        SYS_settimeofday,
    ];
    let step = |code: u32, k: u32, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for number in refused {
        filter.push(step(BPF_JMP | BPF_JEQ, number as u32, 1));
        filter.push(step(BPF_RET, SECCOMP_RET_ERRNO | EPERM as u32, 0));
    }
    filter.push(step(BPF_RET, SECCOMP_RET_ALLOW, 0));
    // A filter covers its thread and all that the thread starts.
    let confined = move || unsafe {
        let (len, filter) = (filter.len() as u16, filter.as_mut_ptr());
        assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            prctl(
                PR_SET_SECCOMP,
                SECCOMP_MODE_FILTER,
                &sock_fprog { len, filter }
            ),
            0
        );
        run("tree_clock::calls::all_agree", &[]).passed_saying(&[]);
    };
    std::thread::spawn(confined).join().unwrap();
}
