//! Arrivals at system points: the tracer holds a call, and the director says when and how it goes on.

mod fired;
mod horizon;
mod rules;
mod sweep;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use misfire_fixtures::CallAction;
use misfire_process::intercept::{self, Action, Call, CallId, Event, Key, SystemPoint, Tracer};
use misfire_process::{Rest, Wait};

use self::fired::TimerWatch;
use self::horizon::Horizon;
use self::rules::RuleState;
use self::sweep::Sweep;
use super::Director;
use super::clock::Clock;
use super::waiters::Caller;
use crate::failure::{Failure, FailureKind};
use crate::schedule::{DEFAULT_SEED, Origin, Ticket};
use crate::timeline::word;

const NEAREST_SHOWN: usize = 4;
/// With no `only`, `explore` holds these: the calls by which processes affect each other.
const EXPLORED: [&str; 13] = [
    "@spawn", "@exec", "@wait", "@kill", "@exit", "@rename", "@remove", "@mkdir", "@lock", "@bind",
    "@listen", "@connect", "@accept",
];
/// It also holds these, but only on another process's standard stream.
const EXPLORED_ON_STREAMS: [&str; 3] = ["@read", "@write", "@close"];

/// The settings of an intercepted run.
#[derive(Clone, Debug)]
pub struct Interception {
    pub seed: u64,
    /// Timers of up to this length fire before a held call goes on.
    pub horizon: Duration,
    /// Whether [`Outcome::calls`](crate::outcome::Outcome::calls) lists every operation.
    pub lists_calls: bool,
    /// Makes [`Outcome::history`](crate::outcome::Outcome::history) record every operation, with
    /// the stacks at these points.
    pub history: Option<Vec<SystemPoint>>,
    /// Whether every thread and process of the tree shares one virtual clock.
    pub has_virtual_clock: bool,
    /// The virtual time at which the run counts as hung. Without it, misfire looks for endless timers.
    pub clock_limit: Option<Duration>,
}

impl Default for Interception {
    fn default() -> Self {
        Self {
            seed: DEFAULT_SEED,
            horizon: Duration::from_millis(50),
            lists_calls: false,
            history: None,
            has_virtual_clock: false,
            clock_limit: None,
        }
    }
}

/// The director's state for an intercepted tree.
pub(super) struct Calls {
    settings: Interception,
    horizon: Horizon,
    pub timers: TimerWatch,
    /// The real time for which rules have started to sleep since the director last acted.
    slept: Duration,
    /// `None` until the program has started.
    pub tracer: Option<Tracer>,
    /// Each wanted point without its `#N`, by its name in the schedule.
    wanted: BTreeMap<String, SystemPoint>,
    /// The points that were wanted only for `explore`, and only on streams.
    only_on_streams: Vec<SystemPoint>,
    rules: Vec<RuleState>,
    sweep: Sweep,
    held: BTreeMap<CallId, HeldCall>,
}

struct HeldCall {
    caller: Caller,
    point: String,
    ticket: Option<Ticket>,
    /// The rules that fire once the schedule has let the call pass, by index.
    rules: Vec<usize>,
    /// The actions that have not run yet.
    actions: VecDeque<CallAction>,
    effect: Action,
    /// The start and length of a `sleep` on the real clock.
    sleep: Option<(Instant, Duration)>,
}

impl Calls {
    /// The trigger of each rule that never fired.
    pub fn unfired(&self) -> impl Iterator<Item = &SystemPoint> {
        let unfired = self
            .rules
            .iter()
            .filter(|state| !state.has_fired && !state.is_over);
        unfired.map(|state| &state.rule.point)
    }

