//! The rounds of `each_fault`: one records a spec's calls, and each of the others injects one fault.

use std::collections::BTreeMap;

use misfire_fixtures::CallAction;
use misfire_process::intercept::Tracer;

use super::Director;
use crate::recording::{Fault, Recording, Severity};

const MAX_FAULTS: usize = 1000;
const NOT_INTERCEPTED: &str =
    "`each_fault` works at system points: add `intercept`, as in #[misfire::test(intercept)]";

#[derive(Default)]
pub(super) struct Sweep {
    faults: Vec<Fault>,
    /// How many actors had each name when the recording began. Every round starts new ones.
    actor_counts: BTreeMap<String, u64>,
    /// The current round's fault, and the index of its rule.
    current: Option<(Fault, usize)>,
}

/// A rule of one round cannot take back a `last`, or spare the stdout that libtest writes to.
fn suits_a_spec(fault: &Fault) -> bool {
    let breaks_stdout =
        matches!(fault.rule.actions[..], [CallAction::Fail(errno)] if errno.code() == libc::EPIPE);
    fault.last.is_none() && !breaks_stdout
}

impl Director {
    fn sweep(&mut self) -> Result<(&mut Sweep, Tracer), String> {
        let calls = self.calls.as_mut().ok_or(NOT_INTERCEPTED)?;
        Ok((
            &mut calls.sweep,
            calls.tracer.clone().ok_or(NOT_INTERCEPTED)?,
        ))
    }

    pub(in crate::director) fn begin_fault_round(
        &mut self,
        index: Option<usize>,
    ) -> Result<(), String> {
        let rules = self.calls.as_ref().map_or(0, |calls| calls.rules.len());
        let (sweep, tracer) = self.sweep()?;
        let counts = tracer.actor_counts();
        let context = match index.and_then(|index| sweep.faults.get(index)).cloned() {
            None => {
                (sweep.actor_counts, sweep.current) = (counts, None);
                "with no fault".to_owned()
            }
            Some(mut fault) => {
                let count =
                    |counts: &BTreeMap<_, u64>, name: &str| counts.get(name).copied().unwrap_or(0);
                let offset = |name: &str| {
                    count(&counts, name).saturating_sub(count(&sweep.actor_counts, name))
                };
                let context = format!("after the fault `{}`", fault.rule);
                fault.rule.point = fault.rule.point.renumbered(offset);
                sweep.current = Some((fault.clone(), rules));
                self.add_call_rule(&fault.rule)?;
                context
            }
        };
        self.spec
            .iter_mut()
            .for_each(|spec| spec.context = Some(context.clone()));
        tracer.restart_history();
        Ok(())
    }

    pub(in crate::director) fn end_fault_round(&mut self) -> Result<Vec<bool>, String> {
        let (sweep, tracer) = self.sweep()?;
        let history = tracer.take_history();
        let run = Recording::new(&history);
        let Some((fault, rule)) = sweep.current.take() else {
            sweep.faults = run.faults(false);
            sweep.faults.retain(suits_a_spec);
            return match sweep.faults.len() {
                0 => Err("the work of `each_fault` made no system call that could fail".to_owned()),
                1..=MAX_FAULTS => Ok(sweep
                    .faults
                    .iter()
                    .map(|it| it.severity != Severity::Harmless)
                    .collect()),
                _ => Err(format!(
                    "`each_fault` found more than {MAX_FAULTS} faults: give it less work"
                )),
            };
        };
        (self.calls.iter_mut()).for_each(|calls| calls.rules[rule].is_over = true);
        if !run.matching(&fault.rule.point).is_empty() && !fault.was_real_in(&run) {
            return Err(format!(
                "`{}` reached a call at which that cannot happen: each round must make the same calls",
                fault.rule
            ));
        }
        Ok(Vec::new())
    }
}
