//! Questions about one process, answered from `/proc`.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use crate::cached_file::CachedFile;
use crate::{procfs, sys};

/// The link in `/proc` to a descriptor of this process.
pub fn own_fd_path(fd: RawFd) -> PathBuf {
    format!("/proc/self/fd/{fd}").into()
}

/// How many threads this process has. Zero without `/proc`.
pub fn own_thread_count() -> usize {
    fs::read_dir("/proc/self/task").map_or(0, Iterator::count)
}

/// Opens a new, non-blocking read end of the pipe that a process has as `fd`, if that is a pipe.
pub fn open_pipe(pid: u32, fd: RawFd) -> Option<File> {
    let path = format!("/proc/{pid}/fd/{fd}");
    fs::metadata(&path)
        .ok()
        .filter(|file| file.file_type().is_fifo())?;
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    options.open(path).ok()
}

/// Whether a process that has one thread is gone or, on Linux, a zombie.
pub fn has_ended(pid: u32) -> bool {
    let mut buffer = [0; 256];
    let stat = procfs::read_start(pid, "stat", &mut buffer);
    match procfs::stat_fields(stat).and_then(|mut fields| fields.next()) {
        Some(state) => matches!(state, "Z" | "X"),
        None => sys::kill(pid, 0).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH)),
    }
}

/// A process whose end is checked often.
#[derive(Debug)]
pub struct EndWatch {
    pid: u32,
    pidfd: Option<CachedFile>,
}

impl EndWatch {
    /// The process must have one thread, as for [`has_ended`].
    pub fn new(pid: u32) -> Self {
        let pidfd = sys::pidfd(pid).and_then(|pidfd| CachedFile::new(pidfd.into()));
        Self { pid, pidfd }
    }

    /// The pids of those that have ended. One system call checks all that have a pidfd.
    pub fn ended<'a>(watches: impl Iterator<Item = &'a Self>) -> Vec<u32> {
        let (mut ended, mut pids, mut fds) = (Vec::new(), Vec::new(), Vec::new());
        for watch in watches {
            if let Some(pidfd) = &watch.pidfd {
                pids.push(watch.pid);
                fds.push(sys::PollFd::readable(pidfd.0.as_raw_fd()));
            } else if has_ended(watch.pid) {
                ended.push(watch.pid);
            }
        }
        if sys::poll_now(&mut fds) {
            let ready = pids.iter().zip(&fds).filter(|(_, fd)| fd.was_ready());
            ended.extend(ready.map(|(pid, _)| pid));
        }
        ended.sort_unstable();
        ended
    }
}

/// The CPU time of a process and of the children that it has reaped. Zero without `/proc`.
pub fn cpu_time(pid: u32) -> Duration {
    let mut buffer = [0; 512];
    let fields = procfs::stat_fields(procfs::read_start(pid, "stat", &mut buffer));
    // `utime`, `stime`, `cutime` and `cstime`, in hundredths of a second on every kernel.
    let times = fields.into_iter().flatten().skip(11).take(4);
    let ticks: u64 = times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    Duration::from_millis(ticks * 10)
}

/// How the scheduler has treated a process's main thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedTimes {
    /// The time that it spent on a CPU.
    pub ran: Duration,
    /// The time that it spent on a run queue, waiting for a CPU.
    pub waited: Duration,
}

impl SchedTimes {
    /// `None` if the process is gone, or the kernel does not keep these times.
    pub fn of(pid: u32) -> Option<Self> {
        let text = procfs::text(&format!("/proc/{pid}/schedstat"))?;
        let mut fields = text.split(' ');
        let mut next = || fields.next()?.parse().ok().map(Duration::from_nanos);
        Some(Self {
            ran: next()?,
            waited: next()?,
        })
    }
}
