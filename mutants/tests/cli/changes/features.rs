//! Features, refactors and control tests.

use super::{changed, prove};
use crate::support::Project;

const ONE: &str = "pub fn one() -> u8 { 1 }\n";

#[test]
fn a_test_of_a_new_function_is_judged_by_its_knockouts() {
    let feature = "pub fn clamp(n: u8) -> u8 { n.min(10) }\n\
                   pub struct Pool;\npub fn pool() -> Pool { Pool }\n\
                   #[test] fn clamps() { assert_eq!(clamp(11), 10); }\n\
                   #[test] fn opens() { pool(); }\n";
    let project = changed(ONE, &format!("{ONE}{feature}"));
    let ran = prove(&project, &["--guard", "change"]).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "change pinned",
            "src/lib.rs:2:body pinned",
            "src/lib.rs:2:body+ pinned"
        ]
    );
    assert_eq!(ran.verdicts("tests"), ["clamps can-fail"]);
    ran.says("opens is not judged");

    let more = "#[test] fn empty() { clamp(3); }\n\
                fn two() -> u8 { 2 }\npub fn half(n: u8) -> u8 { n / two() }\n\
                #[test] fn halves() { half(4); }\n";
    project.append("src/lib.rs", more);
    let ran = prove(&project, &[]).exits(1);
    assert_eq!(
        ran.verdicts("tests"),
        [
            "clamps can-fail",
            "empty cannot-fail",
            "halves inconclusive"
        ]
    );
}

#[test]
fn a_test_of_a_helper_does_not_pin_the_fix_that_calls_it() {
    let new = "pub fn one() -> u8 { two() }\nfn two() -> u8 { 2 }\n\
               #[test] fn is_two() { assert_eq!(two(), 2); }\n\
               #[test] fn calls() { one(); }\n";
    let ran = prove(&changed(ONE, new), &[]).exits(1);
    assert_eq!(ran.guard("change")["verdict"], "unpinned");
    assert_eq!(
        ran.verdicts("tests"),
        ["calls cannot-fail", "is_two can-fail"]
    );
}

#[test]
fn a_control_test_need_not_fail() {
    let new = "pub fn one() -> u8 { 2 }\n\
               #[test] fn is_two() { assert_eq!(one(), 2); }\n\
               // misfire: control\n#[test]\nfn is_small() { assert!(one() < 9); }\n\
               #[test] fn keeps_sign() { assert!(one() > 0); }\n";
    let project = changed(ONE, new);
    let ran = prove(&project, &[]).exits(1);
    assert_eq!(ran.test("is_small")["control"], true);
    prove(&project, &["--gate-on-change"]).exits(0);
    prove(&project, &["--gate-on-change", "--skip", "is_two"]).exits(1);
    project.write("misfire.toml", "[change]\ncontrols = ['keeps_*']\n");
    prove(&project, &[]).exits(0);
}

#[test]
fn a_refactor_gets_the_lines_that_existing_tests_pin() {
    let code = |name| {
        format!(
            "pub fn fill(list: &mut Vec<u8>) {{\n    let {name} = list;\n    {name}.push(1);\n    {name}.sort();\n}}\n\
             #[test] fn fills() {{ let mut list = vec![]; fill(&mut list); assert_eq!(list, [1]); }}\n"
        )
    };
    prove(&changed(&code("a"), &code("b")), &[])
        .exits(3)
        .says("pin src/lib.rs:2:body, src/lib.rs:3:statement, and miss src/lib.rs:4:statement");
}

#[test]
fn the_features_that_a_changed_test_needs_are_turned_on() {
    let project = Project::cargo(ONE);
    let sections =
        "[features]\na = []\nb = []\n[[test]]\nname = 'one'\nrequired-features = ['b']\n";
    let manifest = Project::manifest("sample", sections).replace("2021", "2018");
    project.write("Cargo.toml", manifest);
    project.write("tests/one.rs", "").commit("Before the fix");
    let test = "#![cfg(all(unix, feature = \"a\"))]\n#[test] fn is_two() { assert_eq!(sample::one(), 2); }\n";
    project
        .write("src/lib.rs", ONE.replace('1', "2"))
        .write("tests/one.rs", test);
    let ran = prove(&project, &[]).exits(0);
    assert_eq!(ran.verdicts("tests"), ["is_two can-fail"]);
    ran.says("--features a,b");

    project.append("tests/one.rs", "#[test] fn needs_more() { missing() }\n");
    prove(&project, &[]).exits(3).says("with --features a,b");
}
