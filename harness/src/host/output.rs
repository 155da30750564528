//! Prints the body's output with `print!`, so that libtest captures it as any test's.

use std::io::Write;

use misfire_engine::outcome::Outcome;
use misfire_process::Stream;

use super::is_under_runner;
use crate::settings::{BODY_BEGINS, BODY_ENDS};

/// libtest keeps all that a test prints in memory.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Echo {
    has_begun: bool,
    has_ended: bool,
    /// For stdout and stderr: bytes not printed yet, such as half of a character.
    pending: [Vec<u8>; 2],
    printed: usize,
}

impl Echo {
    pub fn take(&mut self, stream: Stream, bytes: &[u8]) {
        if self.printed > MAX_BYTES || (self.has_ended && stream == Stream::Stdout) {
            return;
        }
        let pending = &mut self.pending[usize::from(stream == Stream::Stderr)];
        pending.extend(bytes);
        if stream == Stream::Stdout && !self.has_begun {
            let Some(at) = misfire_process::internal::find(pending, BODY_BEGINS.as_bytes()) else {
                return;
            };
            pending.drain(..at + BODY_BEGINS.len());
            self.has_begun = true;
        }
        if let Some(at) = misfire_process::internal::find(pending, BODY_ENDS.as_bytes()) {
            pending.truncate(at);
            self.has_ended = true;
        }
        let unfinished = pending
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<u8> = pending.drain(..pending.len() - unfinished).collect();
        print(stream, &String::from_utf8_lossy(&whole));
        self.printed += whole.len();
        if self.printed > MAX_BYTES {
            eprintln!(
                "\nmisfire: output beyond {} MiB is not shown",
                MAX_BYTES >> 20
            );
        }
    }
}

fn print(stream: Stream, text: &str) {
    match stream {
        Stream::Stdout => print!("{text}"),
        Stream::Stderr => eprint!("{text}"),
    }
}

/// Prints the output of a run that was not printed as it came.
pub(super) fn print_tails(outcome: &Outcome) {
    let stdout = outcome.stdout.text();
    let body = stdout.split_once(BODY_BEGINS).map(|(_, body)| body);
    let body = body.unwrap_or(&stdout).split(BODY_ENDS).next();
    print(Stream::Stdout, body.unwrap_or_default());
    print(Stream::Stderr, &outcome.stderr.text());
}

/// Shows a line that libtest would hide for a test that passes. Runners parse stdout, so it goes
/// to stderr.
pub(super) fn print_past_capture(line: &str) {
    let is_uncaptured = std::env::args_os()
        .any(|arg| arg == "--nocapture" || arg == "--no-capture")
        || std::env::var("RUST_TEST_NOCAPTURE").is_ok_and(|value| value != "0");
    if !is_uncaptured && !is_under_runner() {
        // One write, so that the line stays whole beside those of other tests.
        let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}
