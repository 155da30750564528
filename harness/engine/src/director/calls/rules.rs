//! Runs a plan's rules at a held system call.

use std::time::{Duration, Instant};

use misfire_fixtures::journal::event;
use misfire_fixtures::{CallAction, CallRule};
use misfire_process::intercept::{Action, Call, CallId, Tracer};
use misfire_process::{Status, classify};

use super::{Director, HeldCall};
use crate::director::log::Log;
use crate::protocol::WaitCondition;
use crate::schedule::Ticket;
use crate::timeline::word;

pub(super) struct RuleState {
    pub rule: CallRule,
    arrivals: u64,
    pub has_fired: bool,
    /// Its round of a sweep has ended.
    pub is_over: bool,
}

impl RuleState {
    /// Counts the call if it matches, and says whether the rule is to fire.
    pub fn count(&mut self, call: &Call) -> bool {
        let point = &self.rule.point;
        let matches = !self.is_over && point.matches(call);
        self.arrivals += u64::from(matches);
        matches && point.nth().is_none_or(|nth| nth == self.arrivals)
    }
}

impl Director {
    pub(in crate::director) fn add_call_rule(&mut self, rule: &CallRule) -> Result<(), String> {
        if self.spec.is_none() && rule.actions.contains(&CallAction::WaitReleased) {
            return Err(format!(
                "only a spec can release `{rule}`: use `wait idle` or `hang`"
            ));
        }
        let calls = self.calls_for(&rule.point)?;
        calls.want(&rule.point);
        calls.rules.push(RuleState {
            rule: rule.clone(),
            arrivals: 0,
            has_fired: false,
            is_over: false,
        });
        Ok(())
    }

    /// Runs the call's rules up to the next action that waits. With none left, it resumes the call.
    pub(in crate::director) fn continue_call(&mut self, id: CallId) {
        let Some(calls) = &mut self.calls else { return };
        let (Some(held), Some(tracer)) = (calls.held.get_mut(&id), &calls.tracer) else {
            return;
        };
        if !held.rules.is_empty() {
            self.log
                .write(|| held.caller.entry(word::CALL, &held.point));
        }
        for index in held.rules.drain(..) {
            let RuleState {
                rule, has_fired, ..
            } = &mut calls.rules[index];
            *has_fired = true;
            (self.log).write(|| held.caller.entry(event::RULE, &rule.point.to_string()));
            held.actions.extend(rule.actions.iter().cloned());
        }
        let condition = match held.run_until_wait(id, tracer, &mut self.log) {
            None => {
                tracer.resume(id, held.effect);
                calls.held.remove(&id);
                return;
            }
            Some(CallAction::WaitIdle) => WaitCondition::Idle,
            Some(CallAction::WaitReleased) => WaitCondition::Released,
            Some(CallAction::Sleep(time)) => match &self.clock {
                Some(clock) => WaitCondition::Sleep(clock.end_of_sleep(time)),
                None => {
                    held.sleep = Some((Instant::now(), time));
                    calls.slept = calls.slept.saturating_add(time);
                    WaitCondition::RealSleep
                }
            },
            Some(_) => WaitCondition::Never,
        };
        let caller = held.caller.clone();
        let ticket = self.add_waiter(caller, condition);
        self.set_ticket(id, ticket);
    }

    /// Ends each rule's `sleep` on the real clock that is over.
    pub(super) fn end_real_sleeps(&mut self) {
        let is_over = |&mut (start, time): &mut (Instant, Duration)| start.elapsed() >= time;
        let held = self
            .calls
            .iter_mut()
            .flat_map(|calls| calls.held.values_mut());
        let over = held.filter_map(|held| held.sleep.take_if(is_over).and(held.ticket));
        for ticket in Vec::<Ticket>::from_iter(over) {
            self.wake(ticket);
        }
    }

    /// Whether a rule is in a `sleep` on the real clock. The kernel shows no timer for it.
    pub(in crate::director) fn has_real_sleep(&self) -> bool {
        let mut held = self.calls.iter().flat_map(|calls| calls.held.values());
        held.any(|held| held.sleep.is_some())
    }

    /// Whether an order or a search waits for a rule's `sleep`, as it does for any short sleep.
    pub(in crate::director) fn has_short_real_sleep(&self) -> bool {
        let max_sleep = self.sleeps.max_sleep();
        self.has_real_sleep() && (self.calls.iter()).any(|calls| calls.slept <= max_sleep)
    }
}

impl HeldCall {
    /// Runs and records actions, and gives the first that waits.
    fn run_until_wait(&mut self, id: CallId, tracer: &Tracer, log: &mut Log) -> Option<CallAction> {
        while let Some(action) = self.actions.pop_front() {
            let (event, detail) = timeline_text(&action);
            log.write(|| self.caller.entry(&event, &detail));
            let is_only_effect = self.actions.is_empty() && self.effect == Action::Continue;
            match action {
                CallAction::Fail(errno) => self.effect = Action::Fail(errno),
                CallAction::Short(bytes) => self.effect = Action::Short(bytes),
                CallAction::Signal(signal) if is_only_effect => {
                    self.effect = Action::Signal(signal)
                }
                CallAction::Signal(signal) => tracer.signal(id, signal),
                CallAction::Crash(signal) => {
                    self.effect = Action::Crash(signal);
                    self.actions.clear();
                }
                CallAction::Mark(_) => {}
                waits => return Some(waits),
            }
        }
        None
    }
}

/// The event and its detail.
fn timeline_text(action: &CallAction) -> (String, String) {
    let text = action.to_string();
    let (event, detail) = text.split_once(' ').unwrap_or((&text, ""));
    match action {
        CallAction::Mark(name) => (event.into(), name.clone()),
        // `signal` is the event of a fixture that receives one.
        CallAction::Signal(_) => (word::SIGNALLED.into(), detail.into()),
        CallAction::Crash(signal) => (
            event::END.into(),
            classify(Status::Signal(*signal)).to_string(),
        ),
        _ => (event.into(), detail.into()),
    }
}
