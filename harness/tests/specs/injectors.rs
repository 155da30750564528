//! The four injectors and `MISFIRE_PLAN`, at the points of an armed program.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use misfire::Stage;
use misfire_macros::needs_rest;
use misfire_points::{fault, point, point_async};
use misfire_process::{End, Hang, Limits, Outcome};

use crate::support::{launch, program};

const INDEXER: &str = "injectors::indexer";

#[tokio::test]
#[ignore = "a program for the tests beside it"]
async fn indexer() {
    for file in ["a.py", "bad.py", "c.py", "bad.py"] {
        point!("extract", std::path::Path::new(file));
        let done = if fault!("write", file) { "!" } else { "" };
        eprint!("{file}{done} ");
    }
    point_async!("commit").await;
    eprint!("committed");
}

/// Runs the indexer with no stage and no journal.
fn unstaged(variable: &str, value: &str) -> Outcome {
    let mut launch = launch(INDEXER);
    launch.arg("--nocapture").env(variable, value);
    misfire_process::run(&launch, &Limits::default()).unwrap()
}

#[test]
fn a_point_is_matched_by_name_key_and_occurrence() {
    for (trigger, before) in [
        ("point extract", ""),
        ("point extract \"bad.py\"", "a.py "),
        ("point extract[bad.py] #2", "a.py bad.py c.py "),
        ("point extract #3", "a.py bad.py "),
        ("point write 'c.py', point commit", "a.py bad.py "),
        ("point commit", "a.py bad.py c.py bad.py "),
    ] {
        let outcome = unstaged("MISFIRE_CRASH_ON", trigger);
        assert_eq!(outcome.end.to_string(), "crash SEGV", "{trigger}");
        assert_eq!(outcome.stderr.text(), before, "{trigger}");
    }
    for trigger in [
        "point extract 'bad'",
        "point extract #5",
        "point Extract",
        "start",
        "",
    ] {
        assert_eq!(
            unstaged("MISFIRE_CRASH_ON", trigger).end,
            End::Clean,
            "{trigger}"
        );
    }
}

#[needs_rest]
#[test]
fn it_hangs_floods_and_leaves_a_grandchild() {
    let hung = unstaged("MISFIRE_HANG_ON", "point extract #2");
    assert!(matches!(hung.hang, Some(Hang::Deadlock { .. })), "{hung:?}");
    assert_eq!(hung.stderr.text(), "a.py ");

    let flooded = unstaged("MISFIRE_FLOOD_STDERR", "point commit");
    assert!(flooded.stderr.text().ends_with("...\ncommitted"));
    assert!(flooded.stderr.total() > 4 << 20);

    let orphaned = unstaged("MISFIRE_ORPHAN_GRANDCHILD", "point extract 'bad.py'");
    assert_eq!((orphaned.end, orphaned.leaks.len()), (End::Clean, 2));
    assert_eq!(orphaned.stderr.text(), "a.py bad.py c.py bad.py committed");
}

#[test]
fn a_plan_switches_a_fault_on_and_acts_at_points() {
    let plan = r#"on point write "bad.py" #2: fail; on point commit: write stderr "bye", exit 9"#;
    let outcome = unstaged("MISFIRE_PLAN", plan);
    assert_eq!(outcome.stderr.text(), "a.py bad.py c.py bad.py! bye");
    assert_eq!(outcome.end, End::Exit(9));
}

#[test]
fn a_wrong_variable_ends_the_program_at_its_first_point() {
    let outcome = unstaged("MISFIRE_HANG_ON", "piont extract");
    assert_eq!(outcome.end, End::Exit(2));
    let said = outcome.stderr.text();
    assert!(
        said.contains("MISFIRE_HANG_ON") && said.ends_with("did you mean `point`?\n"),
        "{said}"
    );
}

fn staged(variable: &str, value: &str) -> Command {
    let mut command = program("indexer", INDEXER);
    command.env(variable, value).stderr(Stdio::piped());
    command
}

#[misfire::test]
fn with_a_stage_spawns_are_counted_and_recorded(stage: Stage) {
    let mut indexer = staged("MISFIRE_CRASH_ON", "point extract 'c.py' in spawn 2");
    let signals = [(); 3].map(|()| indexer.output().unwrap().status.signal());
    assert_eq!(signals, [None, Some(11), None]);
    assert_eq!(
        stage.timeline().to_string(),
        "indexer#2  point extract \"c.py\" in spawn 2\nindexer#2  end: crash SEGV\n"
    );
}

#[misfire::test]
fn with_a_stage_a_flood_blocks_on_a_parent_that_does_not_read(stage: Stage) {
    let mut child = staged("MISFIRE_FLOOD_STDERR", "point commit")
        .spawn()
        .unwrap();
    stage.settle().wait();
    assert!(
        stage
            .timeline()
            .to_string()
            .ends_with("indexer#1  blocked stderr\n")
    );
    child
        .stderr
        .take()
        .unwrap()
        .read_to_end(&mut Vec::new())
        .unwrap();
    assert!(child.wait().unwrap().success());
}

#[misfire::test]
fn with_a_stage_a_grandchild_has_a_name(stage: Stage) {
    stage.expect_leak("indexer#1/orphan#1");
    let mut child = staged("MISFIRE_ORPHAN_GRANDCHILD", "point commit")
        .spawn()
        .unwrap();
    assert!(child.wait().unwrap().success());
    assert!(
        stage
            .timeline()
            .to_string()
            .contains("indexer#1/orphan#1  start")
    );
}

#[misfire::test]
fn a_spec_and_a_plan_switch_faults_on_together(stage: Stage) {
    stage.fault("write[a.py]");
    let output = staged("MISFIRE_PLAN", "on point write #3: fail")
        .output()
        .unwrap();
    assert_eq!(output.stderr, b"a.py! bad.py c.py! bad.py committed");
}

#[misfire::test]
fn a_fixture_hands_its_point_rules_to_the_program_that_it_wraps(stage: Stage) {
    let real = program("indexer", INDEXER);
    let command = [real.get_program()].into_iter().chain(real.get_args());
    let indexer = stage.wrap(
        "indexer",
        "on point commit in spawn 2: wait released, exit 4",
        command,
    );
    let mut command = Command::new(&indexer);
    command
        .env_clear()
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    assert!(command.status().unwrap().success());
    let mut child = command.spawn().unwrap();
    indexer.nth(2).event("wait released").wait();
    indexer.nth(2).release();
    assert_eq!(child.wait().unwrap().code(), Some(4));
}

#[misfire::test]
fn the_variables_reach_a_fixture_too(stage: Stage) {
    let mut command = Command::new(stage.fixture("server", ""));
    let status = command.env("MISFIRE_CRASH_ON", "eof").status().unwrap();
    assert_eq!(status.signal(), Some(11));
}
