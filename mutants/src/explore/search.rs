//! The search of one subject, from its undisturbed runs to its findings.

use std::collections::BTreeMap;
use std::time::Duration;

use misfire_engine::recording::Recording;

use super::attempt::{Attempt, Settings};
use super::baseline::{Baseline, RECORDED_RUNS, shared_resource};
use super::confirm::{Confirmation, Confirmer};
use super::explain::explain;
use super::judge::{Failure, Trial, Verdict, judge};
use super::queue::{Queue, is_same_call};
use super::report::{Finding, TestResult, Undisturbed};
use super::session::{Launcher, Session};
use super::subject::Subject;
use crate::error::{Exit, Result};
use crate::report::Rate;
use crate::text::shell_join;

/// An attempt gets this many times the undisturbed run's time. A hang is then checked in full.
const TIME_FACTOR: u32 = 20;
const MIN_TIMEOUT: Duration = Duration::from_secs(3);
const RUN_TIMEOUT: Duration = Duration::from_secs(30);
/// Each job gets this many attempts before their results are looked at.
const BATCH: usize = 3;
/// How many unstable attempts for one failure get a second chance.
const STRENGTHENED: usize = 2;
/// A longer sleep is hardly meant to let something else happen first.
const LONGEST_SLEEP_NOTED: Duration = Duration::from_secs(2);
/// A shorter one is within the default horizon.
const SHORTEST_SLEEP_NOTED: Duration = Duration::from_millis(60);

/// A failure that no attempt has made certain yet.
struct Suspect {
    failure: Failure,
    run: u32,
    /// Each with the replays that it failed in a row.
    attempts: Vec<(Attempt, u32)>,
}

struct Search<'a> {
    session: &'a Session<'a>,
    baseline: &'a Baseline,
    undisturbed: Attempt,
    queue: Queue<'a>,
    timeout: Option<Duration>,
    result: &'a mut TestResult,
    /// Each with its attempt, and the signatures that it stands for.
    findings: &'a mut Vec<(Finding, Attempt, Vec<String>)>,
    suspects: BTreeMap<String, Suspect>,
    /// By signature, the commands that fail only once real time has passed.
    timed: BTreeMap<String, (Failure, Attempt)>,
    longest_sleep: Duration,
    /// An attempt whose SIGTERM acted as if there were no handler, and left a process behind.
    unhandled_term: Option<Attempt>,
}

/// After Ctrl-C it gives what it has found so far.
pub fn explore(
    settings: &Settings,
    subject: &Subject,
    launcher: Launcher,
) -> Result<(TestResult, Vec<Finding>)> {
    let mut session = Session::new(settings, subject, launcher)?;
    let mut result = TestResult::new(subject);
    let (mut baseline, mut findings) = (Baseline::default(), Vec::new());
    let searched = baseline.measure(&session).and_then(|()| {
        result.runs = baseline.runs.min(RECORDED_RUNS).min(settings.budget);
        let Some(seed) = baseline.seed.filter(|_| baseline.void.is_none()) else {
            let failure = baseline.failures.first().map(|(_, it)| it);
            let why = failure.map(|it| format!("undisturbed, it {}\n{}", it.what, it.evidence));
            result.problem = baseline.void.clone().or(why);
            return Ok(());
        };
        session.set_jobs(jobs(settings, &baseline, &mut result))?;
        let undisturbed = Attempt::undisturbed(settings).with_seed(seed);
        let failing = baseline.failing.as_ref();
        let timeout = (baseline.slowest_pass * TIME_FACTOR).max(MIN_TIMEOUT);
        let mut search = Search {
            session: &session,
            baseline: &baseline,
            queue: Queue::new(settings, undisturbed.clone(), &baseline.passing, failing),
            undisturbed,
            timeout: Some(Duration::from_secs(timeout.as_secs())),
            result: &mut result,
            findings: &mut findings,
            suspects: BTreeMap::new(),
            timed: BTreeMap::new(),
            longest_sleep: Duration::ZERO,
            unhandled_term: None,
        };
        search.result.work = search.queue.digest();
        let searched = search.run();
        search.conclude(searched.is_ok());
        searched
    });
    match searched {
        Err(error) if error.exit == Exit::Interrupted => result.interrupted = true,
        other => other?,
    }
    // The runs with other seeds count only if the first runs missed that it is flaky.
    let later = Some(result.undisturbed).filter(|it| it.failed > 0);
    let later = later.unwrap_or_default();
    let runs = baseline.runs + later.runs;
    let failed = baseline.failures.len() as u32 + later.failed;
    let rate = Rate::of(failed, runs);
    result.undisturbed = Undisturbed { runs, failed, rate };
    result.runs = result.runs.max(baseline.runs.min(1));
    result.replays = session.executed().saturating_sub(result.runs);
    result.seconds_to_first_failure = session.first_failure.get().map(Duration::as_secs_f64);
    result.notes.extend(baseline.tracer_notes);
    Ok((result, findings.into_iter().map(|(it, ..)| it).collect()))
}

