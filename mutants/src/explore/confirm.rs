//! Turns one failed run into an attempt that fails on every run, with the fewest points.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use misfire_process::intercept::SystemPoint;

use super::attempt::{Attempt, SHORT_HORIZON};
use super::baseline::Baseline;
use super::judge::{Failure, Trial, Verdict, judge};
use super::queue::{Queue, is_same_call};
use super::session::Session;
use crate::error::Result;

/// Failures in a row that make an attempt worth more runs.
const PROMISING: u32 = 5;
/// The same for a flaky program, where many delays raise the rate and few make it certain.
const PROMISING_IF_FLAKY: u32 = 15;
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
/// After this many runs, no more delays are tried as repairs.
const RUNS_FOR_REPAIRS: u32 = 100;
/// A delay that is longer than twice the whole undisturbed run, by this much, may have used up a
/// timeout: by many holds, or by one beside a thread that spins until its deadline.
const LONG_HOLD: Duration = Duration::from_millis(100);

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
    /// Whether this failure has come and gone before. Of many such attempts, one gets a streak by luck.
    is_by_chance: bool,
    /// The longest timeout and the longest poll that ended during a hold, in any failed replay.
    fired: Mutex<[Option<Duration>; 2]>,
    /// Whether some replay failed with no long hold. Load makes only some of them long.
    has_short_hold: AtomicBool,
    /// Whether a timer that fires ends all replays, since they must then be made with a shorter horizon.
    stops_at_a_timer: AtomicBool,
}

impl<'a> Confirmer<'a> {
    pub fn new(
        session: &'a Session<'a>,
        baseline: &'a Baseline,
        undisturbed: &'a Attempt,
        queue: &Queue<'_>,
        failure: &'a Failure,
        is_suspect: bool,
    ) -> Self {
        // The moment after one call is close to the moment before the next, so it adds least.
        let others = queue.others.iter().take(2 * REPAIRS);
        let others = others.sorted_by_key(|point| point.is_after());
        let delays = queue.main.iter().take(PROBES).chain(others);
        Self {
            session,
            baseline,
            undisturbed,
            delays: delays.take(REPAIRS).cloned().collect(),
            failure,
            is_by_chance: is_suspect || !baseline.failures.is_empty(),
            fired: Mutex::default(),
            has_short_hold: AtomicBool::new(false),
            stops_at_a_timer: AtomicBool::new(false),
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
        let may_fire_timeouts = attempt.horizon.is_none() && !attempt.lasts.is_empty();
        let must_spare_timeouts = || may_fire_timeouts && self.has_fired();
        let is_slow = || {
            !self.has_short_hold.load(Ordering::Relaxed) && self.session.settings.horizon.is_none()
        };
        let failed = self.streak(attempt, 1)?;
        // Such runs take long, so one more must do to rule out a moment of load.
        if failed == 1
            && !must_spare_timeouts()
            && is_slow()
            && self.streak(attempt, 1)? == 1
            && is_slow()
        {
            return Ok(Confirmation::NeedsTime);
        }
        (self.stops_at_a_timer).store(may_fire_timeouts, Ordering::Relaxed);
        let mut result = match failed == 1 && !must_spare_timeouts() {
            true => self.make_certain(attempt)?,
            false => Confirmation::Unstable(attempt.clone(), failed),
        };
        self.stops_at_a_timer.store(false, Ordering::Relaxed);
        if must_spare_timeouts() {
            for horizon in self.harmless_horizons() {
                let hasty = Attempt {
                    horizon: Some(horizon),
                    ..attempt.clone()
                };
                result = match self.make_certain(&hasty)? {
                    Confirmation::Unstable(_, 0) if failed == 1 => Confirmation::NeedsTime,
                    result => result,
                };
                if let Confirmation::Certain(..) = result {
                    break;
                }
            }
        }
        match result {
            Confirmation::Certain(..) if is_slow() => Ok(Confirmation::NeedsTime),
            Confirmation::Certain(..) => Ok(self.control()?.map_or(result, Confirmation::Polluted)),
            _ => Ok(result),
        }
    }

    fn has_fired(&self) -> bool {
        *self.fired() != [None; 2]
    }

    fn fired(&self) -> MutexGuard<'_, [Option<Duration>; 2]> {
        self.fired.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The horizons within which no timeout expires. One turn of a polling loop is such a one:
    /// the loop looks again, and only more turns could use up its time.
    fn harmless_horizons(&self) -> Vec<Duration> {
        let [timeout, poll] = *self.fired();
        let step = SHORT_HORIZON.as_micros();
        let turn = poll.map(|poll| SHORT_HORIZON * poll.as_micros().div_ceil(step) as u32);
        let turn = turn.filter(|&turn| turn > SHORT_HORIZON && timeout <= Some(SHORT_HORIZON));
        [SHORT_HORIZON].into_iter().chain(turn).collect()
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
            false if self.baseline.failures.is_empty() => PROMISING,
            false => PROMISING_IF_FLAKY,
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
        for (failed_tries, attempt) in [&small, attempt].into_iter().dedup().enumerate() {
            let (robust, is_fragile) = self.harden(attempt)?;
            let needed = match is_fragile || self.is_by_chance || failed_tries > 0 {
                false => CERTAIN,
                true if self.baseline.slowest_pass.as_secs() > 0 => CERTAIN_IF_SLOW,
                true => CERTAIN_DESPITE_CHANCE,
            };
            self.has_short_hold.store(false, Ordering::Relaxed);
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
        // The search took another seed if the first runs failed, which may have been by chance.
        if attempt.fault.is_none() && !attempt.lasts.is_empty() {
            keep_if_failing(&|it| it.with_seed(self.session.settings.seed))?;
        }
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
        let (mut best, mut is_fragile) = (attempt.clone(), false);
        let limit = self.session.executed() + RUNS_FOR_REPAIRS;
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
            for stronger in
                extensions(&best, &self.delays).take_while(|_| self.session.executed() < limit)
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
            let is_stopped_by_timer =
                self.stops_at_a_timer.load(Ordering::Relaxed) && self.has_fired();
            let fails = !has_passed.load(Ordering::Relaxed)
                && !is_stopped_by_timer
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
        let longest = self.baseline.slowest_pass * 2 + LONG_HOLD;
        let is_short = attempt.has_virtual_clock || trial.outcome.held_timers.held_for <= longest;
        (self.has_short_hold).fetch_or(is_same && is_short, Ordering::Relaxed);
        if is_same {
            let (timers, mut fired) = (trial.outcome.held_timers, self.fired());
            *fired = [
                fired[0].max(timers.longest_timeout),
                fired[1].max(timers.longest_poll),
            ];
        }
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
