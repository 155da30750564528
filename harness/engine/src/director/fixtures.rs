//! A run's fixtures, and how far each of them came.
//!
//! A fixture that is killed at once cannot record even its start. But to run a file the kernel
//! opens it, and inotify reports that.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use misfire_fixtures::Plan;
use misfire_fixtures::journal::{Entry, event};

use super::Director;
use crate::outcome::FixtureUse;
use crate::sys::OpenEvents;
use crate::timeline::word;

/// All runs of this process share one inotify instance, since a user often may have only 128.
static OPENS: Mutex<Opens> = Mutex::new(Opens {
    events: None,
    counts: BTreeMap::new(),
});

struct Opens {
    events: Option<OpenEvents>,
    /// By watch, then by file name.
    counts: BTreeMap<i32, BTreeMap<Vec<u8>, usize>>,
}

/// The counts up to now.
fn opens() -> MutexGuard<'static, Opens> {
    let mut opens = OPENS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Opens {
        events: Some(events),
        counts,
    } = &mut *opens
    {
        events.read(|watch, name| {
            if let Some(counts) = counts.get_mut(&watch) {
                *counts.entry(name.to_owned()).or_default() += 1;
            }
        });
    }
    opens
}

/// Counts how often each file in one directory is opened.
struct OpenCounter(i32);

impl OpenCounter {
    fn new(dir: &Path) -> io::Result<Self> {
        let mut opens = opens();
        let events = match &mut opens.events {
            Some(events) => events,
            none => none.insert(OpenEvents::new()?),
        };
        let watch = events.watch(dir)?;
        opens.counts.insert(watch, BTreeMap::new());
        Ok(Self(watch))
    }

    fn count(&self, name: &str) -> usize {
        let opens = opens();
        (opens.counts[&self.0].get(name.as_bytes()).copied()).unwrap_or(0)
    }
}

impl Drop for OpenCounter {
    fn drop(&mut self) {
        opens().counts.remove(&self.0);
    }
}

#[derive(Default)]
pub(super) struct Fixtures {
    /// The name of each, and whether its plan has rules.
    plans: Vec<(String, bool)>,
    /// See [`Outcome::plan_notes`](crate::outcome::Outcome::plan_notes).
    pub notes: Vec<String>,
    counter: Option<io::Result<OpenCounter>>,
}

impl Fixtures {
    /// Keeps the kernel's queue of events from overflowing.
    pub fn read_opens(&self) {
        if self.counter.is_some() {
            drop(opens());
        }
    }

    pub fn uses(&self, entries: &[Entry]) -> BTreeMap<String, FixtureUse> {
        let mut seen = BTreeMap::<&str, (usize, FixtureUse)>::new();
        for entry in entries.iter().filter(|entry| entry.actor.contains('#')) {
            let (starts, most) = seen.entry(entry.fixture()).or_default();
            let found = match entry.event.as_str() {
                event::RULE => FixtureUse::Fired,
                event::END if entry.detail.starts_with("killed") => FixtureUse::Killed,
                _ => FixtureUse::Started,
            };
            *starts += usize::from([event::START, event::PROBE].contains(&entry.event.as_str()));
            *most = found.max(*most);
        }
        let use_of = |name: &str| {
            let (starts, recorded) = seen.get(name).copied().unwrap_or_default();
            recorded.max(match &self.counter {
                Some(Ok(counter)) if counter.count(name) > starts => FixtureUse::Killed,
                Some(Err(_)) => FixtureUse::Unknown,
                _ => FixtureUse::NeverStarted,
            })
        };
        let names = self.plans.iter().map(|(name, _)| name);
        names.map(|name| (name.clone(), use_of(name))).collect()
    }

    /// A sentence for each plan that had no effect on the run.
    pub fn unused(&self, uses: &BTreeMap<String, FixtureUse>) -> Vec<String> {
        let plans = self.plans.iter().filter(|(_, has_rules)| *has_rules);
        let sentence = |(name, _): &(String, bool)| {
            let why = match (uses[name], &self.counter) {
                (FixtureUse::Killed | FixtureUse::Fired, _) => return None,
                (FixtureUse::Started, _) => "none of its triggers happened".to_owned(),
                (_, Some(Err(error))) => format!(
                    "it was never started, or was killed at once (inotify would tell: {error})"
                ),
                _ => "it was never started".to_owned(),
            };
            Some(format!("no rule of the fixture {name:?} ever fired: {why}"))
        };
        plans.filter_map(sentence).collect()
    }
}

impl Director {
    /// Creates a fixture. A body may have no descriptors or no right to do that itself.
    pub(crate) fn add_fixture(
        &mut self,
        name: &str,
        plan: &Plan,
        wrapped: &[OsString],
    ) -> io::Result<()> {
        self.is_concurrent = true;
        if self.fixtures.plans.iter().any(|(other, _)| other == name) {
            let why = format!(
                "there is already a fixture named {name:?}: choose another name, or use \
                 `in spawn N` in one plan"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let dir = self.dir.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        dir.install(name, plan, wrapped)?;
        let has_rules = !plan.rules().is_empty();
        // A spec never asks whether a plan without rules was used.
        if has_rules || self.spec.is_none() {
            (self.fixtures.counter).get_or_insert_with(|| OpenCounter::new(&dir.fixtures()));
        }
        (self.log).write(|| Entry::new(word::SPEC, word::FIXTURE, name));
        let notes = plan.notes().into_iter();
        (self.fixtures.notes).extend(notes.map(|note| format!("{name}'s plan: {note}")));
        self.fixtures.plans.push((name.to_owned(), has_rules));
        Ok(())
    }
}
