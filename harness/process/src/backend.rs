//! Which back end is in use, and the switches that choose it.

use std::io;
use std::sync::OnceLock;

/// How process trees are owned on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// A subreaper and `/proc`: every descendant is seen, and rest can be read.
    Linux,
    /// A process group only: a descendant that leaves the group is lost, and rest cannot be read.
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
                "MISFIRE_BACKEND is set to portable"
            } else if !proc_shows_us() {
                "/proc is not mounted for this pid namespace"
            } else {
                return Self::Linux;
            };
            Self::Portable { reason }
        })
    }

    /// Fails with [`io::ErrorKind::Unsupported`], and the reason, where rest cannot be read.
    pub fn require_rest(self) -> io::Result<()> {
        match self {
            Self::Linux => Ok(()),
            Self::Portable { reason } => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!("rest is read from Linux's /proc, and {reason}"),
            )),
        }
    }
}

fn proc_shows_us() -> bool {
    std::fs::read_link("/proc/self")
        .is_ok_and(|link| link.as_os_str() == std::process::id().to_string().as_str())
}

/// False when `MISFIRE_DEADLOCK=off` leaves all hangs to the timeout.
pub fn deadlocks_are_reported() -> bool {
    std::env::var_os("MISFIRE_DEADLOCK").is_none_or(|value| value != "off")
}

/// Refuses a misspelt switch, which would otherwise be a silent no-op.
pub(crate) fn check_switches() -> io::Result<()> {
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
