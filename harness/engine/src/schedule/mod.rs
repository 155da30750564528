//! Decides who waits at a point and who goes next. It is plain data, and does no I/O.

mod counts;
mod incomplete;
mod order;
mod pattern;
mod player;
mod search;
mod shared;
mod shrink;
#[cfg(test)]
mod tests;
pub mod token;

use std::collections::BTreeMap;

use misfire_points::armed::Kind;

use self::counts::ArrivalCounts;
pub use self::incomplete::{Incomplete, Reasons};
use self::order::{Advance, Order};
pub use self::order::{Intent, Step, TIMER};
pub use self::pattern::{Arrival, Pattern, split_list};
pub use self::player::{DEFAULT_SEED, Decision, Played, Player, Script, mix};
pub use self::search::{Progress, Search};
pub use self::shared::Origin;
pub use self::shrink::shrink;

/// Identifies a waiter: a thread, a task or another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HoldId(pub(crate) usize);

/// Why an arrival waits, in order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeldBy {
    Hold(HoldId),
    Order,
    Last(usize),
    Explore,
}

#[derive(Debug)]
pub struct Parked {
    pub ticket: Ticket,
    pub arrival: Arrival,
    pub by: HeldBy,
    /// Its [`Origin::rank`].
    rank: u64,
}

/// What to do at one rest.
#[derive(Debug)]
pub enum Move {
    Release(Parked),
    Yield { parked: Parked, wanted: String },
    FireTimer,
}

struct Hold {
    pattern: Pattern,
    arrived: bool,
    released: bool,
}

#[derive(Default)]
pub struct Schedule {
    pub(crate) counts: ArrivalCounts,
    /// Set under `explore`, where it makes every choice that the spec leaves open.
    pub player: Option<Player>,
    holds: Vec<Hold>,
    orders: Vec<Order>,
    lasts: Vec<Pattern>,
    faults: Vec<Pattern>,
    parked: Vec<Parked>,
    /// The arrivals that the search has held since its last choice.
    new_arrivals: Vec<Ticket>,
    /// The faults that were reached since the last choice, each with the rank of its first actor.
    new_faults: BTreeMap<String, u64>,
}

impl Schedule {
    /// Lets `script` make every choice that the spec leaves open.
    pub fn start_exploring(&mut self, script: Script) {
        for point in &script.only {
            // It fails only after arrivals, and there were none yet.
            let _ = self.counts.request(Kind::Point, point);
        }
        self.player = Some(Player::new(script));
    }

    pub fn add_hold(&mut self, pattern: Pattern) -> Result<HoldId, String> {
        self.counts.request(Kind::Point, &pattern)?;
        self.holds.push(Hold {
            pattern,
            arrived: false,
            released: false,
        });
        Ok(HoldId(self.holds.len() - 1))
    }

    pub fn add_order(&mut self, steps: Vec<Step>, is_strict: bool) -> Result<(), String> {
        let order = Order::new(steps, is_strict);
        order
            .patterns()
            .try_for_each(|pattern| self.counts.request(Kind::Point, pattern))?;
        self.orders.push(order);
        Ok(())
    }

    pub fn add_last(&mut self, pattern: Pattern) -> Result<(), String> {
        self.counts.request(Kind::Point, &pattern)?;
        self.lasts.push(pattern);
        Ok(())
    }

    pub fn add_fault(&mut self, pattern: Pattern) -> Result<(), String> {
        self.counts.request(Kind::Fault, &pattern)?;
        self.faults.push(pattern);
        Ok(())
    }

    /// Handles an arrival at a point, and gives it back parked if it must wait.
    pub fn arrive(&mut self, ticket: Ticket, arrival: Arrival, origin: Origin) -> Option<&Parked> {
        let by = self.find_holder(&arrival, ticket)?;
        if let HeldBy::Explore = by {
            if origin.blocks_all_tasks {
                self.note_incomplete(Incomplete::PassedOver(arrival.name));
                return None;
            }
            self.new_arrivals.push(ticket);
        }
        self.parked.push(Parked {
            ticket,
            arrival,
            by,
            rank: origin.rank,
        });
        self.parked.last()
    }

