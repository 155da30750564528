//! All that the tracer knows. Its thread holds the lock while it handles stops.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;

use nix::errno::Errno;

use super::clock::{Clock, ProcessClock};
use super::epoll::Edit;
use super::files::End;
use super::filter::Stops;
use super::gate::{Gate, GateKey};
use super::history::Recorder;
use super::names::Names;
use super::thread::{Phase, Result, Thread};
use crate::intercept::{Action, Actor, Call, CallId, Config, Event, Key, Operation};
use crate::sys::{self, Tracee};

/// The most distinct points that [`State::seen`] keeps.
const MAX_SEEN: usize = 10_000;

/// What the director asks of the tracer's thread.
pub(super) enum Command {
    Resume(CallId, Action),
    /// The director has seen this arrival, and has not resumed it.
    Hold(CallId),
    /// Lets a held thread go, so that it dies of a pending signal.
    Abandon(u32),
    /// Interrupts the threads whose filters stop for too little.
    Upgrade,
    /// Ends the waits, and fires the timers, whose time has come.
    Expire,
    Quit,
}

#[derive(Clone)]
pub(super) struct Identity {
    pub actor: Actor,
    pub is_fixture: bool,
}

pub(super) struct Process {
    pub identity: Identity,
    /// What it will be once its exec has succeeded.
    pub next_identity: Option<Identity>,
    /// What it stops for besides the whole tree's stops.
    pub stops: Stops,
    /// The thread that sleeps in `vfork` until this process execs or ends.
    pub vfork_parent: Option<u32>,
    pub gates: BTreeMap<GateKey, Gate>,
    /// The streams whose hang-up it has been told of. A read of one can never give EAGAIN.
    pub hung_up: BTreeSet<GateKey>,
    /// For each stream with a writer that has ended, the threads that were told of that end.
    pub ended_streams: BTreeMap<End, BTreeSet<u32>>,
    pub epoll_edits: VecDeque<Edit>,
    /// The thread that is making one of those edits. They must not overtake each other.
    pub epoll_editor: Option<u32>,
    pub clock: ProcessClock,
}

impl Process {
    pub fn new(identity: Identity, stops: Stops) -> Self {
        Self {
            identity,
            next_identity: None,
            stops,
            vfork_parent: None,
            gates: BTreeMap::new(),
            hung_up: BTreeSet::new(),
            ended_streams: BTreeMap::new(),
            epoll_edits: VecDeque::new(),
            epoll_editor: None,
            clock: ProcessClock::default(),
        }
    }
}

/// An arrival that has not been resumed.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub pid: u32,
    pub tid: u32,
    /// If it has one, it holds the data rather than the thread.
    pub gate: Option<GateKey>,
}

pub(super) struct State {
    pub config: Config,
    /// What every thread must stop for.
    pub stops: Stops,
    /// A thread is taken out while one of its stops is handled.
    pub threads: BTreeMap<u32, Box<Thread>>,
    pub processes: BTreeMap<u32, Process>,
    /// New threads that stopped before their parents reported them.
    pub unclaimed: BTreeMap<u32, i32>,
    pub ignored_threads: BTreeSet<u32>,
    /// False until the root has run its program. Its calls before that are misfire's own.
    pub has_started: bool,
    pub names: Names,
    /// `None` unless time is virtual.
    pub clock: Option<Clock>,
    /// How many threads and programs have started or ended.
    pub starts_and_ends: u64,
    pub arrivals: BTreeMap<CallId, Arrival>,
    /// Arrivals at gates that the director has been given, and has not yet resumed or held.
    pub undecided: Vec<CallId>,
    pub commands: Vec<Command>,
    /// Whether other stops or commands were collected with the one that is being handled.
    pub has_unhandled_stops: bool,
    /// Signalling it wakes the tracer's thread. `None` once that has ended.
    pub sleeper: Option<Tracee>,
    pub events: Vec<Event>,
    pub failure: Option<String>,
    pub notes: Vec<String>,
    /// Each point that was passed, with its position and its count.
    pub seen: BTreeMap<String, (usize, u64)>,
    pub recorder: Option<Recorder>,
    /// See [`History::has_denied_data`](crate::intercept::History::has_denied_data).
    pub denied: BTreeSet<u32>,
    last_id: u64,
    /// It holds a byte while there is something for the director.
    wake: (PipeReader, PipeWriter),
    is_awake: bool,
}

