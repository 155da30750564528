//! Which calls of a recording are worth a delay, alone and in pairs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use misfire_engine::recording::{Recording, changes_file, is_far_output, paths, take_turns};
use misfire_process::intercept::{Key, Operation, Record, SystemPoint, Target};

/// Beyond this many points, no budget reaches all of their pairs.
const MAX_PAIRED: usize = 100;
/// They are tried first, so they must not use up the budget.
const MAX_PATTERNS: usize = 4;
/// The pairs are made of this many arrivals from each end of a point's.
const ENDS_COMPARED: usize = 4;

/// How likely a delay is to matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A child's end, talking to another process, or changing a file that another thread uses.
    Likely,
    /// Any other call that can conflict.
    Conflict,
    /// Any other effect, which others could notice through memory, a signal or a folder's listing.
    Preemption,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource<'a> {
    Path(&'a Path),
    Channel(u64),
}

pub struct Delays {
    /// Points that cover every arrival of a conflicting call, the most promising first.
    pub main: Vec<SystemPoint>,
    /// Single arrivals, the moments after calls, and preemptions.
    pub others: Vec<SystemPoint>,
    /// Orders that a known kind of bug needs.
    pub patterns: Vec<Vec<SystemPoint>>,
    pub pairs: Vec<Vec<SystemPoint>>,
    /// Whether it has every pair of `main`.
    pub has_all_pairs: bool,
}

pub fn resources(record: &Record) -> impl Iterator<Item = Resource<'_>> {
    let channel = record.target.channel().map(Resource::Channel);
    paths(record).map(Resource::Path).chain(channel)
}

fn is_change(record: &Record) -> bool {
    changes_file(record) || matches!(record.call.operation, Operation::Lock | Operation::Bind)
}

/// The rank of each call that is worth a delay, by its position.
pub fn ranks(run: &Recording<'_>) -> BTreeMap<usize, Rank> {
    let conflicts = conflicts(run);
    let rank = |at: usize| {
        use Operation::*;
        let record @ Record { call, target, .. } = &run.records[at];
        let is_stream = |key: &Key| matches!(key, Key::Stream(..));
        let is_far = |key: &Key| matches!(key, Key::Stream(Some(_), _));
        let conflicts = conflicts.contains(&at);
        Some(match call.operation {
            _ if call.is_after => return None,
            // A fixture's other calls are misfire's own.
            Read | Write if call.is_fixture && call.keys.iter().any(is_stream) => Rank::Conflict,
            Exit if call.is_fixture => Rank::Conflict,
            _ if call.is_fixture => return None,
            Exec if run.parent_of(call.pid).is_some() => Rank::Conflict,
            _ if run.is_before_exec(at) || !run.has_company(at) => return None,
            // Go preempts its own threads with it.
            Kill if call.keys == [Key::Signal(libc::SIGURG)] => return None,
            Wait | Kill => Rank::Likely,
            Exit if run.parent_of(call.pid).is_some() => Rank::Likely,
            Read if is_far_output(record) => Rank::Likely,
            // The child may be gone by then.
            Write if call.keys.iter().any(is_far) => Rank::Likely,
            _ if conflicts && is_change(record) => Rank::Likely,
            Spawn | Exit | Lock | Bind | Listen | Connect | Accept => Rank::Conflict,
            Close if call.keys.iter().any(is_far) => Rank::Conflict,
            _ if conflicts || is_inheritable(run, at) => Rank::Conflict,
            Read | Write if matches!(target, Target::Tcp(_)) => Rank::Conflict,
            Thread | Write => Rank::Preemption,
            _ if changes_file(record) => Rank::Preemption,
            _ => return None,
        })
    };
    let ranks = (0..run.records.len()).filter_map(|at| Some((at, rank(at)?)));
    ranks.collect()
}

