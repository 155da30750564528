//! Starting the program at the root of a tree.

use std::ffi::CStr;
use std::time::Duration;

use super::{Message, Orders, Start, pipe};
use crate::sys::signal::Mask;
use crate::sys::{errno, fd, os, retry};

/// Returns once the program runs, or is known not to.
pub(super) fn start(orders: &Orders<'_>) -> Result<libc::pid_t, Start> {
    let [failures, child_end] = pipe()?;
    let pid = os::fork_to_exec(&mut || fd::write(child_end, exec(orders).encode().as_flattened()));
    if pid < 0 {
        return Err(Start::last_error());
    }
    let mut message = Message::default();
    // SAFETY: both descriptors are ours alone. The read ends when the exec closes the last writer.
    unsafe {
        libc::close(child_end);
        fd::read(failures, message.as_flattened_mut());
        libc::close(failures);
    }
    let Some(failure) = Start::decode(message) else {
        return Ok(pid);
    };
    // SAFETY: waitpid accepts a null status.
    retry(|| unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) });
    Err(failure)
}

/// Becomes the program, or tells why not.
fn exec(orders: &Orders<'_>) -> Start {
    // SAFETY: setpgid takes numbers.
    unsafe { libc::setpgid(0, orders.group) };
    os::die_with_parent();
    // SAFETY: the path ends in a NUL.
    let cannot_enter = |cwd: &CStr| unsafe { libc::chdir(cwd.as_ptr()) } < 0;
    if orders.cwd.is_some_and(cannot_enter) {
        return Start::NoFolder(errno());
    }
    Mask::empty().install();
    // SAFETY: the path ends in a NUL.
    let exists = |path: &CStr| unsafe { libc::access(path.as_ptr(), libc::F_OK) } == 0;
    let mut failure = libc::ENOENT;
    for candidate in orders.candidates {
        match exec_at(candidate, orders) {
            libc::ENOENT | libc::ENOTDIR => {}
            // A folder of PATH that we may not enter says nothing about the program.
            libc::EACCES if orders.candidates.len() > 1 && !exists(candidate) => {}
            libc::EACCES => failure = libc::EACCES,
            other => return Start::Failed(other),
        }
    }
    Start::Failed(failure)
}

/// A program that was just written stays busy while any fork of its writer holds the descriptor.
/// That ends with the fork's exec, which nothing lets us wait for.
fn exec_at(path: &CStr, orders: &Orders<'_>) -> i32 {
    for attempt in 0..12 {
        // SAFETY: the path ends in a NUL, and both lists are of such strings and end in a null.
        unsafe { libc::execve(path.as_ptr(), orders.argv.as_ptr(), orders.envp.as_ptr()) };
        if errno() != libc::ETXTBSY {
            return errno();
        }
        os::poll(&mut [], Some(Duration::from_micros(500 << attempt)));
    }
    libc::ETXTBSY
}
