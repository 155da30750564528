//! The director: it watches a process tree from outside, and at each rest lets one waiter go on.
//!
//! Clients change it only through [`Director::apply`]. It runs on one thread, so all of its
//! decisions have one order.

mod body_link;
mod calls;
mod clock;
mod commands;
mod diagnosis;
mod ends;
mod event_loop;
mod fixtures;
mod idle;
mod link;
mod log;
mod members;
mod pending;
mod shutdown;
mod tree_clock;
mod turn;
mod unread;
mod verdict;
mod waiters;

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use misfire_points::armed::wanted;

use self::calls::Calls;
pub use self::calls::Interception;
use self::clock::Clock;
use self::ends::LiveFixtures;
pub(crate) use self::event_loop::{EventLoop, Monitor};
use self::fixtures::Fixtures;
use self::idle::Idle;
use self::log::Log;
use self::pending::TimingNotes;
use self::turn::Turn;
use self::unread::Unread;
use self::waiters::Waiter;
use crate::failure::Failure;
use crate::protocol::{BodyInfo, Job, Notice, Reply, Request, RuntimeStatus, WaitCondition};
use crate::run_dir::RunDir;
use crate::schedule::{Played, Progress, Schedule, Script, Ticket};
use crate::sleeps::{SleepPolicy, Sleeps};

#[derive(Default)]
pub struct Director {
    dir: Option<RunDir>,
    /// The process at the top of the tree.
    warden: u32,
    root: u32,
    schedule: Schedule,
    log: Log,
    clock: Option<Clock>,
    idle: Idle,
    /// `None` unless system calls are intercepted.
    calls: Option<Calls>,
    sleeps: Sleeps,
    timing: TimingNotes,
    /// Tells other processes which names to report.
    wanted: Option<wanted::Writer>,
    /// `None` if the program is a command, and not a spec's body.
    spec: Option<SpecState>,
    phase: Phase,
    /// The first failure. Teardown can fail in its own ways, which would hide the cause.
    failure: Option<Failure>,

    /// The body's lines of the trace. With `None`, they go to this process's own trace.
    pub(crate) guard_lines: Option<String>,

    fixtures: Fixtures,
    live_fixtures: LiveFixtures,
    unread: Unread,
    expected_leaks: Vec<String>,

    waiters: BTreeMap<Ticket, Waiter>,
    /// Fixtures that were released before they started to wait, once for each release.
    early_releases: Vec<String>,
    /// While this waiter is there, no `wait idle` ends.
    before_idle: Option<Ticket>,
    /// Goes up whenever a waiter is added or removed.
    generation: u64,
    /// The generation at which a timer was chosen to fire, until the clock has reached it.
    firing_since: Option<u64>,
    /// Whether the clock has skipped with nothing else to choose, and may not have reached a timer.
    has_uncounted_skip: bool,
    /// Messages that the body has not been sent yet.
    notices: Vec<Notice>,
    /// Whether a [`Monitor`] ends each `wait idle` where rest cannot be seen.
    has_monitor: bool,
    /// Whether anything but the tasks of one thread took part.
    is_concurrent: bool,
    /// Whether a `signal parent` went to a shell or a launcher.
    has_signalled_wrapper: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Running,
    /// The program has finished. What remains is to reach rest and check for leaks.
    Finished,
    /// Nothing more can be learnt, so the run stops at once.
    Abandoned,
}

#[derive(Default)]
struct SpecState {
    job: Job,
    /// When the body connected, or sent its last heartbeat.
    active_since: Option<Instant>,
    body: Option<BodyInfo>,
    /// The processes of cargo's `runner`, which were there before the body began.
    runner: Vec<u32>,
    /// Whether the kernel has refused to say where a thread of the body waits.
    is_hidden: bool,
    wants_stacks: bool,
    /// What the spec is doing, for a failure message to mention.
    context: Option<String>,
    /// The result of a search in the body's process.
    progress: Option<Progress>,
}

/// How to direct a spec's body.
#[derive(Default)]
pub struct SpecSetup {
    pub job: Job,
    /// For the body's runtime alone. [`Interception`] has the clock of a whole tree.
    pub has_virtual_clock: bool,
    pub sleeps: SleepPolicy,
    /// Whether a deadlock says where in the user's code it is. Finding that out is slow.
    pub wants_stacks: bool,
    /// Under `explore`, the order to run.
    pub script: Option<Script>,
}

