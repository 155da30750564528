//! The director's copy of the journal.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use misfire_fixtures::journal::{Entry, Reader, Writer, event};

use super::clock::Clock;
use crate::timeline::word;

/// The default one has no file, and records nothing.
#[derive(Default)]
pub(super) struct Log {
    file: Option<(Writer, Reader)>,
    entries: Vec<Entry>,
    /// The indices of each actor's entries.
    by_actor: BTreeMap<String, Vec<usize>>,
    /// The first failure to read or write. A journal with missing entries proves nothing.
    error: Option<io::Error>,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: Some((Writer::open(path)?, Reader::new(path))),
            ..Self::default()
        })
    }

    pub fn write(&mut self, entry: impl FnOnce() -> Entry) {
        if let Some((writer, _)) = &self.file {
            self.error = self.error.take().or(writer.append(&entry()).err());
        }
    }

    pub fn mark_rest(&mut self) {
        self.write(|| Entry::new(word::SPEC, word::REST, ""));
    }

    /// Records a rest, and what the director did at it.
    pub fn write_at_rest(&mut self, entry: impl FnOnce() -> Entry) {
        self.mark_rest();
        self.write(|| entry().with(word::REST, true));
    }

    /// Consecutive skips are summed in memory only, or a periodic timer would fill the journal.
    pub fn write_skip(&mut self, clock: &Clock, from: Duration, step: Duration) {
        let (ms, is_rounded) = (clock.skipped_millis(from, step), clock.covers_tree());
        // A runtime's own tiny sleeps differ from run to run.
        if is_rounded && step < Duration::from_micros(500) && ms.unwrap_or(0) == 0 {
            return;
        }
        self.start_skip(is_rounded);
        self.add_to_skip(ms);
    }

    /// Records a skip of no length, unless the latest entry is a skip.
    pub fn start_skip(&mut self, is_rounded: bool) {
        if self
            .read()
            .last()
            .is_none_or(|last| last.actor != word::CLOCK)
        {
            let skip = Entry::new(word::CLOCK, word::SKIPS, "").with("ms", 0);
            self.write_at_rest(|| match is_rounded {
                true => skip.with(word::ROUNDED, true),
                false => skip,
            });
            self.read();
        }
    }

    pub fn add_to_skip(&mut self, ms: Option<u64>) {
        if let Some(skip) = self.entries.iter_mut().rfind(|it| it.actor == word::CLOCK) {
            let total = skip.fields.get("ms").and_then(|ms| ms.as_u64());
            let total = total.zip(ms).map(|(total, ms)| total + ms);
            skip.fields.insert("ms".to_owned(), total.into());
        }
    }

    /// How many entries have been read.
    pub fn len(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Every entry up to now.
    pub fn read(&mut self) -> &[Entry] {
        match self.file.as_mut().map(|(_, reader)| reader.read()) {
            Some(Ok(new)) => {
                for entry in new {
                    self.by_actor
                        .entry(entry.actor.clone())
                        .or_default()
                        .push(self.entries.len());
                    self.entries.push(entry);
                }
            }
            Some(Err(error)) => drop(self.error.get_or_insert(error)),
            None => {}
        }
        &self.entries
    }

    /// The entries of the actors whose names start with `prefix`, in order.
    pub fn read_actors(&mut self, prefix: &str) -> Vec<&Entry> {
        self.read();
        let actors = self.by_actor.range(prefix.to_owned()..);
        let actors = actors.take_while(|(actor, _)| actor.starts_with(prefix));
        let mut indices = Vec::from_iter(actors.flat_map(|(_, indices)| indices));
        indices.sort_unstable();
        indices.into_iter().map(|&at| &self.entries[at]).collect()
    }

    /// Why the journal cannot be trusted, if a fixture or the journal itself failed.
    pub fn problem(&mut self) -> Option<String> {
        let broke = self.read().iter().find(|entry| entry.event == event::BROKE);
        let broke = broke.map(|entry| format!("{} broke: {}", entry.actor, entry.detail));
        broke.or_else(|| {
            Some(format!(
                "cannot record the timeline: {}",
                self.error.as_ref()?
            ))
        })
    }
}
