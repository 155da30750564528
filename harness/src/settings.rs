//! A spec's options, which both the host and the body read.

use misfire_engine::schedule::Search;

/// The body prints this first. What precedes it on stdout is libtest's own preamble.
pub(crate) const BODY_BEGINS: &str = "\u{1e}misfire: the body begins\n";
/// Under a runner the body prints this last, and returns to libtest.
pub(crate) const BODY_ENDS: &str = "\u{1e}misfire: the body ends\n";

#[derive(Default)]
pub(crate) struct Settings {
    /// libtest's name for the spec.
    pub name: &'static str,
    pub file: &'static str,
    pub line: u32,
    pub has_debug_assertions: bool,
    /// For the multi-thread flavour. 0 is tokio's default.
    pub workers: Option<usize>,
    pub has_virtual_clock: bool,
    pub clock_limit: Option<&'static str>,
    pub timeout: Option<&'static str>,
    pub max_sleep: Option<&'static str>,
    pub search: Option<Search>,
    /// The points in `explore(only = […], except = […])`, which the host parses.
    pub only: &'static [&'static str],
    pub except: &'static [&'static str],
    pub intercepts: bool,
    pub horizon: Option<&'static str>,
    pub seed: Option<u64>,
    pub needs_rest: bool,
    pub is_ignored: bool,
    pub should_panic: Option<&'static str>,
}

impl Settings {
    /// Whether the virtual clock is tokio's own. With `intercept`, the tracer keeps it.
    pub fn pauses_runtime(&self) -> bool {
        self.has_virtual_clock && !self.intercepts
    }
}
