//! One run of a driver, as plain data.

use std::time::Duration;

use misfire_fixtures::journal::{Entry, event};
use misfire_process::{End, Tail};

use crate::outcome::{FixtureUse, IdleHang, Outcome};
use crate::timeline::word;

/// The fixture's name, as in `misfire run`.
pub(super) const CHILD: &str = "child";
const WRAPPER: &str = "the signal went to the child's parent, which seems to be a shell or a launcher \
    and not the driver: start the child directly, or with `exec`";

#[derive(Clone, Debug)]
pub(super) struct Observation {
    pub end: End,
    pub is_deadlock: bool,
    pub idle_hang: Option<IdleHang>,
    pub timeout: Duration,
    /// The driver spent much of that time waiting for a CPU.
    pub was_starved: bool,
    pub stdout: String,
    pub stderr: String,
    /// What the child and its descendants did.
    pub events: Vec<Entry>,
    /// What the plan's rules for system points did to the driver's processes.
    pub injected: Vec<Entry>,
    /// The child's file was run, even if it was killed before it could record a start.
    pub was_launched: bool,
    pub has_fired: bool,
    /// Those of the child's processes that outlived the driver, and their states, if that is known.
    pub leaks: Option<Vec<(String, &'static str)>>,
    pub inconclusive: Option<String>,
    pub hit_memory_cap: bool,
    /// It was stopped because a buffer kept growing, too slowly to reach the cap.
    pub was_stopped_early: bool,
    pub peak_memory: Option<u64>,
    /// The most bytes that one spawn wrote.
    pub written: u64,
}

impl Observation {
    pub fn of(outcome: &Outcome, timeout: Duration) -> Self {
        let events = outcome.timeline.events().iter().map(|one| one.entry());
        let (events, mut injected): (Vec<_>, Vec<_>) =
            events.cloned().partition(|one| is_of_child(&one.actor));
        injected.retain(|one| one.fields.contains_key(word::TRACED));
        // A driver's own helpers, such as the `sleep` of a shell's watchdog, are not the child's.
        let leaks = outcome.leaks.as_ref().map(|leaks| {
            let own = leaks.iter().filter(|leak| is_of_child(&leak.actor));
            own.map(|leak| (leak.actor.clone(), leak.state())).collect()
        });
        let count = |word: &str| events.iter().filter(|one| one.event == word).count();
        let all_ended = count(event::START) + count(event::PROBE) == count(event::END);
        Self {
            end: outcome.end,
            is_deadlock: outcome.is_deadlock(),
            idle_hang: outcome.idle_hang(),
            timeout,
            stdout: text(&outcome.stdout),
            stderr: text(&outcome.stderr),
            was_launched: outcome.fixtures.get(CHILD) >= Some(&FixtureUse::Started),
            has_fired: outcome.fired.contains(CHILD) || !injected.is_empty(),
            leaks: leaks.or_else(|| all_ended.then(Vec::new)),
            inconclusive: (outcome.inconclusive().map(str::to_owned))
                .or(outcome.guards_lost.clone())
                .or(outcome.has_signalled_wrapper.then(|| WRAPPER.to_owned())),
            hit_memory_cap: outcome.memory_cap_hit,
            was_stopped_early: false,
            was_starved: false,
            peak_memory: outcome.peak_memory,
            written: outcome.most_written,
            events,
            injected,
        }
    }

    /// Whether the timeline has this event, written as `eof`, `mark flushed` or `end: exit 1`.
    pub fn has(&self, words: &str) -> bool {
        // A child whose stdin had ended when it died was still alive at the end of its input.
        let outlived_stdin = |entry: &Entry| {
            words == event::EOF && entry.fields.get("stdin_ended") == Some(&true.into())
        };
        let is_it = |entry| crate::timeline::matches(entry, words) || outlived_stdin(entry);
        self.events.iter().chain(&self.injected).any(is_it)
            || (words == event::START && self.was_launched)
    }

    /// The actors that the driver itself started.
    pub fn spawns(&self) -> impl Iterator<Item = &str> {
        let starts = self.events.iter().filter(|one| one.event == event::START);
        let actors = starts.map(|one| one.actor.as_str());
        actors.filter(|actor| !actor.contains('/'))
    }

    pub fn output(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines().chain(self.stderr.lines())
    }
}

fn is_of_child(actor: &str) -> bool {
    actor.split('#').next() == Some(CHILD)
}

/// Invalid bytes become `?`, so that a replacement character can only be the driver's own.
fn text(tail: &Tail) -> String {
    let bytes = tail.bytes();
    let pieces = bytes.utf8_chunks().flat_map(|chunk| {
        let invalid = if chunk.invalid().is_empty() { "" } else { "?" };
        [chunk.valid(), invalid]
    });
    pieces.collect()
}
