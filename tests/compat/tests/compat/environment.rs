//! The environment variables of specs and armed programs.

use misfire::{Plan, Plans, Stage};
use misfire_fixtures::journal;
use misfire_points::{fault, guard, point_async};

use crate::support::{record, run};

#[test]
#[ignore = "an armed program for the tests beside it"]
fn program() {
    let guards = [guard!("compat-a"), guard!("compat-b"), guard!("compat-c")];
    record(format!("{guards:?} {}", fault!("write")));
}

#[test]
fn revert_and_trace() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let variables = [
        ("MISFIRE_REVERT", "compat-a,compat-c"),
        ("MISFIRE_TRACE", trace.path().to_str().unwrap()),
    ];

    let program = run("environment::program", &variables);

    assert_eq!(program.lines, ["[false, true, false] false"]);
    assert!(std::fs::read_to_string(trace).unwrap().contains("compat-b"));
}

#[test]
fn plan_and_journal() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let variables = [
        ("MISFIRE_PLAN", "on point write: fail"),
        ("MISFIRE_JOURNAL", path.to_str().unwrap()),
    ];

    let program = run("environment::program", &variables);

    assert_eq!(program.lines, ["[true, true, true] true"]);
    assert_eq!(journal::read(&path).unwrap().pop().unwrap().event, "fail");
}

#[misfire::test(explore(samples = 0))]
#[ignore = "run by the test beside it"]
async fn six_orders() {
    tokio::join!(point_async!("a"), point_async!("b"), point_async!("c"));
    record("ran");
}

#[misfire::test(needs_rest)]
fn budget() {
    let orders = |variables| run("environment::six_orders", variables).lines.len();
    assert_eq!((orders(&[]), orders(&[("MISFIRE_BUDGET", "2")])), (6, 2));
}

#[misfire::test(plans = Plans::new(), cases = 3)]
#[ignore = "run by the test beside it"]
fn three_plans(_stage: Stage, plan: Plan) {
    record(plan);
}

#[test]
fn case_and_seed() {
    let plans = |variables: &[_]| run("environment::three_plans", variables).lines;

    assert_eq!(plans(&[("MISFIRE_CASE", "on eof: hang")]), ["on eof: hang"]);
    let seeded = plans(&[("MISFIRE_SEED", "2")]);
    assert_eq!(seeded, plans(&[("MISFIRE_SEED", "2")]));
    assert_ne!(seeded, plans(&[]));
}

#[misfire::test(timeout = "1h")]
#[ignore = "run by the test beside it"]
fn sleeps() {
    std::thread::sleep(std::time::Duration::from_secs(30));
}

#[test]
fn timeout() {
    let spec = run("environment::sleeps", &[("MISFIRE_TIMEOUT", "50ms")]);
    assert!(
        !spec.passed && spec.output.contains("50ms"),
        "{}",
        spec.output
    );
}
