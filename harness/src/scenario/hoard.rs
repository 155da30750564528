//! Cuts short a run whose buffer grows too slowly ever to reach the limit.
//!
//! Many readers copy their whole buffer for each read, and would need minutes. Their CPU time
//! decides, so that the verdict does not depend on the load.

use std::time::{Duration, Instant};

use misfire_fixtures::journal;
use misfire_process::Tree;

use super::judge::is_hoarding;
use super::seen::CHILD;
use super::sys;
use crate::director::Director;

/// Far more than a reader needs to take the whole flood, if it does not copy it again and again.
const CPU_ALLOWED: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Hoard {
    usual_memory: u64,
    last_look: Instant,
    cpu_at_first_byte: Option<Duration>,
    pub was_cut_short: bool,
}

impl Hoard {
    pub fn above(usual_memory: u64) -> Self {
        Self {
            usual_memory,
            last_look: Instant::now(),
            cpu_at_first_byte: None,
            was_cut_short: false,
        }
    }

    pub fn check(&mut self, director: &Director, tree: &Tree) {
        if self.last_look.elapsed() < INTERVAL {
            return;
        }
        self.last_look = Instant::now();
        let written = journal::written(&director.folder.journal(), &format!("{CHILD}#1"));
        let Ok(written @ 1..) = written.map(|written| written.stdout + written.stderr) else {
            return;
        };
        let cpu = sys::cpu_time_of(tree);
        let is_slow = cpu >= *self.cpu_at_first_byte.get_or_insert(cpu) + CPU_ALLOWED;
        let peak = tree.peak_memory().unwrap_or(0);
        if is_slow && is_hoarding(peak.saturating_sub(self.usual_memory), written) {
            self.was_cut_short = true;
            director.announce(|state| state.is_abandoned = true);
        }
    }
}
