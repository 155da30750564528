//! Passes the body's output on through `print!`, so that libtest captures it as any test's.

use misfire_process::Stream;

/// The body prints this first. What precedes it on stdout is libtest's own preamble.
pub(super) const BODY_BEGINS: &str = "\u{1e}misfire: the body begins\n";

/// libtest keeps all that a test prints in memory.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Echo {
    has_begun: bool,
    /// For stdout and stderr: bytes not printed yet, such as half of a character.
    pending: [Vec<u8>; 2],
    printed: usize,
}

impl Echo {
    pub fn take(&mut self, stream: Stream, bytes: &[u8]) {
        if self.printed > MOST_BYTES {
            return;
        }
        let pending = &mut self.pending[usize::from(stream == Stream::Stderr)];
        pending.extend(bytes);
        if stream == Stream::Stdout && !self.has_begun {
            let Some(at) = misfire_process::find(pending, BODY_BEGINS.as_bytes()) else {
                return;
            };
            pending.drain(..at + BODY_BEGINS.len());
            self.has_begun = true;
        }
        let unfinished = pending
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        let whole: Vec<u8> = pending.drain(..pending.len() - unfinished).collect();
        print(stream, &String::from_utf8_lossy(&whole));
        self.printed += whole.len();
        if self.printed > MOST_BYTES {
            eprintln!(
                "\nmisfire: output beyond {} MiB is not shown",
                MOST_BYTES >> 20
            );
        }
    }
}

pub(super) fn print(stream: Stream, text: &str) {
    match stream {
        Stream::Stdout => print!("{text}"),
        Stream::Stderr => eprint!("{text}"),
    }
}

/// A tail of stdout without libtest's preamble.
pub(super) fn after_preamble(stdout: &str) -> &str {
    stdout
        .split_once(BODY_BEGINS)
        .map_or(stdout, |(_, body)| body)
}
