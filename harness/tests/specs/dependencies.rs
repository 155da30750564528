//! Marks in a downloaded crate act only if they are named, and never in place of the user's own.

use misfire::Stage;
use misfire_points::{guard, point_async};

use crate::support::{Notes, program, run};

mod pool {
    include!(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/specs/registry/src/index-0/pool-1.0.0/lib.rs"
    ));
}

async fn two_users() {
    let user = async |actor| {
        assert!(pool::work(actor).await);
        point_async!("user", actor).await;
    };
    tokio::join!(user("a"), user("b"));
}

#[misfire::test(explore(seeds = 1))]
#[ignore = "run by the test below"]
async fn searches_own_marks() {
    two_users().await;
}

#[misfire::test(explore(seeds = 1, only = ["user", "pool-get"]))]
#[ignore = "run by the test below"]
async fn searches_named_marks() {
    two_users().await;
}

#[tokio::test]
#[ignore = "a program"]
async fn users_main() {
    two_users().await;
}

#[misfire::test(explore(seeds = 1))]
#[ignore = "run by the test below"]
fn searches_another_program() {
    let mut users = program("users", "dependencies::users_main");
    assert!(users.status().unwrap().success());
}

#[misfire::test(explore(seeds = 1, only = ["user", "pool-get"]))]
#[ignore = "run by the test below"]
fn searches_named_marks_of_another_program() {
    let mut users = program("users", "dependencies::users_main");
    assert!(users.status().unwrap().success());
}

#[misfire_macros::needs_rest]
#[test]
fn a_search_holds_only_the_marks_that_it_names() {
    for (spec, orders) in [
        ("searches_own_marks", " 2 orders"),
        ("searches_named_marks", " 6 orders"),
        ("searches_another_program", " 2 orders"),
        ("searches_named_marks_of_another_program", " 6 orders"),
    ] {
        let mut launch = crate::support::launch(&format!("dependencies::{spec}"));
        crate::support::finish(launch.arg("--nocapture")).passed_saying(&[orders]);
    }
}

#[misfire::test]
async fn a_spec_can_name_one(stage: Stage) {
    let notes = Notes::default();
    stage.order(["pool-get[b]", "pool-get[a]"]);
    stage.fault("pool-full");
    let user = async |actor| notes.add(format!("{actor}={}", pool::work(actor).await));

    tokio::join!(user("a"), user("b"));

    assert_eq!(notes.read(), "b=false a=false");
}

#[misfire::test]
async fn a_shared_name_means_the_users_point(stage: Stage) {
    pool::work("early").await;
    let _hold = stage.hold("shared-name#1");

    pool::work("late").await;

    stage.assert_blocked(point_async!("shared-name")).await;
}

#[misfire::test]
#[ignore = "run by the test below"]
async fn reverts_own_guard() {
    assert!(pool::work("a").await);
    assert!(!guard!("shared-guard"));
}

#[test]
fn a_shared_name_means_the_users_guard() {
    let revert = [("MISFIRE_REVERT", "shared-guard")];
    run("dependencies::reverts_own_guard", &revert).passed_saying(&[]);
}

#[misfire::test(fails_without("pool-guard"))]
async fn a_claim_can_name_a_guard() {
    assert!(pool::work("a").await);
}

/// `prove` reverts a guard, by name, in each test that the trace shows to reach it.
#[test]
fn the_trace_has_none_of_its_guards() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let variables = [("MISFIRE_TRACE", trace.path().to_str().unwrap())];
    run("dependencies::users_main", &variables).passed_saying(&[]);
    assert_eq!(std::fs::read_to_string(trace).unwrap(), "");
}
