//! Starting the program at the root of a tree.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::unistd::{AccessFlags, Pid, access, chdir, setpgid};

use super::config::{Config, SELF};
use super::message::{Message, SOCKET, Startup};
use crate::sys;

/// Returns once the program runs, or has failed to start.
///
/// # Safety
/// The caller has one thread, no signal handlers, and all signals blocked.
pub(super) unsafe fn start(config: &Config) -> Result<Pid, Startup> {
    let [reader, writer] = sys::pipe()?;
    let mut child = || sys::write(writer.as_raw_fd(), exec(config).encode().as_flattened());
    // SAFETY: `child` makes a few async-signal-safe calls, and the caller guarantees the rest.
    let pid = unsafe { sys::fork_to_exec(&mut child) }?;
    drop(writer);
    // A successful exec closes the last writer, so this reads nothing.
    let mut message = Message::default();
    sys::read(reader, message.as_flattened_mut());
    let Some(failure) = Startup::decode(message) else {
        return Ok(pid);
    };
    let _ = sys::wait4(pid.as_raw(), 0);
    Err(failure)
}

/// Replaces this process with the program. It returns only on failure.
fn exec(config: &Config) -> Startup {
    let _ = setpgid(SELF, config.group);
    if let Some(Err(errno)) = config.has_terminal.then(sys::terminal::take_foreground) {
        return errno.into();
    }
    sys::die_with_parent();
    sys::set_descriptor_limit(&config.descriptor_limit);
    if let Some(Err(errno)) = config.cwd.as_deref().map(chdir) {
        return Startup::BadCwd(errno as i32);
    }
    if let Some(Err(errno)) = config.filter.as_deref().map(become_traced) {
        return errno.into();
    }
    let _ = SigSet::empty().thread_set_mask();
    let exists = |path: &CStr| access(path, AccessFlags::F_OK).is_ok();
    let mut failure = Errno::ENOENT;
    for path in &config.paths {
        match exec_path(path, config) {
            Errno::ENOENT | Errno::ENOTDIR => {}
            // A folder of PATH that we may not enter says nothing about the program.
            Errno::EACCES if config.paths.len() > 1 && !exists(path) => {}
            Errno::EACCES => failure = Errno::EACCES,
            other => return other.into(),
        }
    }
    failure.into()
}

/// The tracer comes first: without one, the calls that the filter stops would fail.
fn become_traced(filter: &[[u8; 8]]) -> nix::Result<()> {
    sys::write(
        SOCKET,
        Startup::AwaitsTracer(Pid::this().as_raw())
            .encode()
            .as_flattened(),
    );
    // SAFETY: the socket stays open until the exec.
    match sys::read(unsafe { BorrowedFd::borrow_raw(SOCKET) }, &mut [0]) {
        [] => Err(Errno::ECANCELED),
        _ => sys::install_filter(filter),
    }
}

/// A program that was just written fails with ETXTBSY while a fork of its writer still has the file
/// open. That ends when the fork execs. We cannot wait for that event, so we retry.
fn exec_path(path: &CStr, config: &Config) -> Errno {
    for attempt in 0..12 {
        // SAFETY: the path ends in a NUL, and a `CStringArray` has the form that execve needs.
        // nix's `execve` would allocate.
        unsafe { libc::execve(path.as_ptr(), config.argv.as_ptr(), config.envp.as_ptr()) };
        if Errno::last() != Errno::ETXTBSY {
            return Errno::last();
        }
        let _ = sys::poll(&mut [], Some(Duration::from_micros(500 << attempt)));
    }
    Errno::ETXTBSY
}
