//! Ends a `wait idle` whose rest will never come.
//!
//! A driver that polls in a tight loop is wasteful, but it does wait for its child, and must not be
//! blamed for a flush that the stage held up. Its CPU time decides, which load cannot stretch.

use std::time::{Duration, Instant};

use misfire_process::{Backend, Tree};

use super::sys;
use crate::director::{Director, Wish};
use crate::schedule::Ticket;

/// The CPU time after which a driver is taken to spin.
const SPINNING: Duration = Duration::from_millis(100);
/// How often that is read. Where rest cannot be seen, it is the whole wait.
const INTERVAL: Duration = Duration::from_millis(30);

#[derive(Default)]
pub(super) struct Patience(Option<Wait>);

struct Wait {
    ticket: Ticket,
    last_look: Instant,
    cpu_at_first_look: Option<Duration>,
}

impl Patience {
    pub fn check(&mut self, director: &Director, tree: &Tree) {
        let waiting = director.with(|state| {
            let mut waiters = state.waiters.iter();
            waiters.find_map(|(ticket, waiter)| (waiter.wish == Wish::Idle).then_some(*ticket))
        });
        let Some(wait) = self.0.as_mut().filter(|wait| Some(wait.ticket) == waiting) else {
            self.0 = waiting.map(|ticket| Wait {
                ticket,
                last_look: Instant::now(),
                cpu_at_first_look: None,
            });
            return;
        };
        if wait.last_look.elapsed() < INTERVAL {
            return;
        }
        wait.last_look = Instant::now();
        if Backend::current().require_rest().is_ok() {
            let cpu = sys::cpu_time_of(tree);
            if cpu < *wait.cpu_at_first_look.get_or_insert(cpu) + SPINNING {
                return;
            }
        }
        director.announce(|state| state.answer(wait.ticket));
    }
}
