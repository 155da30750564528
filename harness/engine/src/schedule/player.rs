//! Makes the choices of one run under `explore`: first from a script, then by rule. It records them.

use misfire_points::armed::wanted::hash;

use super::{Arrival, Incomplete, Pattern, Reasons, TIMER};

/// It is fixed, so that a spec gives the same verdict on every run.
pub const DEFAULT_SEED: u64 = 1;

/// In a token, a pick's checksum has two digits, and a fault's id has five.
pub(super) const CHECKSUMS: u32 = 36 * 36;
pub(super) const FAULT_IDS: u32 = 36 * 36 * 36 * 36 * 36;

/// One choice that a run made, or is to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// At a rest, option `chosen` among `of` went on. `checksum` is a hash of them all.
    Pick { chosen: u32, of: u32, checksum: u32 },
    /// An arrival at a `fault!`. Arrivals between two rests come in any order, so each has an id.
    Fault { id: u32, fails: bool },
}

/// What a run is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    pub decisions: Vec<Decision>,
    /// The seed of hash order and `select!`.
    pub seed: u64,
    /// Past the decisions, choose at random from this number, and not the first option.
    pub sample: Option<u64>,
    /// For shrinking, in place of picks: of these steps, the earliest that is waiting goes on.
    pub preferred: Vec<String>,
    pub max_faults: u64,
    pub max_timers: u64,
    /// The points to hold: all, if this is empty.
    pub only: Vec<Pattern>,
    pub except: Vec<Pattern>,
}

/// What a run did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Played {
    pub seed: u64,
    pub decisions: Vec<Decision>,
    /// The picks, as `stage.order` spells them.
    pub order: Vec<String>,
    /// For each timer in the order, how many had fired since the step before, with nothing held.
    pub idle_timers: Vec<u32>,
    /// The faults that were on, as `stage.fault` spells them.
    pub faults: Vec<String>,
    /// Where the run first left its script.
    pub diverged: Option<String>,
    /// Whether a fault or a timer was left untried, because the run had reached its limit for them.
    pub capped: bool,
    pub incomplete: Reasons,
}

pub struct Player {
    script: Script,
    /// How much of the script the picks have used.
    cursor: usize,
    played: Played,
    idle_timers: u32,
    /// Arrivals that were dropped before their turn.
    dropped: Vec<String>,
    /// The record as it stood at the verdict.
    frozen: Option<Played>,
}

impl Player {
    pub fn new(script: Script) -> Self {
        Self {
            played: Played {
                seed: script.seed,
                ..Played::default()
            },
            script,
            cursor: 0,
            idle_timers: 0,
            dropped: Vec::new(),
            frozen: None,
        }
    }

    pub fn explores(&self, arrival: &Arrival) -> bool {
        let Script { only, except, .. } = &self.script;
        let is_in = |points: &[Pattern]| points.iter().any(|point| point.matches(arrival));
        (only.is_empty() || is_in(only)) && (except.is_empty() || !is_in(except))
    }

    /// The points of `only` and of `except`.
    pub fn filters(&self) -> (&[Pattern], &[Pattern]) {
        (&self.script.only, &self.script.except)
    }

    pub fn chooses_faults(&self) -> bool {
        self.script.max_faults > 0
    }

    /// Chooses among the parked points. An index past them fires the next timer.
    pub fn pick(&mut self, mut options: Vec<String>, timer_can_fire: bool) -> usize {
        let timers = self.played.idle_timers.len();
        if self.script.max_timers > 0 && timer_can_fire {
            match (timers as u64) < self.script.max_timers {
                true => options.push(TIMER.to_owned()),
                false => self.played.capped = true,
            }
        }
        let checksum = options
            .iter()
            .fold(0, |checksum, option| mix(checksum, hash(option)));
        let (of, checksum) = (
            options.len() as u32,
            (checksum % u64::from(CHECKSUMS)) as u32,
        );
        let chosen = self
            .preferred(&options)
            .or_else(|| self.scripted(&options, checksum))
            .unwrap_or_else(|| {
                // Partial order sampling: each arrival keeps one random priority while it is parked.
                let priority = |seed, option: &str| {
                    mix(
                        seed,
                        hash(option) ^ if option == TIMER { timers as u64 } else { 0 },
                    )
                };
                let highest =
                    |seed| (0..options.len()).max_by_key(|&at| priority(seed, &options[at]));
                self.script.sample.and_then(highest).unwrap_or(0)
            });
        self.played.decisions.push(Decision::Pick {
            chosen: chosen as u32,
            of,
            checksum,
        });
        let idle_timers = std::mem::take(&mut self.idle_timers);
        if options[chosen] == TIMER {
            self.played.idle_timers.push(idle_timers);
        }
        self.played.order.push(options.swap_remove(chosen));
        chosen
    }

    /// Notes a timer that fired with nothing else to choose.
    pub fn note_idle_timer(&mut self) {
        self.idle_timers = self.idle_timers.saturating_add(1);
    }

    fn preferred(&mut self, options: &[String]) -> Option<usize> {
        let at = self
            .script
            .preferred
            .iter()
            .position(|step| options.contains(step))?;
        let step = self.script.preferred.remove(at);
        options.iter().position(|option| *option == step)
    }

