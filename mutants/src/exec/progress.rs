//! A progress line on stderr, only when that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text::printable;

/// Cleared on drop.
pub struct Progress(Option<ProgressBar>);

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
        let is_shown = !bar.is_hidden() && !tracing::enabled!(tracing::Level::DEBUG);
        Self(is_shown.then(|| {
            let style = ProgressStyle::with_template(template).expect("the templates are fixed");
            let bar = bar
                .with_style(style.progress_chars("=> "))
                .with_prefix(printable(label));
            bar.enable_steady_tick(Duration::from_millis(250));
            bar.with_finish(ProgressFinish::AndClear)
        }))
    }

    pub fn set_message(&self, what: impl FnOnce() -> String) {
        if let Some(bar) = &self.0 {
            bar.set_message(printable(&what()));
        }
    }

    pub fn step(&self) {
        if let Some(bar) = &self.0 {
            bar.inc(1);
        }
    }
}
