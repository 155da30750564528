//! Finds a failing order with fewer departures from the default one.

use super::{Decision, Played, Script, Search};
use crate::spec::Trial;

const MOST_TRIES: usize = 100;

/// One thing that a run is told to do.
#[derive(Clone)]
enum Choice {
    Step(String),
    Fault(Decision),
}

/// Leaves out ever smaller stretches of the choices, for as long as the run `fails` without them.
pub(super) fn shrink(
    found: &Trial,
    search: Search,
    fails: impl Fn(Script) -> Option<Trial>,
) -> Option<Trial> {
    let (mut kept, mut best) = (choices(&found.ending.played), None);
    let (mut stretch, mut end) = (kept.len().div_ceil(2), kept.len());
    for _ in 0..MOST_TRIES {
        if end == 0 {
            (stretch, end) = (stretch / 2, kept.len());
        }
        if stretch == 0 || end == 0 {
            break;
        }
        let start = end.saturating_sub(stretch);
        let fewer = [&kept[..start], &kept[end..]].concat();
        if let Some(trial) = fails(script(&fewer, search)) {
            kept = fewer;
            if size(&trial) < size(best.as_ref().unwrap_or(found)) {
                best = Some(trial);
            }
        }
        end = start;
    }
    best
}

fn choices(played: &Played) -> Vec<Choice> {
    let mut steps = played.order.iter().cloned();
    let choice = |decision: &Decision| match decision {
        Decision::Pick { .. } => steps.next().map(Choice::Step),
        Decision::Fault { fails, .. } => fails.then_some(Choice::Fault(*decision)),
    };
    played.decisions.iter().filter_map(choice).collect()
}

fn script(choices: &[Choice], search: Search) -> Script {
    let mut script = search.script(Vec::new());
    for choice in choices {
        match choice {
            Choice::Step(step) => script.preferred.push(step.clone()),
            Choice::Fault(fault) => script.decisions.push(*fault),
        }
    }
    script
}

fn size(trial: &Trial) -> (usize, usize, usize) {
    let Played {
        decisions, faults, ..
    } = &trial.ending.played;
    let departures = decisions.iter().filter(|decision| !decision.is_default());
    (faults.len(), departures.count(), decisions.len())
}
