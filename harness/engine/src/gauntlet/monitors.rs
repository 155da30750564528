//! Checks that run between the director's looks. They measure CPU time, which load cannot stretch.

use std::time::{Duration, Instant};

use misfire_fixtures::journal;
use misfire_process::internal::{SchedTimes, cpu_time};
use misfire_process::{Backend, Tree};

use super::judge::keeps_all_input;
use super::observation::CHILD;
use crate::director::Director;
use crate::run_dir::RunDir;
use crate::schedule::Ticket;

/// Limits how often a monitor reads `/proc`.
struct Interval {
    period: Duration,
    /// `None` means never.
    next: Option<Instant>,
}

impl Interval {
    fn new(first: Duration, period: Duration) -> Self {
        let next = Instant::now().checked_add(first);
        Self { period, next }
    }

    fn is_due(&mut self) -> bool {
        let is_due = self.next.is_some_and(|next| Instant::now() >= next);
        if is_due {
            self.next = Some(Instant::now() + self.period);
        }
        is_due
    }
}

/// The CPU time of a tree's live processes, and of those that they have reaped.
fn cpu_time_of(tree: &Tree) -> Duration {
    let processes = tree.survivors().unwrap_or_default();
    processes.iter().map(|process| cpu_time(process.pid)).sum()
}

/// Stops a run whose buffer grows too slowly to reach the limit.
///
/// Many readers copy their whole buffer for each read, and would need minutes.
pub(super) struct BufferGrowthMonitor {
    dir: RunDir,
    control_memory: u64,
    interval: Interval,
    cpu_at_first_byte: Option<Duration>,
    /// The real and the virtual time then.
    time_at_first_byte: Option<(Instant, Duration)>,
    pub has_stopped_the_run: bool,
}

impl BufferGrowthMonitor {
    /// Far more than a reader needs for the whole flood, unless it copies it again and again.
    const CPU_ALLOWED: Duration = Duration::from_secs(3);
    const PERIOD: Duration = Duration::from_millis(100);

    pub fn new(dir: RunDir, control_memory: u64) -> Self {
        Self {
            dir,
            control_memory,
            interval: Interval::new(Self::PERIOD, Self::PERIOD),
            cpu_at_first_byte: None,
            time_at_first_byte: None,
            has_stopped_the_run: false,
        }
    }

    pub fn check(&mut self, director: &mut Director, tree: &Tree) {
        if !self.interval.is_due() {
            return;
        }
        let written = journal::written(&self.dir.journal(), &format!("{CHILD}#1"));
        let Ok(written @ 1..) = written.map(|written| written.stdout + written.stderr) else {
            return;
        };
        let cpu = cpu_time_of(tree);
        let cpu = cpu.saturating_sub(*self.cpu_at_first_byte.get_or_insert(cpu));
        // A driver may end the flood after a grace period, which must pass while the flood goes on.
        if let Some(tracer) = director.tree_clock() {
            let (real, start) =
                *(self.time_at_first_byte).get_or_insert((Instant::now(), tracer.now()));
            tracer.advance_to(start + real.elapsed());
        }
        let is_slow = cpu >= Self::CPU_ALLOWED;
        let growth = (tree.peak_memory().unwrap_or(0)).saturating_sub(self.control_memory);
        if is_slow && keeps_all_input(growth, written) {
            self.has_stopped_the_run = true;
            director.stop();
        }
    }
}

/// Ends a `wait idle` when the driver spins, so that rest would never come.
///
/// A driver that polls in a tight loop is wasteful, but it does wait for its child. It must not
/// fail because misfire delayed that child's flush.
#[derive(Default)]
pub(super) struct SpinDetector(Option<IdleWait>);

struct IdleWait {
    ticket: Ticket,
    interval: Interval,
    cpu_at_start: Option<Duration>,
}

impl SpinDetector {
    /// The CPU time after which a driver counts as spinning.
    const SPINNING: Duration = Duration::from_millis(100);
    /// Where rest cannot be seen, this is the whole wait.
    const PERIOD: Duration = Duration::from_millis(30);

    pub fn check(&mut self, director: &mut Director, tree: &Tree) {
        let waiting = director.idle_waiter();
        let Some(wait) = self.0.as_mut().filter(|wait| Some(wait.ticket) == waiting) else {
            self.0 = waiting.map(|ticket| IdleWait {
                ticket,
                interval: Interval::new(Self::PERIOD, Self::PERIOD),
                cpu_at_start: None,
            });
            return;
        };
        if !wait.interval.is_due() {
            return;
        }
        if Backend::current().require_rest().is_ok() {
            let cpu = cpu_time_of(tree);
            if cpu < *wait.cpu_at_start.get_or_insert(cpu) + Self::SPINNING {
                return;
            }
        }
        director.wake(wait.ticket);
    }
}

/// Detects a driver that runs out of time because the machine hardly runs it.
pub(super) struct StarvationMonitor {
    timeout: Duration,
    interval: Interval,
    pub was_starved: bool,
}

impl StarvationMonitor {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            interval: Interval::new(timeout / 2, Duration::from_millis(100)),
            was_starved: false,
        }
    }

    pub fn check(&mut self, tree: &Tree) {
        if self.interval.is_due() {
            let processes = tree.survivors().unwrap_or_default();
            let mut times = processes.iter().filter_map(|one| SchedTimes::of(one.pid));
            self.was_starved |=
                times.any(|times| is_starved(times.ran, times.waited, self.timeout));
        }
    }
}

/// A process that had a good share of a CPU and still did not end is spinning, and not starved.
fn is_starved(ran: Duration, waited: Duration, timeout: Duration) -> bool {
    ran < timeout / 4 && waited > timeout / 3
}

#[test]
fn only_a_long_wait_for_a_cpu_is_starvation() {
    let secs = Duration::from_secs;
    let starved = |ran, waited| is_starved(secs(ran), secs(waited), secs(40));
    let results = [starved(1, 30), starved(1, 1), starved(20, 20)];
    assert_eq!(results, [true, false, false]);
}
