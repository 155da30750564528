//! The pauses between looks at a busy tree.

use std::time::Duration;

const FIRST: Duration = Duration::from_micros(20);
const LONGEST: Duration = Duration::from_millis(5);

/// Pauses that start at microseconds and grow to a few milliseconds.
///
/// A pause only saves CPU time. It never decides whether a tree is at rest.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
}

impl Backoff {
    /// Starts at the shortest pause.
    pub fn new() -> Self {
        Self { next: FIRST }
    }

    /// The next pause, for a caller that waits on something else meanwhile.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause + pause / 2).min(LONGEST);
        pause
    }

    /// Sleeps for the next pause.
    pub fn pause(&mut self) {
        std::thread::sleep(self.next_pause());
    }

    /// Goes back to the shortest pause. Call it after waking the tree.
    pub fn reset(&mut self) {
        self.next = FIRST;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new()
    }
}
