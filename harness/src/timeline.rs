//! What happened, in order.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_process::internal::escape_controls;

/// The actors and events that the stage itself journals.
pub(crate) mod word {
    pub const SPEC: &str = "spec";
    pub const CLOCK: &str = "clock";
    /// The stage acted at a rest. Never shown.
    pub const REST: &str = "rest";
    /// The detail of a rest at which `settle` returned.
    pub const SETTLED: &str = "settled";
    /// What a spec does to others.
    pub const CUES: [&str; 3] = ["released", "signalled", "cancellation"];
    /// The spec made the fixture named in the detail. Never shown.
    pub const FIXTURE: &str = "fixture";
    pub const HELD: &str = "held";
    pub const DROPPED: &str = "dropped";
    /// Its field `ms` is missing after a crash, and once the clock has also run at real speed.
    pub const SKIPS: &str = "skips";
}

/// What happened in a spec or a run, recorded outside stdio.
///
/// Its `Display` is the same from run to run, for snapshots. Between two rests the kernel decides
/// how actors interleave, so there each actor's events are kept together: fixtures in the order
/// they were made, other programs, then the spec. After a `settle`, whoever the spec released,
/// signalled or cancelled comes first. [`events`](Self::events) has the true order.
#[derive(Clone, Default)]
pub struct Timeline {
    events: Vec<Event>,
    fixtures: Vec<String>,
    /// The epochs that began with `settle` returning, so that the spec caused all that is in them.
    settled: Vec<usize>,
}

/// One line of a [`Timeline`].
#[derive(Clone, Debug)]
pub struct Event {
    entry: Entry,
    /// How many rests came before it.
    epoch: usize,
}

impl Event {
    #[cfg(feature = "scenarios")]
    pub(crate) fn entry(&self) -> &Entry {
        &self.entry
    }

    /// Who it happened to, such as `server#1`, `server#1/orphan#1`, `spec` or `clock`.
    pub fn actor(&self) -> &str {
        &self.entry.actor
    }

    /// What happened, such as `start`, `eof`, `signal`, `blocked`, `mark` or `end`.
    pub fn event(&self) -> &str {
        &self.entry.event
    }

    /// More about it, such as `TERM`, or nothing.
    pub fn detail(&self) -> &str {
        &self.entry.detail
    }
}

/// The event and its detail, without the actor: `end: exit 1`.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry.fmt(f)
    }
}

impl Timeline {
    pub(crate) fn of(entries: &[Entry]) -> Self {
        let (mut timeline, mut epoch, actors) = (Self::default(), 0, Actors::of(entries));
        for entry in entries {
            let mut entry = entry.clone();
            match (entry.actor.as_str(), entry.event.as_str()) {
                (word::SPEC, word::REST) => {
                    epoch += 1;
                    timeline
                        .settled
                        .extend((entry.detail == word::SETTLED).then_some(epoch));
                }
                (word::SPEC, word::FIXTURE) => timeline.fixtures.push(entry.detail),
                (word::CLOCK, word::SKIPS) => timeline.skip(Event { entry, epoch }),
                _ if entry.is_shown() => {
                    if lacks_number(&entry) {
                        entry.actor.clone_from(&actors.by_pid[&entry.pid]);
                    }
                    timeline.events.push(Event { entry, epoch });
                }
                _ => {}
            }
        }
        timeline
    }

    /// Joins skips with nothing between them: tokio reaches a far timer in several.
    fn skip(&mut self, mut skip: Event) {
        let ms = |event: &Event| event.entry.fields.get("ms").and_then(|ms| ms.as_u64());
        let earlier = self.events.pop_if(|last| last.actor() == word::CLOCK);
        let total = earlier.iter().chain([&skip]).map(ms).sum::<Option<u64>>();
        skip.entry.detail = match total {
            Some(total) => humantime::format_duration(Duration::from_millis(total)).to_string(),
            None => "to the next timer".to_owned(),
        };
        skip.entry = skip.entry.with("ms", total);
        self.events.push(skip);
    }

