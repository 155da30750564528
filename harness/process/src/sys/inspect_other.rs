//! Stubs for `inspect.rs` on other systems. Nothing calls them, since a `Watch` needs Linux.

use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::{fs::File, io};

pub(crate) fn sock_diag_socket() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn socket_protocol(_: &str) -> Option<String> {
    None
}

pub(crate) fn socket_has_timeout(_: RawFd, _: bool) -> Option<bool> {
    None
}

pub(crate) fn own_alarm_is_set() -> bool {
    false
}

pub(crate) fn wait_for_due_timers() {}

pub(crate) fn wait_for_terminal_input(_: RawFd) {}

pub(crate) fn copy_descriptor(_: u32, _: u32) -> Option<OwnedFd> {
    None
}

pub(crate) fn send_with_fd(_: &UnixStream, _: [u32; 2], _: Option<RawFd>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn receive_with_fd(_: &UnixStream) -> io::Result<([u32; 2], Option<OwnedFd>)> {
    Err(io::ErrorKind::Unsupported.into())
}
