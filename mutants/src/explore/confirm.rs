//! Turns one failed run into an attempt that fails on every run, with the fewest points.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use itertools::Itertools;
use misfire_engine::timeline::word;
use misfire_process::intercept::SystemPoint;

use super::attempt::Attempt;
use super::baseline::Baseline;
use super::judge::{Failure, Verdict, judge};
use super::queue::{Queue, is_same_call};
use super::session::{Session, Trial};
use crate::error::Result;

/// Failures in a row that make an attempt worth more runs.
const PROMISING: u32 = 5;
/// Failures in a row that make it a finding.
const CERTAIN: u32 = 20;
/// The same, where there is a sign that chance plays a part.
const CERTAIN_DESPITE_CHANCE: u32 = 100;
/// The same, where each run takes seconds.
const CERTAIN_IF_SLOW: u32 = 40;
const CERTAIN_TIMEOUT: u32 = 2;
/// How many other delays an attempt must withstand, and how many may be added to it.
const PROBES: usize = 16;
const REPAIRS: usize = 24;
const MAX_REPAIRS_MADE: usize = 3;
/// Any scheduler delays a thread for this long, so a timer that is as short is no timeout.
pub const SHORT_HORIZON: Duration = Duration::from_millis(5);
/// This many holds can add up to a timeout, if they add this much time.
const MANY_HOLDS: (usize, Duration) = (32, Duration::from_millis(100));

pub enum Confirmation {
    /// With the number of replays, all of which failed.
    Certain(Attempt, u32),
    /// It failed this many replays, and then passed one.
    Unstable(Attempt, u32),
    /// It fails only if real time passes while a call is held.
    NeedsTime,
    /// It needed only more time, and took this long.
    Slow(Duration),
    /// The undisturbed program now fails too.
    Polluted(Failure),
}

pub struct Confirmer<'a> {
    session: &'a Session<'a>,
    baseline: &'a Baseline,
    undisturbed: &'a Attempt,
    /// The delays to probe and to repair with, the most promising first.
    delays: Vec<SystemPoint>,
    failure: &'a Failure,
    has_timer_fired: AtomicBool,
    has_many_holds: AtomicBool,
}

impl<'a> Confirmer<'a> {
    pub fn new(
        session: &'a Session<'a>,
        baseline: &'a Baseline,
        undisturbed: &'a Attempt,
        queue: &Queue<'_>,
        failure: &'a Failure,
    ) -> Self {
        let delays = queue.main.iter().take(PROBES).chain(&queue.others);
        Self {
            session,
            baseline,
            undisturbed,
            delays: delays.take(REPAIRS).cloned().collect(),
            failure,
            has_timer_fired: AtomicBool::new(false),
            has_many_holds: AtomicBool::new(false),
        }
    }

    pub fn confirm(&self, attempt: &Attempt) -> Result<Confirmation> {
        if self.failure.is_timeout {
            let patient = attempt.with_timeout(self.session.settings.timeout);
            let trial = self.session.replay(&patient)?;
            if !self.is_same_failure(&patient, &trial) {
                return Ok(Confirmation::Slow(trial.elapsed));
            }
        }
        let must_spare_timeouts = || {
            let has_fired = self.has_timer_fired.load(Ordering::Relaxed);
            has_fired && attempt.horizon.is_none() && !attempt.lasts.is_empty()
        };
        let failed = self.streak(attempt, 1)?;
        let mut result = match failed == 1 && !must_spare_timeouts() {
            true => self.make_certain(attempt)?,
            false => Confirmation::Unstable(attempt.clone(), failed),
        };
        if must_spare_timeouts() {
            let horizon = Some(SHORT_HORIZON);
            let hasty = Attempt {
                horizon,
                ..attempt.clone()
            };
            result = match self.make_certain(&hasty)? {
                Confirmation::Unstable(_, 0) if failed == 1 => Confirmation::NeedsTime,
                result => result,
            };
        }
        match result {
            Confirmation::Certain(..)
                if self.has_many_holds.load(Ordering::Relaxed) && attempt.horizon.is_none() =>
            {
                Ok(Confirmation::NeedsTime)
            }
            Confirmation::Certain(..) => Ok(self.control()?.map_or(result, Confirmation::Polluted)),
            _ => Ok(result),
        }
    }

    /// Looks for one more delay, with which an unstable attempt fails every time.
    pub fn strengthen(&self, attempt: &Attempt) -> Result<Confirmation> {
        for stronger in extensions(attempt, &self.delays) {
            if self.streak(&stronger, PROMISING)? == PROMISING {
                match self.confirm(&stronger)? {
                    Confirmation::Unstable(..) => {}
                    result => return Ok(result),
                }
            }
        }
        Ok(Confirmation::Unstable(attempt.clone(), 0))
    }

    fn make_certain(&self, attempt: &Attempt) -> Result<Confirmation> {
        let promising = match self.failure.is_timeout {
            true => CERTAIN_TIMEOUT,
            false => PROMISING,
        };
        let failed = self.streak(attempt, promising)?;
        if failed < promising {
            return Ok(Confirmation::Unstable(attempt.clone(), failed));
        }
        let small = self.shrink(attempt, promising)?;
        if self.failure.is_timeout {
            return Ok(Confirmation::Certain(small, promising));
        }
        let mut most = 0;
        for attempt in [&small, attempt].into_iter().dedup() {
            let (robust, is_fragile) = self.harden(attempt)?;
            let needed = match is_fragile || !self.baseline.failures.is_empty() {
                false => CERTAIN,
                true if self.baseline.slowest_pass.as_secs() > 0 => CERTAIN_IF_SLOW,
                true => CERTAIN_DESPITE_CHANCE,
            };
            self.has_many_holds.store(false, Ordering::Relaxed);
            most = most.max(self.streak(&robust, needed)?);
            if most >= needed {
                return Ok(Confirmation::Certain(robust, needed));
            }
        }
        Ok(Confirmation::Unstable(attempt.clone(), promising + most))
    }

