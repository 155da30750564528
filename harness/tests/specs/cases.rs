//! Specs with the cases of rstest and test-case.

use std::collections::BTreeMap;
use std::process::Command;

use misfire::Stage;
use misfire_points::{guard, point_async};
use rstest::{fixture, rstest};
use test_case::{test_case, test_matrix};

use crate::support::{Notes, fails};

fn exit_code(stage: &Stage, action: &str) -> Option<i32> {
    let tool = stage.fixture("tool", format!("on start: {action}"));
    let status = Command::new(tool.path()).status().unwrap();
    status.code().filter(|_| guard!("read-the-code"))
}

#[fixture]
fn codes() -> BTreeMap<&'static str, i32> {
    BTreeMap::from([("exit 3", 3), ("exit 4", 4)])
}

#[misfire::test(fails_without("read-the-code"))]
#[rstest]
#[case("exit 3")]
#[case::named("exit 4")]
fn with_rstest(codes: BTreeMap<&str, i32>, stage: Stage, #[case] action: &str) {
    assert_eq!(exit_code(&stage, action), Some(codes[action]));
}

#[rstest]
#[case(3)]
#[misfire::test]
fn below_rstest(#[case] code: i32, #[ignore] stage: Stage) {
    assert_eq!(exit_code(&stage, &format!("exit {code}")), Some(code));
}

#[misfire::test(fails_without("read-the-code"))]
#[test_case("exit 3" => Some(3))]
#[test_case("exit 4" => Some(4); "named")]
fn with_test_case(stage: misfire::Stage, action: &str) -> Option<i32> {
    // A plain spec has no runtime.
    assert!(tokio::runtime::Handle::try_current().is_err());
    exit_code(&stage, action)
}

async fn race() -> String {
    let notes = Notes::default();
    let step = async |actor| {
        point_async!("step", actor).await;
        notes.add(actor);
    };
    tokio::join!(step("a"), step("b"));
    notes.read()
}

#[misfire::test]
#[rstest]
async fn async_with_rstest(stage: Stage, #[values("a", "b")] last: &str) {
    stage.last(format!("step[{last}]"));
    assert!(race().await.ends_with(last));
}

#[misfire::test(needs_rest)]
#[test_matrix(["a", "b"])]
async fn async_with_test_case(last: &str, stage: Stage) -> Result<(), String> {
    stage.last(format!("step[{last}]"));
    let order = race().await;
    order.ends_with(last).then_some(()).ok_or(order)
}

#[misfire::test]
#[test_case("exit 3" => Some(4); "wrong")]
#[ignore = "run by the test below"]
fn wrong_case(stage: Stage, action: &str) -> Option<i32> {
    exit_code(&stage, action)
}

#[test]
fn a_failing_case_is_one_test_with_a_timeline() {
    let words = ["Some(3)", "tool#1", "1 failed"];
    fails("cases::wrong_case::test_case_1_wrong", &words);
}
