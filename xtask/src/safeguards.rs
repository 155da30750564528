//! Reverts misfire's own safeguards, and checks that a test fails without each.

use std::io::Write;
use std::time::Duration;

use misfire_process::{End, Event, Launch, Stream, Tree};

use crate::task::{self, Checkout, Result};

/// Each is the arguments of one `misfire prove`, which exits 0 only if its guards are all pinned.
const PROOFS: &[&[&str]] = &[
    // The guards of `harness/process/misfire.toml`. Each gets a build of its own, since a warden is
    // a fork in which a switch could neither read the environment nor write a trace.
    &[
        "--manifest-path=harness/process/Cargo.toml",
        "--separate-builds",
        "--test=process",
        "--runs=2",
        // These tests mostly wait, and two reverts make them wait until the timeout.
        "--jobs=8",
        "--timeout=15s",
        "--exact",
        "ending::dropping_a_tree_ends_it",
        "descendants::leaks_are_found_in_other_sessions_and_when_stopped",
        "descendants::an_inner_warden_that_ignores_term_is_killed",
    ],
    // Two `guard!`s in the runner. With --workspace, the build is that of `cargo test --workspace`.
    &[
        "--workspace",
        "--lib",
        "--guard=no-test-is-no-pass,flaky-is-no-evidence",
        "exec::classify::",
        "report::judge::",
    ],
];

pub fn run() -> Result {
    let misfire = Checkout::this().build_misfire("dev")?;
    for proof in PROOFS {
        let mut launch = Launch::new(&misfire);
        prove(launch.arg("prove").args(*proof).cwd(task::root()))?;
    }
    Ok(())
}

/// A broken warden leaves processes behind. `prove` must end them, and our own warden checks that it does.
fn prove(launch: &Launch) -> Result {
    let mut tree = Tree::spawn(launch)?;
    tree.stream(|stream, bytes| {
        let _ = match stream {
            Stream::Stdout => std::io::stdout().write_all(bytes),
            Stream::Stderr => std::io::stderr().write_all(bytes),
        };
    });
    let end = loop {
        if let Event::Ended(end) = tree.pump(None)? {
            break end;
        }
    };
    match (end, tree.leaks(Duration::from_secs(10))?.first()) {
        (End::Clean, None) => Ok(()),
        (_, Some(leak)) => Err(format!("`misfire prove` left {leak} behind").into()),
        (end, _) => {
            Err(format!("a safeguard is not pinned: `misfire prove` ended with {end}").into())
        }
    }
}
