//! Who is waiting for the director, and for what.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use misfire_fixtures::journal::Entry;
use misfire_points::armed::Kind;
use misfire_process::intercept::CallId;
use misfire_process::link::Reply;

use super::Director;
use crate::protocol::{Notice, WaitCondition};
use crate::schedule::{Arrival, HoldId, Origin, Parked, Ticket};
use crate::timeline::{self, word};

#[derive(Clone)]
pub(super) enum Caller {
    /// A thread or a task of the spec's body.
    Body,
    /// A fixture or an armed program.
    Process {
        link: Arc<UnixStream>,
        actor: String,
        pid: u32,
    },
    /// A thread that the tracer holds at a system call.
    Call { id: CallId, actor: String, pid: u32 },
}

pub(super) struct Waiter {
    pub caller: Caller,
    pub condition: WaitCondition,
}

impl Caller {
    pub fn actor(&self) -> &str {
        match self {
            Self::Body => word::SPEC,
            Self::Process { actor, .. } | Self::Call { actor, .. } => actor,
        }
    }

    pub fn entry(&self, event: &str, detail: &str) -> Entry {
        let mut entry = Entry::new(self.actor(), event, detail);
        if let Self::Process { pid, .. } | Self::Call { pid, .. } = self {
            entry.pid = *pid;
        }
        match self {
            Self::Call { .. } => entry.with(word::TRACED, true),
            _ => entry,
        }
    }

    /// Replies to a process. The body gets its replies another way.
    pub fn reply(&self, reply: &Reply) {
        if let Self::Process { link, .. } = self {
            // A process that is gone needs no reply.
            let _ = (&**link).write_all(reply.encode().as_bytes());
        }
    }
}

impl Director {
    fn next_ticket(&mut self) -> Ticket {
        self.generation += 1;
        Ticket(self.generation)
    }

    /// Makes the caller wait, and wakes it at once if its condition is already true.
    pub(super) fn add_waiter(&mut self, caller: Caller, condition: WaitCondition) -> Ticket {
        let ticket = self.next_ticket();
        self.waiters.insert(ticket, Waiter { caller, condition });
        self.wake_ready();
        ticket
    }

    pub(crate) fn wake(&mut self, ticket: Ticket) {
        let Some(waiter) = self.waiters.remove(&ticket) else {
            return;
        };
        self.generation += 1;
        match waiter.caller {
            Caller::Body => self.notices.push(Notice::Wake(ticket)),
            Caller::Call { id, .. } => self.continue_call(id),
            process => process.reply(&Reply::Go),
        }
    }

    /// Wakes each waiter whose condition is true and does not depend on rest.
    pub(super) fn wake_ready(&mut self) {
        if self.all_wait_at_points() {
            return;
        }
        let is_ready = |(_, waiter): &(&Ticket, &Waiter)| match &waiter.condition {
            WaitCondition::Arrival(hold) => self.schedule.has_arrived(*hold),
            WaitCondition::Event { actor, words } => (self.log.read_actors(actor).iter())
                .any(|entry| entry.actor == *actor && timeline::matches(entry, words)),
            WaitCondition::Released => {
                let mut releases = self.early_releases.iter();
                let release = releases.position(|actor| actor == waiter.caller.actor());
                release.map(|at| self.early_releases.remove(at)).is_some()
            }
            _ => false,
        };
        let ready = self.waiters.iter().filter(is_ready);
        for ticket in Vec::from_iter(ready.map(|(ticket, _)| *ticket)) {
            self.wake(ticket);
        }
    }

    /// True at most steps of a search, which then need not look through the waiters.
    fn all_wait_at_points(&self) -> bool {
        self.waiters.len() == self.schedule.parked_count()
    }

    /// The first such waiter that is not at a point. It goes by name, since the kernel decides the order in which they call.
    pub(super) fn first_waiter(
        &self,
        is_wanted: impl Fn(&WaitCondition) -> bool,
    ) -> Option<Ticket> {
        if self.all_wait_at_points() {
            return None;
        }
        let waiters = self.waiters.iter();
        let wanted = waiters.filter(|(_, waiter)| is_wanted(&waiter.condition));
        let (ticket, _) = wanted.min_by_key(|(_, waiter)| waiter.caller.actor())?;
        Some(*ticket)
    }

    /// Handles an arrival at a point, and gives its ticket if it must wait.
    pub(super) fn arrive(
        &mut self,
        caller: Caller,
        name: &str,
        key: Option<&str>,
        origin: Origin,
    ) -> Option<Ticket> {
        let arrival = self.schedule.counts.count(Kind::Point, name, key);
        self.park(caller, arrival, origin)
    }

    /// Gives the ticket of an arrival that the schedule holds.
    pub(super) fn park(
        &mut self,
        caller: Caller,
        arrival: Arrival,
        origin: Origin,
    ) -> Option<Ticket> {
        let ticket = self.next_ticket();
        let parked = self.schedule.arrive(ticket, arrival, origin);
        let is_held = parked.is_some();
        if let Some(Parked { arrival, by, .. }) = parked {
            let entry = || caller.entry(word::HELD, &format!("at {arrival} ({})", by.name()));
            self.log.write(entry);
            caller.reply(&Reply::Held);
            self.sleeps.on_held_arrival();
            let condition = WaitCondition::Point;
            self.waiters.insert(ticket, Waiter { caller, condition });
        }
        self.wake_ready();
        is_held.then_some(ticket)
    }

    /// Handles an arrival at a `fault!`, and says whether it is on.
    pub(super) fn arrive_at_fault(
        &mut self,
        caller: &Caller,
        name: &str,
        key: Option<&str>,
        rank: u64,
    ) -> bool {
        let Some(arrival) = self.schedule.fault(name, key, rank) else {
            return false;
        };
        (self.log).write(|| caller.entry(word::FAULT, &arrival.to_string()));
        true
    }

    /// Forgets a caller that has stopped waiting.
    pub(super) fn withdraw(&mut self, ticket: Ticket) {
        let Some(Waiter { caller, .. }) = self.waiters.remove(&ticket) else {
            return;
        };
        self.generation += 1;
        if let Some(Parked { arrival, .. }) = self.schedule.withdraw(ticket) {
            self.sleeps.stop_waiting();
            (self.log).write(|| caller.entry(word::DROPPED, &format!("while held at {arrival}")));
        }
    }

    /// Forgets the waiters of a body whose process has ended.
    pub(super) fn forget_body(&mut self) {
        self.waiters.retain(|ticket, waiter| {
            let is_body = matches!(waiter.caller, Caller::Body);
            if is_body {
                self.schedule.withdraw(*ticket);
            }
            !is_body
        });
    }

    pub(super) fn release(&mut self, hold: HoldId) {
        for parked in self.schedule.release(hold) {
            if let Some(Waiter { caller, .. }) = self.waiters.get(&parked.ticket) {
                let entry = || caller.entry(word::RELEASED, &format!("from {}", parked.arrival));
                self.log.write(entry);
            }
            self.wake(parked.ticket);
        }
    }
}
