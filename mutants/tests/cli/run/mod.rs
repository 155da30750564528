//! `misfire run` and `misfire fixture`.

mod armed;
mod clock;
mod last_words;
mod lasting;
mod manual;
mod outcomes;
mod plans;
mod refusals;
mod servers;
mod signalling;
mod system_points;
mod terminal;

use crate::support::{Project, Ran};

/// `misfire run --json`, with a backstop that a loaded machine never reaches.
fn run(plan: &str, options: &[&str], command: &[&str]) -> Ran {
    let project = Project::empty();
    let mut args = vec!["run", "--json", "--plan", plan];
    if !options.contains(&"--timeout") {
        args.extend(["--timeout", "2m"]);
    }
    let ran = project.misfire(&[&args, options, &["--"], command].concat());
    assert!(project.temporary_files().is_empty(), "{ran}");
    ran
}

fn sh(plan: &str, script: &str) -> Ran {
    run(plan, &[], &["sh", "-c", script])
}

/// Runs a Python script, whose first argument is the child.
fn python(plan: &str, options: &[&str], script: &str) -> Ran {
    let script = format!("import os, socket, subprocess, sys, time\nchild = sys.argv[1]\n{script}");
    run(plan, options, &["python3", "-Sc", &script, "{}"])
}

/// The timeline on one line, without the name of the first spawn.
fn timeline(ran: &Ran) -> String {
    let entries = ran.list("timeline");
    let words = entries.iter().map(|entry| {
        let words = ["actor", "event", "detail"].map(|member| entry[member].as_str().unwrap());
        let words = words.join(" ");
        let words = words.strip_prefix("child#1").unwrap_or(&words);
        words.trim().to_owned()
    });
    words.collect::<Vec<_>>().join("; ")
}

fn leaks(ran: &Ran) -> String {
    let leaks = ran.list("leaks");
    let words = leaks.iter().map(|leak| {
        let words = ["actor", "state"].map(|member| leak[member].as_str().unwrap());
        words.join(" ")
    });
    words.collect::<Vec<_>>().join("; ")
}
