//! All that the director knows, and how callers change it.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_process::link::Reply;

use super::clock::Clock;
use super::ends::Unended;
use super::gate::Gate;
use super::log::{Log, is_meant};
use super::unread::Unread;
use crate::failure::Failure;
use crate::schedule::{HeldBy, HoldId, Parked, Schedule, Ticket};
use crate::timeline::word;

/// Who waits.
#[derive(Clone)]
pub(crate) enum Caller {
    Here(Arc<Gate>),
    Elsewhere {
        link: Arc<UnixStream>,
        actor: String,
        pid: u32,
    },
}

/// What for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wish {
    /// To pass a point. The schedule knows which.
    Point,
    PushBack,
    Idle,
    Released,
    /// Until this time on the virtual clock.
    Sleep(Duration),
    Settle,
    Arrival(HoldId),
    Event {
        actor: String,
        words: String,
    },
}

pub(crate) struct Waiter {
    pub caller: Caller,
    pub wish: Wish,
}

pub(crate) struct Installed {
    pub name: String,
    pub has_rules: bool,
}

pub(crate) struct State {
    pub schedule: Schedule,
    pub log: Log,
    pub clock: Option<Clock>,
    pub unread: Unread,
    pub unended: Unended,
    pub fixtures: Vec<Installed>,
    pub expected_leaks: Vec<String>,
    /// Threads that belong to the harness, which reports leave out.
    pub own_threads: Vec<u32>,
    /// The thread that runs the body, which reports call just `spec`.
    pub body_thread: u32,
    /// What the spec is in the middle of, for a failure to name.
    pub during: Option<String>,
    pub waiters: BTreeMap<Ticket, Waiter>,
    /// Actors that were released before they came to wait, once for each release.
    pub released: Vec<String>,
    /// The first failure. It is taken before teardown, which can fail in its own ways.
    pub failure: Option<Failure>,
    /// The body is over, and its runtime dropped.
    pub is_over: bool,
    /// Nothing more can be learnt, so the director stops at once.
    pub is_abandoned: bool,
    /// Someone outside ends each `wait idle` for which rest cannot be seen.
    pub is_minded: bool,
    /// The generation at which a timer was chosen to fire, until the clock has reached it.
    pub firing_since: Option<u64>,
    /// Something other than the tasks of one thread took part.
    pub is_impure: bool,
    /// Goes up whenever a waiter comes or goes, which outdates a look at the tree.
    pub generation: u64,
    /// Given once the lock is released: waking a task can drop it, which takes the lock.
    pub answers: Vec<(Caller, Reply)>,
}

impl Caller {
    pub fn answer(&self, reply: &Reply) {
        match self {
            Self::Here(gate) => gate.open(),
            // A caller that is gone needs no answer.
            Self::Elsewhere { link, .. } => drop((&**link).write_all(reply.encode().as_bytes())),
        }
    }

    pub fn actor(&self) -> &str {
        match self {
            Self::Here(_) => word::SPEC,
            Self::Elsewhere { actor, .. } => actor,
        }
    }

    pub fn entry(&self, event: &str, detail: &str) -> Entry {
        let mut entry = Entry::new(self.actor(), event, detail);
        if let Self::Elsewhere { pid, .. } = self {
            entry.pid = *pid;
        }
        entry
    }
}

impl State {
    pub fn new(log: Log) -> Self {
        Self {
            schedule: Schedule::default(),
            log,
            clock: None,
            unread: Unread::default(),
            unended: Unended::default(),
            fixtures: Vec::new(),
            expected_leaks: Vec::new(),
            own_threads: Vec::new(),
            body_thread: 0,
            during: None,
            waiters: BTreeMap::new(),
            released: Vec::new(),
            failure: None,
            is_over: false,
            is_abandoned: false,
            is_minded: false,
            firing_since: None,
            is_impure: false,
            generation: 0,
            answers: Vec::new(),
        }
    }

    fn next_ticket(&mut self) -> Ticket {
        self.generation += 1;
        Ticket(self.generation)
    }

    /// Makes the caller wait, and answers at once if its wish is already true.
    pub fn enlist(&mut self, caller: Caller, wish: Wish) -> Ticket {
        let ticket = self.next_ticket();
        self.waiters.insert(ticket, Waiter { caller, wish });
        self.grant_wishes();
        ticket
    }

    pub fn answer(&mut self, ticket: Ticket) {
        if let Some(waiter) = self.waiters.remove(&ticket) {
            self.generation += 1;
            self.answers.push((waiter.caller, Reply::Go));
        }
    }

