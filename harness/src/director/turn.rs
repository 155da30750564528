//! The one action that each rest brings.

use std::cell::LazyCell;
use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_process::Rest;

use super::clock::Outlook;
use super::state::{State, Wish};
use crate::explore::Player;
use crate::schedule::{HeldBy, Move, Parked, Ticket};
use crate::timeline::word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Acted,
    /// A virtual timer is pending, but real time must pass first.
    Following,
    NothingToDo,
}

impl State {
    /// Takes the first action that applies. Without `rest` there is no clock to skip.
    pub fn take_turn(&mut self, rest: Option<&Rest>) -> Turn {
        let outlook = match (&self.clock, rest) {
            (Some(clock), Some(rest)) if !self.is_over => {
                // Reading what each thread waits on is dear, and most turns do not need it.
                let may_need_it = self.firing_since.is_some() || self.schedule.may_fire_timers();
                may_need_it.then(|| clock.outlook(rest, self.next_sleep()))
            }
            _ => Some(Outlook::NoTimer),
        };
        // If anyone has come or gone since the last skip, that skip reached its timer after all.
        let fires = self.firing_since.take() == Some(self.generation)
            && matches!(outlook, Some(Outlook::Skip(_)));
        if !fires && self.wake_someone(matches!(outlook, Some(Outlook::Skip(_)))) {
            self.clock
                .iter_mut()
                .for_each(|clock| clock.stop_following());
            if self.firing_since.is_none() {
                return Turn::Acted;
            }
        }
        let next_sleep = self.next_sleep();
        let (Some(clock), Some(rest)) = (&mut self.clock, rest) else {
            return Turn::NothingToDo;
        };
        match outlook.unwrap_or_else(|| clock.outlook(rest, next_sleep)) {
            Outlook::NoTimer => {
                clock.stop_following();
                Turn::NothingToDo
            }
            Outlook::Follow(next) => {
                clock.follow(next);
                Turn::Following
            }
            Outlook::Skip(next) => {
                let ms = (!clock.has_followed_real_time).then_some(next.as_millis() as u64);
                self.log.write_skip(ms);
                clock.stop_following();
                clock.advance(next);
                let ended_a_sleep = next_sleep.is_some_and(|end| end <= clock.now());
                let is_short = clock.may_be_short_of_timer() && !ended_a_sleep;
                let was_chosen = fires || self.firing_since.is_some();
                self.firing_since = (was_chosen && is_short).then_some(self.generation);
                if !was_chosen && !is_short {
                    self.schedule
                        .player
                        .iter_mut()
                        .for_each(Player::note_idle_timer);
                }
                Turn::Acted
            }
        }
    }

    fn wake_someone(&mut self, timer_can_fire: bool) -> bool {
        // A fixture that only wants to know whether its stream is really full changes nothing.
        if let Some(ticket) = self.first(|wish| *wish == Wish::PushBack) {
            self.answer(ticket);
            return true;
        }
        let now = LazyCell::new(|| self.clock.as_ref().map(|clock| clock.now()));
        let sleeper = self.first(|wish| matches!(wish, Wish::Sleep(end) if Some(*end) <= *now));
        if let Some(ticket) = sleeper.or_else(|| self.first(|wish| *wish == Wish::Idle)) {
            self.log.mark_rest();
            self.answer(ticket);
        } else if let Some(next) = self.schedule.at_rest(timer_can_fire) {
            self.make(next);
        } else if let Some(ticket) = self.first(|wish| *wish == Wish::Settle) {
            self.log
                .write(|| Entry::new(word::SPEC, word::REST, word::SETTLED));
            self.answer(ticket);
        } else {
            return false;
        }
        true
    }

    fn make(&mut self, next: Move) {
        let (
            Parked {
                ticket,
                arrival,
                by,
            },
            wanted,
        ) = match next {
            Move::FireTimer => return self.firing_since = Some(self.generation),
            Move::Release(parked) => (parked, None),
            Move::Yield { parked, wanted } => (parked, Some(wanted)),
        };
        if let Some(waiter) = self.waiters.get(&ticket) {
            self.log.write_at_rest(|| {
                let why = match (wanted, by) {
                    (Some(wanted), _) => {
                        format!(": the order yields, since {wanted} cannot come first")
                    }
                    (None, HeldBy::Last(_)) => ": nothing else can run".to_owned(),
                    (None, _) => String::new(),
                };
                waiter
                    .caller
                    .entry("released", &format!("from {arrival}{why}"))
            });
        }
        self.answer(ticket);
    }

    /// The first waiter with such a wish: by name, since the order of calling is up to the kernel.
    fn first(&self, is_wanted: impl Fn(&Wish) -> bool) -> Option<Ticket> {
        let waiters = self
            .waiters
            .iter()
            .filter(|(_, waiter)| is_wanted(&waiter.wish));
        waiters
            .min_by_key(|(_, waiter)| waiter.caller.actor())
            .map(|(ticket, _)| *ticket)
    }

    fn next_sleep(&self) -> Option<Duration> {
        let ends = self
            .waiters
            .values()
            .filter_map(|waiter| match waiter.wish {
                Wish::Sleep(end) => Some(end),
                _ => None,
            });
        ends.min()
    }
}
