//! A plan, a journal and a replay token, as the release wrote or accepted them.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use misfire::Plan;
use misfire_fixtures::journal;
use misfire_points::{fault, point_async};
use serde_json::Value;

use crate::support::{record, run};

pub const EVERY_ACTION: &str = include_str!("stored/every-action.plan");

#[test]
fn a_plan_is_read_and_printed_the_same() {
    let plan: Plan = EVERY_ACTION.parse().unwrap();
    insta::assert_snapshot!(plan);

    let from_windows = format!("\u{feff}{}", EVERY_ACTION.replace('\n', "\r\n"));
    assert_eq!(from_windows.parse(), Ok(plan.clone()));
    assert_eq!(plan.to_string().parse(), Ok(plan));
}

#[test]
fn a_journal_is_read_whole() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compat/stored/server.journal");
    let json = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let stored = Vec::from_iter(std::fs::read_to_string(&path).unwrap().lines().map(json));

    let entries = journal::read(&path).unwrap();

    assert_eq!(
        Vec::from_iter(entries.iter().map(|entry| json(&entry.encode()))),
        stored
    );
    assert_eq!(entries[0].args(), ["--version"]);
}

/// Fails in one order only, which needs a fault and an early timer.
#[misfire::test(explore, clock = "virtual")]
#[ignore = "run by the tests that replay it"]
async fn rare_order() {
    let steps = RefCell::new(Vec::new());
    let task = async |name: &'static str| {
        point_async!("step", name).await;
        steps.borrow_mut().push(name);
    };
    let timer = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        steps.borrow_mut().push("timer");
    };
    tokio::join!(task("a"), task("b"), task("c"), timer);
    let order = format!("{} {}", steps.take().join(" "), fault!("disk"));
    record(&order);
    assert_ne!(order, "c timer b a true");
}

#[misfire::test(needs_rest)]
fn a_replay_token_runs_its_order() {
    let token = include_str!("stored/replay-token.txt");

    let replay = run("files::rare_order", &[("MISFIRE_REPLAY", token)]);

    assert_eq!(replay.lines, ["c timer b a true"], "{}", replay.output);
    assert!(!replay.passed);
}
