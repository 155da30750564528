//! Commands, flags and usage errors. Adding a flag passes, and removing one fails.

use std::collections::BTreeMap;

use crate::support::{Project, Ran};
use crate::{snapshot, stored};

/// The part of `help` from this argument to the next, with single spaces.
fn entry(help: &str, argument: &str) -> Option<String> {
    let starts_entry = |line: &str| {
        let text = line.trim_start();
        line.len() - text.len() <= 6 && text.starts_with(['-', '<', '['])
    };
    let is_wanted = |line: &str| {
        let names = line.trim().split("  ").next().unwrap_or_default();
        starts_entry(line) && names.ends_with(argument)
    };
    let mut lines = help.lines().skip_while(|line| !is_wanted(line));
    let first = lines.next()?;
    let lines = [first]
        .into_iter()
        .chain(lines.take_while(|line| !starts_entry(line)));
    Some(Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" "))
}

#[test]
fn every_flag_keeps_its_names_and_default() {
    let (project, mut helps) = (Project::empty(), BTreeMap::new());
    let flags = stored::read("flags.txt");
    for line in flags.lines() {
        let mut fields = line.split('\t');
        let (command, argument) = (fields.next().unwrap(), fields.next().unwrap());
        let help = helps
            .entry(command)
            .or_insert_with(|| project.misfire(&[command, "-h"]).exits(0).stdout);
        let default = fields.next().unwrap_or_default();
        assert!(
            entry(help, argument).is_some_and(|entry| entry.contains(default)),
            "expected {line:?} in:\n{help}"
        );
    }
    assert_eq!(helps.len(), 7);
}

#[test]
fn other_spellings_still_work() {
    let project = Project::empty();
    project.misfire(&["prove", "--all", "--help"]).exits(0);
    project.misfire(&["help", "prove"]).exits(0);
    let version = format!("misfire {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(project.misfire(&["-V"]).exits(0).stdout, version);
    let mut through_cargo = project.command(env!("CARGO_BIN_EXE_cargo-misfire"));
    assert_eq!(
        Ran::of(through_cargo.args(["misfire", "--version"])).stdout,
        version
    );
}

#[test]
fn errors_are_json_documents() {
    let project = Project::empty();
    project.write("misfire.toml", "unknown = 1\n");
    let errors = [
        &["prove", "--json", "--no-such-flag"][..],
        &["merge", "--json", "missing.json"],
        &["prove", "--json", "--", "true"],
    ];
    let errors = errors.map(|args| format!("{args:?}\n{}", snapshot::of(&project.misfire(args))));
    insta::assert_snapshot!(errors.join("\n"));
}

#[misfire_macros::needs_rest]
#[test]
fn doctor() {
    let project = Project::empty();
    let doctor = |name, value| {
        Ran::of(
            project
                .misfire_command(&["doctor", "--json"])
                .env(name, value),
        )
        .exits(0)
        .json()
    };
    let kernel = |document: &serde_json::Value| {
        let checks = document["checks"].as_array().unwrap();
        checks
            .iter()
            .find(|check| check["name"] == "kernel")
            .unwrap()["status"]
            .clone()
    };
    assert_eq!(
        kernel(&doctor("MISFIRE_WITHOUT", "syscall,children")),
        "limited"
    );

    // The portable back end gives the same answers on every machine.
    let mut document = doctor("MISFIRE_BACKEND", "portable");
    assert_eq!(document["version"].take(), env!("CARGO_PKG_VERSION"));
    let checks = document["checks"].as_array_mut().unwrap();
    // Later releases may add checks after the first eight.
    checks.truncate(8);
    for check in checks {
        assert!(check["detail"].take().is_string());
    }
    insta::assert_snapshot!(snapshot::json(document));
}