/// Two runs at once must not be able to break each other.
fn jobs(settings: &Settings, baseline: &Baseline, result: &mut TestResult) -> Option<u32> {
    let histories = baseline.passing.iter().chain(&baseline.failing);
    let why = match histories.into_iter().find_map(shared_resource) {
        Some(shared) => format!("they share {shared}"),
        None if settings.has_hooks => "--setup or --check may share their files".to_owned(),
        None => return settings.jobs,
    };
    if settings.jobs > Some(1) {
        (result.notes).push(format!("the runs went one at a time, since {why}"));
    }
    Some(1)
}

impl Search<'_> {
    fn run(&mut self) -> Result<()> {
        let (session, budget) = (self.session, self.session.settings.budget);
        (0..self.result.runs).for_each(|_| session.progress.step());
        for (seed, failure) in &self.baseline.failures {
            let run = self.baseline.first_failure.unwrap_or_default();
            let attempt = self.undisturbed.with_seed(*seed);
            self.suspect(failure, run).attempts.push((attempt, 0));
        }
        while !self.is_over() {
            let size = match session.jobs() {
                1 => 1,
                jobs => jobs * BATCH,
            };
            let (runs, timeout) = (self.result.runs, self.timeout());
            let batch = (runs..budget).take(size);
            let batch = batch.map_while(|runs| Some(self.queue.next(runs)?.with_timeout(timeout)));
            let batch = Vec::from_iter(batch);
            if batch.is_empty() {
                break;
            }
            session.progress.set_message(|| batch[0].name());
            let trials =
                session.each(&batch, |attempt| match self.queue.needs_history(attempt) {
                    true => session.record(attempt, &[]),
                    false => session.replay(attempt),
                })?;
            for (attempt, trial) in batch.iter().zip(trials) {
                self.result.runs += 1;
                session.progress.step();
                if !self.is_over() {
                    self.consider(attempt, &trial)?;
                }
            }
        }
        self.strengthen_suspects()
    }

    fn is_over(&self) -> bool {
        let has_enough = self.session.settings.stops_early && !self.findings.is_empty();
        has_enough || self.result.problem.is_some()
    }

    fn timeout(&self) -> Option<Duration> {
        let full = self.session.settings.timeout;
        let is_shorter = |&short: &Duration| short < full.unwrap_or(RUN_TIMEOUT);
        self.timeout.filter(is_shorter).or(full)
    }

    fn consider(&mut self, attempt: &Attempt, trial: &Trial) -> Result<()> {
        let (history, timers) = (&trial.outcome.history, trial.outcome.held_timers);
        if timers.longest_pending_sleep <= LONGEST_SLEEP_NOTED {
            self.longest_sleep = self.longest_sleep.max(timers.longest_pending_sleep);
        }
        self.result.undisturbed.runs += u32::from(attempt.points().next().is_none());
        let failure = match judge(trial, attempt.fault.as_ref()) {
            Verdict::Pass => {
                self.queue.learn(attempt, history);
                return Ok(());
            }
            Verdict::Void(why) => {
                self.queue.note_failing(attempt);
                self.result.gap(format!("a run was inconclusive: {why}"));
                return Ok(());
            }
            Verdict::Fail(failure) => failure,
        };
        if let Some(fault) = &attempt.fault {
            let run = Recording::new(history);
            if !fault.was_real_in(&run) {
                let gap = "a fault did not reach the call that it was meant for, so its run does not count";
                self.result.gap(gap.to_owned());
                return Ok(());
            }
            // Node and Go catch SIGTERM in every program, only to die of it.
            let has_died_of_it = trial.outcome.end.signal() == fault.signal();
            if failure.outcome == "leak" && has_died_of_it && fault.met_a_handler_in(&run) {
                self.unhandled_term.get_or_insert_with(|| attempt.clone());
                return Ok(());
            }
        }
        if self.merge(attempt, &failure) {
            if self.baseline.failures.is_empty() {
                self.queue.note_failing(attempt);
            }
            return Ok(());
        }
        self.session
            .progress
            .set_message(|| format!("confirming {}", attempt.name()));
        let confirmation = self.confirmer(&failure).confirm(attempt)?;
        // It had only another seed, and that was not the cause.
        let is_undisturbed = attempt.points().next().is_none();
        if is_undisturbed && matches!(confirmation, Confirmation::Unstable(..)) {
            self.result.undisturbed.failed += 1;
        }
        self.accept(confirmation, attempt, &failure, self.result.runs)
    }

    /// Counts it for an earlier finding with the same cause, if there is one.
    fn merge(&mut self, attempt: &Attempt, failure: &Failure) -> bool {
        // One late call can show as several messages.
        let has_same_points = |known: &Attempt| {
            let action = |it: &Attempt| it.fault.as_ref().map(|it| it.rule.actions.clone());
            let points = || known.points().zip(attempt.points());
            action(known) == action(attempt)
                && known.points().count() == attempt.points().count()
                && points().next().is_some()
                && points().all(|(one, other)| one.has_key() && is_same_call(one, other))
        };
        let same = self
            .findings
            .iter_mut()
            .find(|(finding, known, signatures)| {
                signatures.contains(&failure.signature)
                    || (finding.outcome == failure.outcome && has_same_points(known))
            });
        let Some((finding, _, signatures)) = same else {
            return false;
        };
        finding.merged += 1;
        signatures.push(failure.signature.clone());
        self.suspects.remove(&failure.signature);
        true
    }

    fn confirmer<'a>(&'a self, failure: &'a Failure) -> Confirmer<'a> {
        let (session, baseline) = (self.session, self.baseline);
        let (undisturbed, queue) = (&self.undisturbed, &self.queue);
        let is_suspect = self.suspects.contains_key(&failure.signature);
        Confirmer::new(session, baseline, undisturbed, queue, failure, is_suspect)
    }

    fn suspect(&mut self, failure: &Failure, run: u32) -> &mut Suspect {
        let suspect = self.suspects.entry(failure.signature.clone());
        suspect.or_insert_with(|| Suspect {
            failure: failure.clone(),
            run,
            attempts: Vec::new(),
        })
    }

    fn accept(
        &mut self,
        confirmation: Confirmation,
        tried: &Attempt,
        failure: &Failure,
        run: u32,
    ) -> Result<()> {
        match confirmation {
            Confirmation::Certain(attempt, replays) => {
                self.queue.note_failing(&attempt);
                self.timed.remove(&failure.signature);
                let earlier = self.suspects.remove(&failure.signature);
                let first_failure = earlier.map_or(run, |suspect| suspect.run);
                let finding = Finding {
                    replays,
                    first_failure,
                    found_at: run,
                    ..Finding::default()
                };
                return self.add_finding(finding, attempt, failure);
            }
            Confirmation::Unstable(attempt, failed) => {
                self.suspect(failure, run).attempts.push((attempt, failed));
            }
            Confirmation::NeedsTime => {
                let timed = self.timed.entry(failure.signature.clone());
                timed.or_insert_with(|| (failure.clone(), tried.clone()));
            }
            Confirmation::Slow(time) => {
                self.timeout = self
                    .timeout
                    .max(Some(Duration::from_secs(2 * time.as_secs())));
            }
            Confirmation::Polluted(Failure { what, evidence, .. }) => {
                self.result.problem = Some(format!(
                    "the undisturbed program has stopped passing, so a run has left something \
                     behind; reset that with --setup. It now {what}\n{evidence}"
                ));
            }
        }
        Ok(())
    }

    fn add_finding(&mut self, finding: Finding, attempt: Attempt, failure: &Failure) -> Result<()> {
        if self.merge(&attempt, failure) {
            return Ok(());
        }
        let attempt = match failure.is_timeout {
            true => attempt,
            false => attempt.with_timeout(self.session.settings.timeout),
        };
        let mut finding = finding.describing(self.session.subject, &attempt, failure);
        finding.set_rerun(&self.session.command(&attempt));
        // After Ctrl-C the finding stays, with less of an explanation.
        let explained = explain(self.session, &attempt, self.baseline, &mut finding);
        self.findings
            .push((finding, attempt, vec![failure.signature.clone()]));
        explained
    }

    fn strengthen_suspects(&mut self) -> Result<()> {
        for signature in Vec::from_iter(self.suspects.keys().cloned()) {
            let suspect = &self.suspects[&signature];
            let (failure, mut attempts) = (suspect.failure.clone(), suspect.attempts.clone());
            // A failure that did not come again is more likely the machine's than the program's.
            attempts.retain(|(attempt, failed)| *failed > 0 && attempt.points().next().is_some());
            attempts
                .sort_by_key(|(attempt, failed)| (std::cmp::Reverse(*failed), attempt.lasts.len()));
            for (attempt, _) in attempts.into_iter().take(STRENGTHENED) {
                let is_open = self.suspects.contains_key(&signature) && !failure.is_timeout;
                if is_open && !self.is_over() {
                    self.session
                        .progress
                        .set_message(|| format!("adding to {}", attempt.name()));
                    let confirmation = self.confirmer(&failure).strengthen(&attempt)?;
                    self.accept(confirmation, &attempt, &failure, self.result.runs)?;
                }
            }
        }
        Ok(())
    }

    fn conclude(&mut self, has_finished: bool) {
        let command = |attempt: &Attempt| {
            let attempt = attempt.with_timeout(self.session.settings.timeout);
            shell_join(&self.session.command(&attempt))
        };
        let result = &mut *self.result;
        for Suspect {
            failure, attempts, ..
        } in self.suspects.values()
        {
            let best = attempts.iter().rev().max_by_key(|(_, failed)| failed);
            let best = best
                .map(|(attempt, _)| command(attempt))
                .unwrap_or_default();
            let what = &failure.what;
            result.gap(format!(
                "it sometimes {what}, but nothing made that certain; the nearest: {best}"
            ));
        }
        for (failure, attempt) in self.timed.values() {
            result.notes.push(format!(
                "it {} if a delay lasts long enough for a timeout to expire, which counts only \
                 with --horizon: {}",
                failure.what,
                command(attempt)
            ));
        }
        result
            .notes
            .extend(self.unhandled_term.iter().map(|attempt| {
            format!(
                "it dies of SIGTERM and leaves a process behind, as any program without a handler \
                 does: {}",
                command(attempt)
            )
        }));
        if let early @ 1.. = self.queue.len_of_launcher() {
            result.notes.push(format!(
                "{early} of the untried runs would disturb only the launcher that starts the \
                 program; to save them, name that program in the command"
            ));
        }
        if self.longest_sleep > SHORTEST_SLEEP_NOTED {
            let time = Duration::from_millis(self.longest_sleep.as_millis() as u64 + 1);
            let time = humantime::format_duration(time)
                .to_string()
                .replace(' ', "");
            result.notes.push(format!(
                "no delay outlasted the program's own sleep; to try that, give --horizon {time}"
            ));
        }
        let runs = self.baseline.passing.iter().chain(&self.baseline.failing);
        let calls = || {
            runs.clone()
                .flat_map(|history| &history.records)
                .map(|it| &it.call)
        };
        for point in &self.session.settings.only {
            let before = point.clone().before();
            if !calls().any(|call| before.matches(call)) {
                result.gap(format!(
                    "`{point}` of --only never came; `misfire run --calls` lists those that do"
                ));
            }
        }
        if self.queue.is_truncated {
            result.gap("it makes too many calls to try them all; choose some with --only".into());
        }
        result.untried = self.queue.len() as u32;
        result.complete = has_finished
            && result.untried == 0
            && result.gaps.is_empty()
            && result.problem.is_none();
    }
}
