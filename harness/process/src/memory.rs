//! The memory cap of a whole tree.

use std::time::{Duration, Instant};

use crate::procfs;

const SHORTEST: Duration = Duration::from_millis(5);
const LONGEST: Duration = Duration::from_millis(50);
/// More than a few cores can touch for the first time.
const BYTES_A_NANOSECOND: u64 = 16;

/// Samples a tree's memory against a cap.
#[derive(Debug)]
pub(crate) struct Meter {
    cap: u64,
    pub due: Instant,
    pub peak: u64,
    /// The last sample, and since when every sample has been the same.
    steady: (u64, Instant),
}

impl Meter {
    pub fn new(cap: u64) -> Self {
        Self {
            cap,
            due: Instant::now() + time_to_fill(cap),
            peak: 0,
            steady: (0, Instant::now()),
        }
    }

    /// Takes a sample of the tree below `warden`, if one is due.
    pub fn sample(&mut self, warden: u32) {
        let started = Instant::now();
        if started < self.due {
            return;
        }
        let pids = procfs::descendants(warden);
        let mut used = pids.iter().filter_map(|&pid| resident(pid)).sum();
        if used > self.cap {
            // Pages shared since a fork were counted once for each holder. Their fair shares are
            // slow to read, so they are read only now.
            used = pids
                .iter()
                .filter_map(|&pid| share(pid).or_else(|| resident(pid)))
                .sum();
        }
        self.peak = self.peak.max(used);
        if used != self.steady.0 {
            self.steady = (used, started);
        }
        let pause = (started.elapsed() * 4).max(self.steady.1.elapsed() / 8);
        let safe = time_to_fill(self.cap.saturating_sub(used));
        self.due = Instant::now() + pause.clamp(safe, LONGEST);
    }

    pub fn is_over(&self) -> bool {
        self.peak > self.cap
    }
}

/// A tree that is far below its cap needs no sample soon.
fn time_to_fill(bytes: u64) -> Duration {
    Duration::from_nanos(bytes / BYTES_A_NANOSECOND).clamp(SHORTEST, LONGEST)
}

fn resident(pid: u32) -> Option<u64> {
    sum(
        &format!("/proc/{pid}/status"),
        ["RssAnon", "RssShmem", "VmSwap"],
    )
}

fn share(pid: u32) -> Option<u64> {
    sum(
        &format!("/proc/{pid}/smaps_rollup"),
        ["Pss_Anon", "Pss_Shmem", "SwapPss"],
    )
}

fn sum(path: &str, keys: [&str; 3]) -> Option<u64> {
    let text = procfs::text(path)?;
    let bytes = |key| {
        Some(
            procfs::field(&text, key)?
                .strip_suffix(" kB")?
                .parse::<u64>()
                .ok()?
                * 1024,
        )
    };
    keys.into_iter().map(bytes).sum()
}
