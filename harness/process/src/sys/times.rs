//! The page that holds an intercepted tree's virtual time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// The nanoseconds that each read adds, so that a loop that waits by reading the clock ends.
pub(crate) const READ_TIME: u64 = 20;
/// What a read adds to the date alone, if about that much real time has passed since one did.
///
/// Two dates with work between them must differ, also as microseconds or as floating-point seconds.
pub(crate) const DATE_STEP: u64 = 1000;
/// One more than the highest id of a clock that follows the virtual time.
pub(crate) const CLOCK_IDS: usize = 12;
/// The page's name in `/proc`.
pub(crate) const PAGE_NAME: &std::ffi::CStr = c"misfire-clock";

/// What the page holds.
///
/// A spec whose only thread waits in one epoll set may be allowed to skip by itself, with no stop
/// for the tracer. Anything else that it does, and anything that the director does, ends that.
#[repr(C)]
pub struct Times {
    /// The virtual nanoseconds since the run began. It is odd only while the spec may skip, so
    /// that one atomic step checks that and moves the clock.
    elapsed: AtomicU64,
    /// What each clock showed then, by its id. It is 0 for a clock that stays real.
    pub(crate) starts: [AtomicU64; CLOCK_IDS],
    /// The processor's cycle count at the latest [`DATE_STEP`].
    pub(crate) date_cycles: AtomicU64,
    /// The descriptor of that set, and the time that no skip may reach.
    own_set: AtomicU64,
    own_limit: AtomicU64,
    pub(crate) own_skips: AtomicU64,
}

impl Times {
    /// The page that the tracer has mapped into this process, if it has.
    pub fn of_this_process() -> Option<&'static Self> {
        let name = format!("/memfd:{} (deleted)", PAGE_NAME.to_str().ok()?);
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let (start, _) = maps
            .lines()
            .find(|line| line.ends_with(&name))?
            .split_once('-')?;
        let start = usize::from_str_radix(start, 16).ok()?;
        // SAFETY: the page is writable and stays mapped, and any bytes are valid atomics.
        unsafe { (start as *const Self).as_ref() }
    }

    pub(crate) fn now(&self) -> u64 {
        self.elapsed.load(SeqCst)
    }

    pub(crate) fn read(&self) -> u64 {
        self.elapsed.fetch_add(READ_TIME, SeqCst)
    }

    /// Says whether the clock moved.
    pub(crate) fn advance_to(&self, time: u64) -> bool {
        self.elapsed.fetch_max(time.next_multiple_of(2), SeqCst) < time
    }

    pub(crate) fn allow_own_skips(&self, set: i32, limit: u64) {
        self.own_set.store(set as u64, SeqCst);
        self.own_limit.store(limit, SeqCst);
        self.elapsed.fetch_or(1, SeqCst);
    }

    /// Call it before a change to an epoll set.
    pub fn end_own_skips(&self) {
        let even = |now: u64| (now % 2 == 1).then(|| now.wrapping_add(1));
        let _ = self.elapsed.fetch_update(SeqCst, SeqCst, even);
    }

    /// Whether a wait for this epoll set may skip its timeout, if the set has nothing to report.
    pub fn may_skip(&self, set: i32) -> bool {
        self.now() % 2 == 1 && self.own_set.load(SeqCst) == set as u64
    }

    /// Skips such a timeout, unless that is no longer allowed.
    pub fn skip(&self, millis: u32) -> bool {
        let limit = self.own_limit.load(SeqCst);
        let later = |now: u64| {
            let later = now.checked_add(u64::from(millis) * 1_000_000);
            later.filter(|&later| now % 2 == 1 && later < limit)
        };
        let has_skipped = self.elapsed.fetch_update(SeqCst, SeqCst, later).is_ok();
        self.own_skips.fetch_add(has_skipped.into(), SeqCst);
        has_skipped
    }
}
