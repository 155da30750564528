//! `--verbose`: prints each `tracing` event as one line on stderr. Spans are ignored.

use std::fmt::Debug;
use std::io::{self, Write};
use std::time::Instant;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::text::printable;

pub fn enable() {
    // This fails only if it is already enabled.
    let _ = tracing::subscriber::set_global_default(StderrLog(Instant::now()));
}

/// Holds the time at which the command started.
struct StderrLog(Instant);

impl Subscriber for StderrLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        !metadata.is_span()
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => text += &format!(" {value:?}"),
            name => text += &format!(" {name}={value:?}"),
        });
        let module = event.metadata().target().split("::").nth(1).unwrap_or("");
        let seconds = self.0.elapsed().as_secs_f64();
        // One write, so that lines from different threads do not mix.
        let line = format!("[{seconds:7.3}s {module}]{}\n", printable(&text));
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
