//! What a kernel may withhold, and what each lack costs.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use super::net::Diag;
use crate::{procfs, sys};

/// A sentence for each thing that this kernel withholds from a [`Watch`](super::Watch).
///
/// None of them makes a rest or a deadlock false. They make a look slower, or a wait unknown.
pub fn kernel_limits() -> Vec<&'static str> {
    let yama = procfs::text("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let limits = [
        (
            !procfs::lists_children(),
            "/proc lists no children (CONFIG_PROC_CHILDREN), so each look scans every process",
        ),
        (
            procfs::text("/proc/self/timers").is_none(),
            "/proc lists no timers (CONFIG_CHECKPOINT_RESTORE), so every wait is unknown",
        ),
        (
            !finds_unix_peers(),
            "sock_diag does not answer (CONFIG_UNIX_DIAG), so a wait on a Unix socket is unknown, as an idle tokio runtime's may be",
        ),
        (
            yama.trim() == "1",
            "Yama's ptrace_scope is 1, so without CAP_SYS_PTRACE a spec knows few waits of an orphan that is no fixture",
        ),
        (
            matches!(yama.trim(), "2" | "3"),
            "Yama's ptrace_scope is above 1, so few waits of other processes may be known: set kernel.yama.ptrace_scope to 1",
        ),
    ];
    let found = limits.into_iter().filter(|&(applies, _)| applies);
    found.map(|(_, sentence)| sentence).collect()
}

fn finds_unix_peers() -> bool {
    let ask = || {
        let ends = UnixStream::pair().ok()?;
        let inode = sys::inode(ends.0.as_raw_fd())?;
        Diag::open().ok()?.unix(inode).ok()?.peer
    };
    ask().is_some()
}
