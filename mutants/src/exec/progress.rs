//! Progress on stderr: a bar on a terminal, or else a line every few seconds.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::text::printable;

const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Cleared on drop.
pub struct Progress {
    bar: ProgressBar,
    /// Dropping it ends the thread that prints the lines.
    _lines: Option<Sender<()>>,
}

impl Progress {
    pub fn counting(label: &str, total: u64) -> Self {
        let template = "{prefix} [{bar:24}] {pos}/{len} {elapsed} {wide_msg}";
        Self::new(label, total, template)
    }

    pub fn waiting(label: &str) -> Self {
        Self::new(label, 0, "{prefix} {elapsed} {wide_msg}")
    }

    fn new(label: &str, total: u64, template: &str) -> Self {
        let bar = ProgressBar::new(total);
        // `--verbose` writes to stderr too, and a bar would overwrite its lines.
        if bar.is_hidden() || tracing::enabled!(tracing::Level::DEBUG) {
            bar.set_draw_target(ProgressDrawTarget::hidden());
            let _lines = Some(print_lines(printable(label), bar.clone()));
            return Self { bar, _lines };
        }
        let style = ProgressStyle::with_template(template).expect("the templates are fixed");
        let bar = bar
            .with_style(style.progress_chars("=> "))
            .with_prefix(printable(label))
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(250));
        Self { bar, _lines: None }
    }

    pub fn set_message(&self, what: impl FnOnce() -> String) {
        if !self.bar.is_hidden() {
            self.bar.set_message(printable(&what()));
        }
    }

    pub fn step(&self) {
        self.bar.inc(1);
    }
}

fn print_lines(label: String, bar: ProgressBar) -> Sender<()> {
    let (sender, receiver) = mpsc::channel();
    // If there can be no thread, the work goes on without the lines.
    let _ = std::thread::Builder::new().spawn(move || {
        while receiver.recv_timeout(LINE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let total = bar.length().filter(|total| *total > 1);
            let count = total.map(|total| format!("{} of {total} done, ", bar.position()));
            let (count, seconds) = (count.unwrap_or_default(), bar.elapsed().as_secs());
            let _ = writeln!(std::io::stderr(), "{label}: {count}{seconds} s");
        }
    });
    sender
}
