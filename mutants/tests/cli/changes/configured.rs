//! The guards of `misfire.toml`, under cargo's tests.

use super::{prove, runs};
use crate::support::Project;

fn guard(name: &str, find: &str, replace: &str) -> String {
    format!(
        "[[guard]]\nname = {name:?}\nfile = \"src/lib.rs\"\nfind = {find:?}\nreplace = {replace:?}\n"
    )
}

#[test]
fn guards_of_the_file_are_judged_with_or_without_a_base() {
    let project = Project::cargo(
        "const CAP: u8 = 9;\npub fn fit(n: u8) -> u8 {\n    n.min(CAP).max(1)\n}\npub fn idle() -> u8 { 7 }\n\
         #[test] fn cap() { assert_eq!(fit(20), 9) }\n#[test] fn other() {}\n",
    );
    let guards = [
        guard("cap", "= 9", "= 99"),
        guard("floor", ".max(1)", ""),
        guard("idle", "{ 7 }", "{ 8 }"),
        guard("typo", "n.min(", "m.min("),
    ];
    project.write("misfire.toml", guards.concat());
    let before = project.snapshot();
    let ran = project.prove(&[]).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "cap pinned",
            "floor unpinned",
            "idle unreached",
            "typo unbuildable"
        ]
    );
    assert_eq!(
        (
            &ran.guard("floor")["source"],
            &ran.guard("floor")["lines"][0]
        ),
        (&"file".into(), &3.into())
    );
    assert_eq!(runs(&ran, "cap", "cap")["failed"], 3);
    assert_eq!(project.snapshot(), before);

    project
        .write("misfire.toml", &guards[1])
        .commit("Before the fix");
    project.write(
        "src/lib.rs",
        project.read("src/lib.rs").replace("{ 7 }", "{ 6 }"),
    );
    project.append(
        "src/lib.rs",
        "#[test] fn both() { assert_eq!((fit(0), idle()), (1, 6)) }",
    );
    let ran = prove(&project, &[]).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        ["change pinned", "floor pinned", "src/lib.rs:5 pinned"]
    );
}
