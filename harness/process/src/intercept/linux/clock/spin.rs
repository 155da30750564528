//! Tells a process that spins, and may be waiting for a timer, from one that is working.
//!
//! Only the length tells them apart. Each process may use some CPU time between two rests, during
//! which the clock stands still. After that the clock follows its CPU time, and so is still slower
//! than a real one.

use std::time::{Duration, Instant};

use super::super::Tracer;
use super::super::state::State;
use super::super::thread::{Phase, Thread};
use super::Clock;
use crate::{probe, procfs};

/// A process that has used this much CPU time since the last rest counts as spinning.
const WORK_LIMIT: Duration = Duration::from_secs(1);
/// The shortest time between two measurements. The kernel may count CPU time only this often.
const PERIOD: Duration = Duration::from_millis(10);

/// The CPU time of a process and of the children that it has reaped, as in a shell's polling loop.
#[derive(Default)]
pub(super) struct Work {
    total: Option<Duration>,
    since_rest: Duration,
}

impl Tracer {
    /// While the tree is busy: how far the clock must move for a process that spins, and its name.
    pub fn spin_time(&self) -> Option<(Duration, String)> {
        self.state().spin_time()
    }

    /// Gives every process its whole time to work again.
    pub fn note_rest(&self) {
        (self.state().clock.iter_mut()).for_each(|clock| clock.measured = None);
    }
}

impl State {
    fn spin_time(&mut self) -> Option<(Duration, String)> {
        let Clock { measured, owed, .. } = self.clock.as_mut()?;
        let Some(real) = measured.map(|measured| measured.elapsed()) else {
            (*measured, *owed) = (Some(Instant::now()), Duration::ZERO);
            (self.processes.values_mut()).for_each(|process| process.clock.work = Work::default());
            return None;
        };
        (real >= PERIOD).then(|| *measured = Some(Instant::now()))?;
        let mut longest = None;
        for (&pid, process) in &mut self.processes {
            let (work, total) = (&mut process.clock.work, Some(probe::cpu_time(pid)));
            let before = std::mem::replace(&mut work.total, total);
            let used =
                (total.zip(before)).map_or(Duration::ZERO, |(now, then)| now.saturating_sub(then));
            // Several threads use CPU time faster than time passes, and a child's comes all at once.
            let used = used.min(real);
            work.since_rest += used;
            if work.since_rest > WORK_LIMIT && !used.is_zero() {
                longest = longest.max(Some((used, process.identity.actor.to_string())));
            }
        }
        let (used, actor) = longest?;
        let is_at_work = self.threads.values().any(|thread| self.is_working(thread));
        // A loop may always have some new child at work, so those put the time off only for a while.
        let owed = &mut self.clock.as_mut()?.owed;
        *owed += used;
        (!is_at_work || *owed > WORK_LIMIT).then(|| (std::mem::take(owed), actor))
    }

    /// Whether it can run, in a process that does not count as spinning.
    fn is_working(&self, thread: &Thread) -> bool {
        let process = self.processes.get(&thread.pid);
        let can_run = || {
            procfs::status(thread.pid, thread.tid())
                .is_some_and(|status| !b"SZ".contains(&status.state))
        };
        let is_in_vfork =
            || (self.processes.values()).any(|child| child.vfork_parent == Some(thread.tid()));
        process.is_some_and(|process| process.clock.work.since_rest <= WORK_LIMIT)
            && !matches!(thread.phase, Phase::Held(_) | Phase::Listening)
            && can_run()
            && !is_in_vfork()
    }
}
