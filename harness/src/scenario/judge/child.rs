//! What became of the child.

use std::time::Duration;

use misfire_fixtures::journal::{Entry, event};

use super::{Case, Check};
use crate::scenario::seen::Seen;

/// Apart from its sleeps, a child's work takes a few milliseconds.
const LATE: Duration = Duration::from_millis(500);
const LET_FINISH: &str = "let the child finish";

pub(super) fn is_let_finish(case: &Case) -> Option<Check> {
    let (seen, mark) = (case.seen, case.expect.finishes.as_ref()?);
    if seen.events.is_empty() {
        let why = "the driver ended the child before it could even start";
        return Some(Check::Fails(why.to_owned()));
    }
    let mut checks: Vec<_> = seen.spawns().map(|one| fate(seen, one, mark)).collect();
    checks.sort_by_key(|check| match check {
        Check::Fails(_) => 0,
        Check::Unsure(_) | Check::Starved(_) => 1,
        Check::Holds(_) => 2,
    });
    checks.into_iter().next()
}

fn fate(seen: &Seen, actor: &str, mark: &str) -> Check {
    let is_kin = |one: &&Entry| one.actor.split('/').next() == Some(actor);
    let life: Vec<&Entry> = seen.events.iter().filter(is_kin).collect();
    let find = |word: &str| life.iter().rfind(|one| one.event == word);
    if (life.iter()).any(|one| one.event == event::MARK && one.detail == mark) {
        return Check::Holds(LET_FINISH.to_owned());
    }
    let leaks = seen.leaks.as_ref();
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
        (None, Some(_)) if was_late(&life) => {
            return Check::Starved(
                "the driver waited, but the child could not finish in time".into(),
            );
        }
        (None, Some(signal)) => {
            format!("the driver sent SIG{signal} before the child had finished")
        }
        // The driver is gone, and cannot cut that sleep short.
        (None, None) if life.last().is_some_and(|last| last.event == "sleep") => {
            return Check::Holds(LET_FINISH.to_owned());
        }
        (None, None) => {
            let why = format!("nothing stopped the child, yet it never came to `mark {mark}`");
            return Check::Unsure(why);
        }
    };
    Check::Fails(why)
}

/// Whether the first signal found the child still at work that should long have been over.
fn was_late(life: &[&Entry]) -> bool {
    let time = |entry: &Entry| {
        Some(Duration::from_millis(
            entry.fields.get("unix_ms")?.as_u64()?,
        ))
    };
    let lateness = || {
        let signal = life.iter().position(|one| one.event == event::SIGNAL)?;
        let is_work = |one: &&&Entry| {
            ["flood", "sleep"].contains(&&*one.event) || one.to_string() == "wait idle"
        };
        let work: Vec<_> = life[..signal].iter().rev().take_while(is_work).collect();
        let sleeps = work.iter().filter(|one| one.event == "sleep");
        let sleeps = sleeps.filter_map(|sleep| humantime::parse_duration(&sleep.detail).ok());
        time(life[signal])?.checked_sub(time(work.last()?)? + sleeps.sum())
    };
    lateness().is_some_and(|lateness| lateness >= LATE)
}

pub(super) fn leaves_nothing(case: &Case) -> Option<Check> {
    if !case.expect.forbids_leaks {
        return None;
    }
    let Some(leaks) = &case.seen.leaks else {
        // The control is there to vouch for the driver, and the other scenarios can do without this.
        let why = "whether a process was left alive cannot be seen without rest";
        return case.usual.map(|_| Check::Unsure(why.to_owned()));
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

pub(super) fn has_its_timeline(case: &Case) -> Option<Check> {
    let (seen, expect) = (case.seen, case.expect);
    let spawns = seen.spawns().count();
    let why = match expect.spawns.filter(|&most| spawns > most) {
        Some(most) => format!("the driver started the child {spawns} times, and may only {most}"),
        None => {
            let missing = expect.timeline.iter().find(|words| !seen.has(words))?;
            format!("the timeline has no `{missing}`")
        }
    };
    Some(Check::Fails(why))
}
