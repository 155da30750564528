//! The director's view of the journal.

use std::io;
use std::path::Path;

use misfire_fixtures::journal::{Entry, Reader, Writer, event};

use crate::timeline::word;

pub(crate) struct Log {
    writer: Writer,
    reader: Reader,
    entries: Vec<Entry>,
    /// The first failure to read or write. A record with holes proves nothing.
    error: Option<io::Error>,
    /// Set where orders run in place, and no timeline is kept.
    pub muted: bool,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::open(path)?,
            reader: Reader::new(path),
            entries: Vec::new(),
            error: None,
            muted: false,
        })
    }

    pub fn write(&mut self, entry: impl FnOnce() -> Entry) {
        if !self.muted {
            self.error = self.error.take().or(self.writer.append(&entry()).err());
        }
    }

    /// Marks a rest, and what the stage did at it.
    pub fn write_at_rest(&mut self, entry: impl FnOnce() -> Entry) {
        self.mark_rest();
        self.write(|| entry().with(word::REST, true));
    }

    /// Skips in a row are summed in memory alone, or a heartbeat would fill the journal.
    pub fn write_skip(&mut self, ms: Option<u64>) {
        let is_skip = |entry: &Entry| entry.actor == word::CLOCK;
        let mut so_far = self
            .read()
            .last()
            .filter(|last| is_skip(last))
            .map(|last| last.fields.get("ms")?.as_u64());
        if so_far.is_none() {
            self.write_at_rest(|| Entry::new(word::CLOCK, word::SKIPS, ""));
            self.read();
            so_far = Some(Some(0));
        }
        if let Some(skip) = self.entries.iter_mut().rfind(|entry| is_skip(entry)) {
            let total = so_far.flatten().zip(ms).map(|(so_far, ms)| so_far + ms);
            skip.fields.insert("ms".to_owned(), total.into());
        }
    }

    pub fn mark_rest(&mut self) {
        self.write(|| Entry::new(word::SPEC, word::REST, ""));
    }

    /// Every entry up to now.
    pub fn read(&mut self) -> &[Entry] {
        match self.reader.read() {
            Ok(new) => self.entries.extend(new),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
        &self.entries
    }

    /// Why the record cannot be trusted, if a fixture or the journal itself failed.
    pub fn breakage(&mut self) -> Option<String> {
        let broke = self.read().iter().find(|entry| entry.event == event::BROKE);
        let broke = broke.map(|entry| format!("{} broke: {}", entry.actor, entry.detail));
        broke.or_else(|| {
            self.error
                .as_ref()
                .map(|error| format!("cannot keep the timeline: {error}"))
        })
    }
}

/// Whether a spec that waits for `words` means this entry: `eof`, `mark flushed`, `end: exit 1`.
pub(crate) fn is_meant(entry: &Entry, words: &str) -> bool {
    match words.trim().strip_prefix(&entry.event) {
        Some("") => true,
        Some(rest) => rest.starts_with([':', ' ']) && rest[1..].trim_start() == entry.detail,
        None => false,
    }
}
