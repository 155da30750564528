//! Calls to the operating system.

/// Whether a child has exited. It is left unreaped, so that its id stays ours.
pub(crate) fn has_exited(pid: u32) -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes is a valid `siginfo_t`, and `waitid` writes only within it.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, pid, &mut info, options) != 0 || info.si_pid() != 0
    }
}

/// Signals a child that has not been reaped, or the whole group that it leads.
pub(crate) fn signal(pid: u32, to_group: bool, signal: i32) {
    let pid = pid.cast_signed();
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(if to_group { -pid } else { pid }, signal) };
}
