//! The names of `inspect.rs`, for systems where no watch can be made and so none is called.

use std::{fs::File, io};

pub(crate) fn diag_socket() -> io::Result<File> {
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

pub(crate) fn await_due_timers() {}

pub(crate) fn await_terminal_input(_: u32, _: u32, _: Option<&str>) {}
