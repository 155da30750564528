//! Calls that the standard library lacks.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;
use std::time::Duration;

/// A new terminal: the side that types, and the side that a program reads.
pub fn terminal() -> io::Result<(File, File)> {
    let (mut master, mut slave) = (-1, -1);
    // SAFETY: it writes two new descriptors, and the other arguments may be null.
    unsafe {
        if libc::openpty(&mut master, &mut slave, null_mut(), null_mut(), null_mut()) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((File::from_raw_fd(master), File::from_raw_fd(slave)))
    }
}

/// The CPU time of this process and of all the descendants that have been waited for.
pub fn cpu_time() -> Duration {
    let used = |who| {
        // SAFETY: `rusage` is plain numbers, and getrusage writes one.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        let times = [usage.ru_utime, usage.ru_stime];
        times.map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000))
    };
    [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN]
        .into_iter()
        .flat_map(used)
        .sum()
}