/// The calls on a file or a stream that another thread could use before or after them, with an effect.
fn conflicts(run: &Recording<'_>) -> BTreeSet<usize> {
    let all = || (0..run.records.len()).filter(|&at| !run.records[at].call.is_after);
    let changed = all().filter(|&at| is_change(&run.records[at]));
    let changed = BTreeSet::from_iter(changed.flat_map(|at| paths(&run.records[at])));
    let mut users = BTreeMap::<Resource<'_>, Vec<usize>>::new();
    for at in all() {
        for resource in resources(&run.records[at]) {
            match resource {
                // Whoever uses a file also depends on its folders.
                Resource::Path(path) => (path.ancestors().filter(|it| changed.contains(it)))
                    .for_each(|path| users.entry(Resource::Path(path)).or_default().push(at)),
                channel => users.entry(channel).or_default().push(at),
            }
        }
    }
    let mut conflicts = BTreeSet::new();
    for (resource, users) in users {
        let has_effect = |at: usize| {
            let record = &run.records[at];
            match resource {
                Resource::Path(path) => is_change(record) && paths(record).contains(&path),
                Resource::Channel(_) => record.call.operation == Operation::Read,
            }
        };
        // A thread's first and last call of a kind stand for those between.
        let kind = |&at: &usize| (run.records[at].call.tid, has_effect(at));
        let kinds = users.iter().copied().into_group_map_by(kind).into_values();
        let ends = Vec::from_iter(kinds.flat_map(|same| [same[0], same[same.len() - 1]]));
        conflicts.extend(users.iter().filter(|&&at| {
            let is_effect = has_effect(at);
            (ends.iter())
                .any(|&it| (is_effect || has_effect(it)) && !run.are_in_start_order(at, it))
        }));
    }
    conflicts
}

/// The spawns by other threads that could copy a descriptor before this call closes it.
fn spawns_beside<'a>(run: &'a Recording<'_>, at: usize) -> impl Iterator<Item = usize> + 'a {
    let Record { call, target, .. } = &run.records[at];
    let matters = call.operation == Operation::Close && matches!(target, Target::File { .. });
    let spawns = run.of(Operation::Spawn).take_while(move |_| matters);
    spawns.filter(move |&it| run.records[it].call.pid == call.pid && run.are_concurrent(at, it))
}

fn is_inheritable(run: &Recording<'_>, at: usize) -> bool {
    spawns_beside(run, at).next().is_some()
}

/// The point in every process, if its key alone says what it acts on.
fn in_any_actor(run: &Recording<'_>, at: usize) -> Option<SystemPoint> {
    let (point, call) = (run.point(at)?, &run.records[at].call);
    let is_relative = call.is_fixture || matches!(call.keys.first(), Some(Key::Stream(None, _)));
    Some(match point.has_key() && !is_relative {
        true => point.without_actor(),
        false => point,
    })
}

