//! Knockouts that are built and run. `discover` and `lang` have unit tests for finding them.

use super::watching_cargo;
use crate::support::Project;

const LIB: &str = r#"
use std::sync::{Mutex, mpsc};
use std::time::Duration;
pub static LOG: Mutex<Vec<&str>> = Mutex::new(Vec::new());
fn say(word: &'static str) -> bool {
    LOG.lock().map(|mut log| log.push(word)).is_ok()
}
pub fn close(open: bool, force: bool) {
    if !open && !force {
        return;
    }
    say("flush");
    say("sync");
    eprintln!("closed");
    say("hint"); // misfire: skip only saves time
}
pub fn wait(answer: &mpsc::Receiver<()>) -> bool {
    answer.recv_timeout(Duration::from_millis(1)).is_ok()
}
pub fn alone(lock: &Mutex<()>) -> bool {
    let _held = lock.lock().unwrap();
    lock.try_lock().is_err()
}
pub fn finish(worker: std::thread::JoinHandle<()>) {
    worker.join().unwrap();
}
pub struct Pool;
impl Drop for Pool {
    fn drop(&mut self) {
        say("drop");
    }
}
#[test]
fn closes() {
    close(false, false);
    assert!(LOG.lock().unwrap().is_empty());
    close(true, false);
    assert!(LOG.lock().unwrap().contains(&"flush"));
}
#[test]
fn gives_up() {
    assert!(!wait(&mpsc::channel().1) && alone(&Mutex::new(())));
    let (_asking, answer) = mpsc::channel();
    assert!(!wait(&answer));
}
#[test]
fn cleans_up() {
    drop(Pool);
    assert_eq!(*LOG.lock().unwrap(), ["drop"]);
    assert!(std::panic::catch_unwind(|| finish(std::thread::spawn(|| panic!()))).is_err());
}
"#;

#[test]
fn each_kind_of_knockout_works_in_a_switched_and_in_a_separate_build() {
    let project = Project::cargo(LIB);
    let (ran, calls) = watching_cargo(&project, &["--file", "src/lib.rs", "--timeout", "5s"]);
    let ran = ran
        .exits(0)
        .says("src/lib.rs:15 is exempt: only saves time");
    assert_eq!(
        ran.verdicts("guards"),
        [
            "src/lib.rs:12:statement pinned",
            "src/lib.rs:13:statement unpinned",
            "src/lib.rs:18:timeout pinned",
            "src/lib.rs:21:lock pinned",
            "src/lib.rs:25:await pinned",
            "src/lib.rs:30:drop pinned",
            "src/lib.rs:9:condition pinned",
            "src/lib.rs:9:condition+ unpinned",
            "src/lib.rs:9:early-return pinned",
        ]
    );
    assert_eq!(calls, ["metadata", "test"]);

    let functions = ["close", "alone", "finish", "drop"].map(|name| ["--function", name]);
    let separate = project.prove(&[&["--separate-builds"], functions.as_flattened()].concat());
    let mut switched = ran.verdicts("guards");
    switched.retain(|verdict| !verdict.contains(":timeout"));
    assert_eq!(separate.verdicts("guards"), switched);

    let ran = project
        .prove(&["--function", "Pool::drop", "--strict"])
        .exits(0);
    assert_eq!(ran.verdicts("guards"), ["src/lib.rs:30:drop pinned"]);
}
