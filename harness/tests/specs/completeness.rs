//! When `explore` may say "all of them", and what it says otherwise.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use misfire_points::{fault, point, point_async};

use crate::support::{Notes, fails, recorded, run};

/// The keys of three tasks, in the order in which they passed. `c b a` is the last one tried.
async fn race() -> String {
    let notes = Notes::default();
    let task = async |key| {
        point_async!("step", key).await;
        notes.add(key);
    };
    tokio::join!(task("a"), task("b"), task("c"));
    notes.read()
}

#[misfire::test(explore)]
#[ignore = "must fail"]
async fn leaves_state() {
    let path = PathBuf::from(std::env::var_os("STATE_DIR").unwrap());
    let path = path.join(std::process::id().to_string());
    let state = std::env::var("STATE").unwrap();
    let is_first = std::env::var_os("IS_READY").is_none()
        && std::env::current_dir().unwrap() != Path::new("/")
        && !path.exists();
    let order = race().await;
    match state.as_str() {
        // SAFETY: no other thread is running.
        "variable" => unsafe { std::env::set_var("IS_READY", "1") },
        "working directory" => std::env::set_current_dir("/").unwrap(),
        "file" => std::fs::write(path, "").unwrap(),
        _ => std::fs::create_dir_all(path).unwrap(),
    }
    assert!(!(is_first && order == "c b a"), "found with a {state}");
}

#[misfire::test(needs_rest)]
fn state_outside_the_program_hides_no_failure() {
    for state in ["variable", "working directory", "file", "directory"] {
        let dir = tempfile::tempdir().unwrap();
        let variables = [
            ("STATE", state),
            ("STATE_DIR", dir.path().to_str().unwrap()),
        ];
        run("completeness::leaves_state", &variables).failed_saying(&["found with a"]);
    }
}

#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
async fn uses_a_fixed_name() {
    let path = PathBuf::from(std::env::var_os("STATE_DIR").unwrap()).join("ready");
    let state = std::env::var("STATE").unwrap();
    race().await;
    let append = || drop(File::options().append(true).create(true).open(&path));
    match state.as_str() {
        "file" => std::fs::write(&path, "").unwrap(),
        "directory" => std::fs::create_dir_all(&path).unwrap(),
        "renamed" => {
            std::fs::write(path.with_extension("new"), "").unwrap();
            std::fs::rename(path.with_extension("new"), &path).unwrap();
        }
        "log that is read" => {
            append();
            std::fs::read(&path).unwrap();
        }
        "log" => append(),
        _ => {
            std::fs::write(&path, "").unwrap();
            std::fs::remove_file(&path).unwrap();
        }
    }
}

#[cfg(target_os = "linux")]
#[misfire::test(needs_rest)]
fn a_file_that_outlives_its_order_withdraws_the_claim() {
    let says = |state, words| {
        let dir = tempfile::tempdir().unwrap();
        let variables = [
            ("STATE", state),
            ("STATE_DIR", dir.path().to_str().unwrap()),
            ("RUST_TEST_NOCAPTURE", "1"),
        ];
        run("completeness::uses_a_fixed_name", &variables).passed_saying(&[words]);
    };
    for state in ["file", "directory", "renamed", "log that is read"] {
        says(state, "/ready\" behind");
    }
    for state in ["log", "removed"] {
        says(state, "6 orders, all of them");
    }
}

#[misfire::test(explore)]
#[ignore = "must fail"]
async fn crashes() {
    if race().await == "c a b" {
        std::process::abort();
    }
}

#[misfire::test(needs_rest)]
fn the_token_of_a_crashed_order_crashes_again() {
    let found = fails(
        "completeness::crashes",
        &["5 orders, not all; it failed again"],
    );
    let token = found.between("MISFIRE_REPLAY=", " ");
    run("completeness::crashes", &[("MISFIRE_REPLAY", token)]).failed_saying(&["crash: "]);
}

