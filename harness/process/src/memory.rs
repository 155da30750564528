//! The memory cap of a whole tree.

use std::time::{Duration, Instant};

use crate::procfs;

const MIN_INTERVAL: Duration = Duration::from_millis(5);
const MAX_INTERVAL: Duration = Duration::from_millis(50);
/// An upper bound on how fast a few cores can fill new memory.
const BYTES_PER_NANOSECOND: u64 = 16;

/// Samples a tree's memory against a cap.
#[derive(Debug)]
pub(crate) struct MemoryMonitor {
    cap: u64,
    pub due: Instant,
    pub peak: u64,
    /// The last sample, and when that value was first seen.
    last: (u64, Instant),
}

impl MemoryMonitor {
    pub fn new(cap: u64) -> Self {
        Self {
            cap,
            due: Instant::now() + time_to_fill(cap),
            peak: 0,
            last: (0, Instant::now()),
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
            // That counts a page once for each process that shares it. The proportional set size
            // does not, but it is slow to read, so it is read only now.
            let size = |&pid: &u32| proportional(pid).or_else(|| resident(pid));
            used = pids.iter().filter_map(size).sum();
        }
        self.peak = self.peak.max(used);
        if used != self.last.0 {
            self.last = (used, started);
        }
        let pause = (started.elapsed() * 4).max(self.last.1.elapsed() / 8);
        let safe = time_to_fill(self.cap.saturating_sub(used));
        self.due = Instant::now() + pause.clamp(safe, MAX_INTERVAL);
    }

    pub fn is_over(&self) -> bool {
        self.peak > self.cap
    }
}

/// The least time in which a tree could use this much more memory. No sample is needed sooner.
fn time_to_fill(bytes: u64) -> Duration {
    Duration::from_nanos(bytes / BYTES_PER_NANOSECOND).clamp(MIN_INTERVAL, MAX_INTERVAL)
}

fn resident(pid: u32) -> Option<u64> {
    sum_of_sizes(pid, "status", ["RssAnon", "RssShmem", "VmSwap"])
}

fn proportional(pid: u32) -> Option<u64> {
    sum_of_sizes(pid, "smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"])
}

fn sum_of_sizes(pid: u32, file: &str, keys: [&str; 3]) -> Option<u64> {
    let text = procfs::text(&format!("/proc/{pid}/{file}"))?;
    let bytes = |key| {
        let kibibytes = procfs::field(&text, key)?.strip_suffix(" kB")?;
        Some(kibibytes.parse::<u64>().ok()? * 1024)
    };
    keys.into_iter().map(bytes).sum()
}
