//! What happened, in order.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_process::internal::escape_controls;

/// The actors and events that the director itself writes to the journal.
pub mod word {
    use misfire_fixtures::journal::event;

    pub const SPEC: &str = "spec";
    pub const CLOCK: &str = "clock";
    /// The command of `misfire run`, at a system point.
    pub const MAIN: &str = "main";
    /// A rule fired at the system point in the detail.
    pub const CALL: &str = "call";
    /// The field of an entry whose actor the tracer has named.
    pub const TRACED: &str = "traced";
    pub const MISFIRE: &str = "misfire";
    /// The director acted at a rest. Never shown.
    pub const REST: &str = "rest";
    /// The detail of a rest at which `settle` returned.
    pub const SETTLED: &str = "settled";
    pub const RELEASED: &str = "released";
    pub const SIGNALLED: &str = "signalled";
    pub const CANCELLATION: &str = "cancellation";
    pub const FAULT: &str = "fault";
    pub const UNCANCELLED: &str = "uncancelled";
    /// The events that a spec can wait for, beside those of a fixture.
    pub const EVENTS: [&str; 13] = [
        HELD,
        DROPPED,
        RELEASED,
        SIGNALLED,
        CANCELLATION,
        UNCANCELLED,
        FAULT,
        SKIPS,
        CALL,
        "short",
        event::RULE,
        event::BROKE,
        event::TRUNCATED,
    ];
    /// What a spec does to others.
    pub const CAUSES: [&str; 3] = [RELEASED, SIGNALLED, CANCELLATION];
    /// Stands for the events that a shortened timeline omits. Its detail is their number.
    pub const LEFT_OUT: &str = "left-out";
    /// The spec made the fixture named in the detail. Never shown.
    pub const FIXTURE: &str = "fixture";
    pub const HELD: &str = "held";
    pub const DROPPED: &str = "dropped";
    /// Its field `ms` is missing once the clock has also run at real speed.
    pub const SKIPS: &str = "skips";
    /// The field of a skip that is shown with three digits, since runtimes round their timeouts up.
    pub const ROUNDED: &str = "rounded";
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
    #[cfg(feature = "gauntlet")]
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
        match self.event() {
            word::LEFT_OUT => write!(f, "… {} more events …", self.detail()),
            _ => self.entry.fmt(f),
        }
    }
}

impl Timeline {
    #[doc(hidden)]
    pub fn of(entries: &[Entry]) -> Self {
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

    /// Joins consecutive skips, since tokio needs several to reach a distant timer.
    fn skip(&mut self, mut skip: Event) {
        let ms = |event: &Event| event.entry.fields.get("ms").and_then(|ms| ms.as_u64());
        let earlier = self.events.pop_if(|last| last.actor() == word::CLOCK);
        let total = earlier.iter().chain([&skip]).map(ms).sum::<Option<u64>>();
        let shown = |total: u64| match skip.entry.fields.contains_key(word::ROUNDED) {
            true => three_digits(total),
            false => total,
        };
        skip.entry.detail = match total.map(shown) {
            Some(total) => humantime::format_duration(Duration::from_millis(total)).to_string(),
            None => "to the next timer".to_owned(),
        };
        skip.entry = skip.entry.with("ms", total);
        // Only a runtime's own tiny sleeps add up to nothing.
        if total != Some(0) || !skip.entry.fields.contains_key(word::ROUNDED) {
            self.events.push(skip);
        }
    }

    /// The events in the order that they happened, which may differ from run to run.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The events in the order of the `Display`.
    #[doc(hidden)]
    pub fn in_stable_order(&self) -> Vec<Event> {
        let mut events = self.events.clone();
        let is_cause = |event: &&Event| {
            word::CAUSES.contains(&event.event()) && self.settled.contains(&event.epoch)
        };
        let causes: BTreeSet<_> = self
            .events
            .iter()
            .filter(is_cause)
            .map(|event| (event.epoch, event.actor()))
            .collect();
        events.sort_by_cached_key(|event| {
            let is_effect = !causes.contains(&(event.epoch, event.actor()));
            (event.epoch, is_effect, self.place(event))
        });
        // Tasks and threads reach their points in any order.
        let is_arrival = |event: &Event| [word::HELD, word::DROPPED].contains(&event.event());
        let same_run = |a: &Event, b: &Event| {
            (a.epoch, a.actor(), a.event()) == (b.epoch, b.actor(), b.event()) && is_arrival(a)
        };
        events
            .chunk_by_mut(same_run)
            .for_each(|run| run.sort_by(|a, b| a.detail().cmp(b.detail())));
        events
    }

    /// Where an event goes within its epoch. What the director did at the rest comes first.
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
        format_lines(&self.in_stable_order())
            .iter()
            .try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A line for each event, with the actors in one column.
pub fn format_lines(events: &[Event]) -> Vec<String> {
    let actors = Vec::from_iter(events.iter().map(|event| escape_controls(event.actor())));
    let width = actors.iter().map(|actor| actor.chars().count()).max();
    let line = |(actor, event): (&String, &Event)| match event.event() {
        word::LEFT_OUT => event.to_string(),
        _ => format!("{actor:0$}  {event}", width.unwrap_or(0)),
    };
    actors.iter().zip(events).map(line).collect()
}

/// Keeps the `first` and `last` events, with one event in place of the others.
pub fn shorten(mut events: Vec<Event>, first: usize, last: usize) -> Vec<Event> {
    let omitted = events.len().saturating_sub(first + last);
    if omitted > 1 {
        let entry = Entry::new("", word::LEFT_OUT, &omitted.to_string());
        events.splice(first..first + omitted, [Event { entry, epoch: 0 }]);
    }
    events
}

/// Whether `words` describe this entry: `eof`, `mark flushed`, `end: exit 1`.
pub fn matches(entry: &Entry, words: &str) -> bool {
    match words.trim().strip_prefix(&entry.event) {
        Some("") => true,
        Some(rest) => rest.starts_with([':', ' ']) && rest[1..].trim_start() == entry.detail,
        None => false,
    }
}

/// Names processes. Fixtures and injectors number themselves; an armed program that was only held
/// is numbered as it appears.
pub(crate) struct Actors {
    by_pid: BTreeMap<u32, String>,
}

impl Actors {
    pub fn of(entries: &[Entry]) -> Self {
        let numbered = entries.iter().filter(|entry| entry.actor.contains('#'));
        let mut by_pid: BTreeMap<_, _> = numbered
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

/// Rounds milliseconds, but never to more than whole seconds.
fn three_digits(ms: u64) -> u64 {
    let unit = 10_u64.pow(ms.checked_ilog10().unwrap_or(0).saturating_sub(2).min(3));
    ms.saturating_add(unit / 2) / unit * unit
}

fn lacks_number(entry: &Entry) -> bool {
    !entry.actor.contains('#')
        && !entry.fields.contains_key(word::TRACED)
        && ![word::SPEC, word::CLOCK, word::MISFIRE].contains(&entry.actor.as_str())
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
    fn after_a_settle_the_specs_action_comes_before_its_effects() {
        let entries = [
            ("spec", "fixture", "a"),
            ("spec", "rest", "settled"),
            ("spec", "released", "from x"),
            ("a#1", "start", ""),
        ];
        assert_eq!(shown(&entries), "spec  released from x\na#1   start\n");
    }

    #[test]
    fn interleavings_between_rests_look_the_same() {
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
