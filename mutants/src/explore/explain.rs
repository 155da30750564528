//! Says what a finding's attempt did: the two calls that raced, their source lines, and a timeline.

use std::collections::BTreeMap;

use itertools::Itertools;
use misfire_engine::recording::Recording;
use misfire_process::intercept::{Key, Operation, Record, SystemPoint};

use super::attempt::Attempt;
use super::baseline::Baseline;
use super::delays::{Rank, ranks, resources};
use super::judge::judge;
use super::report::{Event, Finding};
use super::session::Session;
use super::source::source_line;
use crate::error::Result;
use crate::report::{Site, Step};

/// The timeline has this many calls before the first that matters, and after the last.
const CONTEXT: usize = 8;
const MAX_STEPS: usize = 60;
/// A run that records is slower, which may let it pass.
const TRIES: usize = 12;

pub fn explain(
    session: &Session<'_>,
    attempt: &Attempt,
    baseline: &Baseline,
    finding: &mut Finding,
) -> Result<()> {
    let mut stacks_at = Vec::from_iter(attempt.points().map(|it| it.clone().with_nth(None)));
    stacks_at.extend("@spawn".parse::<SystemPoint>());
    // The first failing run shows which calls matter, and the second has the stacks of both.
    let mut failures = 0;
    for _ in 0..TRIES {
        let trial = session.record(attempt, &stacks_at)?;
        let Some(mut failure) = judge(&trial, attempt.fault.as_ref()).failure() else {
            continue;
        };
        failure.focus(&trial, &baseline.usual_lines);
        let run = Recording::new(&trial.outcome.history);
        let events = match &attempt.fault {
            Some(fault) => Vec::from_iter(run.matching(&fault.rule.point).first().copied()),
            None => race(&run, &Recording::new(&baseline.passing[0]), attempt),
        };
        // It failed by chance before the call that it was to hold, so it shows no race.
        let is_by_chance = events.is_empty() && !attempt.lasts.is_empty();
        if is_by_chance && failures > 0 {
            continue;
        }
        let event = |&at: &usize| Event {
            point: run.records[at].call.point(),
            // `posix_spawn` gives its child a stack of its own, with none of the program's frames.
            source: source(&run.records[at]).or_else(|| {
                let spawn = run.spawn_of(run.records[at].call.pid);
                source(&run.records[spawn.filter(|_| run.is_before_exec(at))?])
            }),
        };
        finding.timeline = timeline(&run, attempt, &events);
        finding.explained_by(attempt, &failure, events.iter().map(event).collect());
        if is_by_chance {
            continue;
        }
        let lacking = events.iter().filter(|&&at| run.records[at].stack.is_none());
        let lacking = Vec::from_iter(lacking.filter_map(|&at| run.point(at)));
        failures += 1;
        if lacking.is_empty() {
            break;
        } else if failures == 2 {
            return add_sources_of_reads(session, attempt, &lacking, finding);
        }
        stacks_at.extend(lacking);
    }
    Ok(())
}

fn source(record: &Record) -> Option<Site> {
    source_line(
        record
            .stack
            .as_deref()
            .filter(|_| !record.call.is_fixture)?,
    )
}

/// An event loop never makes a read that is held, so its line comes from an undisturbed run.
fn add_sources_of_reads(
    session: &Session<'_>,
    attempt: &Attempt,
    points: &[SystemPoint],
    finding: &mut Finding,
) -> Result<()> {
    let undisturbed = Attempt::undisturbed(session.settings).with_seed(attempt.seed);
    let records = session
        .record(&undisturbed, points)?
        .outcome
        .history
        .records;
    let has_key = |point: &str| {
        points
            .iter()
            .any(|it| it.has_key() && it.to_string() == point)
    };
    for event in finding.events.iter_mut().filter(|it| has_key(&it.point)) {
        let mut same = records
            .iter()
            .filter(|it| it.stack.is_some() && it.call.point() == event.point);
        event.source = same.next().and_then(source);
    }
    Ok(())
}

