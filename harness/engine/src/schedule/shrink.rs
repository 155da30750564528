//! Finds a failing order with fewer departures from the default one.

use super::{Decision, Played, Script, Search};

const MAX_RUNS: usize = 100;

/// One thing that a run is told to do.
#[derive(Clone)]
enum Choice {
    Step(String),
    Fault(Decision),
}

/// Removes shorter and shorter ranges of the choices in `found`, as long as the run still fails.
///
/// `run` gives its record and its result if it failed. The result with the simplest record is
/// returned, unless none is simpler than `found`.
pub fn shrink<T>(
    found: &Played,
    search: &Search,
    run: impl Fn(Script) -> Option<(Played, T)>,
) -> Option<T> {
    let (mut kept, mut best_size, mut best) = (choices(found), size(found), None);
    let (mut length, mut end) = (kept.len().div_ceil(2), kept.len());
    for _ in 0..MAX_RUNS {
        if end == 0 {
            (length, end) = (length / 2, kept.len());
        }
        if length == 0 || end == 0 {
            break;
        }
        let start = end.saturating_sub(length);
        let fewer = [&kept[..start], &kept[end..]].concat();
        if let Some((played, result)) = run(script(&fewer, search.script(found.seed, Vec::new()))) {
            kept = fewer;
            if size(&played) < best_size {
                (best_size, best) = (size(&played), Some(result));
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

fn script(choices: &[Choice], mut script: Script) -> Script {
    for choice in choices {
        match choice {
            Choice::Step(step) => script.preferred.push(step.clone()),
            Choice::Fault(fault) => script.decisions.push(*fault),
        }
    }
    script
}

fn size(played: &Played) -> (usize, usize, usize) {
    let departures = played.decisions.iter().filter(|one| !one.is_default());
    (
        played.faults.len(),
        departures.count(),
        played.decisions.len(),
    )
}
