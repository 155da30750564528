//! The one action that the director takes at each rest.

use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_process::Rest;

use super::clock::NextTimer;
use super::pending::strict_order_failure;
use super::{Director, Phase};
use crate::protocol::{Notice, WaitCondition};
use crate::schedule::{HeldBy, Intent, Move};
use crate::timeline::word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Acted,
    /// Real time must pass: for a short sleep, or because the clock has to run at real speed.
    RealTime,
    NothingToDo,
}

impl Director {
    /// Takes the first action that applies. Without `rest`, the clock does not move.
    pub(super) fn take_turn(&mut self, rest: Option<&Rest>) -> Turn {
        let has_skipped = self.firing_since.is_some() || self.has_uncounted_skip;
        if has_skipped && !self.clock.iter().all(|clock| clock.was_short_of_timer()) {
            self.firing_since = None;
            self.count_skip();
        }
        self.has_uncounted_skip = false;
        // Reading what each thread waits on is slow, so it is put off unless a timer can be chosen.
        let may_choose_timer = self.firing_since.is_some() || self.schedule.may_fire_timers();
        let timer = may_choose_timer.then(|| self.next_timer(rest));
        let can_fire = match timer {
            Some(NextTimer::Skip(_)) => true,
            // Ahead of a held point, a timer is as early as the spec or the search wants it to be.
            Some(NextTimer::RealTime(_)) => self.schedule.holds_any(),
            _ => false,
        };
        // If a waiter came or went since the last skip, that skip reached its timer after all.
        let is_still_firing = self.firing_since.take() == Some(self.generation) && can_fire;
        if !is_still_firing && let Some(turn) = self.wake_someone(rest, can_fire) {
            (self.clock.iter_mut()).for_each(|clock| clock.leave_real_time());
            if self.firing_since.is_none() {
                return turn;
            }
        }
        let timer = timer.unwrap_or_else(|| self.next_timer(rest));
        if let (NextTimer::Skip(step), Some(rest)) = (timer, rest)
            && self.keep_skipping(rest, step)
        {
            return Turn::Acted;
        }
        let turn = match (timer, rest, &mut self.clock) {
            // A program may measure how long a peer takes.
            (NextTimer::None, Some(rest), Some(clock))
                if clock.covers_tree() && clock.needs_real_time(rest) =>
            {
                clock.follow_real_time(Duration::MAX);
                Turn::NothingToDo
            }
            _ => self.move_clock(timer, is_still_firing || self.firing_since.is_some()),
        };
        if let Some(rest) = rest.filter(|_| turn != Turn::Acted && self.clock.is_some()) {
            self.note_real_time(rest, timer);
        }
        turn
    }

    /// Counts the last skip as a timer that has fired, if it was not chosen and is not counted yet.
    pub(super) fn count_skip(&mut self) {
        if std::mem::take(&mut self.has_uncounted_skip) {
            self.schedule.note_idle_timer();
        }
    }

    pub(super) fn next_timer(&self, rest: Option<&Rest>) -> NextTimer {
        match (&self.clock, rest) {
            (Some(clock), Some(rest)) if self.phase == Phase::Running => {
                clock.next_timer(rest, self.next_sleep())
            }
            _ => NextTimer::None,
        }
    }

    /// `was_chosen` is whether an order or a search fired this timer ahead of a held point.
    fn move_clock(&mut self, timer: NextTimer, was_chosen: bool) -> Turn {
        let next_sleep = self.next_sleep();
        let Some((now, turn)) = self.step_clock(timer, was_chosen) else {
            return match timer {
                NextTimer::None => Turn::NothingToDo,
                _ => Turn::RealTime,
            };
        };
        let ended_a_sleep = next_sleep.is_some_and(|end| end <= now);
        let is_short =
            self.clock.iter().any(|clock| clock.may_be_short_of_timer()) && !ended_a_sleep;
        self.firing_since = (was_chosen && is_short).then_some(self.generation);
        self.has_uncounted_skip = !was_chosen && (!is_short || self.tree_clock().is_some());
        if !is_short {
            self.count_skip();
        }
        turn
    }

