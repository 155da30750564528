//! Every form of the marks, and every option of `#[misfire::test]`.

use std::path::Path;
use std::process::Command;

use misfire::{Plan, Plans, Stage};
use misfire_points::{fault, guard, point, point_async};
use tokio::runtime::{Handle, RuntimeFlavor};

#[misfire::test]
async fn marks_take_a_name_and_an_optional_key() {
    let path = Path::new("a.txt");
    let () = point!("plain");
    point!("comma",);
    point!("display", 1);
    point!("path", path,);
    let () = point_async!("plain").await;
    point_async!("comma",).await;
    point_async!("display", "key").await;
    point_async!("path", path,).await;
    assert!(!fault!("a") && !fault!("b",) && !fault!("c", 1) && !fault!("d", path,));
    assert!(guard!("compat-plain") && guard!("compat-comma",));
}

#[misfire::test(
    fails_without("compat-assertion", saying = "not fixed", by = "assertion"),
    fails_without("compat-hang", by = "hang"),
    fails_without("compat-crash", by = "crash"),
    fails_without("compat-leak", by = "leak"),
    fails_without("compat-any"),
    needs_rest
)]
fn claims(stage: Stage) {
    assert!(
        guard!("compat-assertion") && guard!("compat-any"),
        "not fixed"
    );
    while !guard!("compat-hang") {
        std::thread::park();
    }
    if !guard!("compat-crash") {
        std::process::exit(1);
    }
    if !guard!("compat-leak") {
        let daemon = stage.fixture("daemon", "on start: orphan, exit 0");
        Command::new(&daemon).status().unwrap();
    }
}

/// Users select these generated tests by name.
#[test]
fn each_claim_is_a_test_with_the_same_name() {
    let mut list = Command::new(std::env::current_exe().unwrap());
    list.args(["--list", "--format=terse", "macros::claims"]);
    insta::assert_snapshot!(String::from_utf8(list.output().unwrap().stdout).unwrap());
}

#[misfire::test(flavor = "multi_thread", worker_threads = 3, timeout = "50s")]
async fn multi_thread() -> std::io::Result<()> {
    assert_eq!(Handle::current().metrics().num_workers(), 3);
    Ok(())
}

#[misfire::test(flavor = "current_thread", clock = "real")]
async fn current_thread() {
    assert_eq!(
        Handle::current().runtime_flavor(),
        RuntimeFlavor::CurrentThread
    );
}

#[misfire::test(explore(budget = 2, samples = 1, seed = 7, faults = 0, timers = 0))]
async fn explore_settings() {
    point_async!("step").await;
    assert!(!fault!("never"));
}

#[misfire::test(plans = Plans::new().max_rules(1), cases = 2)]
fn generated_plans(_stage: Stage, plan: Plan) {
    assert_eq!(plan.to_string().parse(), Ok(plan));
}

#[misfire::test]
#[should_panic(expected = "on purpose")]
fn should_panic() {
    panic!("on purpose");
}