    fn find_holder(&mut self, arrival: &Arrival, ticket: Ticket) -> Option<HeldBy> {
        let mut by = None;
        for (id, hold) in self.holds.iter_mut().enumerate() {
            if hold.pattern.matches(arrival) && (hold.released || by.is_none()) {
                hold.arrived = true;
                by = by.or((!hold.released).then_some(HeldBy::Hold(HoldId(id))));
            }
        }
        by.or_else(|| {
            self.orders
                .iter_mut()
                .any(|order| order.assign(arrival, ticket))
                .then_some(HeldBy::Order)
        })
        .or_else(|| {
            self.lasts
                .iter()
                .position(|last| last.matches(arrival))
                .map(HeldBy::Last)
        })
        .or_else(|| {
            self.player
                .as_ref()?
                .explores(arrival)
                .then_some(HeldBy::Explore)
        })
    }

    /// Handles an arrival at a `fault!`, and gives it back if the fault is on.
    pub fn fault(&mut self, name: &str, key: Option<&str>, rank: u64) -> Option<Arrival> {
        self.check_fault_is_unshared(name, key, rank);
        let arrival = self.counts.count(Kind::Fault, name, key);
        let fails = self.faults.iter().any(|fault| fault.matches(&arrival))
            || self
                .player
                .as_mut()
                .is_some_and(|player| player.fails(&arrival));
        fails.then_some(arrival)
    }

    pub fn has_arrived(&self, hold: HoldId) -> bool {
        self.holds[hold.0].arrived
    }

    pub fn pattern_of(&self, hold: HoldId) -> &Pattern {
        &self.holds[hold.0].pattern
    }

    /// Ends a hold, and gives the arrivals that go on. One that is also in an order keeps waiting.
    pub fn release(&mut self, hold: HoldId) -> Vec<Parked> {
        self.holds[hold.0].released = true;
        let held = self
            .parked
            .extract_if(.., |parked| parked.by == HeldBy::Hold(hold));
        let mut free = Vec::new();
        for parked in held.collect::<Vec<_>>() {
            match self.find_holder(&parked.arrival, parked.ticket) {
                Some(by) => {
                    (self.new_arrivals).extend((by == HeldBy::Explore).then_some(parked.ticket));
                    self.parked.push(Parked { by, ..parked });
                }
                None => free.push(parked),
            }
        }
        free
    }

    /// Forgets an arrival whose future was dropped, or whose process ended.
    pub fn withdraw(&mut self, ticket: Ticket) -> Option<Parked> {
        self.orders
            .iter_mut()
            .for_each(|order| order.withdraw(ticket));
        let parked = self.unpark(ticket)?;
        if let (Some(player), HeldBy::Explore) = (&mut self.player, parked.by) {
            player.note_dropped(&parked.arrival);
        }
        Some(parked)
    }

    pub fn find_parked(&self, ticket: Ticket) -> Option<&Parked> {
        self.parked.iter().find(|parked| parked.ticket == ticket)
    }

    pub fn held_by(&self, hold: HoldId) -> impl Iterator<Item = Ticket> {
        let held = (self.parked.iter()).filter(move |parked| parked.by == HeldBy::Hold(hold));
        held.map(|parked| parked.ticket)
    }

    /// Under `explore`, records that this run leaves some orders untried.
    pub fn note_incomplete(&mut self, reason: Incomplete) {
        if let Some(player) = &mut self.player {
            player.note_incomplete(reason);
        }
    }

    /// Ends the search's record at a failure: teardown is not part of the order.
    pub fn freeze_record(&mut self) {
        if let Some(player) = &mut self.player {
            player.freeze(
                open_choices(&self.parked)
                    .iter()
                    .map(|parked| parked.arrival.exactly()),
            );
        }
    }

    /// Whether a rest would release an arrival.
    pub fn awaits_rest(&self) -> bool {
        self.parked
            .iter()
            .any(|parked| !matches!(parked.by, HeldBy::Hold(_)))
    }

    /// Whether [`Self::at_rest`] cares if a timer can fire.
    pub fn may_fire_timers(&self) -> bool {
        self.player.is_some() || self.orders.iter().any(Order::has_timer)
    }

