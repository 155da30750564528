//! The system calls that the known-bad programs need.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;
use std::{mem, ptr};

pub use nix::unistd::pause;

pub const NOBODY: u32 = 65534;

fn own(fd: i32) -> File {
    assert!(fd >= 0, "{}", std::io::Error::last_os_error());
    // SAFETY: each caller passes a descriptor that it has just made.
    unsafe { File::from_raw_fd(fd) }
}

/// `child` must make async-signal-safe calls only.
pub fn fork(child: impl FnOnce()) -> u32 {
    // SAFETY: the child keeps to such calls, and never returns.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            child();
            libc::_exit(0);
        }
        pid.try_into().unwrap()
    }
}

/// Moves to a new pid and session `times` times, then pauses.
pub fn fork_repeatedly(times: u32) {
    for _ in 0..times {
        // SAFETY: these calls take nothing, and are async-signal-safe.
        unsafe {
            libc::setsid();
            if libc::fork() > 0 {
                libc::_exit(0);
            }
        }
    }
    pause();
}

pub fn exit_thread() {
    // SAFETY: nothing borrows from the calling thread's stack.
    unsafe { libc::syscall(libc::SYS_exit, 0) };
}

pub fn forbid_inspection() {
    nix::sys::prctl::set_dumpable(false).unwrap();
}

pub fn limit_descriptors(most: libc::rlim_t) {
    let limit = libc::rlimit {
        rlim_cur: most,
        rlim_max: most,
    };
    // SAFETY: it reads one live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
}

pub fn is_root() -> bool {
    // SAFETY: it takes nothing.
    unsafe { libc::geteuid() == 0 }
}

pub fn give_up_root() {
    // SAFETY: it takes no pointers.
    assert!(!is_root() || unsafe { libc::setuid(NOBODY) } == 0);
}

/// Waits until one of `fds` is readable. It calls `poll`, where misfire's own code calls `ppoll`.
pub fn poll(fds: &[&dyn AsRawFd], millis: i32) {
    let entry = |fd: &&dyn AsRawFd| libc::pollfd {
        fd: fd.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let mut entries: Vec<_> = fds.iter().map(entry).collect();
    // SAFETY: the pointer and the count come from one vector.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, millis) };
}

pub fn select(fd: &impl AsRawFd, seconds: Option<i64>) {
    let mut time = seconds.map(|seconds| libc::timeval {
        tv_sec: seconds as _,
        tv_usec: 0,
    });
    let time = time.as_mut().map_or(ptr::null_mut(), ptr::from_mut);
    // SAFETY: the set is plain bits, the descriptor is small, and the time is null or live.
    unsafe {
        let mut set = mem::zeroed();
        libc::FD_SET(fd.as_raw_fd(), &mut set);
        libc::select(
            fd.as_raw_fd() + 1,
            &mut set,
            ptr::null_mut(),
            ptr::null_mut(),
            time,
        );
    }
}

pub fn epoll(member: &impl AsRawFd) -> File {
    let mut event = libc::epoll_event {
        events: libc::EPOLLIN as u32,
        u64: 0,
    };
    // SAFETY: one live event.
    unsafe {
        let set = own(libc::epoll_create1(0));
        assert_eq!(
            libc::epoll_ctl(
                set.as_raw_fd(),
                libc::EPOLL_CTL_ADD,
                member.as_raw_fd(),
                &mut event
            ),
            0
        );
        set
    }
}

pub fn epoll_wait(set: &File) {
    // SAFETY: room for one event.
    unsafe {
        libc::epoll_wait(
            set.as_raw_fd(),
            &mut libc::epoll_event { events: 0, u64: 0 },
            1,
            -1,
        )
    };
}

/// A timerfd, which zero leaves unset.
pub fn timerfd(after: Duration) -> File {
    // SAFETY: the setting is plain numbers.
    unsafe {
        let timer = own(libc::timerfd_create(libc::CLOCK_MONOTONIC, 0));
        let mut setting: libc::itimerspec = mem::zeroed();
        setting.it_value = libc::timespec {
            tv_sec: after.as_secs() as _,
            tv_nsec: after.subsec_nanos() as _,
        };
        assert_eq!(
            libc::timerfd_settime(timer.as_raw_fd(), 0, &setting, ptr::null_mut()),
            0
        );
        timer
    }
}

pub fn posix_timer(seconds: i64) {
    // SAFETY: the id and the setting are plain data. With no event given, it sends SIGALRM.
    unsafe {
        let mut timer = mem::zeroed();
        assert_eq!(
            libc::timer_create(libc::CLOCK_MONOTONIC, ptr::null_mut(), &mut timer),
            0
        );
        let mut setting: libc::itimerspec = mem::zeroed();
        setting.it_value.tv_sec = seconds as _;
        assert_eq!(libc::timer_settime(timer, 0, &setting, ptr::null_mut()), 0);
    }
}

pub fn alarm(seconds: u32, handled: bool) {
    extern "C" fn handle(_: i32) {}
    if handled {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGALRM, handle as extern "C" fn(i32) as usize) };
    }
    nix::unistd::alarm::set(seconds);
}

