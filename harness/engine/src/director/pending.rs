//! What real timers and outside peers mean for a move at rest, and what the report says of them.

use std::collections::BTreeSet;
use std::time::Duration;

use misfire_process::{Kind, Rest, Wait};

use super::clock::NextTimer;
use super::{Director, Phase};
use crate::failure::{Failure, FailureKind};
use crate::outcome::{HangKind, Timing};
use crate::schedule::{Incomplete, Intent, TIMER};
use crate::timeline::word;

/// The most sentences of each kind. A spec can have hundreds of threads that wait alike.
const MAX_NOTES: usize = 8;
/// From this many skips on, their cost is noticeable.
const MANY_SKIPS: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Awaited,
    Pending,
    RealSpeed,
    RealWait,
}

#[derive(Default)]
pub(super) struct TimingNotes {
    /// The threads that have been described. Naming one reads the whole journal.
    described: BTreeSet<(Topic, u32)>,
    notes: BTreeSet<String>,
    warnings: BTreeSet<String>,
}

fn add(sentences: &mut BTreeSet<String>, sentence: String) {
    if sentences.len() < MAX_NOTES {
        sentences.insert(sentence);
    }
}

impl Director {
    /// Whether a move must be put off, because a thread may be sleeping on its way to a point.
    /// If not, it records what the move leaves pending.
    pub(super) fn must_wait(&mut self, intent: &Intent, rest: &Rest, timer: NextTimer) -> bool {
        if self.phase != Phase::Running || self.failure.is_some() {
            return false;
        }
        let pending = self.pending(rest);
        // A fixture's only timer is its plan's `sleep`.
        let is_sleep = |wait: &Wait| {
            wait.timer.is_some_and(|timer| timer.is_sleep) || self.live_fixtures.contains(wait.pid)
        };
        let is_real = |wait: &&Wait| !self.clock.iter().any(|clock| clock.owns_timeout(wait));
        let awaited = self
            .sleeps
            .awaited(pending.iter().copied().filter(is_real), is_sleep);
        if awaited.is_empty() {
            self.move_beside(intent, rest, &pending, timer);
            return false;
        }
        let awaited = Vec::from_iter(awaited.into_iter().map(|wait| (wait, is_sleep(wait))));
        for (wait, is_sleep) in awaited.into_iter().filter(|(wait, _)| !wait.has_woken) {
            let Some(wait) = self.describe_once(Topic::Awaited, rest, wait) else {
                continue;
            };
            let note = format!(
                "points stayed held until a real timer had fired ({wait}); if that made a \
                 timeout expire, lower `max_sleep`"
            );
            add(&mut self.timing.notes, note);
            if !is_sleep {
                self.schedule
                    .note_incomplete(Incomplete::TimerWentFirst(wait));
            }
        }
        true
    }

