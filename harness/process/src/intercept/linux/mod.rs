//! The tracer: a thread of the director's process that traces one tree.
//!
//! A seccomp filter stops a call, and [`entry`] takes it past its points. [`exit`] handles its end.
//! [`gate`] makes data late, and [`signals`] keeps the program from noticing any of it.
//! [`clock`] gives the tree virtual time.

mod buffers;
mod check;
mod clock;
mod commands;
mod decode;
mod ended;
mod entry;
mod epoll;
mod exit;
mod files;
mod filter;
mod gate;
mod history;
mod lifecycle;
mod names;
mod probe;
mod rest;
mod seed;
mod sets;
mod signals;
mod state;
mod thread;

use std::collections::BTreeMap;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::{fmt, panic};

pub use check::check;

use super::{Action, CallId, Config, Event, History, SystemPoint};
use crate::backoff::Backoff;
use crate::procfs;
use crate::sys::{self, Sleeper, Tracee};
use filter::Stops;
use history::Recorder;
use state::{Command, State};

/// The director's handle to a tree's tracer. Its descriptor is readable while there are events.
#[derive(Clone)]
pub struct Tracer(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    readable: PipeReader,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Tracer {
    /// What has happened since the last call. It does not wait.
    ///
    /// An arrival that is not resumed before the next call, or the next look, counts as held. Until
    /// then its caller is only stopped. After that, a `@read` or `@wait` hides its descriptor.
    ///
    /// It fails if a process could not be controlled. That process has been killed.
    pub fn events(&self) -> io::Result<Vec<Event>> {
        let mut state = self.state();
        if let Some(failure) = &state.failure {
            return Err(io::Error::other(failure.clone()));
        }
        state.hold_undecided();
        let events = state.take_events();
        let has_gate =
            |id: &CallId| (state.arrivals.get(id)).is_some_and(|arrival| arrival.gate.is_some());
        let arrived = events.iter().filter_map(|event| match event {
            Event::Arrived(call) => Some(call.id),
            Event::Gone(_) => None,
        });
        state.undecided = arrived.filter(has_gate).collect();
        Ok(events)
    }

    /// Reports arrivals at this point, from every call that any thread starts after this returns.
    pub fn want(&self, point: SystemPoint) {
        let mut state = self.state();
        let stops = Stops::for_point(&point);
        if !state.config.points.contains(&point) {
            state.config.points.push(point);
        }
        self.stop_for(stops, state);
    }

    /// Starts the history again, and records every operation until it is taken.
    pub fn restart_history(&self) {
        let mut state = self.state();
        state.config.records_all = true;
        state.recorder.iter_mut().for_each(Recorder::restart);
        let stops = Stops::at_start(&state.config);
        self.stop_for(stops, state);
    }

    /// How many actors have had each name so far.
    pub fn actor_counts(&self) -> BTreeMap<String, u64> {
        self.state().names.counts.clone()
    }

    fn stop_for(&self, stops: Stops, mut state: MutexGuard<'_, State>) {
        if state.stops.has(stops) {
            return;
        }
        state.stops = state.stops.and(stops);
        state.send(Command::Upgrade);
        drop(state);
        // A thread that sleeps in the kernel cannot leave it without stopping.
        let runs = |thread: &thread::Thread| {
            let status = || procfs::status(thread.pid, thread.tid());
            thread.is_interrupted && status().is_some_and(|status| status.state == b'R')
        };
        let is_pending = |state: &State| {
            state.sleeper.is_some()
                && (!state.commands.is_empty() || state.threads.values().any(|thread| runs(thread)))
        };
        let mut backoff = Backoff::new();
        while is_pending(&self.state()) {
            backoff.pause();
        }
    }

    /// Lets a held call go on. It does nothing if the call is gone.
    pub fn resume(&self, id: CallId, action: Action) {
        let mut state = self.state();
        state.undecided.retain(|&undecided| undecided != id);
        state.send(Command::Resume(id, action));
    }

    /// Signals the process of a held call, which stays held.
    ///
    /// As with a signal from the tree, a fatal one ends it by the next look, and a handler waits
    /// for a thread that is not held.
    pub fn signal(&self, id: CallId, signal: i32) {
        let state = self.state();
        if let Some(arrival) = state.arrivals.get(&id).filter(|_| state.sleeper.is_some()) {
            Tracee(arrival.pid).signal_process(signal);
        }
    }

    /// No later call of this thread is an arrival.
    pub fn ignore_thread(&self, tid: u32) {
        self.state().ignored_threads.insert(tid);
    }

    /// Sentences for the report, on what behaves differently under interception.
    pub fn notes(&self) -> Vec<String> {
        self.state().notes.clone()
    }

    /// The points that calls were stopped at, wanted or not, in order of first arrival and with their
    /// counts. It leaves out fixtures, and keeps the first 10,000. See [`Config::records_all`].
    pub fn seen(&self) -> Vec<(String, u64)> {
        let mut seen = Vec::from_iter(self.state().seen.clone());
        seen.sort_by_key(|&(_, (position, _))| position);
        seen.into_iter()
            .map(|(point, (_, count))| (point, count))
            .collect()
    }

    /// Ends the history, and gives it. See [`Config::keeps_history`].
    pub fn take_history(&self) -> History {
        let mut state = self.state();
        state.config.records_all = false;
        let history = state.recorder.as_mut().map(Recorder::take);
        History {
            has_denied_data: !state.denied.is_empty(),
            ..history.unwrap_or_default()
        }
    }

    /// The filter that the root installs once it is traced.
    pub(crate) fn first_filter(config: &Config) -> io::Result<Vec<[u8; 8]>> {
        Ok(Stops::at_start(config).program())
    }

    /// Traces a root that waits for it, and has not run its program yet.
    pub(crate) fn attach(config: &Config, root: u32) -> io::Result<Self> {
        let (state, readable) = State::new(config.clone())?;
        let (state, thread) = (Mutex::new(state), Mutex::new(None));
        let tracer = Self(Arc::new(Shared {
            state,
            readable,
            thread,
        }));
        let (sender, started) = mpsc::sync_channel(1);
        let own = tracer.clone();
        let thread = std::thread::Builder::new()
            .name("misfire-tracer".into())
            .spawn(move || {
                // Signals for this process are for its other threads.
                sys::block_all_signals();
                let sleeper = own.seize(root);
                let _ = sender.send(sleeper.as_ref().map(drop).map_err(String::clone));
                if let Ok(sleeper) = sleeper {
                    let result = panic::catch_unwind(|| own.trace(sleeper.tracee));
                    let mut state = own.state();
                    state.sleeper = None;
                    if !matches!(result, Ok(true)) {
                        state.fail_with("the tracer stopped, so its processes were killed".into());
                    }
                }
            })?;
        *tracer
            .0
            .thread
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(thread);
        let started = started.recv().map_err(io::Error::other)?;
        started.map_err(|why| io::Error::new(io::ErrorKind::Unsupported, why))?;
        Ok(tracer)
    }

    fn seize(&self, root: u32) -> Result<Sleeper, String> {
        let sleeper = check::traced_sleeper()?;
        Tracee(root).seize().map_err(check::why_forbidden)?;
        let mut state = self.state();
        state.add_root(root);
        state.sleeper = Some(sleeper.tracee);
        Ok(sleeper)
    }

    /// Handles stops and commands, and returns whether it was told to quit.
    fn trace(&self, sleeper: Tracee) -> bool {
        let mut changes = Vec::new();
        // A change is collected only under the lock, so a look finds it either handled or waiting.
        while sys::wait_for_change().is_ok() {
            let mut state = self.state();
            // All of them first: a parent that runs on must find that its ended child can be reaped.
            changes.extend(std::iter::from_fn(sys::collect_change));
            changes.sort_by_key(|&(_, status)| libc::WIFSTOPPED(status));
            let (ends, stops) =
                changes.split_at(changes.partition_point(|&(_, status)| !libc::WIFSTOPPED(status)));
            let has_ended = |tid| ends.iter().any(|&(ended, _)| ended == tid);
            state.has_unhandled_stops = changes.len() > 1;
            for &(tid, status) in ends
                .iter()
                .chain(stops.iter().filter(|&&(tid, _)| !has_ended(tid)))
            {
                match tid == sleeper.0 {
                    true if sleeper.resume(false, 0).is_err() => return false,
                    true => {}
                    false => state.on_change(tid, status),
                }
            }
            changes.clear();
            state.has_unhandled_stops = true;
            for command in std::mem::take(&mut state.commands) {
                state.on_command(command);
            }
            state.has_unhandled_stops = false;
            if state.sleeper.is_none() {
                return true;
            }
            state.skip_again();
        }
        false
    }

    /// The tree is about to be killed. A warden inside it must be able to clean up.
    pub(crate) fn stop_reporting(&self) {
        self.state().config.points.clear();
    }

    /// Ends the tracer's thread, which kills whatever it still traces. It fails like [`events`](Self::events).
    pub(crate) fn quit(&self) -> io::Result<()> {
        self.state().send(Command::Quit);
        let thread = self
            .0
            .thread
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let _ = thread.map(JoinHandle::join);
        (self.state().failure.clone()).map_or(Ok(()), |failure| Err(io::Error::other(failure)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsFd for Tracer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.readable.as_fd()
    }
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer").finish_non_exhaustive()
    }
}
