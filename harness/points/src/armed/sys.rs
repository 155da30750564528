//! Calls to the operating system.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

static IS_FORK: AtomicBool = AtomicBool::new(false);

/// Makes [`is_fork`] work from now on.
pub fn watch_forks() {
    extern "C" fn in_child() {
        IS_FORK.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is allowed after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Whether this process is a fork of a spec's body. Comparing pids would cost a system call at each point.
pub fn is_fork() -> bool {
    IS_FORK.load(Relaxed)
}

/// Maps the first `len` bytes of a file that another process writes. Only load from the result.
pub fn map_flags(file: &File, len: usize) -> io::Result<&'static [AtomicU8]> {
    if file.metadata()?.len() < len as u64 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let (anywhere, fd) = (std::ptr::null_mut(), file.as_raw_fd());
    // SAFETY: a new mapping at an address that the kernel picks touches no existing memory.
    let start = unsafe { libc::mmap(anywhere, len, libc::PROT_READ, libc::MAP_SHARED, fd, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping is `len` bytes long and never unmapped, and the stage never shrinks the
    // file. Relaxed one-byte loads are allowed on read-only memory, whoever else writes it.
    Ok(unsafe { std::slice::from_raw_parts(start.cast(), len) })
}
