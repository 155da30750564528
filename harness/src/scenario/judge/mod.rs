//! From what was seen to a verdict. Nothing here touches the system.

mod child;
mod driver;
mod memory;
#[cfg(test)]
mod tests;
mod words;

use misfire_fixtures::journal::event;
use misfire_process::End;

pub(super) use self::memory::is_hoarding;
use super::seen::Seen;
use super::{Expect, Verdict};

/// One run, and what is asked of it.
pub(super) struct Case<'a> {
    pub expect: &'a Expect,
    pub fault: &'a [String],
    pub has_rules: bool,
    pub seen: &'a Seen,
    /// The control's run. It is missing when this is the control.
    pub usual: Option<&'a Seen>,
}

/// What one expectation came to. A check gives none if it was not asked for.
enum Check {
    /// In words that follow "the driver".
    Holds(String),
    Fails(String),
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
const CHECKS: [(Since, Checker); 10] = [
    (Since::FirstRule, memory::stays_below_the_cap),
    (Since::Fault, memory::bounds_its_buffer),
    (Since::FirstRule, driver::survives),
    (Since::Fault, child::is_let_finish),
    (Since::Fault, driver::keeps_text_whole),
    (Since::FirstRule, driver::succeeds),
    (Since::Fault, driver::reports),
    (Since::Fault, driver::shows),
    (Since::Fault, child::leaves_nothing),
    (Since::Fault, child::has_its_timeline),
];

/// How the reason begins when another run, with more of the machine, may well give a verdict.
pub(super) const STARVED: &str = "the machine was too slow";

pub(super) fn judge(case: &Case) -> (Verdict, String) {
    let seen = case.seen;
    if let Some(why) = &seen.breakage {
        return (Verdict::Inconclusive, why.clone());
    }
    if seen.end == End::Hang && !seen.is_deadlock && seen.was_starved && !seen.was_cut_short {
        let why = "the driver spent over a third of its time waiting for a CPU, and did not end";
        return (Verdict::Inconclusive, format!("{STARVED}: {why}"));
    }
    let is_faulty_control = case.usual.is_none() && seen.end != End::Clean;
    if !seen.was_launched && !is_faulty_control {
        let why = "the driver never started the child: give it the path with {} or MISFIRE_FIXTURE";
        return (Verdict::Inconclusive, why.to_owned());
    }
    let has_happened = match case.fault {
        [] => seen.has_fired || !case.has_rules,
        events => events.iter().any(|words| seen.has(words)),
    };
    let counts = |since| has_happened || (since == Since::FirstRule && seen.has_fired);
    let (mut held, mut doubt) = (Vec::new(), None);
    for (_, check) in CHECKS.into_iter().filter(|(since, _)| counts(*since)) {
        match check(case) {
            Some(Check::Fails(why)) => return (Verdict::Fail, why),
            Some(Check::Unsure(why)) => doubt = doubt.or(Some(why)),
            // What follows from a lack of time, such as the driver's error, is not its fault.
            Some(Check::Starved(why)) => {
                return (Verdict::Inconclusive, format!("{STARVED}: {why}"));
            }
            Some(Check::Holds(words)) => held.push(words),
            None => {}
        }
    }
    if !has_happened {
        return (Verdict::Inconclusive, no_fault(case));
    }
    match doubt {
        Some(why) => (Verdict::Inconclusive, why),
        None => (Verdict::Pass, pass(held)),
    }
}

fn no_fault(case: &Case) -> String {
    let why = match case.fault.first() {
        _ if case.seen.events.is_empty() => "the child was ended before it could start".to_owned(),
        Some(words) if words == event::EOF => "the child never saw its stdin end".to_owned(),
        Some(words) if case.seen.has_fired => format!("the child never came to `{words}`"),
        _ => "the driver did nothing that sets it off".to_owned(),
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
