//! Calls that the standard library lacks.

use std::fs::File;
use std::io;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// A new pseudo-terminal: its master and its slave.
pub fn terminal() -> io::Result<(File, File)> {
    let pair = nix::pty::openpty(None, None)?;
    Ok((pair.master.into(), pair.slave.into()))
}

/// The CPU time of this process and of all the descendants that have been waited for.
pub fn cpu_time() -> Duration {
    let micros = |who| {
        let usage = getrusage(who).expect("the argument is valid");
        (usage.user_time() + usage.system_time())
            .num_microseconds()
            .unsigned_abs()
    };
    Duration::from_micros(micros(UsageWho::RUSAGE_SELF) + micros(UsageWho::RUSAGE_CHILDREN))
}

/// The peak resident size of a running process, in bytes. It needs Linux.
pub fn peak_memory(pid: u32) -> io::Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| {
        let size = line.strip_prefix("VmHWM:")?.strip_suffix("kB")?;
        size.trim().parse::<u64>().ok()
    });
    kib.map(|kib| kib << 10)
        .ok_or_else(|| io::Error::other("/proc does not show the peak memory"))
}