    /// Leaves out the seed and each point without which it still fails.
    fn shrink(&self, attempt: &Attempt, runs: u32) -> Result<Attempt> {
        let mut best = attempt.clone();
        let mut keep_if_failing = |change: &dyn Fn(&Attempt) -> Attempt| {
            let smaller = change(&best);
            let is_disturbed =
                smaller.points().next().is_some() || smaller.seed != self.undisturbed.seed;
            if smaller != best && is_disturbed && self.streak(&smaller, runs)? == runs {
                best = smaller;
            }
            Result::<()>::Ok(())
        };
        keep_if_failing(&|it| it.with_seed(self.undisturbed.seed))?;
        for point in &attempt.lasts {
            keep_if_failing(&|it| {
                it.with_lasts(it.lasts.iter().filter(|it| *it != point).cloned())
            })?;
        }
        Ok(best)
    }

    /// Replays cannot tell 99 failures in 100 from 100. But if the program passes when one more
    /// call is slow, the attempt relies on chance to make that call early. This adds a delay
    /// that removes the chance, and also says whether any is left.
    fn harden(&self, attempt: &Attempt) -> Result<(Attempt, bool)> {
        let (mut best, mut is_fragile, mut repairs) = (attempt.clone(), false, 0);
        if attempt.fault.is_some() {
            return Ok((best, is_fragile));
        }
        // The probe goes on before every other held call, so it changes no order that is forced.
        let slowed = |attempt: &Attempt, probe: &SystemPoint| {
            attempt.with_lasts([probe].into_iter().chain(&attempt.lasts).cloned())
        };
        for probe in self.delays.iter().take(PROBES) {
            let is_named = best.lasts.iter().any(|point| is_same_call(point, probe));
            if is_named || self.streak(&slowed(&best, probe), 1)? == 1 {
                continue;
            }
            let mut repaired = None;
            repairs += 1;
            for stronger in extensions(&best, &self.delays).filter(|_| repairs <= MAX_REPAIRS_MADE)
            {
                if !stronger
                    .lasts
                    .iter()
                    .any(|point| is_same_call(point, probe))
                    && self.streak(&slowed(&stronger, probe), PROMISING)? == PROMISING
                    && self.streak(&stronger, PROMISING)? == PROMISING
                {
                    repaired = Some(stronger);
                    break;
                }
            }
            is_fragile |= repaired.is_none();
            best = repaired.unwrap_or(best);
        }
        Ok((best, is_fragile))
    }

    /// How many of up to `runs` replays fail before the first that does not.
    fn streak(&self, attempt: &Attempt, runs: u32) -> Result<u32> {
        let has_passed = AtomicBool::new(false);
        let replay = |_: &u32| {
            let fails = !has_passed.load(Ordering::Relaxed)
                && self.is_same_failure(attempt, &self.session.replay(attempt)?);
            has_passed.fetch_or(!fails, Ordering::Relaxed);
            Ok(fails)
        };
        let results = self.session.each(&Vec::from_iter(0..runs), replay)?;
        Ok(results.into_iter().take_while(|&fails| fails).count() as u32)
    }

    fn is_same_failure(&self, attempt: &Attempt, trial: &Trial) -> bool {
        let failure = judge(trial, attempt.fault.as_ref()).failure();
        let is_same = failure.is_some_and(|it| it.what == self.failure.what);
        let events = trial.outcome.timeline.events().iter();
        let has_many = events.filter(|it| it.event() == word::HELD).count() > MANY_HOLDS.0
            && trial.elapsed > self.baseline.slowest_pass + MANY_HOLDS.1;
        let has_fired = trial.outcome.held_timers.may_have_expired;
        (self.has_many_holds).fetch_or(is_same && has_many, Ordering::Relaxed);
        (self.has_timer_fired).fetch_or(is_same && has_fired, Ordering::Relaxed);
        is_same
    }

    /// The failure of the undisturbed program, if it has stopped passing.
    fn control(&self) -> Result<Option<Failure>> {
        let mut failure = None;
        let runs = match self.baseline.failures.is_empty() {
            true => PROMISING,
            false => CERTAIN_DESPITE_CHANCE,
        };
        for _ in 0..runs {
            match judge(&self.session.replay(self.undisturbed)?, None) {
                Verdict::Pass => return Ok(None),
                verdict => failure = verdict.failure().or(failure),
            }
            if failure.as_ref().is_some_and(|it| it.is_timeout) && self.baseline.failures.is_empty()
            {
                break;
            }
        }
        Ok(Some(failure.unwrap_or_else(|| self.failure.clone())))
    }
}

/// The attempt with each of `delays`: as the first to go on, and as the last.
fn extensions(attempt: &Attempt, delays: &[SystemPoint]) -> impl Iterator<Item = Attempt> + use<> {
    let new = delays.iter().filter(|point| !attempt.lasts.contains(point));
    let both = new.flat_map(|point| {
        let (old, new) = (&attempt.lasts[..], std::slice::from_ref(point));
        [[new, old], [old, new]].map(|parts| attempt.with_lasts(parts.concat()))
    });
    Vec::from_iter(both.dedup()).into_iter()
}
