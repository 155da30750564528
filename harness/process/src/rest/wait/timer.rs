//! How long a timed wait lasts.

use std::time::Duration;

use super::sets::read_memory;
use crate::rest::snapshot::Thread;
use crate::rest::thread_files::{BlockedAt, ThreadId};
use crate::sys::{self, Call, Timeout};

/// The real timer that will end a wait, unless something else does first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    /// The timer fires within this time of the look.
    pub length: Duration,
    /// If true, `length` is the time that the call began with, which is the same on every run.
    /// If false, the call has a deadline, and `length` is the time that remains.
    pub is_total: bool,
    /// Whether the thread waits for nothing but the time. An async runtime's sleep is not known
    /// to be one: to the kernel it is a wait for events, with a timeout.
    pub is_sleep: bool,
    /// Whether it limits a wait on a lock, a condition variable or a channel.
    pub is_on_lock: bool,
}

impl Timer {
    /// The timer in the arguments of the call in which a thread is blocked.
    pub(super) fn of_call(thread: &Thread) -> Option<Self> {
        let call = blocking_call(thread)?;
        let is_on_lock = matches!(call, Call::Futex { .. });
        let (timeout, is_sleep) = match call {
            Call::Sleep(timeout) => (timeout, true),
            Call::Poll { timeout, count, .. } | Call::Select { timeout, count, .. } => {
                (timeout, count == 0)
            }
            Call::Futex { timeout, .. } | Call::Signal(timeout) | Call::Epoll { timeout, .. } => {
                (timeout, false)
            }
            _ => return None,
        };
        Some(Self {
            length: length(thread.id, timeout)?,
            is_total: !matches!(timeout, Timeout::Deadline { .. }),
            is_sleep,
            is_on_lock,
        })
    }

    /// The timer of a timerfd, from its `it_value`, such as `(1, 500)`.
    pub(super) fn of_timerfd(value: &str) -> Option<Self> {
        let (seconds, nanos) = value.trim_matches(['(', ')']).split_once(", ")?;
        Some(Self {
            length: Duration::new(seconds.parse().ok()?, nanos.parse().ok()?),
            is_total: false,
            is_sleep: false,
            is_on_lock: false,
        })
    }
}

/// The timeout of a thread's epoll wait, which its description leaves out.
pub(super) fn epoll_timeout(thread: &Thread) -> Option<Duration> {
    match blocking_call(thread)? {
        Call::Epoll { timeout, .. } if timeout != Timeout::None => {
            Some(length(thread.id, timeout).unwrap_or_default())
        }
        _ => None,
    }
}

fn blocking_call(thread: &Thread) -> Option<Call> {
    match (thread.status.state, &thread.blocked_at) {
        (b'S', &BlockedAt::Call { number, args }) => Some(sys::decode(number, args)),
        _ => None,
    }
}

fn length(owner: ThreadId, timeout: Timeout) -> Option<Duration> {
    let read = |address, fraction: fn(u64) -> Duration| {
        let bytes = read_memory(owner, address, 16)?;
        let &[seconds, part] = bytes.as_chunks().0 else {
            return None;
        };
        Duration::from_secs(u64::from_ne_bytes(seconds))
            .checked_add(fraction(u64::from_ne_bytes(part)))
    };
    match timeout {
        Timeout::None => None,
        Timeout::Millis(millis) => Some(Duration::from_millis(millis.into())),
        Timeout::At(address) => read(address, Duration::from_nanos),
        Timeout::MicrosAt(address) => read(address, Duration::from_micros),
        Timeout::Deadline { address, clock } => {
            Some(read(address, Duration::from_nanos)?.saturating_sub(sys::clock_time(clock)?))
        }
    }
}
