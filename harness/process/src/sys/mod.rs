//! Operating-system calls. All `unsafe` code of this crate is below this module.

mod call;
mod fd;
mod poll;
mod search;
mod signal;
mod spawn;
mod warden;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod os;

#[cfg_attr(not(target_os = "linux"), path = "inspect_other.rs")]
mod inspect;

pub(crate) use call::{Call, Timeout, decode};
pub(crate) use fd::{inode, open_at, read};
pub use fd::{set_nonblocking, unread_bytes};
pub(crate) use inspect::{
    await_due_timers, await_terminal_input, diag_socket, own_alarm_is_set, socket_has_timeout,
    socket_protocol,
};
pub use os::allow_inspection_by;
pub(crate) use os::{await_exit_notices, thread_id};
pub use poll::{PollFd, poll, writer_has_closed};
pub use search::find;
pub use signal::{block_all_signals, kill};
pub(crate) use signal::{forward_interrupts, last_interrupt};
pub(crate) use spawn::Warden;
pub(crate) use warden::Report;

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

/// Repeats a call that a signal interrupted.
fn retry<T: PartialEq + From<i8>>(mut call: impl FnMut() -> T) -> T {
    loop {
        let result = call();
        if result != T::from(-1) || errno() != libc::EINTR {
            return result;
        }
    }
}
