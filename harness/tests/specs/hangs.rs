//! Where a hang is, and when it is really a panic or no hang at all.

use std::sync::mpsc;

use misfire::Stage;
use misfire_points::{point, point_async};

use crate::support::{fails, run};

#[misfire::test]
#[ignore = "must fail"]
fn asserts_past_a_hold(stage: Stage) {
    let hold = stage.hold("p");
    std::thread::scope(|scope| {
        scope.spawn(|| point!("p"));
        hold.arrived().wait();
        assert_eq!(1, 2, "wrong value");
    });
}

struct Stuck;

impl Drop for Stuck {
    fn drop(&mut self) {
        wait_for_ever();
    }
}

fn wait_for_ever() {
    let (_sender, receiver) = mpsc::channel::<()>();
    let _ = receiver.recv();
}

#[misfire::test]
#[ignore = "must fail"]
async fn asserts_past_a_destructor() {
    let _stuck = Stuck;
    assert_eq!(1, 2, "wrong value");
}

#[misfire::test(needs_rest)]
fn a_panic_that_cannot_unwind_is_that_panic() {
    for spec in ["asserts_past_a_hold", "asserts_past_a_destructor"] {
        fails(
            &format!("hangs::{spec}"),
            &[
                "failed: assertion `left == right` failed: wrong value",
                "could not finish",
            ],
        );
    }
}

#[misfire::test]
#[ignore = "must fail"]
fn hangs_after_a_caught_panic() {
    std::thread::scope(|scope| {
        scope.spawn(wait_for_ever);
        std::panic::catch_unwind(|| panic!("handled")).unwrap_err();
    });
}

#[misfire::test(needs_rest)]
fn a_hang_after_a_caught_panic_is_a_hang_and_says_where() {
    let ran = fails(
        "hangs::hangs_after_a_caught_panic",
        &[
            "failed: hang: a deadlock",
            "there was a panic at",
            ": handled",
        ],
    );
    let stacks = ran.between("where it hangs:", "run it again");
    assert!(
        stacks.contains("hangs_after_a_caught_panic at "),
        "{stacks}"
    );
    assert!(stacks.contains("wait_for_ever at "), "{stacks}");
    assert!(!stacks.contains("/rustc/"), "{stacks}");
}

async fn joins_a_stuck_task() {
    let task = tokio::spawn(async {
        point_async!("before-the-wait").await;
        std::future::pending::<()>().await;
    });
    println!("joins at hangs.rs:{}:", line!() + 1);
    task.await.unwrap();
}

#[misfire::test]
#[ignore = "must fail"]
async fn awaits_a_task() {
    joins_a_stuck_task().await;
}

#[misfire::test(explore)]
#[ignore = "must fail"]
async fn awaits_a_task_in_a_search() {
    joins_a_stuck_task().await;
}

#[misfire::test(needs_rest)]
fn an_async_hang_names_the_await_and_each_tasks_last_point() {
    for spec in ["hangs::awaits_a_task", "hangs::awaits_a_task_in_a_search"] {
        let ran = fails(spec, &["spec is suspended at an await"]);
        let stacks = ran.between("where it hangs:", "run it again");
        assert!(stacks.contains(ran.between("joins at ", "\n")), "{stacks}");
        assert!(stacks.contains("before-the-wait"), "{stacks}");
    }
}

#[misfire::test(needs_rest)]
fn a_run_under_prove_looks_up_no_symbols() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let variables = [("MISFIRE_TRACE", trace.path().to_str().unwrap())];
    let ran = run("hangs::awaits_a_task", &variables).failed_saying(&["a deadlock"]);
    assert!(!ran.output.contains("where it hangs"), "{}", ran.output);
}

#[misfire::test]
#[ignore = "must fail"]
fn waits_for_its_alarm() {
    // SAFETY: it takes a number.
    unsafe { libc::alarm(1) };
    wait_for_ever();
}

#[test]
fn a_pending_alarm_is_no_deadlock() {
    fails("hangs::waits_for_its_alarm", &["failed: crash: ", "ALRM"]);
}