impl State {
    /// Also returns the descriptor that is readable while there are events.
    pub fn new(mut config: Config) -> io::Result<(Self, PipeReader)> {
        // A descriptor's link has no symbolic links in it, but a call's argument may.
        let real = config
            .own_paths
            .iter()
            .filter_map(|path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)));
        config.own_paths.extend(Vec::from_iter(real));
        let wake = io::pipe()?;
        sys::set_nonblocking(wake.0.as_raw_fd())?;
        let readable = wake.0.try_clone()?;
        let state = Self {
            stops: Stops::at_start(&config),
            recorder: config.keeps_history.then(Recorder::default),
            clock: config.has_virtual_clock.then(Clock::new).transpose()?,
            starts_and_ends: 0,
            config,
            threads: BTreeMap::new(),
            processes: BTreeMap::new(),
            unclaimed: BTreeMap::new(),
            ignored_threads: BTreeSet::new(),
            has_started: false,
            names: Names::default(),
            arrivals: BTreeMap::new(),
            undecided: Vec::new(),
            commands: Vec::new(),
            has_unhandled_stops: false,
            sleeper: None,
            events: Vec::new(),
            failure: None,
            notes: Vec::new(),
            seen: BTreeMap::new(),
            denied: BTreeSet::new(),
            last_id: 0,
            wake,
            is_awake: false,
        };
        Ok((state, readable))
    }

    pub fn process(&mut self, pid: u32) -> Result<&mut Process> {
        self.processes.get_mut(&pid).ok_or(Errno::ESRCH)
    }

    /// What a thread must stop for, and its filters do not.
    pub fn missing_stops(&self, thread: &Thread) -> Option<Stops> {
        let own = self.processes.get(&thread.pid).map(|process| process.stops);
        let needed = self.stops.and(own.unwrap_or_default());
        (!thread.stops.has(needed)).then(|| needed.without(thread.stops))
    }

    /// Handles a stopped thread, and lets it run on unless it is then held.
    pub fn with_thread(
        &mut self,
        tid: u32,
        signal: i32,
        handle: impl FnOnce(&mut Self, &mut Thread) -> Result,
    ) {
        let Some(mut thread) = self.threads.remove(&tid) else {
            return;
        };
        match handle(self, &mut thread).and_then(|()| self.run(&thread, signal)) {
            Ok(()) => {}
            Err(Errno::ESRCH) => thread.phase = Phase::Free,
            Err(errno) => {
                let cause = match errno {
                    Errno::EPERM | Errno::EACCES => {
                        "its program must be readable, and it may not forbid seccomp or ptrace"
                    }
                    _ => "run it without interception",
                };
                self.fail(&thread, &format!("{}; {cause}", io::Error::from(errno)));
            }
        }
        self.threads.insert(tid, thread);
    }

    fn run(&self, thread: &Thread, signal: i32) -> Result {
        let to_call = match thread.phase {
            Phase::Held(_) => return Ok(()),
            Phase::Listening => return thread.tracee.listen(),
            Phase::InCall | Phase::Injected(..) | Phase::Finishing { .. } => true,
            Phase::New | Phase::Free => {
                (thread.saved_mask.is_some() && !thread.is_filtered)
                    || thread.crash.is_some()
                    || thread.upgrade.is_some()
                    || self.missing_stops(thread).is_some()
                    || self.must_fire_timerfd(thread.pid)
                    || self.runs_alone(thread)
            }
        };
        // The signal that cut the write short is an ignored one. Being blocked, it would be queued again.
        let is_dropped = matches!(thread.phase, Phase::Finishing { .. }) && signal != libc::SIGSTOP;
        thread
            .tracee
            .resume(to_call, if is_dropped { 0 } else { signal })
    }

    /// Kills a process that cannot be controlled, and tells the director.
    pub fn fail(&mut self, thread: &Thread, why: &str) {
        let process = self.processes.get(&thread.pid);
        let actor = process.map(|process| process.identity.actor.to_string());
        self.fail_with(format!(
            "cannot intercept `{}`: {why}",
            actor.unwrap_or_default()
        ));
        thread.tracee.signal_process(libc::SIGKILL);
    }

    pub fn fail_with(&mut self, message: String) {
        self.wake_director();
        self.failure.get_or_insert(message);
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Whether a wanted point has this operation, and could match this thread.
    pub fn may_want(&self, thread: &Thread, operation: Operation, is_after: bool) -> bool {
        self.identity(thread)
            .is_some_and(|Identity { actor, is_fixture }| {
                self.config.points.iter().any(|point| {
                    (point.operation(), point.is_after()) == (operation, is_after)
                        && point.covers(actor, *is_fixture)
                })
            })
    }

    /// `None` for misfire's own threads.
    pub fn identity(&self, thread: &Thread) -> Option<&Identity> {
        let is_own = !self.has_started || self.ignored_threads.contains(&thread.tid());
        Some(
            &self
                .processes
                .get(&thread.pid)
                .filter(|_| !is_own)?
                .identity,
        )
    }

    /// The call that would be the next arrival.
    pub fn describe(
        &self,
        thread: &Thread,
        operation: Operation,
        is_after: bool,
        keys: Vec<Key>,
    ) -> Option<Call> {
        let Identity { actor, is_fixture } = self.identity(thread)?.clone();
        Some(Call {
            id: CallId(self.last_id + 1),
            pid: thread.pid,
            tid: thread.tid(),
            actor,
            is_fixture,
            operation,
            is_after,
            keys,
        })
    }

    pub fn is_wanted(&self, call: &Call) -> bool {
        self.config.points.iter().any(|point| point.matches(call))
    }

    /// Records the call. If it is wanted, tells the director and returns true.
    pub fn arrive(&mut self, thread: &Thread, call: Call, gate: Option<GateKey>) -> bool {
        self.record(thread, &call, gate);
        if !call.is_fixture {
            let (point, position) = (call.point(), self.seen.len());
            if position < MAX_SEEN || self.seen.contains_key(&point) {
                self.seen.entry(point).or_insert((position, 0)).1 += 1;
            }
        }
        let is_wanted = self.is_wanted(&call);
        if is_wanted {
            let Call { id, pid, tid, .. } = call;
            self.last_id = id.0;
            self.arrivals.insert(id, Arrival { pid, tid, gate });
            self.report(Event::Arrived(call));
        }
        is_wanted
    }

    /// Tells the director that these arrivals need no answer.
    pub fn withdraw(&mut self, is_gone: impl Fn(&Arrival) -> bool) {
        let gone = self.arrivals.iter().filter(|(_, arrival)| is_gone(arrival));
        for id in Vec::from_iter(gone.map(|(&id, _)| id)) {
            self.arrivals.remove(&id);
            self.recorder.iter_mut().for_each(|it| it.on_release(id));
            self.report(Event::Gone(id));
        }
    }

    pub fn report(&mut self, event: Event) {
        self.wake_director();
        self.events.push(event);
    }

    pub fn wake_director(&mut self) {
        if !std::mem::replace(&mut self.is_awake, true) {
            // The pipe is empty, and we keep its other end open.
            let _ = self.wake.1.write(&[0]);
        }
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        if std::mem::take(&mut self.is_awake) {
            let _ = self.wake.0.read(&mut [0]);
        }
        std::mem::take(&mut self.events)
    }

    pub fn send(&mut self, command: Command) {
        if let Some(sleeper) = self.sleeper {
            if self.commands.is_empty() {
                sleeper.signal_process(sys::Sleeper::SIGNAL);
            }
            self.commands.push(command);
        }
    }

    /// From here on, what the director has been given and has not resumed counts as held.
    pub fn hold_undecided(&mut self) {
        for id in std::mem::take(&mut self.undecided) {
            self.send(Command::Hold(id));
        }
    }
}