impl Delays {
    /// `is_allowed` applies `--only` and `--except`.
    pub fn of(run: &Recording<'_>, is_allowed: impl Fn(usize) -> bool) -> Self {
        let mut ranked = Vec::from_iter(ranks(run));
        ranked.retain(|&(at, _)| is_allowed(at));
        let launch = run.launch();
        ranked.sort_by_key(|&(at, rank)| (at < launch, rank));
        let positions = BTreeSet::from_iter(ranked.iter().map(|&(at, _)| at));
        let (mut main, mut by_actor, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for &(at, rank) in &ranked {
            let (Some(wide), Some(own)) = (in_any_actor(run, at), run.point(at)) else {
                continue;
            };
            let Some(exact) = run.exact_point(at) else {
                continue;
            };
            // With no key, a point would also hold a loader's reads, or every thread.
            let is_clean = own.has_key()
                || !matches!(
                    own.operation(),
                    Operation::Read | Operation::Write | Operation::Close | Operation::Thread
                );
            let is_single = is_clean && run.arrivals(&own).len() == 1;
            let is_one_actor = run.arrivals(&wide).len() == run.arrivals(&own).len();
            let narrowest = match (is_single, is_one_actor) {
                (true, true) => wide.clone(),
                (true, false) => own.clone(),
                (false, _) => exact,
            };
            let group = |is_after: bool| (own.to_string(), is_after);
            if rank != Rank::Preemption && is_clean {
                main.push((wide, at));
                by_actor.extend((!is_one_actor).then(|| (own.clone(), at)));
            }
            others.push((group(false), narrowest.clone()));
            let record = &run.records[at];
            let is_distinct = match own.operation() {
                // Most parents wait for the exec, so only a delay after it makes a child start late.
                Operation::Exec => {
                    let start = run.start_point(at);
                    others.extend(start.map(|start| (group(true), start)));
                    false
                }
                _ if record.call.is_fixture => false,
                // Others can react to these before the caller has set a handler or a shared variable.
                Operation::Spawn | Operation::Write | Operation::Listen | Operation::Kill => true,
                _ => run.is_threaded(at) || changes_file(record),
            };
            if is_distinct {
                others.extend(narrowest.after().map(|after| (group(true), after)));
            }
        }
        main.append(&mut by_actor);
        let main = Vec::from_iter(main.into_iter().map(|(point, _)| point).unique());
        Self {
            patterns: inherited_descriptors(run, &positions),
            pairs: pairs(run, &main[..main.len().min(MAX_PAIRED)]),
            has_all_pairs: main.len() <= MAX_PAIRED,
            others: take_turns(others),
            main,
        }
    }
}

/// Each order of two points that two threads could be held at together.
fn pairs(run: &Recording<'_>, points: &[SystemPoint]) -> Vec<Vec<SystemPoint>> {
    let ends = |point: &SystemPoint| {
        let all = run.arrivals(point);
        let first = all.iter().take(ENDS_COMPARED);
        Vec::from_iter(
            first
                .chain(all.iter().rev().take(ENDS_COMPARED))
                .copied()
                .unique(),
        )
    };
    let ends = Vec::from_iter(points.iter().map(ends));
    // An event loop goes on beside its held read or wait.
    let is_gated = |at: usize| {
        let Record {
            call, may_block, ..
        } = &run.records[at];
        matches!(call.operation, Operation::Read | Operation::Wait) && !may_block
    };
    let can_meet = |(&one, &other): (&usize, &usize)| {
        one != other && (run.are_concurrent(one, other) || is_gated(one.min(other)))
    };
    let all = (0..points.len()).cartesian_product(0..points.len());
    let all = all.filter(|&(one, other)| {
        one != other && (ends[one].iter().cartesian_product(&ends[other])).any(can_meet)
    });
    all.sorted_by_key(|(one, other)| one + other)
        .map(|(one, other)| vec![points[one].clone(), points[other].clone()])
        .collect()
}

/// Another thread forks while a file is open, and its child keeps that file until its exec.
fn inherited_descriptors(run: &Recording<'_>, allowed: &BTreeSet<usize>) -> Vec<Vec<SystemPoint>> {
    let order = |close: usize, spawn: usize| {
        let is_childs = |&exec: &usize| {
            let pid = run.records[exec].call.pid;
            exec > spawn && run.parent_of(pid).is_some() && !run.are_concurrent(spawn, exec)
        };
        let exec = run.of(Operation::Exec).find(is_childs)?;
        let steps =
            [spawn, close, exec].map(|at| in_any_actor(run, at).filter(|_| allowed.contains(&at)));
        steps.into_iter().collect::<Option<Vec<_>>>()
    };
    let closes = run.of(Operation::Close).filter(|at| allowed.contains(at));
    let all = closes.flat_map(|close| spawns_beside(run, close).map(move |spawn| (close, spawn)));
    (all.filter_map(|(close, spawn)| order(close, spawn)))
        .unique()
        .take(MAX_PATTERNS)
        .collect()
}
