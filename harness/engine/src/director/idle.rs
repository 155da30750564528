//! Finds the hangs of an intercepted tree on the virtual clock that are no deadlock: it only
//! listens, or only its periodic timers fire, or it has reached the clock's limit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use misfire_process::intercept::Deadline;
use misfire_process::{Kind, Rest, Tree, deadlocks_are_reported};

use super::{Director, Phase};
use crate::outcome::{Hang, HangKind, IdleHang};

// A loop that polls until its own deadline looks just like a periodic timer. So both must be reached.
const TICKING_TIME: Duration = Duration::from_secs(20 * 60);
const TICKING_SKIPS: u64 = 5000;
/// The real time that a process outside the tree gets to connect to it.
const LISTENING_TIME: Duration = Duration::from_secs(1);

/// Since when nothing but timers has happened.
#[derive(Default)]
pub(super) struct Idle {
    /// Counts of everything else but output, and the clock's number of skips when they last changed.
    events: ([u64; 3], u64),
    output: u64,
    /// The virtual time, and the clock's number of skips.
    since: (Duration, u64),
    /// The deadlines at the latest rest.
    deadlines: Vec<Deadline>,
    /// The length of the longest that has passed.
    longest: Duration,
    /// Since when there has been no deadline, and the threads' context switches then.
    listening: Option<(Instant, u64)>,
}

impl Idle {
    /// Whether the latest skips have led to nothing that concerns the director.
    pub fn is_repeating(&self, skips: u64) -> bool {
        skips >= self.events.1 + 2
    }

    /// A much longer timer than any that has fired may be the one that the program waits for.
    fn is_new(&self, deadline: &Deadline) -> bool {
        deadline.length > self.longest.saturating_mul(2)
    }
}

impl Director {
    /// Call it at each rest, before the director acts.
    pub(super) fn ticking_hang(&mut self, rest: &Rest, tree: &Tree) -> Option<Hang> {
        let (tracer, clock) = self.tree_clock().zip(self.clock.as_ref())?;
        (self.phase == Phase::Running).then_some(())?;
        let now = (clock.now(), clock.skips);
        let events = [self.generation, self.log.len(), tracer.starts_and_ends()];
        let output = tree.stdout().total() + tree.stderr().total();
        let (limit, deadlines, idle) = (clock.limit, tracer.deadlines(), &mut self.idle);
        if (std::mem::replace(&mut idle.output, output), idle.events.0) != (output, events) {
            (idle.since, idle.longest) = (now, Duration::ZERO);
        }
        if idle.events.0 != events {
            idle.events = (events, now.1);
        }
        if let Some(limit) = limit {
            let kind = HangKind::Idle(IdleHang::ClockLimit(limit));
            return (now.0 >= limit).then(|| self.hang(kind, rest));
        }
        for passed in std::mem::replace(&mut idle.deadlines, deadlines) {
            if passed.at <= now.0 && idle.is_new(&passed) {
                (idle.since, idle.longest) = (now, passed.length);
            }
        }
        let is_ticking = now.0 - idle.since.0 >= TICKING_TIME
            && now.1 - idle.since.1 >= TICKING_SKIPS
            && !idle.deadlines.iter().any(|deadline| idle.is_new(deadline));
        let is_hang = is_ticking && self.next_sleep().is_none() && !self.schedule.awaits_rest();
        (is_hang && deadlocks_are_reported() && only_listens(rest)).then(|| {
            let mut hang = self.hang(HangKind::Idle(IdleHang::Ticking(TICKING_TIME)), rest);
            hang.waits.extend(self.describe_timers(rest));
            let option = match self.spec {
                Some(_) => "clock_limit = \"2h\"",
                None => "--clock-limit 2h",
            };
            (hang.waits).push(format!(
                "if it needs longer, set a limit such as `{option}`"
            ));
            hang
        })
    }

    /// Call it at a rest at which the director had nothing to do.
    pub(super) fn listening_hang(&mut self, rest: &Rest) -> Option<Hang> {
        self.tree_clock()?;
        let switches = rest.waits().iter().map(|wait| wait.switches).sum();
        let earlier = self.idle.listening.take();
        (only_listens(rest) && deadlocks_are_reported()).then_some(())?;
        let earlier = earlier.filter(|&(_, earlier)| earlier == switches);
        let (since, _) =
            *(self.idle.listening).insert(earlier.unwrap_or((Instant::now(), switches)));
        (since.elapsed() >= LISTENING_TIME)
            .then(|| self.hang(HangKind::Idle(IdleHang::Listening), rest))
    }

    pub(super) fn hang(&mut self, kind: HangKind, rest: &Rest) -> Hang {
        Hang {
            kind,
            waits: self.describe_waits(rest),
            stacks: Vec::new(),
        }
    }

    fn describe_timers(&mut self, rest: &Rest) -> BTreeSet<String> {
        let deadlines = std::mem::take(&mut self.idle.deadlines);
        let describe = |deadline: &Deadline| {
            let is_its = |wait: &&misfire_process::Wait| {
                wait.pid == deadline.pid && deadline.tid.is_none_or(|tid| tid == wait.tid)
            };
            let name = self.name_of_waiting(rest, rest.waits().iter().find(is_its)?);
            Some(format!("{name}: its timer keeps firing"))
        };
        deadlines.iter().filter_map(describe).collect()
    }
}

fn only_listens(rest: &Rest) -> bool {
    let mut kinds = rest.waits().iter().map(|wait| wait.kind);
    !rest.waits().is_empty() && kinds.all(|kind| matches!(kind, Kind::Stuck | Kind::Listener))
}
