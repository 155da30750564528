//! `prove` on cargo projects that do not depend on misfire.

mod bad_input;
mod configured;
mod features;
mod knockouts;
mod lies;
mod page;
mod parts;
mod safety;

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{Project, Ran};

/// A crate whose committed `src/lib.rs` is `old`, with `new` in its working tree.
fn changed(old: &str, new: &str) -> Project {
    let project = Project::cargo(old);
    project.commit("Before the fix").write("src/lib.rs", new);
    project
}

fn prove(project: &Project, args: &[&str]) -> Ran {
    project.prove(&[&["--base", "HEAD"], args].concat())
}

/// `"verdict: the code on its first line"` for each guard of this source.
#[track_caller]
fn judged(project: &Project, ran: &Ran, source: &str) -> Vec<String> {
    let describe = |guard: &Value| {
        let text = project.read(guard["file"].as_str().unwrap());
        let line = text
            .lines()
            .nth(guard["lines"][0].as_u64().unwrap() as usize - 1);
        format!(
            "{}: {}",
            guard["verdict"].as_str().unwrap(),
            line.unwrap().trim()
        )
    };
    ran.list("guards")
        .iter()
        .filter(|guard| guard["source"] == source)
        .map(describe)
        .collect()
}

/// The runs of one test under one guard.
#[track_caller]
fn runs(ran: &Ran, guard: &str, test: &str) -> Value {
    let tests = ran.guard(guard)["tests"].take();
    let found = tests
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == test);
    found
        .unwrap_or_else(|| panic!("{test} did not run under {guard}: {ran}"))
        .clone()
}

/// Proves with a cargo that keeps count. Also gives the first argument of each call.
fn watching_cargo(project: &Project, args: &[&str]) -> (Ran, Vec<String>) {
    let (cargo, log) = (project.outside("cargo"), project.outside("cargo.log"));
    if !cargo.exists() {
        // Written by another process, since a thread of ours that forks meanwhile would keep it busy.
        let script = format!(
            "#!/bin/sh\necho \"$1\" >> {log:?}\nexec {:?} \"$@\"",
            env!("CARGO")
        );
        Ran::of(
            project
                .command("sh")
                .args(["-c", "printf %s \"$1\" > \"$2\"", "sh", &script])
                .arg(&cargo),
        )
        .exits(0);
        std::fs::set_permissions(&cargo, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    std::fs::write(&log, "").unwrap();
    let args = [&["prove", "--json", "--runs", "2"], args].concat();
    let ran = Ran::of(project.misfire_command(&args).env("CARGO", cargo));
    let calls = std::fs::read_to_string(log).unwrap();
    (ran, calls.lines().map(Into::into).collect())
}