    /// Moves the clock towards the timer, and gives the new time if it got there.
    pub(super) fn step_clock(
        &mut self,
        timer: NextTimer,
        was_chosen: bool,
    ) -> Option<(Duration, Turn)> {
        let clock = self.clock.as_mut()?;
        let (now, turn) = match timer {
            NextTimer::None => {
                clock.leave_real_time();
                return None;
            }
            NextTimer::RealTime(most) if !was_chosen => {
                let end = clock.now().saturating_add(most);
                let now = clock.follow_real_time(most)?;
                (now, (now >= end).then_some(Turn::RealTime))
            }
            NextTimer::Skip(step) | NextTimer::RealTime(step) => {
                self.log.write_skip(clock, clock.now(), step);
                clock.leave_real_time();
                clock.skips += 1;
                (clock.advance(step), Some(Turn::Acted))
            }
        };
        self.notices
            .extend((!clock.covers_tree()).then_some(Notice::AdvanceTo(now)));
        Some((now, turn?))
    }

    /// `None` means that nobody can go on before the clock has moved.
    fn wake_someone(&mut self, rest: Option<&Rest>, timer_can_fire: bool) -> Option<Turn> {
        use WaitCondition::{Idle, PushBack, Settle, Sleep};
        // A fixture that only checks whether its stream is really full changes nothing.
        if let Some(ticket) = self.first_waiter(|condition| *condition == PushBack) {
            self.wake(ticket);
            return Some(Turn::Acted);
        }
        let now = self.clock.as_ref().map(|clock| clock.now());
        let defers_idle =
            (self.before_idle).is_some_and(|ticket| self.waiters.contains_key(&ticket));
        let fixture = self
            .first_waiter(|condition| matches!(condition, Sleep(end) if Some(*end) <= now))
            .or_else(|| self.first_waiter(|condition| *condition == Idle && !defers_idle));
        if let Some(ticket) = fixture {
            self.log.mark_rest();
            self.wake(ticket);
            return Some(Turn::Acted);
        }
        let intent = self.schedule.intent(timer_can_fire);
        if intent.iter().any(|intent| self.skips_before(intent)) {
            return None;
        }
        if intent.iter().any(|intent| self.is_put_off(intent, rest)) {
            return Some(Turn::RealTime);
        }
        if let Some(next) = self.schedule.at_rest(timer_can_fire) {
            self.sleeps
                .on_move(intent.is_some_and(|intent| intent != Intent::Explore));
            self.make_move(next);
        } else if let Some(ticket) = self.first_waiter(|condition| *condition == Settle) {
            (self.log).write(|| Entry::new(word::SPEC, word::REST, word::SETTLED));
            self.wake(ticket);
        } else {
            let intent = self.schedule.blocked_strict_order()?;
            if self.skips_before(&intent) {
                return None;
            }
            if self.is_put_off(&intent, rest) {
                return Some(Turn::RealTime);
            }
            if let Intent::FailStrictOrder(wanted) = intent {
                self.fail(strict_order_failure(&wanted));
            }
            self.schedule.relax_orders();
            return self.wake_someone(rest, timer_can_fire);
        }
        Some(Turn::Acted)
    }

    fn is_put_off(&mut self, intent: &Intent, rest: Option<&Rest>) -> bool {
        *intent != Intent::Pass
            && (self.has_short_real_sleep()
                || rest
                    .is_some_and(|rest| self.must_wait(intent, rest, self.next_timer(Some(rest)))))
    }

    fn make_move(&mut self, next: Move) {
        let (parked, wanted) = match next {
            Move::FireTimer => return self.firing_since = Some(self.generation),
            Move::Release(parked) => (parked, None),
            Move::Yield { parked, wanted } => (parked, Some(wanted)),
        };
        if let Some(waiter) = self.waiters.get(&parked.ticket) {
            self.log.write_at_rest(|| {
                let why = match (wanted, parked.by) {
                    (Some(wanted), _) => {
                        format!(": the order yields, since {wanted} cannot come first")
                    }
                    (None, HeldBy::Last(_)) => ": nothing else can run".to_owned(),
                    (None, _) => String::new(),
                };
                let detail = format!("from {}{why}", parked.arrival);
                waiter.caller.entry(word::RELEASED, &detail)
            });
        }
        self.wake(parked.ticket);
    }

    /// When the first of the fixtures' sleeps ends.
    pub(super) fn next_sleep(&self) -> Option<Duration> {
        let waiters = self.waiters.values();
        let ends = waiters.filter_map(|waiter| match waiter.condition {
            WaitCondition::Sleep(end) => Some(end),
            _ => None,
        });
        ends.min()
    }
}
