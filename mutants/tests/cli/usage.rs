//! Wrong usage is exit code 2, with the cause and the mend.

use std::process::Command;

use crate::support::{Project, Ran};

#[test]
fn bad_values_are_refused_before_any_work() {
    let project = Project::empty();
    for (args, says) in [
        ("--runs 0", "from 1"),
        ("--jobs 0", "from 1"),
        ("--timeout 5", "30s"),
        ("--timeout 0s", "more than zero"),
        ("--shard 0/2", "count from 1"),
        ("--shard 3/2", "between 1 and N"),
        ("--shard half", "K/N"),
        ("--report json", "FORMAT=PATH"),
        ("--report yaml=out", "the formats are json"),
        ("--report json=.", "it is a folder"),
        ("-- --exact name", "need no `--`"),
        ("--report json=a --report json=a", "named twice"),
    ] {
        let args: Vec<_> = ["prove"].into_iter().chain(args.split(' ')).collect();
        project.misfire(&args).exits(2).says(says);
    }
}

#[test]
fn wrong_usage_is_a_json_document_too() {
    let ran = Project::empty()
        .misfire(&["prove", "--runs", "0", "--json"])
        .exits(2);
    assert!(
        ran.json()["error"]["cause"]
            .as_str()
            .unwrap()
            .contains("--runs"),
        "{ran}"
    );
}

#[test]
fn cargo_misfire_is_the_same_command() {
    let help = Project::empty()
        .misfire(&["prove", "--help"])
        .exits(0)
        .stdout;
    for args in [&["misfire", "prove", "--help"][..], &["prove", "--help"]] {
        let ran = Ran::of(Command::new(env!("CARGO_BIN_EXE_cargo-misfire")).args(args));
        assert_eq!(ran.exits(0).stdout, help);
    }
}
