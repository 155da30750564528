//! What the tracer tells the director about the virtual clock.

use std::time::Duration;

/// A time at which a wait ends or a timer fires, unless something else happens first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    /// The virtual time since the run began.
    pub at: Duration,
    /// How far away it was when it was set. For a periodic timer, that is when it last fired.
    pub length: Duration,
    /// The process that set it.
    pub pid: u32,
    /// The thread whose wait it ends. A timer has none.
    pub tid: Option<u32>,
    /// Whether that thread waits for nothing but the time.
    pub is_sleep: bool,
    /// Whether it limits a wait on a lock, a condition variable or a channel.
    pub is_on_lock: bool,
}

/// What a quick check of a tree has found. Of its threads' results, the least counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rechecked {
    /// A thread runs.
    Running,
    /// Only a whole look can tell.
    Changed,
    /// It is at rest, and only its own threads and timers can wake it.
    AtRest,
}

/// Such a check. It gets the only thread that has run since the last, if that woke no other from a lock.
pub type Check = Box<dyn FnMut(Option<u32>) -> Rechecked + Send>;

/// How far the clock skips from `now`, given the times of all deadlines.
///
/// Each read moves the clock a little. So deadlines that are nearly equal pass together.
pub fn next_skip(now: Duration, ends: impl Iterator<Item = Duration>) -> Option<Duration> {
    const SLACK: Duration = Duration::from_micros(500);
    let distances = Vec::from_iter(ends.map(|end| end.saturating_sub(now)));
    let first = *distances.iter().min()?;
    let last = first + SLACK.min(first / 16);
    distances
        .into_iter()
        .filter(|&distance| distance <= last)
        .max()
}