impl Director {
    pub(crate) fn new(dir: &RunDir, spec: Option<SpecSetup>) -> io::Result<Self> {
        let explores = spec.as_ref().is_some_and(|spec| spec.script.is_some());
        let mut director = Self {
            dir: Some(dir.clone()),
            log: Log::open(&dir.journal())?,
            sleeps: Sleeps::new(SleepPolicy::for_command()),
            wanted: Some(wanted::Writer::create(&dir.socket(), explores)?),
            ..Self::default()
        };
        if let Some(setup) = spec {
            if setup.has_virtual_clock {
                director.clock = Some(Clock::of_runtime(RuntimeStatus::open(dir)?));
            }
            director.sleeps = Sleeps::new(setup.sleeps);
            if let Some(script) = setup.script {
                if let Some(table) = &director.wanted {
                    (script.only.iter()).try_for_each(|point| table.want(&point.name))?;
                }
                director.schedule.start_exploring(script);
            }
            director.spec = Some(SpecState {
                job: setup.job,
                wants_stacks: setup.wants_stacks,
                ..SpecState::default()
            });
        }
        Ok(director)
    }

    /// Answers a request of a spec's body.
    pub fn answer(&mut self, request: Request) -> Reply {
        for arrivals in request.unnamed {
            for _ in 0..arrivals.count {
                (self.schedule.counts).count(arrivals.kind, &arrivals.name, None);
            }
        }
        let result = self.apply(request.command);
        Reply {
            result,
            woken: self.take_woken(),
        }
    }

    fn take_woken(&mut self) -> Vec<Ticket> {
        let mut woken = Vec::new();
        self.notices.retain(|notice| {
            let Notice::Wake(ticket) = notice else {
                return true;
            };
            woken.push(*ticket);
            false
        });
        woken
    }

    fn body(&self) -> Option<&BodyInfo> {
        self.spec.as_ref()?.body.as_ref()
    }

    fn in_context(&self, mut failure: Failure) -> Failure {
        if let Some(context) = self.spec.as_ref().and_then(|spec| spec.context.as_ref()) {
            failure.message += &format!(" ({context})");
        }
        failure
    }

    fn fail(&mut self, failure: Failure) {
        let failure = self.in_context(failure);
        self.sleeps.stop_waiting();
        self.schedule.freeze_record();
        self.failure.get_or_insert(failure);
    }

    fn abandon(&mut self, failure: Failure) {
        self.fail(failure);
        self.stop();
    }

    fn finish(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::Finished;
        }
    }

    /// Ends the run at once.
    pub(crate) fn stop(&mut self) {
        self.phase = Phase::Abandoned;
    }

    /// The first fixture that is in `wait idle`.
    #[cfg(feature = "gauntlet")]
    pub(crate) fn idle_waiter(&self) -> Option<Ticket> {
        self.first_waiter(|condition| *condition == WaitCondition::Idle)
    }

    /// Whether anyone waits for a new journal entry.
    fn awaits_event(&self) -> bool {
        (self.waiters.values())
            .any(|waiter| matches!(waiter.condition, WaitCondition::Event { .. }))
    }

    /// Whether anyone needs the director to see rest soon.
    fn awaits_rest(&self) -> bool {
        self.clock.is_some() || self.has_work_at_rest()
    }

    /// Whether there is more to do at the next rest than to move the clock.
    fn has_work_at_rest(&self) -> bool {
        use WaitCondition::{Arrival, Event, Never, Point, Released};
        let needs_us = |waiter: &Waiter| {
            !matches!(
                waiter.condition,
                Point | Arrival(_) | Released | Never | Event { .. }
            )
        };
        self.phase != Phase::Running
            || self.schedule.awaits_rest()
            || self.waiters.values().any(needs_us)
    }
}

/// For a search that runs inside the body's process, where an idle runtime is the only rest.
impl Director {
    /// A director with no journal and no event loop.
    pub fn in_process(script: Script) -> Self {
        let mut director = Self::default();
        director.schedule.start_exploring(script);
        director
    }

    /// Acts on a rest, and gives the tickets to wake. `None` means that there was nothing to do.
    pub fn on_idle(&mut self) -> Option<Vec<Ticket>> {
        (self.take_turn(None) == Turn::Acted).then(|| self.take_woken())
    }

    pub fn is_single_threaded(&self) -> bool {
        !self.is_concurrent
    }

    /// The order that ran, if it passed, left nobody waiting and followed its script.
    pub fn clean_record(&mut self) -> Option<Played> {
        let is_clean = self.failure.is_none() && self.waiters.is_empty() && !self.is_concurrent;
        let played = self.schedule.player.as_mut()?.record();
        (is_clean && played.diverged.is_none()).then_some(played)
    }
}
