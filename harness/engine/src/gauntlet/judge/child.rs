//! Checks what happened to the child.

use std::time::Duration;

use misfire_fixtures::journal::{Entry, event};

use super::{Case, Check};
use crate::gauntlet::observation::Observation;

/// Apart from its sleeps, a child's work takes a few milliseconds.
const LATE: Duration = Duration::from_millis(500);
const LET_FINISH: &str = "let the child finish";

pub(super) fn lets_it_finish(case: &Case) -> Option<Check> {
    let (run, mark) = (case.run, case.expect.finishes.as_ref()?);
    if run.events.is_empty() {
        let why = "the driver ended the child before it could even start";
        return Some(Check::Fails(why.to_owned()));
    }
    let mut checks: Vec<_> = run
        .spawns()
        .map(|one| judge_spawn(run, one, mark))
        .collect();
    checks.sort_by_key(|check| match check {
        Check::Fails(_) | Check::FailsWith(..) => 0,
        Check::Unsure(_) | Check::Starved(_) => 1,
        Check::Holds(_) => 2,
    });
    checks.into_iter().next()
}

fn judge_spawn(run: &Observation, actor: &str, mark: &str) -> Check {
    let is_of_child = |one: &&Entry| one.actor.split('/').next() == Some(actor);
    let events: Vec<&Entry> = run.events.iter().filter(is_of_child).collect();
    let find = |word: &str| events.iter().rfind(|one| one.event == word);
    if (events.iter()).any(|one| one.event == event::MARK && one.detail == mark) {
        return Check::Holds(LET_FINISH.to_owned());
    }
    let leaks = run.leaks.as_ref();
    let is_alive = leaks.map(|leaks| leaks.iter().any(|(leak, _)| leak == actor));
    let end = find(event::END).map(|end| end.detail.split_once(' ').unwrap_or((&end.detail, "")));
    let killer = match end {
        Some(("killed", "")) => Some("KILL"),
        Some(("killed", signal)) => Some(signal),
        Some(_) => None,
        None => (is_alive == Some(false)).then_some("KILL"),
    };
    let why = match (find(event::BLOCKED), killer) {
        (Some(blocked), _) => format!(
            "the driver did not read {}, so the child blocked and never finished",
            blocked.detail
        ),
        (None, Some("PIPE")) => {
            "the driver closed a pipe that the child was writing to, so it died of SIGPIPE".into()
        }
        (None, Some(_)) if was_late(&events) => {
            return Check::Starved(
                "the driver waited, but the child could not finish in time".into(),
            );
        }
        (None, Some(signal)) => {
            format!("the driver sent SIG{signal} before the child had finished")
        }
        // The driver is gone, and cannot cut that sleep short.
        (None, None) if events.last().is_some_and(|last| last.event == "sleep") => {
            return Check::Holds(LET_FINISH.to_owned());
        }
        (None, None) => {
            let why = format!("nothing stopped the child, but it never reached `mark {mark}`");
            return Check::Unsure(why);
        }
    };
    Check::Fails(why)
}

/// Whether the first signal arrived while the child was doing work that should have finished long before.
fn was_late(events: &[&Entry]) -> bool {
    let time = |entry: &Entry| {
        Some(Duration::from_millis(
            entry.fields.get("unix_ms")?.as_u64()?,
        ))
    };
    let lateness = || {
        let signal = events.iter().position(|one| one.event == event::SIGNAL)?;
        let is_work = |one: &&&Entry| {
            ["flood", "sleep"].contains(&&*one.event) || one.to_string() == "wait idle"
        };
        let work: Vec<_> = events[..signal].iter().rev().take_while(is_work).collect();
        let sleeps = work.iter().filter(|one| one.event == "sleep");
        let sleeps = sleeps.filter_map(|sleep| humantime::parse_duration(&sleep.detail).ok());
        time(events[signal])?.checked_sub(time(work.last()?)? + sleeps.sum())
    };
    lateness().is_some_and(|lateness| lateness >= LATE)
}

pub(super) fn leaves_nothing(case: &Case) -> Option<Check> {
    if !case.expect.forbids_leaks {
        return None;
    }
    let Some(leaks) = &case.run.leaks else {
        // The control only has to show that the driver works, so it can pass without this check.
        let why = "whether a process was left alive cannot be seen without rest";
        return case.control.map(|_| Check::Unsure(why.to_owned()));
    };
    if leaks.is_empty() {
        return Some(Check::Holds("left nothing alive".to_owned()));
    }
    let named = leaks.iter().take(3);
    let mut left: Vec<_> = named.map(|(who, state)| format!("{who} {state}")).collect();
    left.extend((leaks.len() > 3).then(|| format!("{} more", leaks.len() - 3)));
    let left = left.join(" and ");
    Some(Check::Fails(format!("the driver ended, and left {left}")))
}

pub(super) fn has_expected_timeline(case: &Case) -> Option<Check> {
    let (run, expect) = (case.run, case.expect);
    let spawns = run.spawns().count();
    let why = match expect.spawns.filter(|&most| spawns > most) {
        Some(most) => {
            format!("the driver started the child {spawns} times, and the limit is {most}")
        }
        None => {
            let missing = expect.timeline.iter().find(|words| !run.has(words))?;
            format!("the timeline has no `{missing}`")
        }
    };
    Some(Check::Fails(why))
}
