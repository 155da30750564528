//! The tracer's interface on a system that cannot have one. `linux/mod.rs` documents it.

#![expect(missing_docs)]

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use super::{Action, CallId, Event, SystemPoint};

pub fn check() -> Result<(), String> {
    Err("interception needs Linux on x86-64 or aarch64".into())
}

#[derive(Clone, Debug)]
pub struct Tracer(Infallible);

impl Tracer {
    pub fn events(&self) -> io::Result<Vec<Event>> {
        match self.0 {}
    }

    pub fn want(&self, _: SystemPoint) {}

    pub fn resume(&self, _: CallId, _: Action) {}

    pub fn signal(&self, _: CallId, _: i32) {}

    pub fn ignore_thread(&self, _: u32) {}

    pub fn notes(&self) -> Vec<String> {
        match self.0 {}
    }
}

impl AsFd for Tracer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self.0 {}
    }
}
