//! Which real timers the director waits for, before an order yields or `explore` chooses.
//!
//! A thread that sleeps may be on its way to a point, so each timer of up to `max_sleep` is waited
//! for. These things limit that:
//!
//! - A *ticker* sleeps again and again. Once `max_sleep` has been spent, a thread that starts
//!   another sleep is one, and it is not waited for again.
//! - To the kernel, an async sleep looks just like a timeout that guards a held point. If no point
//!   is reached after such a timer, waiting may have changed the result. The run is then repeated,
//!   and from that step on it does not wait while such a timer is pending.
//! - A thread may give up on a held one: its timeout on a lock expires, or it *polls*, sleeping
//!   several times without reaching a point. If the run then fails, it is repeated without that.
//! - Waiting for a sleep that leads to no point hides what can happen during it. So a search
//!   repeats the order, and does not wait for that sleep again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use misfire_process::Wait;

use crate::skips::Skips;

/// Each look covers at least this much time, since it misses most turns of a fast ticker.
const SHORTEST_SPAN: Duration = Duration::from_millis(10);
/// Runtimes round a timeout up to whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(1);
/// A ticker whose period varies is found again and again, so a run stops waiting after this many.
const MAX_TICKER_ROUNDS: u32 = 3;
/// How many runs of one spec may each spend `max_sleep` on a ticker, if waiting also finds points.
const MAX_RUNS_WITH_TICKERS: u32 = 10;
/// How many orders a search repeats for a sleep. One of random length is new in every run.
const MAX_REPEATS_FOR_SLEEPS: u32 = 3;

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
    skips_polls: bool,
    skips_lock_timeouts: bool,
    /// The sleeps after which a point was reached.
    useful_sleeps: BTreeSet<Ticker>,
    repeats_for_sleeps: u32,
    skips: Skips,
}

impl Default for SleepPolicy {
    fn default() -> Self {
        Self {
            max_sleep: Duration::from_secs(1),
            timeouts_until: None,
            tickers: BTreeSet::new(),
            runs_with_tickers: 0,
            skips_polls: false,
            skips_lock_timeouts: false,
            useful_sleeps: BTreeSet::new(),
            repeats_for_sleeps: 0,
            skips: Skips::default(),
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
    /// The same for virtual timers.
    pub skips: Skips,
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
    /// The plain sleeps that were waited for since the last move, by thread and switches.
    sleepers: BTreeMap<u32, BTreeMap<u64, Ticker>>,
    /// How many arrivals were held since the first of those.
    arrivals: usize,
    /// The sleeps after which no point was reached.
    needless_sleeps: BTreeSet<Ticker>,
    /// Whether a thread that was waited for reached no point.
    pub has_unordered_sleep: bool,
    has_outlasted_poll: bool,
    has_awaited_lock_timeout: bool,
}

impl Sleeps {
    pub fn new(policy: SleepPolicy) -> Self {
        Self {
            skips: policy.skips.clone(),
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
        for (wait, _) in short.iter().filter(|(wait, _)| !wait.has_woken) {
            self.has_awaited_lock_timeout |= is_lock_timeout(wait);
            if is_sleep(wait) {
                let sleeps = self.sleepers.entry(wait.tid).or_default();
                sleeps.insert(wait.switches, ticker_of(wait));
            }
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
        let ticker = ticker_of(wait);
        let is_skipped = (self.policy.skips_lock_timeouts && is_lock_timeout(wait))
            || (self.policy.skips_polls
                && wait.timer.is_some_and(|timer| timer.is_sleep)
                && self.timers.contains_key(&wait.tid));
        let mut known = self.policy.tickers.iter().chain(self.tickers.values());
        let is_long = length.saturating_sub(ROUNDING) > self.policy.max_sleep;
        let end = if is_long || is_skipped || known.any(|known| *known == ticker) {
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
        self.skips.on_held_arrival();
        self.has_found_point |= self.end_span();
        self.timeout_since = None;
        self.arrivals += usize::from(!self.sleepers.is_empty());
        self.steps += 1;
    }

    /// Call it when a held arrival is dropped, and whenever else no point followed the waiting.
    pub fn stop_waiting(&mut self) {
        self.end_span();
        self.skips.stop();
        self.needless_timeout = self.needless_timeout.or(self.timeout_since.take());
    }

    /// Records what came of the plain sleeps since the last move.
    fn review_sleepers(&mut self) {
        let arrivals = std::mem::take(&mut self.arrivals);
        if self.sleepers.is_empty() {
            return;
        }
        let mut sleepers = std::mem::take(&mut self.sleepers);
        sleepers.retain(|tid, _| !self.tickers.contains_key(tid));
        self.has_unordered_sleep |= sleepers.len() > arrivals;
        for sleeps in sleepers.into_values() {
            if arrivals == 0 {
                self.has_outlasted_poll |= sleeps.len() > 1;
                self.needless_sleeps.extend(sleeps.into_values());
            } else {
                self.policy.useful_sleeps.extend(sleeps.into_values());
            }
        }
    }

    /// An order has few steps, so each gets the whole limit. A search could choose the point of a
    /// ticker for ever, so its choices share one.
    pub fn on_move(&mut self, is_order_step: bool) {
        self.stop_waiting();
        self.review_sleepers();
        self.skips.on_move();
        self.steps += 1;
        self.ticker_rounds += u32::from(self.has_new_ticker);
        if std::mem::take(&mut self.has_new_ticker) || is_order_step {
            self.spent = Duration::ZERO;
        }
    }

    /// The policy for the spec's next run, and whether this run must be repeated with it.
    pub fn finish(&mut self, has_failed: bool, is_search: bool) -> (SleepPolicy, bool) {
        self.stop_waiting();
        self.review_sleepers();
        let mut policy = self.policy.clone();
        policy.timeouts_until = self.needless_timeout.or(policy.timeouts_until);
        policy.runs_with_tickers += u32::from(!self.tickers.is_empty());
        if !self.has_found_point || policy.runs_with_tickers >= MAX_RUNS_WITH_TICKERS {
            policy.tickers.extend(self.tickers.values().cloned());
        }
        let (skips, mut must_repeat) = self.skips.finish(has_failed);
        policy.skips = skips;
        must_repeat |= self.needless_timeout.is_some();
        if has_failed {
            must_repeat |= self.has_outlasted_poll && !policy.skips_polls;
            must_repeat |= self.has_awaited_lock_timeout && !policy.skips_lock_timeouts;
            policy.skips_polls |= self.has_outlasted_poll;
            policy.skips_lock_timeouts |= self.has_awaited_lock_timeout;
        } else if is_search && policy.repeats_for_sleeps < MAX_REPEATS_FOR_SLEEPS {
            let needless = self.needless_sleeps.difference(&self.policy.useful_sleeps);
            let needless = Vec::from_iter(needless.cloned());
            must_repeat |= !needless.is_empty();
            policy.repeats_for_sleeps += u32::from(!needless.is_empty());
            policy.tickers.extend(needless);
        }
        (policy, must_repeat)
    }
}

fn ticker_of(wait: &Wait) -> Ticker {
    let period = wait.timer.filter(|timer| timer.is_sleep && timer.is_total);
    (wait.thread.clone(), period.map(|timer| timer.length))
}

fn is_lock_timeout(wait: &Wait) -> bool {
    wait.timer.is_some_and(|timer| timer.is_on_lock)
}