/// The thread that was spawned second arrives first in every other run.
#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
fn shares_a_point(stage: misfire::Stage) {
    let runs = std::fs::read_to_string(std::env::var_os("ORDERS").unwrap()).unwrap();
    let notes = &Notes::default();
    std::thread::scope(|scope| {
        let mut starts = ["a", "b"].map(|actor| {
            let (go, may_go) = mpsc::channel();
            scope.spawn(move || {
                may_go.recv().unwrap();
                point!("step");
                notes.add(actor);
            });
            go
        });
        starts.rotate_left(runs.lines().count() % 2);
        starts[0].send(()).unwrap();
        // Spinning keeps the tree from rest, so that both arrive before the first choice.
        while stage.timeline().events().is_empty() {
            std::thread::yield_now();
        }
        starts[1].send(()).unwrap();
    });
    crate::support::record(&notes.read());
}

#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
fn shares_a_fault() {
    std::thread::scope(|scope| {
        scope.spawn(|| fault!("disk"));
        scope.spawn(|| fault!("disk"));
    });
}

#[misfire::test(needs_rest)]
fn a_shared_mark_has_the_same_orders_in_every_run_and_withdraws_the_claim() {
    let (ran, orders) = recorded("completeness::shares_a_point", &[]);
    ran.passed_saying(&[
        "perhaps not all",
        r#"several actors reached "step" together"#,
    ]);
    assert_eq!(orders, ["a b", "b a"]);
    run("completeness::shares_a_fault", &[]).passed_saying(&[r#"actors reached "disk""#]);
}

#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
async fn has_no_choice() {
    point_async!("only").await;
}

#[misfire::test(explore(require_complete))]
#[ignore = "run by the test beside it"]
async fn must_be_complete() {
    race().await;
}

#[misfire::test(needs_rest)]
fn only_a_search_that_falls_short_shows_past_the_capture() {
    run("completeness::has_no_choice", &[])
        .passed_saying(&["note: completeness::has_no_choice explored 1 order, and met no choice"]);
    let complete = run("completeness::must_be_complete", &[]).passed_saying(&[]);
    assert!(!complete.output.contains("explored"), "{}", complete.output);
}

#[misfire::test(needs_rest)]
fn require_complete_fails_a_search_that_falls_short() {
    run("completeness::must_be_complete", &[("MISFIRE_BUDGET", "2")])
        .failed_saying(&["is inconclusive: `require_complete` is set", "not all"]);
}

async fn race_beside_a_blocking_point() {
    point!("drop");
    tokio::join!(race(), point_async!("other"));
}

#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
async fn every_point() {
    race_beside_a_blocking_point().await;
}

#[misfire::test(explore(only = "step"))]
#[ignore = "run by the test beside it"]
async fn only_steps() {
    race_beside_a_blocking_point().await;
}

#[misfire::test(explore(only = ["step", "drop"], except = ["step[a]", "drop"]))]
#[ignore = "run by the test beside it"]
async fn two_steps() {
    race_beside_a_blocking_point().await;
}

#[misfire::test(explore(only = ["step", "othr"]))]
#[ignore = "must fail"]
async fn misspelt() {
    race_beside_a_blocking_point().await;
}

#[misfire::test(needs_rest)]
fn points_can_be_left_out_and_one_that_cannot_be_held_is_passed_over() {
    let says = |spec, words: &[_]| run(spec, &[("RUST_TEST_NOCAPTURE", "1")]).passed_saying(words);
    says(
        "completeness::every_point",
        &["24 orders", r#"passed over point!("drop")"#],
    );
    says(
        "completeness::only_steps",
        &["6 orders, all of those of the selected points"],
    );
    says("completeness::two_steps", &["2 orders, all of those"]);
    fails(
        "completeness::misspelt",
        &["is inconclusive", r#"did you mean "other"?"#],
    );
}