/// The call that came too early, and then the held call that it overtook.
fn race(run: &Recording<'_>, passing: &Recording<'_>, attempt: &Attempt) -> Vec<usize> {
    let held = |point: &SystemPoint| run.matching(point);
    let all_held = Vec::from_iter(attempt.lasts.iter().flat_map(held));
    let ranks = ranks(run);
    let pairs = attempt
        .lasts
        .last()
        .into_iter()
        .flat_map(held)
        .flat_map(|late| {
            let until = run.records[late].held_until.unwrap_or_default();
            let during = ranks.range(late + 1..until.max(late + 1));
            during.map(move |(&early, &rank)| (early, rank, late))
        });
    let first_in_passing = |at: usize| passing.arrivals(&run.point(at)?).first().copied();
    let best = pairs.min_by_key(|&(early, rank, late)| {
        let record = &run.records[early];
        let shares_resource = |&other: &usize| {
            other != early
                && resources(&run.records[other]).any(|it| resources(record).contains(&it))
        };
        let is_still_held =
            record.held_until.is_some() && record.held_until >= run.records[late].held_until;
        let is_same_process = record.call.pid == run.records[late].call.pid;
        let closeness = match record.call.operation {
            Operation::Stat | Operation::Read => 3,
            _ if record.call.is_fixture => 4,
            _ if shares_resource(&late) && rank == Rank::Likely => 0,
            // The other end's close only ends the stream, after its data.
            Operation::Close if shares_resource(&late) && is_same_process => 0,
            _ if is_about_same_child(record, &run.records[late]) => 1,
            _ if !all_held.contains(&early) && all_held.iter().any(shares_resource) => 1,
            _ if shares_resource(&late) || rank == Rank::Likely => 2,
            _ => 3,
        };
        let is_as_usual =
            first_in_passing(early).is_some_and(|it| Some(it) < first_in_passing(late));
        (is_still_held, closeness, is_as_usual, early)
    });
    match best {
        Some((early, _, late)) => vec![early, late],
        None => Vec::from_iter(all_held.last().copied()),
    }
}

/// Whether one call learns of the end of a child that the other uses or belongs to.
fn is_about_same_child(wait: &Record, other: &Record) -> bool {
    let [Key::Actor(child)] = &wait.call.keys[..] else {
        return false;
    };
    let is_its_stream = |key: &Key| matches!(key, Key::Stream(Some(actor), _) if actor == child);
    other.call.actor == *child || other.call.keys.iter().any(is_its_stream)
}

/// The calls that can conflict, around those of the attempt. Each thread has a lane.
fn timeline(run: &Recording<'_>, attempt: &Attempt, events: &[usize]) -> Vec<Step> {
    // By position, and whether it comes after that position's release.
    let mut lines = BTreeMap::<(usize, bool, usize), String>::new();
    let name = |at: usize| {
        let point = run.records[at].call.point();
        let name = point.rsplit_once(" in ").map(|(name, _)| name.to_owned());
        name.unwrap_or(point)
    };
    let ranks = ranks(run).into_iter();
    let shown = ranks.filter(|&(at, rank)| rank != Rank::Preemption || events.contains(&at));
    lines.extend(shown.map(|(at, _)| ((at, true, at), name(at))));
    let mut named = events.to_vec();
    for at in attempt.lasts.iter().flat_map(|point| run.matching(point)) {
        lines.insert((at, true, at), format!("held at {}", name(at)));
        let until = run.records[at]
            .held_until
            .filter(|&it| it <= run.records.len());
        lines.extend(until.map(|until| ((until, false, at), format!("goes on from {}", name(at)))));
        named.push(at);
    }
    for fault in attempt.fault.iter() {
        for at in run.matching(&fault.rule.point) {
            lines.insert(
                (at, true, at),
                format!("{}: {}", name(at), fault.rule.actions[0]),
            );
            named.push(at);
        }
    }
    let lines = Vec::from_iter(lines.into_iter().map(|((.., at), text)| (at, text)));
    let mut marked = lines.iter().positions(|(at, _)| named.contains(at));
    let Some(first) = marked.next() else {
        return Vec::new();
    };
    let end = (marked.next_back().unwrap_or(first) + CONTEXT + 1).min(lines.len());
    let start = first.saturating_sub(CONTEXT);
    let end = end.min(start + MAX_STEPS);
    let mut threads = BTreeMap::<u32, Vec<u32>>::new();
    let mut step = |(at, text): &(usize, String)| {
        let call = &run.records[*at].call;
        let known = threads.entry(call.pid).or_insert_with(|| vec![call.pid]);
        let number = known
            .iter()
            .position(|&tid| tid == call.tid)
            .unwrap_or_else(|| {
                known.push(call.tid);
                known.len() - 1
            });
        let actor = match number {
            0 => call.actor.to_string(),
            number => format!("{}, thread {}", call.actor, number + 1),
        };
        let text = text.clone();
        Step { actor, text }
    };
    let gap = |calls: usize| {
        let (actor, text) = (String::new(), format!("… {calls} more …"));
        (calls > 0).then_some(Step { actor, text })
    };
    (gap(start).into_iter())
        .chain(lines[start..end].iter().map(&mut step))
        .chain(gap(lines.len() - end))
        .collect()
}
