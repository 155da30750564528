//! How long a run may take, and how often it is repeated.

use std::time::Duration;

use super::Pipeline;
use crate::backend::{Request, TestIndex, Variant};
use crate::exec::Enough;

pub const MIN_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_MEMORY: u64 = 1 << 30;

/// What the runs for a verdict may cost without `--runs`.
pub struct Effort {
    /// The fewest runs of the deciding test.
    runs: u32,
    /// It is repeated further for as long as this part of one run of all tests takes,
    share: f64,
    /// or for this long.
    time: Duration,
    /// A run has hung if it takes this much more than three intact runs.
    patience: Duration,
}

/// For intact runs, and for the guards that decide the exit code.
pub const FULL: Effort = Effort {
    runs: 5,
    share: 0.5,
    time: Duration::from_secs(2),
    patience: MIN_TIMEOUT,
};

/// For parts and knockouts.
pub const LIGHT: Effort = Effort {
    runs: 2,
    share: 0.1,
    time: Duration::from_millis(500),
    patience: Duration::from_secs(5),
};

impl Pipeline<'_> {
    /// A request with the limits that follow from the test's intact runs.
    pub(super) fn request(&self, test: TestIndex, variant: Variant, runs: u32) -> Request {
        let (state, options) = (&self.tests[test], self.options);
        let mut limits = state.test.limits;
        if state.can_pass() {
            let timeout = (state.slowest * 20).max(MIN_TIMEOUT);
            let memory = (state.peak_memory * 10).max(MIN_MEMORY);
            limits.timeout = options.timeout.unwrap_or(timeout);
            limits.memory_cap = options.memory.or(Some(memory));
        }
        Request {
            test,
            variant,
            runs,
            limits,
            may_share_process: false,
            only: None,
        }
    }

    /// Without `--runs`, lowers the cost of one of `peers` requests that run together.
    pub(super) fn limit(&self, mut request: Request, effort: &Effort, peers: usize) -> Request {
        let (state, options) = (&self.tests[request.test], self.options);
        if !options.limits_repeats {
            return request;
        }
        let time = self
            .time_of_all_tests
            .mul_f64(effort.share)
            .max(effort.time);
        request.limits.enough = Some(Enough {
            // A request for fewer runs follows some earlier ones.
            runs: effort.runs.saturating_sub(options.runs - request.runs),
            time: time / peers as u32,
        });
        // An unknown command may have to compile more under a revert than it did intact.
        let is_unknown = state.test.is_suite && !state.intact.is_by_case;
        if state.can_pass() && options.timeout.is_none() && !is_unknown {
            request.limits.timeout = state.slowest * 3 + effort.patience;
        }
        request
    }
}
