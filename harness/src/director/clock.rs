//! The virtual clock.
//!
//! tokio's paused clock jumps whenever the runtime is idle, even while a child is at work. One
//! blocking task that never ends forbids that, and the director alone moves time. How far is read
//! from the kernel: an idle runtime waits in epoll for exactly as long as its next timer is away.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use misfire_process::{Kind, Rest, Wait};
use tokio::runtime::Handle;

/// Goes up as the spec's runtime parks and unparks, so it is odd while parked.
pub(crate) static PARKS: AtomicU64 = AtomicU64::new(0);

/// tokio's timer wheel also stops, with nothing to fire, at multiples of this many milliseconds.
const WHEEL_SLOT: u128 = 64;
/// The most that one gap between looks counts for, since the tree may have worked through it.
const LONGEST_GAP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Clock {
    runtime: Option<Runtime>,
    /// The time, while there is no runtime to keep it.
    kept: Duration,
    /// Since when the clock has been following real time.
    following_since: Option<Instant>,
    pub has_followed_real_time: bool,
    parks_before_look: u64,
}

struct Runtime {
    handle: Handle,
    thread: u32,
    start: tokio::time::Instant,
}

/// What the clock may do at one rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outlook {
    NoTimer,
    /// Nothing can happen before the next timer, which is this far away.
    Skip(Duration),
    /// A real timer or an outside peer may come first.
    Follow(Duration),
}

impl Clock {
    /// Takes charge of a paused runtime, from the thread that will drive it.
    pub fn attach(&mut self, handle: Handle, thread: u32) {
        let start = {
            let _inside = handle.enter();
            tokio::time::Instant::now()
        };
        self.runtime = Some(Runtime {
            handle,
            thread,
            start,
        });
        // Round deadlines now miss the wheel's own stops, so a stop tells whether a timer fired.
        self.move_time(Duration::from_millis(1));
    }

    pub fn detach(&mut self) {
        self.kept = self.now();
        self.runtime = None;
    }

    pub fn now(&self) -> Duration {
        self.runtime.as_ref().map_or(self.kept, |runtime| {
            let _inside = runtime.handle.enter();
            runtime.start.elapsed()
        })
    }

    pub fn advance(&mut self, step: Duration) {
        self.move_time(step);
        if let Some(Runtime { handle, .. }) = &self.runtime {
            // Wakes the runtime to see the new time.
            handle.spawn(async {});
        }
    }

    fn move_time(&mut self, step: Duration) {
        let Some(Runtime { handle, .. }) = &self.runtime else {
            self.kept = self.kept.saturating_add(step);
            return;
        };
        let _inside = handle.enter();
        // Time moves at the first poll, so the runtime need not be free to run anything.
        let _ = std::pin::pin!(tokio::time::advance(step))
            .poll(&mut Context::from_waker(Waker::noop()));
    }

    /// Whether the last skip may have ended at one of the wheel's stops, short of the timer.
    pub fn may_be_short_of_timer(&self) -> bool {
        self.runtime.is_some() && self.now().as_millis().is_multiple_of(WHEEL_SLOT)
    }

    pub fn before_look(&mut self) {
        self.parks_before_look = PARKS.load(Ordering::SeqCst);
    }

    fn is_idle_runtime(&self, wait: &Wait) -> bool {
        let parks = PARKS.load(Ordering::SeqCst);
        let blocked_in_a_task = parks.is_multiple_of(2) && parks == self.parks_before_look;
        self.runtime
            .as_ref()
            .is_some_and(|runtime| runtime.thread == wait.tid)
            && !blocked_in_a_task
    }

    /// `next_sleep` is when the first of the fixtures' sleeps ends.
    pub fn outlook(&self, rest: &Rest, next_sleep: Option<Duration>) -> Outlook {
        let mut next = next_sleep.map(|end| end.saturating_sub(self.now()));
        let mut must_follow = false;
        for wait in rest.waits() {
            let mut kind = wait.kind;
            if self.is_idle_runtime(wait) {
                next = next.into_iter().chain(wait.timeout).min();
                kind = wait.kind_without_timeout;
            }
            must_follow |= !matches!(kind, Kind::Stuck | Kind::Listener);
        }
        match next {
            None => Outlook::NoTimer,
            Some(next) if must_follow => Outlook::Follow(next),
            Some(next) => Outlook::Skip(next),
        }
    }

    /// Advances by the real time spent at rest since the last call, up to `next`.
    pub fn follow(&mut self, next: Duration) {
        let since = *self.following_since.get_or_insert_with(Instant::now);
        let whole = Duration::from_millis(since.elapsed().as_millis() as u64);
        if !whole.is_zero() {
            let step = whole.min(LONGEST_GAP).min(next);
            self.following_since = Some(since + if whole > LONGEST_GAP { whole } else { step });
            self.has_followed_real_time = true;
            self.advance(step);
        }
    }

    pub fn stop_following(&mut self) {
        self.following_since = None;
    }
}