    /// The waits that something other than the tree and the director can end.
    fn pending<'a>(&self, rest: &'a Rest) -> Vec<&'a Wait> {
        let kind = |wait: &Wait| {
            self.clock
                .as_ref()
                .map_or(wait.kind, |clock| clock.real_kind(wait))
        };
        let is_pending = |wait: &&Wait| !matches!(kind(wait), Kind::Stuck | Kind::Listener);
        rest.waits().iter().filter(is_pending).collect()
    }

    fn move_beside(&mut self, intent: &Intent, rest: &Rest, pending: &[&Wait], timer: NextTimer) {
        if self.schedule.player.is_some() {
            for wait in pending {
                if let Some(wait) = self.describe_once(Topic::Pending, rest, wait) {
                    self.schedule.note_incomplete(Incomplete::Pending(wait));
                }
            }
        }
        let (Intent::Yield(wanted) | Intent::FailStrictOrder(wanted)) = intent else {
            return;
        };
        let is_timer = wanted == TIMER;
        // A runtime that is blocked in a task shows no timer, and could not fire one.
        let is_blocked_runtime = |wait: &&Wait| {
            is_timer
                && self
                    .clock
                    .iter()
                    .any(|clock| clock.is_blocked_runtime(wait))
        };
        let mut blockers = pending.to_vec();
        blockers.extend(rest.waits().iter().filter(is_blocked_runtime));
        let blockers = blockers
            .iter()
            .take(MAX_NOTES)
            .map(|wait| self.describe_wait(rest, wait));
        let blockers = Vec::from_iter(BTreeSet::from_iter(blockers)).join("; ");
        if timer != NextTimer::None {
            let note = format!(
                "a virtual timer was pending when {wanted} did not come: add the step \
                 \"{TIMER}\" to fire it"
            );
            add(&mut self.timing.notes, note);
        }
        match (intent, blockers.is_empty()) {
            (_, true) => {}
            _ if is_timer && self.tree_clock().is_some() => self.fail(Failure::inconclusive(format!(
                "the step \"{TIMER}\" cannot fire: no virtual timer is pending, and these waits \
                 are real: {blockers}"
            ))),
            _ if is_timer => self.fail(Failure::inconclusive(format!(
                "the step \"{TIMER}\" cannot fire: the spec's runtime is not waiting for a \
                 virtual timer, and these waits are real: {blockers}"
            ))),
            (Intent::Yield(_), false) => {
                let warning = format!(
                    "the order could not be built: it yielded while {wanted} might still have \
                     come ({blockers}); for a long sleep, raise `max_sleep`"
                );
                add(&mut self.timing.warnings, warning);
            }
            _ => self.fail(Failure::inconclusive(format!(
                "the strict order could not be built: {wanted} has not come, but still might \
                 ({blockers}); for a long sleep, raise `max_sleep`"
            ))),
        }
    }

    /// Records why real time passes at this rest, in a spec that asked for the virtual clock.
    pub(super) fn note_real_time(&mut self, rest: &Rest, timer: NextTimer) {
        for wait in self.pending(rest) {
            let (topic, lead) = match timer {
                _ if wait.has_woken && wait.timer.is_none() => continue,
                NextTimer::None if wait.kind != Kind::Timer => continue,
                NextTimer::None if self.tree_clock().is_some() => (
                    Topic::RealWait,
                    "a wait took real time, since misfire cannot put it on the virtual clock",
                ),
                NextTimer::None => (
                    Topic::RealWait,
                    "a wait took real time, since the virtual clock covers only the spec's tokio \
                     runtime and a plan's `sleep`",
                ),
                _ => (
                    Topic::RealSpeed,
                    "the virtual clock ran at real speed, since this wait could end first",
                ),
            };
            if let Some(wait) = self.describe_once(topic, rest, wait) {
                add(&mut self.timing.notes, format!("{lead} ({wait})"));
            }
        }
    }

    pub(super) fn note_spinning(&mut self, actor: &str) {
        let actor = match actor {
            word::MAIN if self.spec.is_some() => word::SPEC,
            actor => actor,
        };
        let note = format!(
            "the virtual clock followed the CPU time of {actor}, which ran for more than 1s \
             without rest, as in a spin-wait"
        );
        add(&mut self.timing.notes, note);
    }

    /// Says how a tree's clock may have caused a run to go wrong.
    pub(super) fn note_clock_failure(&mut self, hang: Option<HangKind>) {
        let Some(clock) = self.clock.as_ref().filter(|clock| clock.covers_tree()) else {
            return;
        };
        let (now, skips) = (clock.now(), clock.skips);
        let time = humantime::format_duration(match now.as_secs() {
            0 => Duration::from_millis(now.subsec_millis().into()),
            seconds => Duration::from_secs(seconds),
        });
        self.timing.notes.insert(match hang {
            Some(HangKind::Waiting | HangKind::Busy) if skips > 0 => format!(
                "the virtual clock had reached {time} in {skips} skips, which take real time: if \
                 the program waits for a later time, raise the timeout"
            ),
            Some(_) => return,
            None => format!(
                "the virtual clock counted {time}; the times of files and packets, and \
                 `ntp_gettime`, stay real and disagree with it"
            ),
        });
    }

    fn describe_once(&mut self, topic: Topic, rest: &Rest, wait: &Wait) -> Option<String> {
        let is_new = self.timing.described.insert((topic, wait.tid));
        is_new.then(|| self.describe_wait(rest, wait))
    }

    pub(super) fn timing(&mut self, has_failed: bool) -> Timing {
        let TimingNotes {
            mut notes,
            warnings,
            ..
        } = std::mem::take(&mut self.timing);
        let clock = self.clock.as_ref().filter(|clock| !clock.covers_tree());
        if let Some(skips @ MANY_SKIPS..) = clock.map(|clock| clock.skips) {
            notes.insert(format!(
                "the virtual clock skipped {skips} times, and each skip takes real time to check \
                 that every thread is at rest"
            ));
        }
        let (policy, must_repeat) = self
            .sleeps
            .finish(has_failed, self.schedule.player.is_some());
        if self.sleeps.has_unordered_sleep {
            self.schedule.note_incomplete(Incomplete::SleepWentFirst);
        }
        Timing {
            notes: notes.into_iter().collect(),
            warnings: warnings.into_iter().collect(),
            policy: Some(policy),
            must_repeat,
        }
    }
}

pub(super) fn strict_order_failure(wanted: &str) -> Failure {
    let why = format!("the strict order could not be built: {wanted} did not come in its turn");
    Failure::new(FailureKind::Assertion, why)
}
