//! Calls to the operating system.

mod memory;

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use misfire_process::Stream;

pub use self::memory::Image;

/// Runs before `main`, so that a fixture never starts the test suite that it is a link to.
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static TAKE_OVER_IF_FIXTURE: extern "C" fn() = {
    extern "C" fn take_over() {
        misfire_fixtures::take_over(misfire_points::armed::HOOKS);
    }
    take_over
};

/// Makes a private folder with a new name, in which the last six `X` of `template` are replaced.
///
/// The crate `tempfile` would add five more to every user's build.
pub fn make_folder(template: &Path) -> io::Result<PathBuf> {
    let mut path = CString::new(template.as_os_str().as_encoded_bytes())?.into_bytes_with_nul();
    // SAFETY: the path ends in a NUL, and the call only changes bytes before that.
    if unsafe { libc::mkdtemp(path.as_mut_ptr().cast()) }.is_null() {
        return Err(io::Error::last_os_error());
    }
    path.pop();
    Ok(OsString::from_vec(path).into())
}

/// Removes a variable. Only for the start of a spec's body.
pub fn forget_variable(name: &str) {
    // SAFETY: the body's process runs one test, so the only other thread is libtest's, which is
    // waiting for this one and reads the environment, if at all, under the standard library's lock.
    unsafe { std::env::remove_var(name) }
}

/// Waits until a descriptor is readable or hung up, for `longest` at most.
pub fn await_readable(descriptors: &[BorrowedFd<'_>], longest: Duration) -> io::Result<()> {
    let readable = |fd: &BorrowedFd<'_>| libc::pollfd {
        fd: fd.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let mut polled: Vec<_> = descriptors.iter().map(readable).collect();
    let (start, count) = (polled.as_mut_ptr(), polled.len() as libc::nfds_t);
    #[cfg(target_os = "linux")]
    let result = {
        let longest = libc::timespec {
            tv_sec: longest.as_secs() as _,
            tv_nsec: longest.subsec_nanos() as _,
        };
        // SAFETY: `start` points at `count` entries, and the timeout outlives the call.
        unsafe { libc::ppoll(start, count, &longest, std::ptr::null()) }
    };
    #[cfg(not(target_os = "linux"))]
    // SAFETY: `start` points at `count` entries.
    let result = unsafe { libc::poll(start, count, longest.as_millis().max(1) as _) };
    match io::Error::last_os_error() {
        error if result < 0 && error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

/// Keeps signals meant for the spec's own code away from the calling thread.
///
/// A signal that it took would be on its way while every watched thread slept.
pub fn block_signals() {
    let mut all = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before `pthread_sigmask` reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

/// A new read end of the pipe that a process has as this stream, if it is a pipe.
pub fn open_pipe(pid: u32, stream: Stream) -> Option<File> {
    let path = format!(
        "/proc/{pid}/fd/{}",
        if stream == Stream::Stdout { 1 } else { 2 }
    );
    std::fs::metadata(&path)
        .ok()
        .filter(|file| file.file_type().is_fifo())?;
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .ok()
}

/// Whether the write end of a pipe is open anywhere.
pub fn has_writer(pipe: &File) -> bool {
    is_quiet(pipe, 0)
}

pub fn unread_bytes(pipe: &File) -> Option<u64> {
    let mut bytes: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and the descriptor is open.
    let result = unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut bytes) };
    u64::try_from(bytes).ok().filter(|_| result == 0)
}

/// False if the folder is on a file system mounted `noexec`.
#[cfg(target_os = "linux")]
pub fn allows_programs(folder: &Path) -> bool {
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else {
        return true;
    };
    let mut facts = MaybeUninit::uninit();
    // SAFETY: the path ends in NUL, and `facts` is read only after a call that filled it.
    unsafe {
        libc::statvfs(folder.as_ptr(), facts.as_mut_ptr()) != 0
            || facts.assume_init().f_flag & libc::ST_NOEXEC == 0
    }
}

/// Only Linux says so beforehand. Elsewhere making the fixture fails, with the reason.
#[cfg(not(target_os = "linux"))]
pub fn allows_programs(folder: &Path) -> bool {
    CString::new(folder.as_os_str().as_bytes()).is_ok()
}

/// The number of a signal such as `TERM` or `SIGTERM`.
pub fn signal_number(name: &str) -> Option<i32> {
    let name = name.trim().to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    (1..32).find(|&number| misfire_process::signal_name(number) == Some(name))
}

/// Signals a process that the caller knows to be alive, and its own descendant.
pub fn signal(pid: u32, signal: i32) -> io::Result<()> {
    let pid = libc::pid_t::try_from(pid)
        .ok()
        .filter(|&pid| pid > 1)
        .ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: `kill` takes no pointers, and a pid above 1 names one process.
    match unsafe { libc::kill(pid, signal) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether a process of one thread is gone, or on Linux a zombie.
pub fn has_ended(pid: u32) -> bool {
    // One read holds the name, of 64 bytes at most, and no later field has a bracket.
    let mut stat = [0; 256];
    let _ = std::fs::File::open(format!("/proc/{pid}/stat"))
        .and_then(|mut file| io::Read::read(&mut file, &mut stat));
    // The state follows the name, which is in brackets and may hold anything.
    match stat.iter().rposition(|&byte| byte == b')') {
        Some(at) => matches!(stat.get(at + 2), Some(b'Z' | b'X')),
        None => signal(pid, 0).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH)),
    }
}

/// Whether the other end of a socket that has nothing more to say is still open.
pub fn is_connected(socket: &impl AsRawFd) -> bool {
    is_quiet(socket, libc::POLLIN)
}

/// Whether a descriptor has none of these events, and no hang-up.
fn is_quiet(descriptor: &impl AsRawFd, events: libc::c_short) -> bool {
    let mut polled = libc::pollfd {
        fd: descriptor.as_raw_fd(),
        events,
        revents: 0,
    };
    // SAFETY: one entry is passed, and the call does not wait.
    unsafe { libc::poll(&mut polled, 1, 0) == 0 }
}

/// Bounds on the CPU time that this process's other threads, ended ones included, have used.
pub fn time_of_other_threads() -> (Duration, Duration) {
    let read = |clock| {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the call writes one timespec.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let bounds = |_| {
        let before = read(libc::CLOCK_THREAD_CPUTIME_ID);
        let process = read(libc::CLOCK_PROCESS_CPUTIME_ID);
        (
            process.saturating_sub(read(libc::CLOCK_THREAD_CPUTIME_ID)),
            process.saturating_sub(before),
        )
    };
    // An interrupt widens one reading, but hardly all.
    (0..8)
        .map(bounds)
        .fold((Duration::ZERO, Duration::MAX), |a, b| {
            (a.0.max(b.0), a.1.min(b.1))
        })
}

/// Whether this process has reaped a child.
pub fn has_reaped_children() -> bool {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: `usage` is read only after a call that filled it.
    unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr()) != 0
            || usage.assume_init().ru_maxrss > 0
    }
}
