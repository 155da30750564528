//! Helpers that several backends use.

use std::time::Duration;

use super::Test;
use crate::exec::{Limits, Run};
use crate::options::Options;
use crate::report::{RunResult, TestId};
use crate::scratch::Scratch;
use crate::text::shell_join;

/// The timeout for a whole suite or build whose usual duration is not known yet.
pub const FIRST_SUITE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The command after `--`, as a test.
pub fn command_as_test(options: &Options) -> Test {
    Test {
        id: TestId {
            name: shell_join(&options.command),
            ..TestId::default()
        },
        limits: Limits {
            timeout: FIRST_SUITE_TIMEOUT,
            // An unknown command may use fixed files or ports.
            may_overlap: options.jobs.is_some_and(|jobs| jobs > 1),
            ..Limits::default()
        },
        ..Test::default()
    }
}

/// Makes a failure name the user's files instead of their copies.
pub fn restore_paths(scratch: &Scratch, run: &mut Run) {
    if let RunResult::Failed(_, failure) = &mut run.result {
        let texts = [&mut failure.message, &mut failure.output];
        for text in texts.into_iter().chain(&mut failure.rerun) {
            *text = scratch.with_original_paths(text);
        }
    }
}