    fn scripted(&mut self, options: &[String], found: u32) -> Option<usize> {
        let (chosen, of, checksum) = self.next_pick()?;
        // A token does not carry `of`.
        let is_as_recorded = checksum == found && (of == 0 || of as usize == options.len());
        if chosen < options.len() && is_as_recorded {
            return Some(chosen);
        }
        self.diverge(&format!(
            "found {} waiting, which is not what was recorded",
            options.join(", ")
        ));
        self.cursor = self.script.decisions.len();
        None
    }

    fn next_pick(&mut self) -> Option<(usize, u32, u32)> {
        while let Some(&decision) = self.script.decisions.get(self.cursor) {
            self.cursor += 1;
            if let Decision::Pick {
                chosen,
                of,
                checksum,
            } = decision
            {
                return Some((chosen as usize, of, checksum));
            }
        }
        None
    }

    /// Chooses whether this arrival at a `fault!` fails.
    pub fn fails(&mut self, arrival: &Arrival) -> bool {
        let label = arrival.exactly();
        let id = (mix(0, hash(&label)) % u64::from(FAULT_IDS)) as u32;
        let scripted = self
            .script
            .decisions
            .iter()
            .find_map(|decision| match *decision {
                Decision::Fault { id: other, fails } if other == id => Some(fails),
                _ => None,
            });
        let planned = self
            .script
            .decisions
            .iter()
            .filter(|decision| decision.is_failing_fault())
            .count();
        if scripted.is_none()
            && planned.max(self.played.faults.len()) as u64 >= self.script.max_faults
        {
            self.played.capped |= self.script.max_faults > 0;
            return false;
        }
        let by_chance = |seed| mix(seed, hash(&label)).is_multiple_of(4);
        let fails = scripted.unwrap_or_else(|| self.script.sample.is_some_and(by_chance));
        self.played.decisions.push(Decision::Fault { id, fails });
        if fails {
            self.played.faults.push(label);
        }
        fails
    }

    pub fn note_incomplete(&mut self, reason: Incomplete) {
        self.played.incomplete.add(reason);
    }

    pub fn note_dropped(&mut self, arrival: &Arrival) {
        self.dropped.push(arrival.exactly());
    }

    /// Ends the record at a failure. Arrivals that never had their turn, `parked` or dropped, go at
    /// the end of the order, so that a pasted `stage.order` holds them too.
    pub fn freeze(&mut self, parked: impl Iterator<Item = String>) {
        if self.frozen.is_none() {
            self.check_script_is_finished();
            let mut played = self.played.clone();
            self.dropped.sort();
            played.order.extend(parked.chain(self.dropped.drain(..)));
            self.frozen = Some(played);
        }
    }

    /// The record, once the run is over.
    pub fn record(&mut self) -> Played {
        self.frozen.clone().unwrap_or_else(|| {
            self.check_script_is_finished();
            std::mem::take(&mut self.played)
        })
    }

    fn check_script_is_finished(&mut self) {
        let missed = |decision: &Decision| {
            decision.is_failing_fault() && !self.played.decisions.contains(decision)
        };

        if self.script.decisions.iter().any(missed) {
            self.diverge("ended without reaching a recorded fault");
        } else if self.next_pick().is_some() {
            self.diverge("ended, though more steps were recorded");
        }
    }

    fn diverge(&mut self, what: &str) {
        let step = self.played.order.len() + 1;
        let after = self
            .played
            .order
            .last()
            .map(|last| format!(", after {last},"))
            .unwrap_or_default();
        self.played
            .diverged
            .get_or_insert_with(|| format!("at step {step}{after} it {what}"));
    }
}

impl Played {
    /// The seed, unless the default one does as well.
    pub fn seed_to_keep(&self) -> Option<u64> {
        (self.incomplete.uses_seed() || self.seed != DEFAULT_SEED).then_some(self.seed)
    }

    /// The order as a spec must write it. There, each idle timer uses up a timer step.
    pub fn order_to_paste(&self) -> Vec<&str> {
        let mut idle_timers = self.idle_timers.iter();
        let mut steps = Vec::new();
        for step in &self.order {
            let idle = if step == TIMER {
                idle_timers.next()
            } else {
                None
            };
            steps.extend(std::iter::repeat_n(
                step.as_str(),
                1 + idle.map_or(0, |&idle| idle as usize),
            ));
        }
        steps
    }
}

impl Decision {
    pub fn is_failing_fault(&self) -> bool {
        matches!(self, Self::Fault { fails: true, .. })
    }

    /// Whether a run with no script would make the same choice.
    pub fn is_default(&self) -> bool {
        matches!(
            self,
            Self::Pick { chosen: 0, .. } | Self::Fault { fails: false, .. }
        )
    }
}

/// The finaliser of SplitMix64, over two words.
pub fn mix(left: u64, right: u64) -> u64 {
    let mut word = left
        .wrapping_add(0x9e37_79b9_7f4a_7c15)
        .wrapping_mul(0xff51_afd7_ed55_8ccd)
        ^ right;
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}
