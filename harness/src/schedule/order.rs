//! One `stage.order([...])`, and how far it has come.

use super::Ticket;
use super::pattern::{Arrival, Pattern};

/// The step of an order that lets the next timer fire.
pub(crate) const TIMER: &str = "@timer";

pub(crate) struct Order {
    /// The steps still to take.
    steps: Vec<Step>,
}

enum Step {
    Timer,
    Point {
        pattern: Pattern,
        held: Option<Ticket>,
    },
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

impl Order {
    pub fn parse<'a>(steps: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let step = |text| match text {
            TIMER => Ok(Step::Timer),
            point => Pattern::parse(point).map(|pattern| Step::Point {
                pattern,
                held: None,
            }),
        };
        Ok(Self {
            steps: steps.into_iter().map(step).collect::<Result<_, _>>()?,
        })
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.steps.iter().filter_map(|step| match step {
            Step::Point { pattern, .. } => Some(pattern),
            Step::Timer => None,
        })
    }

    pub fn has_timer(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Timer))
    }

    /// Gives the arrival the free step that names it most exactly, the earliest among equals.
    pub(super) fn claim(&mut self, arrival: &Arrival, ticket: Ticket) -> bool {
        let free = self.steps.iter_mut().filter_map(|step| match step {
            Step::Point { pattern, held } if held.is_none() && pattern.matches(arrival) => {
                Some(((pattern.nth.is_none(), pattern.key.is_none()), held))
            }
            _ => None,
        });
        free.min_by_key(|(looseness, _)| *looseness)
            .map(|(_, held)| *held = Some(ticket))
            .is_some()
    }

    /// Forgets the step of an arrival that was dropped: it has had its turn.
    pub(super) fn withdraw(&mut self, ticket: Ticket) {
        self.steps.retain(|step| step.held() != Some(ticket));
    }

    pub(super) fn advance(&mut self, timer_can_fire: bool) -> Option<Advance> {
        let earliest_held = self.steps.iter().position(|step| step.held().is_some());
        if matches!(self.steps.first()?, Step::Timer) && timer_can_fire {
            self.steps.remove(0);
            return Some(Advance::Timer);
        }
        let at = earliest_held?;
        let ticket = self.steps.remove(at).held()?;
        if at == 0 {
            return Some(Advance::Pass(ticket));
        }
        let wanted = match &self.steps[0] {
            Step::Point { pattern, .. } => pattern.to_string(),
            Step::Timer => {
                // Kept, it would fire some later timer that the order never meant.
                self.steps.remove(0);
                "a timer".to_owned()
            }
        };
        Some(Advance::Yield { ticket, wanted })
    }
}

impl Step {
    fn held(&self) -> Option<Ticket> {
        match self {
            Self::Point { held, .. } => *held,
            Self::Timer => None,
        }
    }
}
