//! Features, refactors and control tests.

use super::{changed, prove};
use crate::support::{Project, Ran};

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
fn a_new_item_that_hides_an_old_one_is_part_of_the_fix() {
    let old = "pub struct List(pub Vec<u8>);\n\
               impl std::ops::Deref for List { type Target = [u8]; fn deref(&self) -> &[u8] { &self.0 } }\n\
               mod old { pub fn two() -> u8 { 2 } }\npub use old::*;\n";
    let hiding = "impl List {\n\
                  pub fn len(&self) -> usize { Self::cap(self.0.len()) }\n\
                  fn cap(n: usize) -> usize { n.min(2) }\n\
                  pub fn sum(&self) -> u8 { self.0.iter().sum() }\n}\n\
                  pub fn two() -> u8 { 1 + 1 }\n\
                  #[test] fn short() { assert_eq!(List(vec![1, 2]).len(), 2); }\n\
                  #[test] fn is_two() { assert_eq!(two(), 2); }\n";
    let project = changed(old, &format!("{old}{hiding}"));
    let ran = prove(&project, &["--guard", "change"]).exits(1);
    assert_eq!(ran.guard("change")["verdict"], "unpinned");
    let ran = prove(&project, &["--guard", "src/lib.rs:6"]).exits(0);
    assert_eq!(ran.verdicts("guards"), ["src/lib.rs:6 unpinned"]);

    let more = "#[test] fn long() { assert_eq!(List(vec![1, 2, 3]).len(), 2); }\n\
                #[test] fn sums() { assert_eq!(List(vec![1, 2]).sum(), 3); }\n";
    project.append("src/lib.rs", more);
    let ran = prove(&project, &["--guard", "change"]).exits(1);
    assert_eq!(
        ran.verdicts("tests"),
        [
            "is_two cannot-fail",
            "long can-fail",
            "short cannot-fail",
            "sums can-fail"
        ]
    );
}

#[test]
fn a_new_method_that_nothing_uses_hides_nothing() {
    let old = "pub struct Pool;\n";
    let new = "impl Pool { pub fn size(&self) -> u8 { 4 } pub fn unused(&mut self) -> u8 { self.size() } }\n\
               #[test] fn sizes() { assert_eq!(Pool.size(), 4); }\n";
    let ran = prove(
        &changed(old, &format!("{old}{new}")),
        &["--guard", "change"],
    )
    .exits(0);
    assert_eq!(ran.verdicts("tests"), ["sizes can-fail"]);
}

#[test]
fn a_test_that_passes_without_the_fix_is_a_finding_though_its_new_code_has_no_knockout() {
    let new = "pub fn one() -> u8 { 2 }\npub struct Pool;\npub fn pool() -> Pool { Pool }\n\
               #[test] fn is_two() { assert_eq!(one(), 2); }\n\
               #[test] fn weak() { pool(); one(); }\n";
    let ran = prove(&changed(ONE, new), &["--guard", "change"]).exits(1);
    assert_eq!(ran.test("weak")["added"], true);
}

#[test]
fn the_old_tests_of_a_large_binary_share_processes() {
    let code = |one, two, three| {
        let test = |at| format!("#[test] fn t{at:03}() {{ count(); one(); three(); }}\n");
        format!(
            "fn one() -> u8 {{ {one} }}\nfn two() -> u8 {{ {two} }}\nfn three() -> u8 {{ {three} }}\n\
             fn count() {{ std::fs::write(format!(\"{{}}/{{}}\", env!(\"PIDS\"), std::process::id()), \"\").unwrap() }}\n\
             #[test] fn u() {{ assert_eq!(two(), 2); }}\n{}",
            String::from_iter((0..400).map(test))
        )
    };
    let new_test = "#[test] fn is_one() { assert_eq!(one(), 1); }\n";
    let project = changed(&code(0, 0, 0), &(code(1, 2, 3) + new_test));
    let pids = project.outside("pids");
    std::fs::create_dir(&pids).unwrap();
    let mut misfire = project.misfire_command(&["prove", "--json", "--base=HEAD"]);
    let ran = Ran::of(misfire.env("PIDS", &pids)).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "change pinned",
            "src/lib.rs:1 pinned",
            "src/lib.rs:2 pinned",
            "src/lib.rs:3 unpinned"
        ]
    );
    let missed = ran.guard("src/lib.rs:3");
    let listed = missed["tests"].as_array().unwrap().len() as u64;
    assert_eq!(listed + missed["more_passed"].as_u64().unwrap(), 401);
    assert!(std::fs::read_dir(pids).unwrap().count() < 50);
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
