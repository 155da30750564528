//! How this process's threads and tasks wait for the director.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use misfire_fixtures::journal::Entry;
use misfire_points::armed::{self, Held, Kind};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::coop;

use super::gate::Gate;
use super::{Caller, Director, Wish};
use crate::failure::Failure;
use crate::schedule::Ticket;
use crate::timeline::word;

/// Ready when the director answers. Dropping it withdraws the wish.
pub(crate) struct Waiting {
    director: &'static Director,
    ticket: Ticket,
    gate: Arc<Gate>,
}

impl Director {
    pub fn wait_for(&'static self, wish: Wish) -> Waiting {
        let gate = Arc::<Gate>::default();
        let ticket = self.announce(|state| state.enlist(Caller::Here(Arc::clone(&gate)), wish));
        Waiting {
            director: self,
            ticket,
            gate,
        }
    }

    fn arrive(&'static self, name: &str, key: Option<&str>) -> Option<Waiting> {
        let (gate, on_body_thread) = (Arc::<Gate>::default(), self.is_body_thread());
        let ticket = self.announce(|state| {
            state.is_impure |= !on_body_thread;
            state.arrive(Caller::Here(Arc::clone(&gate)), name, key)
        })?;
        Some(Waiting {
            director: self,
            ticket,
            gate,
        })
    }

    fn is_body_thread(&self) -> bool {
        self.body
            .get()
            .is_some_and(|(thread, _)| *thread == std::thread::current().id())
    }

    /// Whether blocking here would stop every task of a current-thread runtime.
    pub fn would_block_all_tasks(&self) -> bool {
        let is_in_own = self.is_body_thread()
            && self
                .body
                .get()
                .is_some_and(|(_, runs_all_tasks)| *runs_all_tasks);
        is_in_own || (runtime_is(RuntimeFlavor::CurrentThread) && is_async_code())
    }
}

fn runtime_is(flavor: RuntimeFlavor) -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == flavor)
}

/// tokio puts async code on a budget, and blocking tasks on none.
fn is_async_code() -> bool {
    let mut context = Context::from_waker(Waker::noop());
    let mut units = Vec::new();
    let runs_out = (0..=u8::MAX).any(|_| {
        coop::poll_proceed(&mut context)
            .map(|unit| units.push(unit))
            .is_pending()
    });
    // Each unit gives back the budget that it found, so the first must go last.
    units.into_iter().rev().for_each(drop);
    runs_out
}

impl Waiting {
    pub fn block(self) {
        let is_on_a_worker = !self.director.is_body_thread()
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
        self.director.with(|state| state.withdraw(self.ticket));
    }
}

impl armed::Director for &'static Director {
    fn wants(&self, name: &str) -> bool {
        self.with(|state| state.schedule.wants(name))
    }

    fn rouses_sites(&self) -> bool {
        true
    }

    fn count(&self, kind: Kind, name: &str) {
        self.with(|state| state.schedule.census.count(kind, name, None));
    }

    fn point(&self, name: &str, key: Option<&str>) {
        let Some(waiting) = self.arrive(name, key) else {
            return;
        };
        if self.would_block_all_tasks() {
            let why = format!(
                "holding point!({name:?}) would block the only thread of the current-thread \
                 runtime: use point_async! there, or flavor = \"multi_thread\""
            );
            self.announce(|state| state.abandon(Failure::inconclusive(why)));
            std::panic::resume_unwind(Box::new(()));
        }
        waiting.block();
    }

    fn point_async(&self, name: &str, key: Option<&str>) -> Option<Held> {
        Some(Box::pin(self.arrive(name, key)?))
    }

    fn fault(&self, name: &str, key: Option<&str>) -> bool {
        self.with(|state| {
            state.fault(
                |event, detail| Entry::new(word::SPEC, event, detail),
                name,
                key,
            )
        })
    }
}
