//! Which real timers the director waits for, before an order yields or `explore` chooses.
//!
//! A thread that sleeps may be on its way to a point, so each timer of up to `max_sleep` is waited
//! for. Two things limit that:
//!
//! - A *ticker* sleeps again and again. Once `max_sleep` has been spent, a thread that starts
//!   another sleep is one, and it is not waited for again.
//! - To the kernel, an async sleep looks just like a timeout that guards a held point. If no point
//!   is reached after such a timer, waiting may have changed the result. The run is then repeated,
//!   and from that step on it does not wait while such a timer is pending.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use misfire_process::Wait;

/// Each look covers at least this much time, since it misses most turns of a fast ticker.
const SHORTEST_SPAN: Duration = Duration::from_millis(10);
/// Runtimes round a timeout up to whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(1);
/// A ticker whose period varies is found again and again, so a run stops waiting after this many.
const MAX_TICKER_ROUNDS: u32 = 3;
/// How many runs of one spec may each spend `max_sleep` on a ticker, if waiting also finds points.
const MAX_RUNS_WITH_TICKERS: u32 = 10;

/// A thread's name, and its period if that is fixed. Unlike an id, it is the same in every run.
type Ticker = (String, Option<Duration>);

/// The limit, and what earlier runs of the same spec have learnt.
#[derive(Clone, Debug)]
pub struct SleepPolicy {
    pub max_sleep: Duration,
    /// The step from which no timeout may be waited for.
    timeouts_until: Option<u64>,
    tickers: BTreeSet<Ticker>,
    runs_with_tickers: u32,
}

impl Default for SleepPolicy {
    fn default() -> Self {
        Self {
            max_sleep: Duration::from_secs(1),
            timeouts_until: None,
            tickers: BTreeSet::new(),
            runs_with_tickers: 0,
        }
    }
}

impl SleepPolicy {
    /// A command is never run twice, so it waits only for plain sleeps, and never for a timeout.
    pub(crate) fn for_command() -> Self {
        Self {
            timeouts_until: Some(0),
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub(crate) struct Sleeps {
    policy: SleepPolicy,
    /// How many arrivals were held, and how many moves were made.
    steps: u64,
    /// Each thread's latest timer: the switches that identify it, and its end if it is short.
    timers: BTreeMap<u32, (u64, Option<Instant>)>,
    /// The last look that waited, and the end of its timers. Later time is not counted as spent,
    /// so that a slow machine does not turn a few sleeps into a ticker.
    span: Option<(Instant, Instant)>,
    spent: Duration,
    pub total_spent: Duration,
    tickers: BTreeMap<u32, Ticker>,
    ticker_rounds: u32,
    has_new_ticker: bool,
    has_found_point: bool,
    /// The step at which the director began to wait for a timeout, until a point is reached.
    timeout_since: Option<u64>,
    /// The first such step after which no point was reached.
    needless_timeout: Option<u64>,
}

impl Sleeps {
    pub fn new(policy: SleepPolicy) -> Self {
        Self {
            policy,
            ..Self::default()
        }
    }

    pub fn max_sleep(&self) -> Duration {
        self.policy.max_sleep
    }

    /// Those of `waits` that must end first. `is_sleep` tells a plain sleep from a timeout.
    pub fn awaited<'a>(
        &mut self,
        waits: impl Iterator<Item = &'a Wait>,
        is_sleep: impl Fn(&Wait) -> bool,
    ) -> Vec<&'a Wait> {
        self.end_span();
        if self.policy.max_sleep.is_zero() || self.ticker_rounds >= MAX_TICKER_ROUNDS {
            return Vec::new();
        }
        let now = Instant::now();
        let short = Vec::from_iter(waits.filter_map(|wait| Some((wait, self.end_of(wait, now)?))));
        let Some(end) = short.iter().map(|&(_, end)| end).max() else {
            return Vec::new();
        };
        if short
            .iter()
            .any(|(wait, _)| !wait.has_woken && !is_sleep(wait))
        {
            if self
                .policy
                .timeouts_until
                .is_some_and(|step| step <= self.steps)
            {
                return Vec::new();
            }
            self.timeout_since.get_or_insert(self.steps);
        }
        self.span = Some((now, end.max(now + SHORTEST_SPAN)));
        short.into_iter().map(|(wait, _)| wait).collect()
    }

    /// When the wait's timer ends, if it is short and not a ticker's.
    fn end_of(&mut self, wait: &Wait, now: Instant) -> Option<Instant> {
        let length = match wait.has_woken {
            true if self.tickers.contains_key(&wait.tid) => return None,
            true => Duration::ZERO,
            false => wait.timer?.length,
        };
        // A deadline that was far away does not become short by coming nearer.
        if let Some(&(switches, end)) = self.timers.get(&wait.tid)
            && switches == wait.switches
            && !wait.has_woken
        {
            return end;
        }
        let period = wait.timer.filter(|timer| timer.is_sleep && timer.is_total);
        let ticker = (wait.thread.clone(), period.map(|timer| timer.length));
        let mut known = self.policy.tickers.iter().chain(self.tickers.values());
        let is_long = length.saturating_sub(ROUNDING) > self.policy.max_sleep;
        let end = if is_long || known.any(|known| *known == ticker) {
            None
        } else if self.spent >= self.policy.max_sleep {
            self.tickers.insert(wait.tid, ticker);
            self.has_new_ticker = true;
            None
        } else {
            now.checked_add(length)
        };
        self.timers.insert(wait.tid, (wait.switches, end));
        end
    }

    fn end_span(&mut self) -> bool {
        let Some((start, end)) = self.span.take() else {
            return false;
        };
        let time = Instant::now().min(end) - start;
        self.spent += time;
        self.total_spent += time;
        true
    }

    pub fn on_held_arrival(&mut self) {
        self.has_found_point |= self.end_span();
        self.timeout_since = None;
        self.steps += 1;
    }

    /// Call it when a held arrival is dropped, and whenever else no point followed the waiting.
    pub fn stop_waiting(&mut self) {
        self.end_span();
        self.needless_timeout = self.needless_timeout.or(self.timeout_since.take());
    }

    /// An order has few steps, so each gets the whole limit. A search could choose the point of a
    /// ticker for ever, so its choices share one.
    pub fn on_move(&mut self, is_order_step: bool) {
        self.stop_waiting();
        self.steps += 1;
        self.ticker_rounds += u32::from(self.has_new_ticker);
        if std::mem::take(&mut self.has_new_ticker) || is_order_step {
            self.spent = Duration::ZERO;
        }
    }

    /// The policy for the spec's next run, and whether this run must be repeated with it.
    pub fn finish(&mut self) -> (SleepPolicy, bool) {
        self.stop_waiting();
        let mut policy = self.policy.clone();
        policy.timeouts_until = self.needless_timeout.or(policy.timeouts_until);
        policy.runs_with_tickers += u32::from(!self.tickers.is_empty());
        if !self.has_found_point || policy.runs_with_tickers >= MAX_RUNS_WITH_TICKERS {
            policy.tickers.extend(self.tickers.values().cloned());
        }
        (policy, self.needless_timeout.is_some())
    }
}
