//! What all commands share: exit code 2 for wrong usage, with the cause and the fix, and `--verbose`.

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
        ("-- --exact name", "expected a command after `--`"),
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

#[test]
fn verbose_explains_on_stderr_and_leaves_the_json_alone() {
    let project = Project::named("clear\x1b[2J\nscreen");
    project.write("check.sh", "true # old\n").write(
        "misfire.toml",
        r#"guard = [
            { name = "code\u001b[2J", file = "check.sh", find = "true", replace = "false" },
            { name = "comment", file = "check.sh", find = "old", replace = "new" },
        ]"#,
    );
    project.commit("base");
    let first = project
        .prove(&["--verbose", "--", "sh", "check.sh"])
        .exits(1);
    for expected in [
        "ran git (exit status: 0) args=[\"rev-parse\"",
        "using this scratch copy",
        "no usable copy from an earlier run",
        r#"guard="comment" test="sh check.sh" intact=0/3 reverted=0/3"#,
        r#"guard "code\u{1b}[2J" is pinned: a test passed every intact run"#,
        r#"guard "comment" is unpinned: "#,
        r#"test "sh check.sh" is can-fail: "#,
    ] {
        assert!(first.stderr.contains(expected), "{expected}\n{first}");
    }
    let is_log_line = |line: &str| line.starts_with('[') && !line.contains(char::is_control);
    assert!(first.stderr.lines().all(is_log_line), "{first}");

    let quiet = project.prove(&["--", "sh", "check.sh"]).exits(1);
    assert_eq!((quiet.json(), &*quiet.stderr), (first.json(), ""));

    let again = project.misfire(&["--verbose", "prove", "--runs=1", "--", "sh", "check.sh"]);
    assert!(
        !again
            .says("the copy is up to date")
            .stderr
            .contains("no usable copy")
    );
}
