//! Safeguards, taken out one at a time.

use super::{changed, judged, prove, watching_cargo};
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
fn each_kind_of_safeguard_in_a_named_file_in_one_build() {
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
    let apart = project.prove(&[&["--separate-builds"], functions.as_flattened()].concat());
    let mut switched = ran.verdicts("guards");
    switched.retain(|verdict| !verdict.contains(":timeout"));
    assert_eq!(apart.verdicts("guards"), switched);

    let ran = project
        .prove(&["--function", "Pool::drop", "--strict"])
        .exits(0);
    assert_eq!(ran.verdicts("guards"), ["src/lib.rs:30:drop pinned"]);
    project
        .prove(&["--function", "clsoe"])
        .exits(2)
        .says("did you mean \\\"close\\\"?");
    project
        .prove(&["--function", "say"])
        .exits(3)
        .says("no safeguard");
    project
        .prove(&["--file", "src/lbi.rs"])
        .exits(2)
        .says("src/lbi.rs does not exist");
    project
        .prove(&["--file", "Cargo.toml"])
        .exits(2)
        .says("not a Rust file");
}

#[test]
fn a_change_has_only_its_own_safeguards_taken_out() {
    let function = |body: &str| {
        format!(
            "pub fn stop(log: &mut Vec<u8>) {{\n{}}}\n",
            body.replace(';', ";\n")
        )
    };
    let project = changed(
        &(function("log.push(9);log.push(2);log.push(1);log.push(4);log.push(3);")
            + "pub fn new(_log: &mut Vec<u8>) {\n}\n"),
        &(function("log.push(9);log.push(1);log.push(2);log.push(3);log.push(4);")
            + "pub fn new(_log: &mut Vec<u8>) {\n_log.clear();\n_log.shrink_to_fit();\n}\n\
               #[test] fn t() { let mut log = vec![]; stop(&mut log); assert_eq!(log[..3], [9, 1, 2]); new(&mut log); assert_eq!(log, []); }"),
    );
    let ran = prove(&project, &["--strict"]).exits(1);
    let mut all = [
        judged(&project, &ran, "part"),
        judged(&project, &ran, "knockout"),
    ]
    .concat();
    all.sort();
    assert_eq!(
        all,
        [
            "pinned: _log.clear();",
            "pinned: _log.clear();",
            "pinned: log.push(1);",
            "pinned: log.push(1);",
            "unpinned: _log.shrink_to_fit();",
            "unpinned: log.push(3);"
        ],
        "{ran}"
    );
}

#[test]
fn new_code_has_no_old_form_but_has_knockouts() {
    let project = changed(
        "",
        "pub fn half(n: u8) -> Option<u8> {\n if n % 2 == 1 {\n return None;\n }\n Some(n / 2)\n}\n\
         #[test] fn odd() { assert_eq!(half(1), None) }\n",
    );
    let ran = prove(&project, &[])
        .exits(1)
        .says("the change only adds code");
    assert_eq!(
        ran.verdicts("guards"),
        ["change unbuildable", "src/lib.rs:2:early-return pinned"]
    );
}
