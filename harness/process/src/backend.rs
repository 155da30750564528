//! The back end in use, and the environment variables that configure this crate.

use std::io;
use std::sync::OnceLock;

use crate::procfs::{self, ThreadStatus};
use crate::without::is_disabled;

const ASKED_FOR: &str = "MISFIRE_BACKEND is set to portable";

/// How process trees are tracked on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Uses a subreaper and `/proc`. It finds every descendant, and can detect rest.
    Linux,
    /// Uses only a process group. It loses a descendant that leaves the group, and cannot detect rest.
    Portable {
        /// Why the Linux back end is not in use.
        reason: &'static str,
    },
}

impl Backend {
    /// The back end of this process. `MISFIRE_BACKEND=portable` forces the portable one.
    pub fn current() -> Self {
        static CURRENT: OnceLock<Backend> = OnceLock::new();
        *CURRENT.get_or_init(|| {
            let reason = if !cfg!(target_os = "linux") {
                "this system is not Linux"
            } else if std::env::var_os("MISFIRE_BACKEND").is_some_and(|name| name == "portable") {
                ASKED_FOR
            } else if !proc_is_mounted() {
                "/proc is not mounted for this pid namespace"
            } else if let Some(reason) = what_proc_lacks() {
                reason
            } else {
                return Self::Linux;
            };
            Self::Portable { reason }
        })
    }

    /// Fails with [`io::ErrorKind::Unsupported`], and the reason, if rest cannot be detected.
    pub fn require_rest(self) -> io::Result<()> {
        match self {
            Self::Linux => Ok(()),
            Self::Portable { reason } => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!("detecting rest needs Linux's /proc, but {reason}"),
            )),
        }
    }
}

/// Whether this Linux system forced the portable back end, which a build cannot know.
pub fn has_fallen_back() -> bool {
    cfg!(target_os = "linux")
        && matches!(Backend::current(), Backend::Portable { reason } if reason != ASKED_FOR)
}

fn proc_is_mounted() -> bool {
    std::fs::read_link("/proc/self")
        .is_ok_and(|link| link.as_os_str() == std::process::id().to_string().as_str())
}

/// What a look needs, and an imitation of Linux such as gVisor may not have.
///
/// A read that fails, as with no free descriptor, is no evidence. A look then reports its own error.
fn what_proc_lacks() -> Option<&'static str> {
    let is_missing = |file: &str| {
        let found = std::fs::symlink_metadata(format!("/proc/self/{file}"));
        is_disabled(file) || found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    };
    let status = procfs::text("/proc/self/status");
    if status.is_some_and(|status| ThreadStatus::parse(status.as_bytes()).is_none()) {
        Some(
            "this kernel's /proc does not show context switches and signal handlers, as under gVisor",
        )
    } else if is_missing("syscall") && is_missing("wchan") {
        Some("this kernel's /proc does not show where a thread is blocked")
    } else {
        None
    }
}

/// False under `MISFIRE_DEADLOCK=off`, when a deadlock is only found by the timeout.
pub fn deadlocks_are_reported() -> bool {
    std::env::var_os("MISFIRE_DEADLOCK").is_none_or(|value| value != "off")
}

/// Rejects a misspelt value, which would otherwise be ignored silently.
pub(crate) fn check_variables() -> io::Result<()> {
    for (name, [usual, other]) in [
        ("MISFIRE_BACKEND", ["auto", "portable"]),
        ("MISFIRE_DEADLOCK", ["on", "off"]),
    ] {
        let value = std::env::var_os(name).unwrap_or_default();
        if !value.is_empty() && value != usual && value != other {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{name} is {value:?}: set it to {usual} or {other}, or unset it"),
            ));
        }
    }
    Ok(())
}
