//! How this process's threads and tasks wait for the director.

use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker};

use misfire_engine::failure::Failure;
use misfire_engine::protocol::{Command, Request, Response, WaitCondition};
use misfire_engine::schedule::{Origin, Ticket};
use misfire_points::armed::{self, Held, Kind};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::coop;

use super::gate::Gate;
use super::{Client, lock};

/// Ready when the director wakes it. Dropping it stops the wait.
pub(crate) struct Waiting {
    client: &'static Client,
    ticket: Ticket,
    gate: Arc<Gate>,
}

impl Client {
    pub fn wait_for(&'static self, condition: WaitCondition) -> Waiting {
        let waiting = self.waiting(Command::Wait(condition));
        waiting.expect("the director gives a ticket for every wait")
    }

    pub fn settle_before_idle(&'static self) -> Waiting {
        let waiting = self.waiting(Command::SettleBeforeIdle);
        waiting.expect("the director gives a ticket for every wait")
    }

    fn note_point(&self, name: &str) {
        if self.notes_last_points.load(Ordering::Relaxed)
            && let Some(task) = tokio::task::try_id()
        {
            name.clone_into(lock(&self.last_points).entry(task).or_default());
        }
    }

    fn arrive(
        &'static self,
        name: &str,
        key: Option<&str>,
        blocks_all_tasks: bool,
    ) -> Option<Waiting> {
        let rank = self.rank();
        self.note_point(name);
        self.waiting(Command::Arrive {
            name: name.to_owned(),
            key: key.map(str::to_owned),
            on_body_thread: rank == 0,
            origin: Origin {
                rank,
                blocks_all_tasks,
            },
        })
    }

    /// 0 for the body's thread, then other threads, then the tasks on them, each in spawn order.
    fn rank(&self) -> u64 {
        if self.is_body_thread() {
            return 0;
        }
        tokio::task::try_id().map_or_else(thread_number, |task| number_in(task) | 1 << 63)
    }

    fn waiting(&'static self, command: Command) -> Option<Waiting> {
        let Ok(Response::Ticket(Some(ticket))) = self.apply(command) else {
            return None;
        };
        let (client, gate) = (self, self.gate(ticket));
        Some(Waiting {
            client,
            ticket,
            gate,
        })
    }

    fn is_body_thread(&self) -> bool {
        self.body_thread == std::thread::current().id()
    }

    /// Whether blocking here would stop every task of a current-thread runtime.
    pub fn would_block_all_tasks(&self) -> bool {
        (self.is_body_thread() && self.runs_all_tasks)
            || (runtime_is(RuntimeFlavor::CurrentThread) && is_async_code())
    }
}

/// Goes up by one for each thread that is spawned.
pub(crate) fn thread_number() -> u64 {
    number_in(std::thread::current().id())
}

/// The id of a thread or a task shows its number only to a hasher.
fn number_in(id: impl Hash) -> u64 {
    struct Number(u64);
    impl Hasher for Number {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = bytes.try_into().map_or(self.0, u64::from_ne_bytes);
        }

        fn finish(&self) -> u64 {
            self.0
        }
    }
    let mut number = Number(0);
    id.hash(&mut number);
    number.finish()
}

fn runtime_is(flavor: RuntimeFlavor) -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == flavor)
}

/// tokio gives async code a cooperative budget, and blocking tasks none.
fn is_async_code() -> bool {
    let mut context = Context::from_waker(Waker::noop());
    let mut units = Vec::new();
    let runs_out = (0..=u8::MAX).any(|_| {
        coop::poll_proceed(&mut context)
            .map(|unit| units.push(unit))
            .is_pending()
    });
    // Dropping a unit restores the budget from before it, so the first must be dropped last.
    units.into_iter().rev().for_each(drop);
    runs_out
}

impl Waiting {
    pub fn block(self) {
        let is_on_a_worker = !self.client.is_body_thread()
            && tokio::task::try_id().is_some()
            && runtime_is(RuntimeFlavor::MultiThread);
        if is_on_a_worker {
            // Otherwise a task that this one has just spawned would starve in the worker's slot.
            tokio::task::block_in_place(|| self.gate.block());
        } else {
            self.gate.block();
        }
    }
}

impl Future for Waiting {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.gate.poll(context.waker())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if self.client.is_in_fork() {
            return;
        }
        if !self.gate.is_open() {
            self.client.send(Command::Withdraw(self.ticket));
        }
        // Bound first, so that a waker in the gate is not dropped under the lock.
        let gate = lock(&self.client.gates).remove(&self.ticket);
        drop(gate);
    }
}

impl armed::Director for &'static Client {
    fn wants(&self, name: &str) -> bool {
        !self.has_verdict.load(Ordering::SeqCst)
            && (self.wants_all_marks || lock(&self.connection).named.contains(name))
    }

    fn names(&self, name: &str) -> bool {
        !self.has_verdict.load(Ordering::SeqCst) && lock(&self.connection).named.contains(name)
    }

    fn rechecks_sites(&self) -> bool {
        true
    }

    fn count(&self, kind: Kind, name: &str) {
        if self.has_verdict.load(Ordering::SeqCst) {
            return;
        }
        if kind == Kind::Point {
            self.note_point(name);
        }
        let mut connection = lock(&self.connection);
        *connection
            .unnamed
            .entry((kind, name.to_owned()))
            .or_default() += 1;
    }

    fn point(&self, name: &str, key: Option<&str>) {
        let blocks_all_tasks = self.would_block_all_tasks();
        let Some(waiting) = self.arrive(name, key, blocks_all_tasks) else {
            return;
        };
        if blocks_all_tasks {
            let why = format!(
                "holding point!({name:?}) would block the only thread of the current-thread \
                 runtime: use point_async! there, or flavor = \"multi_thread\""
            );
            self.send(Command::Abandon(Failure::inconclusive(why)));
            std::panic::resume_unwind(Box::new(()));
        }
        waiting.block();
    }

    /// The host writes the trace, since this process may have no descriptors or no right to.
    fn reach_guard(&self, line: &str) -> bool {
        if self.has_verdict.load(Ordering::SeqCst) {
            return false;
        }
        let (unnamed, command) = (Vec::new(), Command::ReachGuard(line.to_owned()));
        let request = Request { unnamed, command };
        let reply = self.exchange(&mut lock(&self.connection).requests, request);
        reply.woken.into_iter().for_each(|ticket| self.wake(ticket));
        true
    }

    fn point_async(&self, name: &str, key: Option<&str>) -> Option<Held> {
        Some(Box::pin(self.arrive(name, key, false)?))
    }

    fn fault(&self, name: &str, key: Option<&str>) -> bool {
        let (name, key) = (name.to_owned(), key.map(str::to_owned));
        let rank = self.rank();
        let response = self.apply(Command::ArriveAtFault { name, key, rank });
        matches!(response, Ok(Response::Flag(true)))
    }
}
