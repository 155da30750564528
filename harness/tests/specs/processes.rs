//! Points in armed programs that a spec starts.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Child;

use misfire::Stage;
use misfire_points::{fault, guard, point, point_async};

use crate::support::program;

fn note(file: &Path, text: &str) {
    let mut file = std::fs::File::options().append(true).open(file).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

#[test]
#[ignore = "a program for the specs beside it"]
fn worker() {
    let (Some(notes), Ok(key)) = (std::env::var_os("NOTES"), std::env::var("KEY")) else {
        return;
    };
    point!("work", key);
    let text = if fault!("disk") {
        "full"
    } else if guard!("worker-notes") {
        &key
    } else {
        ""
    };
    note(notes.as_ref(), text);
}

#[tokio::test]
#[ignore = "a program for the specs beside it"]
async fn async_worker() {
    let mut term =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()).unwrap();
    tokio::select! {
        () = point_async!("serve") => {}
        _ = term.recv() => std::process::exit(15),
    }
}

struct Shared(tempfile::NamedTempFile);

impl Shared {
    fn new() -> Self {
        Self(tempfile::NamedTempFile::new().unwrap())
    }

    fn worker(&self, key: &str) -> Child {
        program("worker", "processes::worker")
            .env("NOTES", self.0.path())
            .env("KEY", key)
            .spawn()
            .unwrap()
    }

    fn read(&self) -> String {
        std::fs::read_to_string(self.0.path()).unwrap()
    }
}

#[misfire::test(fails_without("worker-notes", saying = "bSa"))]
fn processes_and_threads_share_one_order(stage: Stage) {
    let shared = Shared::new();
    stage.order(["work[b]", "local", "work[a]"]);
    let workers = ["a", "b"].map(|key| shared.worker(key));
    point!("local");
    note(shared.0.path(), "S");
    for mut worker in workers {
        worker.wait().unwrap();
    }
    assert_eq!(shared.read(), "bSa");
}

#[misfire::test]
fn a_process_is_held_and_released(stage: Stage) {
    let (shared, hold) = (Shared::new(), stage.hold("work"));
    let mut worker = shared.worker("a");
    hold.arrived().wait();
    assert_eq!(shared.read(), "");
    hold.release();
    assert!(worker.wait().unwrap().success());
    assert_eq!(shared.read(), "a");
    insta::assert_snapshot!(stage.timeline(), @r"
    worker#1  held at work[a] (hold)
    worker#1  released from work[a]
    ");
}

#[misfire::test]
fn a_process_is_killed_exactly_while_held(stage: Stage) {
    let (shared, hold) = (Shared::new(), stage.hold("work"));
    let mut worker = shared.worker("a");
    hold.arrived().wait();
    hold.kill();
    assert_eq!(worker.wait().unwrap().signal(), Some(9));
    assert_eq!(shared.read(), "");
}

#[misfire::test]
fn a_held_task_leaves_its_process_free_to_take_a_signal(stage: Stage) {
    let hold = stage.hold("serve");
    let mut worker = program("worker", "processes::async_worker")
        .spawn()
        .unwrap();
    hold.arrived().wait();
    hold.signal("SIGTERM");
    assert_eq!(worker.wait().unwrap().code(), Some(15));
}

#[misfire::test]
fn a_fault_reaches_another_process(stage: Stage) {
    let shared = Shared::new();
    stage.fault("disk#2");
    for key in ["a", "b", "c"] {
        shared.worker(key).wait().unwrap();
    }
    assert_eq!(shared.read(), "afullc");
}

#[misfire::test]
fn a_point_in_a_forked_child_is_held(stage: Stage) {
    let hold = stage.hold("in-fork");
    // SAFETY: the child only passes a point, and exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        misfire_points::point!("in-fork");
        // SAFETY: it takes a number.
        unsafe { libc::_exit(0) }
    }
    hold.arrived().wait();
    hold.release();
    // SAFETY: the status may be null.
    let ended = unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    assert_eq!(ended, child);
    assert_eq!(
        stage.timeline().to_string(),
        "fork#1  held at in-fork (hold)\nfork#1  released from in-fork\n"
    );
}
