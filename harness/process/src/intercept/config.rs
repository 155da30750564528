//! What a tracer needs to know from the start.

use std::path::PathBuf;

use super::point::SystemPoint;

/// The argument of [`Launch::intercept`](crate::Launch::intercept).
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The points that are wanted from the start. [`SystemPoint::all`] gives every operation.
    pub points: Vec<SystemPoint>,
    /// Stops at every operation, so that [`Tracer::seen`](super::Tracer::seen) lists them all.
    pub records_all: bool,
    /// With `records_all`, keeps each arrival for [`Tracer::take_history`](super::Tracer::take_history).
    pub keeps_history: bool,
    /// The history also has the stack of each arrival at one of these. It does not want them.
    pub stacks_at: Vec<SystemPoint>,
    /// Makes `getrandom` and `/dev/urandom` give the same bytes on every run.
    pub seed: Option<u64>,
    /// Makes every clock, timeout and timer of the tree follow [`Tracer::now`](super::Tracer::now).
    pub has_virtual_clock: bool,
    /// Hides held data from `epoll` even in a thread that has seen its writer end. Otherwise that
    /// thread is held when it reads, and so cannot be the one that asks for the release.
    pub always_hides_from_epoll: bool,
    /// A program in this folder is a fixture. It matches only a point that names it with `in`.
    pub fixtures: Option<PathBuf>,
    /// misfire's own files and folders. No call on one of them, or on a socket that is connected
    /// to one, is matched. The exception is `@exec`.
    pub own_paths: Vec<PathBuf>,
}
