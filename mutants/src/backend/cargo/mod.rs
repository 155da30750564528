//! The two backends for cargo projects, and how both run test binaries.

mod in_place;
mod scratch;

use std::sync::Arc;

pub use in_place::InPlaceBackend;
pub use scratch::ScratchBackend;

use super::{Record, Request, Test, Variant};
use crate::cargo::TestCase;
use crate::error::Result;
use crate::exec::{Limits, Repeat, Run, Runner, TestCommand};
use crate::report::RunResult;

/// Few enough that quick tests finish within the timeout of one.
const MAX_TESTS_IN_ONE_PROCESS: usize = 128;

const NOT_COMPILED: &str = "it is not compiled here: it is for another platform, feature or target";
const LIST_TESTS_HELP: &str = "`cargo test -- --list` shows the names; --exact needs the full name with its \
                               modules, and an ignored test needs --include-ignored";

fn as_test(case: &TestCase) -> Test {
    Test {
        id: case.id.clone(),
        limits: Limits {
            may_overlap: true,
            ..Limits::default()
        },
        ..Test::default()
    }
}

/// Runs the case that `find` returns for each request. `configure` completes its command.
fn run_cases(
    runner: &Runner,
    label: &str,
    requests: &[Request],
    find: impl Fn(&Request) -> Option<TestCase>,
    configure: impl Fn(&Request, &mut TestCommand),
    record: Record<'_>,
) -> Result<()> {
    let mut repeats: Vec<Repeat> = Vec::new();
    // The requests that each entry of `repeats` serves.
    let mut served: Vec<Vec<usize>> = Vec::new();
    // The binary of the last entry, if more tests may join its process.
    let mut shared = None;
    for (at, request) in requests.iter().enumerate() {
        let Some(case) = find(request) else {
            let missing = RunResult::Inconclusive("the test is not in this build".into());
            (0..request.runs).for_each(|_| record(at, Run::from(missing.clone()).into()));
            continue;
        };
        let may_share = request.may_share_process && case.can_share_process();
        if let (Some(binary), Some(last), Some(served)) =
            (&shared, repeats.last_mut(), served.last_mut())
            && may_share
            && Arc::ptr_eq(binary, &case.binary)
            && served.len() < MAX_TESTS_IN_ONE_PROCESS
        {
            last.command.args.push(case.id.name.into());
            served.push(at);
            continue;
        }
        let mut command = case.command(match &request.variant {
            Variant::Claim(name) => name,
            _ => &case.id.name,
        });
        command.limits = request.limits;
        configure(request, &mut command);
        repeats.push(Repeat {
            command,
            runs: request.runs,
        });
        served.push(vec![at]);
        shared = may_share.then_some(case.binary);
    }
    runner.repeat(label, &repeats, |index, run| {
        served[index]
            .iter()
            .for_each(|&at| record(at, run.clone().into()));
    })
}
