//! The two backends for cargo projects, and how both run test binaries.

mod in_place;
mod scratch;
mod shared_files;

pub use in_place::InPlaceBackend;
pub use scratch::ScratchBackend;

use super::{Request, Test};
use crate::cargo::TestCase;
use crate::error::Result;
use crate::exec::{Limits, Protocol, Repeat, Run, Runner, TestCommand, passed_count};
use crate::report::RunResult;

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

/// Runs the command that `command_for` returns for each request. `None` means the test is missing.
fn run_requests(
    runner: &Runner,
    label: &str,
    requests: &[Request],
    command_for: impl Fn(&Request) -> Option<TestCommand>,
    mut record: impl FnMut(usize, Run) + Send,
) -> Result<()> {
    let mut repeats: Vec<Repeat> = Vec::new();
    // The requests that each entry of `repeats` serves.
    let mut served: Vec<Vec<usize>> = Vec::new();
    let mut last_is_shared = false;
    for (at, request) in requests.iter().enumerate() {
        let (Some(mut command), runs) = (command_for(request), request.runs) else {
            let missing = RunResult::Inconclusive("the test is not in this build".into());
            (0..request.runs).for_each(|_| record(at, missing.clone().into()));
            continue;
        };
        // libtest takes any number of names, but runs either the ignored tests or the others.
        let is_shared = request.tests_per_process > 1
            && command.protocol != Protocol::ExitStatus
            && command.args.iter().all(|arg| arg != "--ignored");
        if let (Some(Repeat { command: last, .. }), Some(served)) =
            (repeats.last_mut(), served.last_mut())
            && is_shared
            && last_is_shared
            && (&last.test.package, &last.test.target, &last.revert)
                == (&command.test.package, &command.test.target, &command.revert)
            && served.len() < request.tests_per_process
        {
            last.args.push(command.test.name.into());
            served.push(at);
            continue;
        }
        command.limits = request.limits;
        repeats.push(Repeat { command, runs });
        served.push(vec![at]);
        last_is_shared = is_shared;
    }
    runner.repeat(label, &repeats, |index, mut run| {
        // A custom harness may take only one name.
        if let count @ 2.. = served[index].len() as u32
            && run.result == RunResult::Passed
            && passed_count(&run.stdout) != Some(count)
        {
            run.result = RunResult::Inconclusive("not all of its tests ran".into());
        }
        if served[index].len() > 1 {
            (run.stdout, run.stderr, run.command) = Default::default();
        }
        served[index].iter().for_each(|&at| record(at, run.clone()));
    })
}
