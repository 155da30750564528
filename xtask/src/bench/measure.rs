//! Taking and printing measurements.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::task::{self, Result};

/// How long `command` took, and its stdout. It must succeed.
pub fn time(command: &mut Command) -> Result<(Duration, String)> {
    let started = Instant::now();
    let stdout = task::output(command)?;
    Ok((started.elapsed(), stdout))
}

pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() / 2]
}

/// The median of `rounds` measurements.
pub fn median_of(rounds: usize, measure: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let times = std::iter::repeat_with(measure).take(rounds);
    times.collect::<Result<Vec<_>>>().map(median)
}

/// `value` with about three digits.
pub fn rounded(value: f64) -> String {
    let decimals = usize::from(value < 10.0) + usize::from(value < 100.0);
    format!("{value:.decimals$}")
}

pub fn millis(time: Duration) -> String {
    format!("{} ms", rounded(time.as_secs_f64() * 1e3))
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// `time` as a multiple of `other`, such as `1.35×`.
pub fn ratio(time: Duration, other: Duration) -> String {
    format!("{}×", rounded(time.div_duration_f64(other)))
}
