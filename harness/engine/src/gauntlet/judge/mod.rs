//! Turns an observation into a verdict. It does no I/O.

mod child;
mod driver;
mod memory;
mod output;
#[cfg(test)]
mod tests;

use misfire_fixtures::journal::event;
use misfire_process::End;

pub(super) use self::memory::keeps_all_input;
use super::observation::Observation;
use super::{Expect, Symptom, Verdict};

/// One run, and what is asked of it.
pub(super) struct Case<'a> {
    pub expect: &'a Expect,
    pub fault: &'a [String],
    pub has_rules: bool,
    pub run: &'a Observation,
    /// The control's run. It is missing when this is the control.
    pub control: Option<&'a Observation>,
}

/// The result of one expectation. A check gives none if it was not asked for.
enum Check {
    /// In words that follow "the driver".
    Holds(String),
    Fails(String),
    /// It fails in a way that may need other advice than the scenario's usual fix.
    FailsWith(Symptom, String),
    Unsure(String),
    /// Unsure, because the driver's time ran out on a machine that was too slow.
    Starved(String),
}

/// When a check counts.
#[derive(Clone, Copy, PartialEq)]
enum Since {
    /// It held in the control, so whatever the child did differently is the cause.
    FirstRule,
    Fault,
}

type Checker = fn(&Case) -> Option<Check>;

/// The first to fail gives the reason, so causes come before their effects.
const CHECKS: [(Since, Checker); 11] = [
    (Since::FirstRule, memory::stays_below_the_cap),
    (Since::Fault, memory::bounds_its_buffer),
    (Since::FirstRule, driver::survives),
    (Since::Fault, child::lets_it_finish),
    (Since::Fault, driver::does_not_garble),
    (Since::FirstRule, driver::succeeds),
    (Since::Fault, driver::reports),
    (Since::Fault, driver::shows),
    (Since::Fault, driver::mentions),
    (Since::Fault, child::leaves_nothing),
    (Since::Fault, child::has_expected_timeline),
];

#[derive(Debug)]
pub(super) struct Judgement {
    pub verdict: Verdict,
    pub why: String,
    pub symptom: Option<Symptom>,
    /// It is inconclusive because the machine was too slow, so a run on its own may give a verdict.
    pub was_starved: bool,
}

pub(super) fn judge(case: &Case) -> Judgement {
    let mut symptom = None;
    let (verdict, why, was_starved) = match check_all(case) {
        Check::Holds(why) => (Verdict::Pass, why, false),
        Check::Fails(why) => (Verdict::Fail, why, false),
        Check::FailsWith(found, why) => {
            symptom = Some(found);
            (Verdict::Fail, why, false)
        }
        Check::Unsure(why) => (Verdict::Inconclusive, why, false),
        Check::Starved(why) => {
            let why = format!("the machine was too slow: {why}");
            (Verdict::Inconclusive, why, true)
        }
    };
    Judgement {
        verdict,
        why,
        symptom,
        was_starved,
    }
}

fn check_all(case: &Case) -> Check {
    let run = case.run;
    if let Some(why) = &run.inconclusive {
        return Check::Unsure(why.clone());
    }
    let has_timed_out = run.end == End::Hang && !run.is_deadlock && run.idle_hang.is_none();
    if has_timed_out && run.was_starved && !run.was_stopped_early {
        let why = "the driver spent over a third of its time waiting for a CPU, and did not end";
        return Check::Starved(why.to_owned());
    }
    let is_faulty_control = case.control.is_none() && run.end != End::Clean;
    if !run.was_launched && run.injected.is_empty() && !is_faulty_control {
        let why = "the driver never started the child: give it the path with {} or MISFIRE_FIXTURE";
        return Check::Unsure(why.to_owned());
    }
    let has_happened = match case.fault {
        [] => run.has_fired || !case.has_rules,
        events => events.iter().any(|words| run.has(words)),
    };
    let counts = |since| has_happened || (since == Since::FirstRule && run.has_fired);
    let (mut held, mut unsure) = (Vec::new(), None);
    for (_, check) in CHECKS.into_iter().filter(|(since, _)| counts(*since)) {
        match check(case) {
            // After a lack of time, what follows is not the driver's fault, so checking stops there too.
            Some(check @ (Check::Fails(_) | Check::FailsWith(..) | Check::Starved(_))) => {
                return check;
            }
            Some(Check::Unsure(why)) => unsure = unsure.or(Some(why)),
            Some(Check::Holds(words)) => held.push(words),
            None => {}
        }
    }
    if !has_happened {
        return Check::Unsure(no_fault(case));
    }
    unsure.map_or_else(|| Check::Holds(pass(held)), Check::Unsure)
}

fn no_fault(case: &Case) -> String {
    let why = match case.fault.first() {
        _ if case.run.events.is_empty() => "the child was ended before it could start".to_owned(),
        Some(words) if words == event::EOF => "the child's stdin was never closed".to_owned(),
        Some(words) if case.run.has_fired => format!("the child never reached `{words}`"),
        _ => "the driver did nothing that triggers it".to_owned(),
    };
    format!("the fault never happened: {why}")
}

fn pass(mut held: Vec<String>) -> String {
    match held.pop() {
        None => "the driver ended, and did not crash".to_owned(),
        Some(only) if held.is_empty() => format!("the driver {only}"),
        Some(last) => format!("the driver {} and {last}", held.join(", ")),
    }
}
