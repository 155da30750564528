//! The limit on open descriptors. One process may direct many trees, at a dozen descriptors each.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;

/// The limit that the user set, once it has been raised.
static USERS_LIMIT: OnceLock<libc::rlimit> = OnceLock::new();

fn current() -> libc::rlimit {
    // SAFETY: all zeros is a valid `rlimit`, and getrlimit writes one.
    unsafe {
        let mut limit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit
    }
}

/// It does not allocate, so the warden may call it.
pub(crate) fn set_descriptor_limit(limit: &libc::rlimit) {
    // SAFETY: setrlimit reads one `rlimit`.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, limit) };
}

/// Raises the soft limit if descriptors are getting scarce, and says whether there are plenty.
///
/// `newest` was just opened, so every lower number is in use. The limit is left alone until then,
/// since plain tests share this process.
pub fn reserve_descriptors(newest: impl AsFd) -> bool {
    let needed = 4 * newest.as_fd().as_raw_fd() as libc::rlim_t;
    let limit = current();
    if needed > limit.rlim_cur && limit.rlim_cur < limit.rlim_max {
        USERS_LIMIT.get_or_init(|| limit);
        let rlim_cur = (4 * needed).min(limit.rlim_max);
        set_descriptor_limit(&libc::rlimit { rlim_cur, ..limit });
    }
    needed <= limit.rlim_max
}

/// The limit that a new program must get.
pub(crate) fn users_descriptor_limit() -> libc::rlimit {
    // Read first: another thread may raise it at any time, but only after it has saved it.
    let current = current();
    USERS_LIMIT.get().copied().unwrap_or(current)
}
