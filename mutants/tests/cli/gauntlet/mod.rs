//! `misfire gauntlet`.

mod extended;
mod files;
mod verdicts;

use crate::support::{Project, Ran};

const MANUAL: &str = include_str!("../../../../docs/gauntlet.md");
const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/gauntlet/driver.py");
/// Runs the child to its end, and passes its status on.
const PLAIN: &str = r#""$0" </dev/null; exit $?"#;

/// `misfire gauntlet OPTIONS -- sh -c SCRIPT {}`, with `OPTIONS` split at spaces.
fn shell(project: &Project, options: &str, script: &str) -> Ran {
    gauntlet(project, options, &["sh", "-c", script, "{}"])
}

fn gauntlet(project: &Project, options: &str, command: &[&str]) -> Ran {
    let options: Vec<&str> = options.split_whitespace().collect();
    let head = ["gauntlet", "--timeout", "2m"];
    project.misfire(&[&head[..], &options, &["--"], command].concat())
}

/// Runs `driver.py`. `words` are its protocol, then its flaws.
fn python(options: &str, words: &str) -> Ran {
    let command = ["python3", "-S", DRIVER, "{}"].into_iter();
    let command: Vec<&str> = command.chain(words.split(' ')).collect();
    gauntlet(&Project::empty(), &format!("--json {options}"), &command)
}

fn only(scenario: &str, script: &str) -> Ran {
    let options = format!("--json --only {scenario}");
    shell(&Project::empty(), &options, script)
}

/// The verdict on one scenario, and its reason.
#[track_caller]
fn ruling(ran: &Ran, name: &str) -> String {
    let scenarios = ran.list("scenarios");
    let Some(one) = scenarios.iter().find(|one| one["name"] == name) else {
        panic!("no {name} in {ran}")
    };
    let [verdict, why] = ["verdict", "why"].map(|key| one[key].as_str().unwrap());
    format!("{verdict}: {why}")
}

#[track_caller]
fn assert_ruling(ran: &Ran, name: &str, start: &str) {
    let ruling = ruling(ran, name);
    assert!(ruling.starts_with(start), "expected {start:?}: {ran}");
}
