//! Turns the director's state at the end of a run into an [`Outcome`].

use std::cell::LazyCell;
use std::time::Duration;

use misfire_fixtures::journal::event;
use misfire_fixtures::{BROKE_EXIT_CODE, lost};
use misfire_points::armed::{Kind, wanted};
use misfire_process::intercept::Tracer;
use misfire_process::{End, Tree};

use super::Director;
use super::diagnosis::Stop;
use super::pending::strict_order_failure;
use crate::failure::{Failure, FailureKind};
use crate::outcome::{Hang, HangKind, Leak, Outcome};
use crate::protocol::LOST_REQUEST;
use crate::schedule::Player;
use crate::sites;
use crate::timeline::Timeline;
use crate::trace::Trace;

impl Director {
    /// A command is finished when it ends. A spec's body must not end until it is told to.
    pub(super) fn on_root_end(&mut self, end: End, tree: &Tree) {
        if let Some(spec) = &self.spec {
            let inconclusive =
                |why| Failure::inconclusive(format!("{why}\n{}", tree.stderr().text()));
            self.fail(if spec.active_since.is_none() {
                inconclusive(format!(
                    "no test ran: the test binary ended ({end}) before it reached the spec"
                ))
            } else if end == End::Exit(BROKE_EXIT_CODE.into()) {
                inconclusive("misfire failed inside the spec's process".to_owned())
            } else {
                let why = format!("crash: the spec's process ended before its body did ({end})");
                Failure::new(FailureKind::Crash, why)
            });
            self.forget_body();
        }
        self.finish();
    }

    pub(super) fn outcome(&mut self, stop: Stop, tree: &Tree, timeout: Duration) -> Outcome {
        let (hang, leaks) = match stop {
            Stop::Finished(leaks) => (None, leaks),
            Stop::Hang(hang) => (tree.ended().is_none().then_some(hang), None),
            Stop::Abandoned => (None, None),
        };
        let hang_failure = hang.as_ref().map(|hang| hang_failure(hang, timeout));
        if let Some(failure) = hang_failure.or_else(|| leak_failure(leaks.as_ref()?)) {
            self.fail(failure);
        }
        let failure = (self.own_problem().map(Failure::inconclusive)).or(self.failure.take());
        let fixtures = self.fixtures.uses(self.log.read());
        let unused = match &failure {
            _ if self.spec.is_none() => self.missed_points(),
            Some(failure) if !failure.kind.is_hang() => Vec::new(),
            _ => [self.missed_points(), self.fixtures.unused(&fixtures)].concat(),
        };
        // A misspelt point is a more likely cause than the code.
        let missing = self
            .schedule
            .missing_strict_step()
            .filter(|_| unused.is_empty());
        let failure = failure.or(missing.as_deref().map(strict_order_failure));
        let has_failed = failure.iter().any(|it| it.kind == FailureKind::Assertion)
            || (self.spec.is_none() && tree.ended().is_some_and(|end| end != End::Clean));
        if has_failed || hang.is_some() {
            self.note_clock_failure(hang.as_ref().map(|hang| hang.kind));
        }
        let timing = self.timing(failure.is_some());
        let calls = self.tracer().map(Tracer::seen).unwrap_or_default();
        let tracer_notes = self.tracer().map(Tracer::notes).unwrap_or_default();
        let history = self.tracer().map(Tracer::take_history).unwrap_or_default();
        let is_holding = self.schedule.holds_any();
        let held_timers = self
            .calls
            .as_mut()
            .map(|calls| calls.timers.finish(is_holding));
        let entries = self.log.read();
        let rules = entries.iter().filter(|entry| entry.event == event::RULE);
        Outcome {
            failure,
            job_stop_signal: hang.as_ref().and_then(|_| tree.job_stop_signal()),
            hang,
            leaks,
            unused,
            timing,
            calls,
            history,
            held_timers: held_timers.unwrap_or_default(),
            tracer_notes,
            fixtures,
            guards: Trace::parse(self.guard_lines.as_deref().unwrap_or_default()).reached,
            fired: rules.map(|entry| entry.fixture().to_owned()).collect(),
            timeline: Timeline::of(entries),
            unread: self.unread.describe(),
            plan_notes: std::mem::take(&mut self.fixtures.notes),
            played: (self.schedule.player.as_mut().map(Player::record)).unwrap_or_default(),
            has_signalled_wrapper: self.has_signalled_wrapper,
            is_single_threaded: !self.is_concurrent,
            progress: self.spec.as_mut().and_then(|spec| spec.progress.take()),
            ..Outcome::default()
        }
    }

    /// A failure of misfire itself, in any process, after which the run proves nothing.
    fn own_problem(&mut self) -> Option<String> {
        let dir = self.dir.as_ref()?;
        let entry = lost::cause(&dir.journal(), lost::ENTRY);
        let entry = entry.map(|cause| format!("cannot record the timeline: {cause}"));
        let arrival = (self.wanted.as_ref().filter(|table| table.wants_any()))
            .and_then(|_| lost::cause(&dir.socket(), wanted::ARRIVAL))
            .map(|cause| format!("a process could not report a point to the stage: {cause}"));
        let call = lost::cause(&dir.body_socket(), LOST_REQUEST);
        self.log.problem().or(entry).or(arrival).or(call)
    }

    /// A sentence for each named point that was never reached, and each injected rule that never fired.
    fn missed_points(&self) -> Vec<String> {
        let (counts, sites) = (&self.schedule.counts, LazyCell::new(sites::own_sites));
        let marks = counts.missed().map(|(kind, name)| {
            if name.starts_with('@') {
                return self.never_came(name);
            }
            let reached = counts.reached().filter(|(other, _)| *other == kind);
            let reached: Vec<&str> = reached.map(|(_, name)| name).collect();
            let kind = if kind == Kind::Point {
                "point"
            } else {
                "fault"
            };
            sites::never_reached(kind, name, &sites, &reached)
        });
        let rules = self.calls.iter().flat_map(|calls| calls.unfired());
        marks
            .chain(rules.map(|point| self.never_came(&point.to_string())))
            .collect()
    }
}

fn hang_failure(hang: &Hang, timeout: Duration) -> Failure {
    let timeout = humantime::format_duration(timeout);
    let (kind, why) = match hang.kind {
        HangKind::Deadlock => (
            FailureKind::Deadlock,
            "a deadlock, with every thread blocked and no timer pending".to_owned(),
        ),
        HangKind::Waiting => (FailureKind::Timeout, format!("timed out after {timeout}")),
        HangKind::Busy => (
            FailureKind::Timeout,
            format!("still busy after {timeout}, as in a loop that never blocks"),
        ),
        HangKind::Idle(idle) => (FailureKind::Timeout, format!("it {idle}")),
    };
    Failure::new(kind, format!("hang: {why}")).with(hang.waits.iter().cloned())
}

fn leak_failure(leaks: &[Leak]) -> Option<Failure> {
    let help = format!(
        "if that is intended, call stage.expect_leak({:?})",
        leaks.first()?.actor
    );
    let leaks = Vec::from_iter(leaks.iter().map(Leak::to_string)).join(", ");
    Some(Failure::new(FailureKind::Leak, format!("leak: {leaks}")).with([help]))
}