    /// The events in the order that they happened, which may differ from run to run.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The lines of the `Display`.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut events: Vec<&Event> = self.events.iter().collect();
        let is_cue = |event: &&Event| {
            word::CUES.contains(&event.event()) && self.settled.contains(&event.epoch)
        };
        let cued: HashSet<_> = self
            .events
            .iter()
            .filter(is_cue)
            .map(|event| (event.epoch, event.actor()))
            .collect();
        events.sort_by_cached_key(|event| {
            let is_effect = !cued.contains(&(event.epoch, event.actor()));
            (event.epoch, is_effect, self.place(event))
        });
        // Tasks and threads reach their points in any order.
        let is_arrival = |event: &Event| [word::HELD, word::DROPPED].contains(&event.event());
        let alike = |a: &&Event, b: &&Event| {
            (a.epoch, a.actor(), a.event()) == (b.epoch, b.actor(), b.event()) && is_arrival(a)
        };
        events
            .chunk_by_mut(alike)
            .for_each(|run| run.sort_by_key(|event| event.detail()));

        let actors: Vec<String> = events
            .iter()
            .map(|event| escape_controls(event.actor()))
            .collect();
        let width = actors
            .iter()
            .map(|actor| actor.chars().count())
            .max()
            .unwrap_or(0);
        actors
            .iter()
            .zip(events)
            .map(|(actor, event)| format!("{actor:width$}  {event}"))
            .collect()
    }

    /// Where an event goes within its epoch. What the stage did at the rest opens it.
    fn place(&self, event: &Event) -> (usize, Vec<(String, u64)>) {
        let rank = match self
            .fixtures
            .iter()
            .position(|name| name == event.entry.fixture())
        {
            _ if event.entry.fields.contains_key(word::REST) => 0,
            _ if event.actor() == word::SPEC => usize::MAX,
            Some(made) => 1 + made,
            None => 1 + self.fixtures.len(),
        };
        let numbered = |part: &str| {
            let (name, number) = part.rsplit_once('#').unwrap_or((part, ""));
            (name.to_owned(), number.parse().unwrap_or(0))
        };
        (rank, event.actor().split('/').map(numbered).collect())
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines()
            .iter()
            .try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Names processes. Fixtures and injectors number themselves; an armed program that was only held
/// is numbered as it appears.
pub(crate) struct Actors {
    by_pid: HashMap<u32, String>,
}

impl Actors {
    pub fn of(entries: &[Entry]) -> Self {
        let numbered = entries.iter().filter(|entry| entry.actor.contains('#'));
        let mut by_pid: HashMap<_, _> = numbered
            .map(|entry| (entry.pid, entry.actor.clone()))
            .collect();
        for entry in entries.iter().filter(|entry| lacks_number(entry)) {
            if !by_pid.contains_key(&entry.pid) {
                let mut names = (1..).map(|number| format!("{}#{number}", entry.actor));
                let free = names.find(|name| !by_pid.values().any(|taken| taken == name));
                by_pid.extend(free.map(|name| (entry.pid, name)));
            }
        }
        Self { by_pid }
    }

    /// A process's name on the timeline, or else that of its program.
    pub fn of_process(&self, process: &misfire_process::Process) -> String {
        let program = || {
            process
                .command
                .first()?
                .rsplit('/')
                .next()
                .map(str::to_owned)
        };
        self.by_pid
            .get(&process.pid)
            .cloned()
            .or_else(program)
            .unwrap_or_default()
    }
}

fn lacks_number(entry: &Entry) -> bool {
    !entry.actor.contains('#')
        && ![word::SPEC, word::CLOCK, "misfire"].contains(&entry.actor.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(entries: &[(&str, &str, &str)]) -> String {
        let entries: Vec<_> = entries
            .iter()
            .map(|(actor, event, detail)| Entry::new(actor, event, detail))
            .collect();
        Timeline::of(&entries).to_string()
    }

    #[test]
    fn after_a_settle_the_specs_cue_comes_before_its_effects() {
        let entries = [
            ("spec", "fixture", "a"),
            ("spec", "rest", "settled"),
            ("spec", "released", "from x"),
            ("a#1", "start", ""),
        ];
        assert_eq!(shown(&entries), "spec  released from x\na#1   start\n");
    }

    #[test]
    fn interleavings_between_rests_look_alike() {
        let made = [("spec", "fixture", "z"), ("spec", "fixture", "a")];
        let mut racing = [
            ("a#1", "start", ""),
            ("spec", "held", "at y"),
            ("z#10", "start", ""),
            ("spec", "held", "at x"),
            ("z#2", "start", ""),
        ];
        let after = [("spec", "rest", ""), ("z#2", "eof", "")];
        for _ in 0..racing.len() {
            racing.rotate_left(1);
            assert_eq!(
                shown(&[&made[..], &racing, &after].concat()),
                "z#2   start\nz#10  start\na#1   start\nspec  held at x\nspec  held at y\nz#2   eof\n"
            );
        }
    }
}
