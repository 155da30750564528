//! Stubs for `inspect.rs` on other systems. Nothing calls them, since a `Watch` needs Linux.

use std::{fs::File, io};

pub(crate) fn sock_diag_socket() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn socket_protocol(_: &str) -> Option<String> {
    None
}

pub(crate) fn socket_has_timeout(_: u32, _: u32, _: bool) -> Option<bool> {
    None
}

pub(crate) fn own_alarm_is_set() -> bool {
    false
}

pub(crate) fn wait_for_due_timers() {}

pub(crate) fn wait_for_terminal_input(_: u32, _: u32, _: Option<&str>) {}
