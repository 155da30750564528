//! The back end in use, and the environment variables that configure this crate.

use std::io;
use std::sync::OnceLock;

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
                "MISFIRE_BACKEND is set to portable"
            } else if !proc_is_mounted() {
                "/proc is not mounted for this pid namespace"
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

fn proc_is_mounted() -> bool {
    std::fs::read_link("/proc/self")
        .is_ok_and(|link| link.as_os_str() == std::process::id().to_string().as_str())
}

/// False under `MISFIRE_DEADLOCK=off`, when a deadlock is only found by the timeout.
pub fn deadlocks_are_reported() -> bool {
    std::env::var_os("MISFIRE_DEADLOCK").is_none_or(|value| value != "off")
}

/// Whether `MISFIRE_WITHOUT` names this kernel feature. That lets its fallback be tested anywhere.
pub(crate) fn is_disabled(feature: &str) -> bool {
    static NAMES: OnceLock<Option<String>> = OnceLock::new();
    let names = NAMES.get_or_init(|| std::env::var("MISFIRE_WITHOUT").ok());
    (names.as_ref()).is_some_and(|names| names.split(',').any(|name| name == feature))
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