    /// Answers those whose wish needs no rest, and has come true.
    pub fn grant_wishes(&mut self) {
        let Self {
            waiters,
            schedule,
            log,
            released,
            ..
        } = self;
        let is_granted = |(_, waiter): &(&Ticket, &Waiter)| match &waiter.wish {
            Wish::Arrival(hold) => schedule.has_arrived(*hold),
            Wish::Event { actor, words } => log
                .read()
                .iter()
                .any(|entry| entry.actor == *actor && is_meant(entry, words)),
            Wish::Released => {
                let release = released
                    .iter()
                    .position(|actor| actor == waiter.caller.actor());
                release.map(|at| released.remove(at)).is_some()
            }
            _ => false,
        };
        let granted: Vec<Ticket> = waiters
            .iter()
            .filter(is_granted)
            .map(|(ticket, _)| *ticket)
            .collect();
        granted.into_iter().for_each(|ticket| self.answer(ticket));
    }

    /// Takes an arrival at a point, and gives its ticket if it must wait.
    pub fn arrive(&mut self, caller: Caller, name: &str, key: Option<&str>) -> Option<Ticket> {
        let ticket = self.next_ticket();
        let held = self
            .schedule
            .arrive(ticket, name, key)
            .map(|Parked { arrival, by, .. }| {
                self.log
                    .write(|| caller.entry(word::HELD, &format!("at {arrival} ({})", by.word())));
                // Under the lock, so that no release can overtake it.
                if matches!(caller, Caller::Elsewhere { .. }) {
                    caller.answer(&Reply::Held);
                }
                self.waiters.insert(
                    ticket,
                    Waiter {
                        caller,
                        wish: Wish::Point,
                    },
                );
                ticket
            });
        self.grant_wishes();
        held
    }

    /// Takes an arrival at a `fault!`, and says whether it is on.
    pub fn fault(
        &mut self,
        entry: impl FnOnce(&str, &str) -> Entry,
        name: &str,
        key: Option<&str>,
    ) -> bool {
        let failing = self.schedule.fault(name, key);
        failing
            .map(|arrival| self.log.write(|| entry("fault", &arrival.to_string())))
            .is_some()
    }

    /// Forgets a caller that no longer waits.
    pub fn withdraw(&mut self, ticket: Ticket) {
        let Some(Waiter { caller, .. }) = self.waiters.remove(&ticket) else {
            return;
        };
        self.generation += 1;
        if let Some(Parked { arrival, .. }) = self.schedule.withdraw(ticket) {
            self.log
                .write(|| caller.entry(word::DROPPED, &format!("while held at {arrival}")));
        }
        // The gate may own the last waker of a task, which must not be dropped under the lock.
        self.answers.push((caller, Reply::Go));
    }

    pub fn release(&mut self, hold: HoldId) {
        for Parked {
            ticket, arrival, ..
        } in self.schedule.release(hold)
        {
            if let Some(Waiter { caller, .. }) = self.waiters.get(&ticket) {
                self.log
                    .write(|| caller.entry("released", &format!("from {arrival}")));
            }
            self.answer(ticket);
        }
    }

    /// The other processes that this hold has stopped.
    pub fn processes_held(&self, hold: HoldId) -> impl Iterator<Item = &Caller> {
        let held = self
            .schedule
            .parked()
            .iter()
            .filter(move |parked| parked.by == HeldBy::Hold(hold));
        held.filter_map(|parked| Some(&self.waiters.get(&parked.ticket)?.caller))
            .filter(|caller| matches!(caller, Caller::Elsewhere { .. }))
    }

    /// Records a failure, unless there is one already.
    pub fn fail(&mut self, mut failure: Failure) {
        failure
            .message
            .extend(self.during.iter().map(|during| format!(" ({during})")));
        self.schedule.freeze_record();
        self.failure.get_or_insert(failure);
    }

    pub fn abandon(&mut self, failure: Failure) {
        self.fail(failure);
        self.is_abandoned = true;
    }

    /// Whether anyone is waiting for the director to see rest, or a new entry.
    pub fn is_awaited(&self) -> bool {
        let is_for_director = |waiter: &Waiter| {
            !matches!(waiter.wish, Wish::Point | Wish::Arrival(_) | Wish::Released)
        };
        self.is_over
            || self.clock.is_some()
            || self.schedule.awaits_rest()
            || self.waiters.values().any(is_for_director)
    }
}
