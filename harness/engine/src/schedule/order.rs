//! One `stage.order([...])`, and its remaining steps.

use super::Ticket;
use super::pattern::{Arrival, Pattern};

/// The step of an order that lets the next timer fire.
pub const TIMER: &str = "@timer";

/// One step of an order.
#[derive(Clone, Debug)]
pub enum Step {
    Timer,
    Point(Pattern),
}

pub(super) struct Order {
    /// The steps that remain, each with the arrival that waits for it.
    steps: Vec<(Step, Option<Ticket>)>,
    /// A strict order never yields.
    pub is_strict: bool,
}

/// The kind of move that a rest calls for. A text is the step that has not come.
#[derive(Debug, PartialEq)]
pub enum Intent {
    Pass,
    FireTimer,
    Yield(String),
    FailStrictOrder(String),
    Explore,
}

pub(super) enum Advance {
    Timer,
    Pass(Ticket),
    /// `ticket` goes early, because `wanted` cannot come.
    Yield {
        ticket: Ticket,
        wanted: String,
    },
}

impl Step {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text {
            TIMER => Ok(Self::Timer),
            point => Pattern::parse(point).map(Self::Point),
        }
    }

    pub fn pattern(&self) -> Option<&Pattern> {
        match self {
            Self::Point(pattern) => Some(pattern),
            Self::Timer => None,
        }
    }
}

impl Order {
    pub fn new(steps: Vec<Step>, is_strict: bool) -> Self {
        let steps = steps.into_iter().map(|step| (step, None)).collect();
        Self { steps, is_strict }
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.steps.iter().filter_map(|(step, _)| step.pattern())
    }

    pub fn has_timer(&self) -> bool {
        (self.steps.iter()).any(|(step, _)| matches!(step, Step::Timer))
    }

    /// Gives the arrival the free step that names it most exactly, or the earliest of several.
    pub fn assign(&mut self, arrival: &Arrival, ticket: Ticket) -> bool {
        let free = self.steps.iter_mut().filter_map(|(step, held)| {
            let pattern = step.pattern()?;
            let looseness = (pattern.nth.is_none(), pattern.key.is_none());
            (held.is_none() && pattern.matches(arrival)).then_some((looseness, held))
        });
        let best = free.min_by_key(|(looseness, _)| *looseness);
        best.map(|(_, held)| *held = Some(ticket)).is_some()
    }

    /// Forgets the step of an arrival that was dropped.
    pub fn withdraw(&mut self, ticket: Ticket) {
        self.steps.retain(|(_, held)| *held != Some(ticket));
    }

    /// Removes the next step if it is a timer, and says whether it was.
    pub fn take_timer_step(&mut self) -> bool {
        let is_next = matches!(self.steps.first(), Some((Step::Timer, _)));
        is_next.then(|| self.steps.remove(0)).is_some()
    }

    /// The next step, as the spec wrote it.
    pub fn next_step(&self) -> Option<String> {
        let (step, _) = self.steps.first()?;
        Some(step.pattern().map_or(TIMER.to_owned(), Pattern::to_string))
    }

    /// What the order needs at this rest, if anything.
    pub fn intent(&self, timer_can_fire: bool) -> Option<Intent> {
        match self.steps.first()? {
            (Step::Timer, _) if timer_can_fire => Some(Intent::FireTimer),
            (_, Some(_)) => Some(Intent::Pass),
            _ if self.steps.iter().all(|(_, held)| held.is_none()) => None,
            _ if self.is_strict => self.next_step().map(Intent::FailStrictOrder),
            _ => self.next_step().map(Intent::Yield),
        }
    }

    pub fn advance(&mut self, timer_can_fire: bool) -> Option<Advance> {
        match self.intent(timer_can_fire)? {
            Intent::FailStrictOrder(_) => return None,
            Intent::FireTimer => return self.take_timer_step().then_some(Advance::Timer),
            _ => {}
        }
        let at = self.steps.iter().position(|(_, held)| held.is_some())?;
        let ticket = self.steps.remove(at).1?;
        if at == 0 {
            return Some(Advance::Pass(ticket));
        }
        let wanted = match &self.steps[0].0 {
            Step::Point(pattern) => pattern.to_string(),
            Step::Timer => {
                // If the step stayed, it would fire a later timer that the order did not mean.
                self.steps.remove(0);
                "a timer".to_owned()
            }
        };
        Some(Advance::Yield { ticket, wanted })
    }
}
