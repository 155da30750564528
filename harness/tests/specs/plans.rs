//! Generated plans: whatever the child does, `close()` returns and the child is reaped.

use std::process::Stdio;
use std::time::Duration;

use misfire::{Plan, Plans, SpawnState, Stage};
use misfire_macros::needs_rest;
use misfire_points::guard;
use tokio::process::{Child, Command};

use crate::support::run;

async fn close(mut child: Child) {
    let grace = Duration::from_secs(5);
    if tokio::time::timeout(grace, child.wait()).await.is_err() && guard!("kill-after-grace") {
        child.kill().await.unwrap();
    }
    child.wait().await.unwrap();
}

#[misfire::test(clock = "virtual", plans = Plans::new(), cases = 24)]
async fn close_returns_and_reaps(stage: Stage, plan: Plan) {
    let server = stage.fixture("server", plan);
    let mut command = Command::new(&server);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());

    close(command.spawn().unwrap()).await;

    assert_eq!(server.nth(1).state(), SpawnState::Reaped);
}

#[needs_rest]
#[test]
fn a_failing_plan_is_shrunk_printed_and_can_be_run_again() {
    const SPEC: &str = "plans::close_returns_and_reaps";
    let revert = ("MISFIRE_REVERT", "kill-after-grace");
    for seed in ["1", "2", "3"] {
        let ran = run(SPEC, &[revert, ("MISFIRE_SEED", seed)]);
        let ran = ran.failed_saying(&["deadlock", &format!("from seed {seed}")]);
        let text = ran.between("shrunk: ", "\n");
        let plan: Plan = text.parse().unwrap();
        assert!(plan.rules().len() == 1 && !text.contains(','), "{text}");
        assert!(
            ran.output.contains(&format!("MISFIRE_CASE='{text}'")),
            "{}",
            ran.output
        );

        run(SPEC, &[revert, ("MISFIRE_CASE", text)]).failed_saying(&["deadlock"]);
        run(SPEC, &[("MISFIRE_CASE", text)]).passed_saying(&[]);
    }
    run(SPEC, &[("MISFIRE_CASE", "on strat: hang")]).failed_saying(&["MISFIRE_CASE", "`start`"]);
}

#[misfire::test(
    plans = Plans::new().without("hang").without("stop"),
    fails_without("kill-at-once", by = "hang"),
    cases = 16
)]
fn a_claim_holds_if_some_plan_fails(stage: Stage, plan: Plan) {
    let server = stage.fixture("server", plan);
    let mut child = std::process::Command::new(&server)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    stage.settle().wait();
    if guard!("kill-at-once") {
        child.kill().unwrap();
    }
    child.wait().unwrap();
}