    pub fn parked_count(&self) -> usize {
        self.parked.len()
    }

    pub fn holds_any(&self) -> bool {
        !self.parked.is_empty()
    }

    /// What [`Self::at_rest`] would do for an order or a search.
    pub fn intent(&self, timer_can_fire: bool) -> Option<Intent> {
        let mut intents = self
            .orders
            .iter()
            .filter_map(|order| order.intent(timer_can_fire));
        let has_choice = || {
            self.parked
                .iter()
                .any(|parked| parked.by == HeldBy::Explore)
        };
        (intents.find(|intent| !matches!(intent, Intent::FailStrictOrder(_))))
            .or_else(|| has_choice().then_some(Intent::Explore))
    }

    /// When nothing else can move: the intent of a strict order that still holds an arrival.
    pub fn blocked_strict_order(&self) -> Option<Intent> {
        self.orders.iter().find_map(|order| order.intent(false))
    }

    /// After a failure, strict orders yield, so that the program can end.
    pub fn relax_orders(&mut self) {
        self.orders
            .iter_mut()
            .for_each(|order| order.is_strict = false);
    }

    /// A step that a strict order still waits for.
    pub fn missing_strict_step(&self) -> Option<String> {
        self.orders
            .iter()
            .filter(|order| order.is_strict)
            .find_map(Order::next_step)
    }

    /// Counts a timer that fired with nothing else to choose. It uses up an order's timer step.
    pub fn note_idle_timer(&mut self) {
        let _ = self.orders.iter_mut().any(Order::take_timer_step);
        self.player.iter_mut().for_each(Player::note_idle_timer);
    }

    /// At rest: advances an order, else lets the search choose, else releases a `last`.
    pub fn at_rest(&mut self, timer_can_fire: bool) -> Option<Move> {
        match self
            .orders
            .iter_mut()
            .find_map(|order| order.advance(timer_can_fire))
        {
            Some(Advance::Timer) => return Some(Move::FireTimer),
            Some(Advance::Pass(ticket)) => return self.unpark(ticket).map(Move::Release),
            Some(Advance::Yield { ticket, wanted }) => {
                return self
                    .unpark(ticket)
                    .map(|parked| Move::Yield { parked, wanted });
            }
            None => {}
        }
        // Under `explore` a `last` still means last, so the search goes before it.
        self.explore(timer_can_fire)
            .or_else(|| self.earliest_last())
    }

    fn explore(&mut self, timer_can_fire: bool) -> Option<Move> {
        self.renumber_new_arrivals();
        let player = self.player.as_mut()?;
        let open = open_choices(&self.parked);
        if open.is_empty() {
            return None;
        }
        let options = open.iter().map(|parked| parked.arrival.exactly()).collect();
        match open
            .get(player.pick(options, timer_can_fire))
            .map(|parked| parked.ticket)
        {
            Some(ticket) => self.unpark(ticket).map(Move::Release),
            None => Some(Move::FireTimer),
        }
    }

    fn earliest_last(&mut self) -> Option<Move> {
        let lasts = self.parked.iter().filter_map(|parked| match parked.by {
            HeldBy::Last(rule) => Some((rule, &parked.arrival, parked.ticket)),
            _ => None,
        });
        let (.., ticket) = lasts.min()?;
        self.unpark(ticket).map(Move::Release)
    }

    fn unpark(&mut self, ticket: Ticket) -> Option<Parked> {
        let at = self
            .parked
            .iter()
            .position(|parked| parked.ticket == ticket)?;
        Some(self.parked.remove(at))
    }
}

/// The arrivals that the search may release, sorted by name, since the kernel decides their order.
fn open_choices(parked: &[Parked]) -> Vec<&Parked> {
    let mut open: Vec<_> = parked
        .iter()
        .filter(|parked| parked.by == HeldBy::Explore)
        .collect();
    open.sort_unstable_by_key(|parked| &parked.arrival);
    open
}

impl HeldBy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hold(_) => "hold",
            Self::Order => "order",
            Self::Last(_) => "last",
            Self::Explore => "explore",
        }
    }
}
