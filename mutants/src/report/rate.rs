//! The failure rate of a test that catches a revert only sometimes.

use std::fmt;

use serde::{Deserialize, Serialize};

const Z_95: f64 = 1.959_964;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    /// The fraction of runs that failed.
    pub observed: f64,
    /// Wilson's 95% interval for that fraction.
    pub interval: [f64; 2],
    /// How many runs give a 95% chance of a failure, if the true rate is the interval's low end.
    pub runs_needed: u32,
}

impl Rate {
    /// `None` unless some runs failed and some did not.
    pub fn of(failed: u32, runs: u32) -> Option<Self> {
        if failed == 0 || failed >= runs {
            return None;
        }
        let (n, z2) = (f64::from(runs), Z_95 * Z_95);
        let p = f64::from(failed) / n;
        let centre = (p + z2 / (2.0 * n)) / (1.0 + z2 / n);
        let margin = Z_95 * (p * (1.0 - p) / n + z2 / (4.0 * n * n)).sqrt() / (1.0 + z2 / n);
        let (low, high) = (centre - margin, centre + margin);
        let rounded = |fraction: f64| (fraction * 1e4).round() / 1e4;
        Some(Self {
            observed: rounded(p),
            interval: [rounded(low), rounded(high)],
            runs_needed: (0.05_f64.ln() / (1.0 - low).ln()).ceil() as u32,
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [observed, low, high] =
            [self.observed, self.interval[0], self.interval[1]].map(|fraction| fraction * 100.0);
        write!(
            f,
            "{observed:.1}% of runs (95% interval {low:.1}% to {high:.1}%); CI needs {} runs for a 95% chance of catching it",
            self.runs_needed
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_of_thirty_has_a_wide_interval() {
        let rate = Rate::of(3, 30).unwrap();
        assert_eq!(
            (rate.observed, rate.interval, rate.runs_needed),
            (0.1, [0.0346, 0.2562], 86)
        );
    }

    #[test]
    fn always_and_never_have_no_rate() {
        assert_eq!((Rate::of(0, 20), Rate::of(20, 20)), (None, None));
    }
}
