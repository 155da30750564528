//! Kernel features that may be missing, and the effect of each.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use super::net::SockDiag;
use crate::{procfs, sys};

/// A sentence for each feature that a [`Watch`](super::Watch) cannot use on this kernel.
///
/// None of them causes a false rest or deadlock. They make a look slower, or a wait unknown.
pub fn kernel_limits() -> Vec<&'static str> {
    let yama = procfs::ptrace_scope();
    let limits = [
        (
            !procfs::has_children_file(),
            "/proc does not list child processes (CONFIG_PROC_CHILDREN), so detecting rest is slower",
        ),
        (
            procfs::text("/proc/self/timers").is_none(),
            "/proc does not list timers (CONFIG_CHECKPOINT_RESTORE), so misfire cannot detect deadlocks",
        ),
        (
            !finds_unix_peers(),
            "sock_diag is not available (CONFIG_UNIX_DIAG), so a deadlock that involves a Unix socket is left to the timeout; an idle tokio runtime may have one",
        ),
        (
            yama == 1,
            "Yama's ptrace_scope is 1, so without CAP_SYS_PTRACE a spec cannot classify most waits of an orphan process that is not a fixture",
        ),
        (
            yama > 1,
            "Yama's ptrace_scope is above 1, so misfire may be unable to classify most waits of other processes: set kernel.yama.ptrace_scope to 1",
        ),
    ];
    let found = limits.into_iter().filter(|&(applies, _)| applies);
    found.map(|(_, sentence)| sentence).collect()
}

fn finds_unix_peers() -> bool {
    let ask = || {
        let ends = UnixStream::pair().ok()?;
        let inode = sys::inode(ends.0.as_raw_fd())?;
        SockDiag::open().ok()?.unix(inode).ok()?.peer
    };
    ask().is_some()
}