pub fn eventfd() -> File {
    // SAFETY: it takes no pointers.
    own(unsafe { libc::eventfd(0, 0) })
}

pub fn pidfd(pid: u32) -> File {
    // SAFETY: it takes no pointers.
    own(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) } as i32)
}

/// The two sides of a new terminal.
pub fn terminal() -> (File, File) {
    let (mut master, mut slave) = (-1, -1);
    // SAFETY: it writes two ints, and the other arguments may be null.
    unsafe {
        libc::openpty(
            &mut master,
            &mut slave,
            ptr::null_mut(),
            ptr::null(),
            ptr::null(),
        )
    };
    (own(master), own(slave))
}

/// Waits on a futex in memory that another process could share.
pub fn wait_in_shared_memory() {
    // SAFETY: the mapping is new, and the futex call only reads its first word.
    unsafe {
        let page = libc::mmap(
            ptr::null_mut(),
            4096,
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        libc::syscall(libc::SYS_futex, page, libc::FUTEX_WAIT, 0, 0);
    }
}

/// An io_uring with nothing submitted.
pub fn io_uring() -> File {
    let mut parameters = [0u64; 15];
    // SAFETY: the array has the size of `io_uring_params`.
    let fd = unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, parameters.as_mut_ptr()) };
    assert!(
        fd >= 0,
        "this machine forbids io_uring, as containers often do: run the tests with `--skip io_uring`"
    );
    own(fd as i32)
}

pub fn io_uring_wait(ring: &File) {
    const GET_EVENTS: u32 = 1;
    // SAFETY: its only pointer is a null signal set.
    unsafe {
        libc::syscall(
            libc::SYS_io_uring_enter,
            ring.as_raw_fd(),
            0,
            1,
            GET_EVENTS,
            0usize,
            0usize,
        )
    };
}

/// Containers often forbid `pidfd_getfd`.
pub fn may_copy_descriptors(pid: u32) -> bool {
    if std::env::var("MISFIRE_WITHOUT").is_ok_and(|names| names.contains("pidfd_getfd")) {
        return false;
    }
    // SAFETY: it takes no pointers.
    let copy = unsafe { libc::syscall(libc::SYS_pidfd_getfd, pidfd(pid).as_raw_fd(), 0, 0) };
    (copy >= 0).then(|| own(copy as i32)).is_some()
}

pub fn start_thread_that_pauses() {
    extern "C" fn start(_: *mut libc::c_void) -> *mut libc::c_void {
        loop {
            pause();
        }
    }
    // SAFETY: the id is plain data, and the thread takes no argument.
    unsafe { libc::pthread_create(&mut mem::zeroed(), ptr::null(), start, ptr::null_mut()) };
}

/// A watch for the removal of `path`, which never comes.
pub fn inotify(path: &std::ffi::CStr) -> File {
    // SAFETY: the path ends in a NUL.
    unsafe {
        let watch = own(libc::inotify_init1(0));
        assert!(
            libc::inotify_add_watch(watch.as_raw_fd(), path.as_ptr(), libc::IN_DELETE_SELF) >= 0
        );
        watch
    }
}
