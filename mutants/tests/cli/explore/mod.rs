//! `misfire explore`.

mod faults;
mod orders;
mod proof;
mod reports;

use serde_json::Value;

use crate::support::{Project, Ran};

const SOURCE: &str = include_str!("programs.c");
const DONE: &str = r#"on start: write stdout "done", exit 0"#;

/// A project with the programs of `programs.c`, built.
fn programs() -> Project {
    let project = Project::empty();
    project.write("programs.c", SOURCE);
    let flags = ["-g", "-pthread", "-Wall", "-o", "programs", "programs.c"];
    Ran::of(project.command("cc").args(flags)).exits(0);
    project
}

fn explore(project: &Project, options: &[&str], name: &str, mode: &str) -> Ran {
    let command = ["--", "./programs", name, mode, "{}"];
    project.misfire(&[&["explore", "--json", "--plan", DONE], options, &command].concat())
}

/// The only finding, after checking that its `rerun` shows it again.
#[track_caller]
fn finding(project: &Project, ran: Ran) -> Value {
    let ran = ran.exits(1);
    let [finding] = &ran.list("findings")[..] else {
        panic!("expected one finding: {ran}");
    };
    let rerun = finding["rerun"].as_array().unwrap().iter();
    let rerun = Vec::from_iter(rerun.map(|word| word.as_str().unwrap()));
    assert_eq!(rerun[..2], ["misfire", "run"]);
    let outcome = finding["outcome"].as_str().unwrap();
    // What the first leaves behind must not let the second pass.
    for _ in 0..2 {
        let again = project.misfire(&rerun[1..]).exits(1);
        assert!(again.stdout.starts_with(outcome), "{again}");
    }
    finding.clone()
}

#[track_caller]
fn assert_complete_and_clean(ran: Ran) {
    let ran = ran.exits(0);
    assert_eq!(ran.json()["complete"], true, "{ran}");
}