    /// While a call is held: the virtual time up to which timers fire first.
    pub fn end_of_horizon(&mut self, now: Duration) -> Option<Duration> {
        self.holds_any().then(|| self.horizon.virtual_end(now))?
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    fn want(&mut self, point: &SystemPoint) {
        let point = point.clone().with_nth(None);
        (self.tracer.iter()).for_each(|tracer| tracer.want(point.clone()));
        self.wanted.insert(point.to_string(), point);
    }
}

impl Director {
    /// Makes this an intercepted run. Call it before the program starts.
    pub(crate) fn intercept(&mut self, settings: Interception) -> Result<(), Failure> {
        let impossible = |why| format!("cannot intercept system calls: {why}");
        intercept::check().map_err(|why| Failure::new(FailureKind::Skipped, impossible(why)))?;
        self.is_concurrent = true;
        if settings.has_virtual_clock {
            self.clock = Some(Clock::of_tree(settings.clock_limit));
        }
        self.calls = Some(Calls {
            horizon: Horizon::new(settings.horizon),
            timers: TimerWatch::default(),
            settings,
            slept: Duration::ZERO,
            tracer: None,
            wanted: BTreeMap::new(),
            only_on_streams: Vec::new(),
            rules: Vec::new(),
            sweep: Sweep::default(),
            held: BTreeMap::new(),
        });
        Ok(())
    }

    /// What the tracer must know from the start, if the run is intercepted.
    pub(crate) fn tracer_config(&self) -> Option<intercept::Config> {
        let calls = self.calls.as_ref()?;
        Some(intercept::Config {
            points: calls.wanted.values().cloned().collect(),
            seed: Some(calls.settings.seed),
            records_all: calls.settings.lists_calls || calls.settings.history.is_some(),
            keeps_history: calls.settings.history.is_some() || self.spec.is_some(),
            stacks_at: calls.settings.history.clone().unwrap_or_default(),
            has_virtual_clock: calls.settings.has_virtual_clock,
            always_hides_from_epoll: self.spec.is_some(),
            ..intercept::Config::default()
        })
    }

    /// A spec must ask for interception. For a command, a system point implies it.
    fn calls_for(&mut self, point: &SystemPoint) -> Result<&mut Calls, String> {
        if self.calls.is_none() && self.spec.is_none() {
            let intercepted = self.intercept(Interception::default());
            intercepted.map_err(|failure| failure.message)?;
        }
        self.calls.as_mut().ok_or_else(|| {
            format!(
                "`{point}` is a system point: add `intercept`, as in #[misfire::test(intercept)]"
            )
        })
    }

    pub(super) fn want_call(&mut self, point: &SystemPoint) -> Result<(), String> {
        self.calls_for(point).map(|calls| calls.want(point))
    }

    /// Wants the system points of a search. libtest's own calls come before this, and are not held.
    pub(super) fn want_explored_calls(&mut self) -> Result<(), String> {
        let Some((only, except)) = self.schedule.player.as_ref().map(|player| player.filters())
        else {
            return Ok(());
        };
        let has_only = !only.is_empty();
        let named = Vec::from_iter(only.iter().chain(except).filter_map(|point| point.system()));
        named.iter().try_for_each(|point| self.want_call(point))?;
        if let Some(calls) = self.calls.as_mut().filter(|_| !has_only) {
            let parse = |text: &str| text.parse().expect("it is the name of an operation");
            EXPLORED
                .map(parse)
                .iter()
                .for_each(|point| calls.want(point));
            calls.only_on_streams = EXPLORED_ON_STREAMS.map(parse).into();
            if let Some(tracer) = &calls.tracer {
                (calls.only_on_streams.iter()).for_each(|point| tracer.want(point.clone()));
            }
        }
        Ok(())
    }

    pub(super) fn tracer(&self) -> Option<&Tracer> {
        self.calls.as_ref()?.tracer.as_ref()
    }

    /// Handles the tracer's events, and says whether there were any.
    pub(super) fn serve_tracer(&mut self) -> bool {
        let events = match self.tracer().map(Tracer::events) {
            None => return false,
            Some(Ok(events)) => events,
            Some(Err(error)) => {
                self.abandon(Failure::inconclusive(format!(
                    "cannot trace the program: {error}"
                )));
                return true;
            }
        };
        let any = !events.is_empty();
        let is_holding = self.schedule.holds_any();
        (self.calls.iter_mut()).for_each(|calls| calls.timers.tick(is_holding));
        self.end_real_sleeps();
        for event in events {
            match event {
                Event::Arrived(call) => self.arrive_at_call(&call),
                Event::Gone(id) => {
                    let held = self.calls.as_mut().and_then(|calls| calls.held.remove(&id));
                    let ticket = held.and_then(|held| held.ticket);
                    ticket.into_iter().for_each(|ticket| self.withdraw(ticket));
                }
            }
        }
        any
    }

