//! The tracer's interface on a system that cannot have one. `linux/mod.rs` documents it.

#![expect(missing_docs)]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use super::{Action, CallId, Check, Config, Deadline, Event, History, SystemPoint, Traced};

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

    pub fn seen(&self) -> Vec<(String, u64)> {
        match self.0 {}
    }

    pub fn restart_history(&self) {}

    pub fn actor_counts(&self) -> BTreeMap<String, u64> {
        match self.0 {}
    }

    pub fn take_history(&self) -> History {
        match self.0 {}
    }

    pub fn now(&self) -> Duration {
        match self.0 {}
    }

    pub fn deadlines(&self) -> Vec<Deadline> {
        match self.0 {}
    }

    pub fn advance_to(&self, _: Duration) {}

    pub fn stopped_short_of_timer(&self) -> bool {
        match self.0 {}
    }

    pub fn spin_time(&self) -> Option<(Duration, String)> {
        match self.0 {}
    }

    pub fn keep_skipping(&self, _: std::ops::Range<Duration>, _: bool, _: Check) {}

    pub fn skips_so_far(&self) -> Option<u64> {
        match self.0 {}
    }

    pub fn recheck(&self) {}

    pub fn stop_skipping(&self) -> u64 {
        match self.0 {}
    }

    pub fn note_rest(&self) {}

    pub fn starts_and_ends(&self) -> u64 {
        match self.0 {}
    }

    pub(crate) fn has_virtual_clock(&self) -> bool {
        match self.0 {}
    }

    pub(crate) fn first_filter(_: &Config) -> io::Result<Vec<[u8; 8]>> {
        let refusal = check().map_err(|why| io::Error::new(io::ErrorKind::Unsupported, why));
        refusal.map(|()| Vec::new())
    }

    pub(crate) fn attach(_: &Config, _: u32) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn stop_reporting(&self) {}

    pub(crate) fn quit(&self) -> io::Result<()> {
        match self.0 {}
    }

    pub(crate) fn explain(
        &self,
        _: impl Iterator<Item = (u32, u8)>,
    ) -> Result<Vec<Option<Traced>>, (u32, &'static str)> {
        match self.0 {}
    }
}

impl AsFd for Tracer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self.0 {}
    }
}
