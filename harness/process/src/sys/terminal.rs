//! Pseudo-terminals. Nothing that the warden uses allocates.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::unistd::{getpgrp, setsid};

/// The master and the program's side of a new terminal of 24 lines and 80 columns.
#[cfg(target_os = "linux")]
pub(crate) fn open_terminal() -> io::Result<[File; 2]> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    let open = |path: &str| {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NOCTTY);
        (options.open(path))
            .map_err(|error| io::Error::other(format!("cannot open {path}: {error}")))
    };
    let master = open("/dev/ptmx")?;
    let (fd, mut number) = (master.as_raw_fd(), 0_u32);
    let size = libc::winsize {
        ws_row: 24,
        ws_col: 80,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the first request writes one `u32`, and the second reads one `winsize`.
    unsafe {
        Errno::result(libc::unlockpt(fd))?;
        Errno::result(libc::ioctl(fd, libc::TIOCGPTN, &raw mut number))?;
        Errno::result(libc::ioctl(fd, libc::TIOCSWINSZ, &raw const size))?;
    }
    Ok([master, open(&format!("/dev/pts/{number}"))?])
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn open_terminal() -> io::Result<[File; 2]> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Starts a session, whose controlling terminal is stdin.
pub(crate) fn lead_session() -> nix::Result<()> {
    setsid()?;
    // SAFETY: it takes no pointers.
    Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY as _, 0) }).map(drop)
}

/// Makes this process's group the foreground job of stdin. SIGTTOU must be blocked.
pub(crate) fn take_foreground() -> nix::Result<()> {
    // SAFETY: it takes no pointers.
    Errno::result(unsafe { libc::tcsetpgrp(0, getpgrp().as_raw()) }).map(drop)
}

/// Whether a read of this terminal, in its present mode, may return after a time with no input.
pub(crate) fn terminal_read_has_timeout(terminal: RawFd) -> bool {
    // SAFETY: all zeros is a valid `termios`, and tcgetattr writes one.
    unsafe {
        let mut modes: libc::termios = std::mem::zeroed();
        libc::tcgetattr(terminal, &mut modes) != 0
            || (modes.c_lflag & libc::ICANON == 0 && modes.c_cc[libc::VTIME] > 0)
    }
}