    fn arrive_at_call(&mut self, call: &Call) {
        // Fixtures number themselves, and the tracer's number can differ.
        let fixture = call.is_fixture.then(|| self.fixture_name(call.pid));
        let actor = match fixture.flatten().unwrap_or_else(|| call.actor.to_string()) {
            main if main == word::MAIN && self.spec.is_some() => word::SPEC.to_owned(),
            actor => actor,
        };
        let Some(calls) = &mut self.calls else { return };
        let matching = calls.wanted.iter().filter(|(_, point)| point.matches(call));
        let names = Vec::from_iter(matching.map(|(name, _)| name.clone()));
        let is_on_stream = (call.keys.iter()).any(|key| matches!(key, Key::Stream(Some(_), _)));
        let is_explored =
            is_on_stream && (calls.only_on_streams.iter()).any(|point| point.matches(call));
        let (id, pid, point) = (call.id, call.pid, call.point());
        let caller = Caller::Call { id, actor, pid };
        let held = HeldCall {
            caller: caller.clone(),
            point: point.clone(),
            ticket: None,
            rules: Vec::from_iter((0..calls.rules.len()).filter(|&at| calls.rules[at].count(call))),
            actions: VecDeque::new(),
            effect: Action::Continue,
            sleep: None,
        };
        calls.held.insert(id, held);
        let origin = Origin {
            rank: call.tid.into(),
            ..Origin::default()
        };
        let ticket = (is_explored || !names.is_empty()).then(|| {
            let arrival = self.schedule.counts.count_call(&point, names);
            self.park(caller, arrival, origin)
        });
        match ticket.flatten() {
            Some(ticket) => {
                self.set_ticket(id, ticket);
                (self.calls.iter_mut()).for_each(|calls| calls.horizon.restart());
            }
            None => self.continue_call(id),
        }
    }

    fn set_ticket(&mut self, id: CallId, ticket: Ticket) {
        // The waiter may have been woken already.
        let held = self
            .calls
            .as_mut()
            .and_then(|calls| calls.held.get_mut(&id));
        if let Some(held) = held.filter(|_| self.waiters.contains_key(&ticket)) {
            held.ticket = Some(ticket);
        }
    }

    /// Whether short timers must fire before the director acts on this rest.
    pub(super) fn awaits_short_timers(&mut self, rest: &Rest) -> bool {
        let is_real = |wait: &&Wait| !self.clock.iter().any(|clock| clock.owns_timeout(wait));
        let calls = self.calls.as_mut().filter(|calls| !calls.held.is_empty());
        calls.is_some_and(|calls| {
            calls.timers.on_rest(rest.waits());
            calls
                .horizon
                .has_pending(rest.waits().iter().filter(is_real))
        })
    }

    /// Call it after the director has acted on a rest.
    pub(super) fn restart_horizon(&mut self) {
        if let Some(calls) = &mut self.calls {
            calls.horizon.restart();
            calls.timers.on_move();
            calls.slept = Duration::ZERO;
        }
    }

    /// Lets new calls pass, so that the body can exit once the verdict is known.
    pub(super) fn pass_new_calls(&self) {
        let Some(tracer) = self.tracer() else { return };
        for event in tracer.events().unwrap_or_default() {
            if let Event::Arrived(call) = event {
                tracer.resume(call.id, Action::Continue);
            }
        }
    }

    /// Says that a system point never came, and names the most similar calls that did.
    pub(super) fn never_came(&self, name: &str) -> String {
        let seen = self.tracer().map(Tracer::seen).unwrap_or_default();
        let operation = |point: &str| Some(point.parse::<SystemPoint>().ok()?.operation());
        let mut similar = Vec::from_iter(
            seen.iter()
                .filter(|(point, _)| operation(point) == operation(name)),
        );
        similar.sort_by_cached_key(|(point, _)| strsim::osa_distance(name, point));
        let nearest = similar
            .iter()
            .take(NEAREST_SHOWN)
            .map(|(point, count)| match count {
                1 => format!("`{point}`"),
                count => format!("`{point}` ({count} times)"),
            });
        match Vec::from_iter(nearest).join(", ") {
            none if none.is_empty() => {
                format!("`{name}` never came, and no other call of that kind did")
            }
            nearest => format!("`{name}` never came; the nearest that did: {nearest}"),
        }
    }
}
