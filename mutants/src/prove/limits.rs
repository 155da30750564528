//! How long a run may take, and how often it is repeated.

use std::time::Duration;

use super::Pipeline;
use crate::backend::{Request, TestIndex, Variant};
use crate::exec::Enough;

pub const MIN_TIMEOUT: Duration = Duration::from_secs(15);
/// A run with light effort has hung if it takes this much more than three intact runs.
const LIGHT_PATIENCE: Duration = Duration::from_secs(5);
const MIN_MEMORY: u64 = 1 << 30;

/// What the runs for a verdict may cost without `--runs`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// For a part or a knockout that does not decide the exit code.
    Light,
    /// For a test that has failed intact, to tell whether it is flaky or broken.
    Medium,
    /// The deciding test gets all its runs, even if each times out.
    Full,
}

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
            tests_per_process: 1,
            only: None,
        }
    }

    /// Without `--runs`, lowers the cost of one of `peers` requests that run together.
    pub(super) fn limit(&self, mut request: Request, effort: Effort, peers: usize) -> Request {
        let (state, options) = (&self.tests[request.test], self.options);
        if !options.limits_repeats {
            return request;
        }
        let is_intact = request.variant == Variant::Intact;
        // The fewest runs. More follow for this part of one run of all tests, or for this long.
        let least = match effort {
            Effort::Light if is_intact => Some((5_u32, 0.05, Duration::from_millis(100))),
            Effort::Light => Some((2, 0.05, Duration::from_millis(100))),
            Effort::Medium => Some((5, 0.5, Duration::from_secs(2))),
            Effort::Full => None,
        };
        request.limits.enough = least.map(|(runs, share, time)| Enough {
            // A request for fewer runs follows some earlier ones.
            runs: runs.saturating_sub(options.runs - request.runs),
            time: self.time_of_all_tests.mul_f64(share).max(time) / peers as u32,
            stops_unless_failed: effort == Effort::Light && !is_intact,
        });
        // It has already failed alone, so a failure of overlapping runs would start a needless check.
        request.limits.may_overlap &= !(state.test.is_suite && effort == Effort::Medium);
        let patience = match effort {
            Effort::Light => LIGHT_PATIENCE,
            _ => MIN_TIMEOUT,
        };
        // An unknown command may have to compile more under a revert than it did intact.
        let is_unknown = state.test.is_suite && !state.intact.is_by_case;
        if state.can_pass() && options.timeout.is_none() && !is_unknown {
            request.limits.timeout = state.slowest * 3 + patience;
        }
        request
    }
}
