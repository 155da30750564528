//! The whole fix, its parts, and the tests that judge them.

use super::{changed, judged, prove, runs, watching_cargo};
use crate::support::Project;

const OLD: &str = r#"
use std::fmt::Write;
const MOST: usize = 2;
fn spell(n: u32) -> String {
    let mut text = String::new();
    write!(text, "{n}").unwrap();
    text
}
pub fn label(n: u32) -> String {
    spell(n)
}
fn scale(n: u32) -> u32 {
    n * 2
}
pub fn area(n: u32) -> u32 {
    scale(n)
}
pub fn admit(list: &mut Vec<u32>, n: u32) -> bool {
    list.push(n);
    list.len() <= MOST
}
pub fn spare(n: u32) -> u32 {
    n
}
#[test]
fn older() {
    let mut list = vec![1];
    assert!(admit(&mut list, 2));
}
"#;

const NEW: &str = r#"
const MOST: usize = 3;
/// With two digits.
pub fn label(n: u32) -> String {
    format!("{n:02}")
}
fn scale(n: u32, by: u32) -> u32 {
    n * by
}
pub fn area(n: u32) -> u32 {
    scale(n, n)
}
pub fn admit(list: &mut Vec<u32>, n: u32) -> bool {
    // Zero is not allowed.
    let is_zero = n == 0;
    list.push(n);
    if is_zero {
        return false;
    }
    list.len() <= MOST
}
pub fn spare(n: u32) -> u32 {
    n + 1
}
#[test]
fn older() {
    let mut list = vec![1];
    assert!(admit(&mut list, 2));
}
#[test]
fn newer() {
    assert_eq!((label(7).as_str(), area(3)), ("07", 9));
    assert!(!admit(&mut Vec::new(), 0));
}
"#;

#[test]
fn parts_are_judged_alone_or_joined_and_both_kinds_of_build_agree() {
    let project = changed(OLD, NEW);
    let before = project.snapshot();
    let ran = prove(&project, &[]).exits(0);
    assert_eq!(
        judged(&project, &ran, "part"),
        [
            "unpinned: const MOST: usize = 3;",
            // The deleted helper is restored, and so is the trait import that it needs.
            "pinned: format!(\"{n:02}\")",
            "pinned: fn scale(n: u32, by: u32) -> u32 {",
            "pinned: n * by",
            "pinned: if is_zero {",
            "unreached: n + 1",
        ]
    );
    let joined = ran.guard("src/lib.rs:7");
    assert_eq!(joined["lines"], serde_json::json!([7, 11]));
    assert!(
        joined["diff"]
            .as_str()
            .unwrap()
            .contains("-    scale(n, n)\n+    scale(n)\n"),
        "{ran}"
    );
    assert_eq!(ran.guard("change")["verdict"], "pinned");
    assert_eq!(
        ran.verdicts("tests"),
        ["newer can-fail", "older cannot-fail"]
    );
    assert_eq!(project.snapshot(), before);

    let separate = prove(&project, &["--separate-builds", "--strict"]).exits(1);
    assert_eq!(separate.verdicts("guards"), ran.verdicts("guards"));
    assert_eq!(separate.verdicts("tests"), ran.verdicts("tests"));
}

#[test]
fn one_build_serves_a_change_and_none_is_needed_until_something_changes() {
    let old = "pub fn a() -> u8 {\n 0\n}\npub fn b() -> u8 {\n 0\n}\n";
    let tests = "#[test] fn t() { assert_eq!((a(), b()), (1, 1)); }";
    let project = changed(old, &(old.replace('0', "1") + tests));
    let all_pinned = [
        "change pinned",
        "src/lib.rs:2 pinned",
        "src/lib.rs:5 pinned",
    ];

    let (ran, calls) = watching_cargo(&project, &["--base", "HEAD"]);
    assert_eq!(ran.verdicts("guards"), all_pinned);
    assert_eq!(calls, ["metadata", "test"]);
    let separate = ["--base", "HEAD", "--separate-builds"];
    assert_eq!(
        watching_cargo(&project, &separate).1,
        ["metadata", "test", "test", "test"]
    );
    for args in [&separate[..2], &separate] {
        let (ran, calls) = watching_cargo(&project, args);
        assert_eq!(ran.verdicts("guards"), all_pinned);
        assert_eq!(calls, [""; 0]);
    }

    project.write(
        "src/lib.rs",
        project
            .read("src/lib.rs")
            .replace("b()), (1, 1)", "  1), (1, 1)"),
    );
    let (ran, _) = watching_cargo(&project, &["--base", "HEAD"]);
    assert_eq!(ran.guard("src/lib.rs:5")["verdict"], "unreached");
}

#[test]
fn a_part_that_new_tests_miss_is_tried_with_the_older_ones() {
    let lib = |cap: u32, floor: u32| {
        format!(
            "pub fn fit(n: u32) -> u32 {{\n let n = n.min({cap});\n let _ = 0;\n n.max({floor})\n}}\n"
        )
    };
    let project = Project::cargo(&lib(9, 0));
    project.write(
        "tests/older.rs",
        "#[test] fn floor() { assert_eq!(sample::fit(0), 1) }",
    );
    project
        .commit("A test that waits for its fix")
        .write("src/lib.rs", lib(5, 1));
    project.write(
        "tests/newer.rs",
        "#[test] fn cap() { assert_eq!(sample::fit(7), 5) }",
    );
    let ran = prove(&project, &["--strict", "--no-knockouts"]).exits(0);
    assert_eq!(runs(&ran, "src/lib.rs:4", "cap")["failed"], 0);
    assert_eq!(runs(&ran, "src/lib.rs:4", "floor")["failed"], 3);
    assert_eq!(
        ran.guard("src/lib.rs:2")["tests"].as_array().unwrap().len(),
        1,
        "{ran}"
    );
}

#[test]
fn test_modules_helper_programs_and_doctests_stay() {
    let project = Project::cargo("pub fn two() -> u8 {\n    1\n}\n");
    project.commit("Before the fix").write(
        "src/lib.rs",
        "/// ```\n/// assert_eq!(sample::two(), 2);\n/// ```\n/// ```\n/// missing();\n/// ```\n\
         pub fn two() -> u8 {\n    2\n}\n#[cfg(test)]\nmod checks;\n",
    );
    project.write(
        "src/checks.rs",
        "fn wanted() -> u8 { 2 }\n#[test] fn inner() { assert_eq!(crate::two(), wanted()) }",
    );
    project.write(
        "src/bin/teller.rs",
        "fn main() { std::process::exit(sample::two().into()); }",
    );
    project.write(
        "tests/outer.rs",
        r#"#[test] fn outer() {
            let mut teller = std::process::Command::new(env!("CARGO_BIN_EXE_teller"));
            if cfg!(target_os = "linux") { teller.env_clear(); }
            assert_eq!(teller.status().unwrap().code(), Some(2));
        }
        #[test] #[cfg(any())] fn elsewhere() {}"#,
    );
    let ran = prove(&project, &["--strict"]).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        ["change pinned", "src/lib.rs:8 pinned"]
    );
    assert_eq!(
        ran.verdicts("tests"),
        [
            "checks::inner can-fail",
            "outer can-fail",
            "src/lib.rs - two (line 1) can-fail"
        ]
    );
    ran.says("src/lib.rs - two (line 4) is not judged")
        .says("elsewhere in tests/outer.rs is not judged");
}

#[test]
fn cargo_test_as_the_command_runs_each_kind_of_doctest_on_the_host() {
    let docs = "/// ```
/// fn main() -> std::process::ExitCode { (sample::n() - 2).into() }
/// ```
/// ```ignore-windows
/// assert_eq!(sample::n(), 2);
/// ```
/// ```
/// struct A;
/// mod m { pub fn f(_: super::A) {} }
/// fn main() { m::f(A); assert_eq!(sample::n(), 2); }
/// ```
pub fn n() -> u8 { 2 }";
    let project = changed("pub fn n() -> u8 { 3 }", docs);
    let command = [
        "--guard",
        "change",
        "--",
        "cargo",
        "test",
        "-q",
        "--target",
        "host-tuple",
    ];
    let tests = prove(&project, &command).exits(0).verdicts("tests");
    assert_eq!(
        tests,
        [1, 4, 7].map(|line| format!("src/lib.rs - n (line {line}) can-fail"))
    );
}

#[test]
fn an_older_doctest_may_pin_a_knockout_and_examples_that_do_not_link_are_left_out() {
    let lib = "/// ```\n/// assert_eq!(sample::sorted(vec![2, 1]), [1, 2]);\n/// ```\n\
               pub fn sorted(mut list: Vec<u8>) -> Vec<u8> {\n    list.sort();\n    list\n}\n\
               #[test] fn t() { sorted(vec![]); }\n";
    let project = Project::cargo(lib);
    let ran = project.prove(&["--function", "sorted"]);
    assert_eq!(
        runs(
            &ran,
            "src/lib.rs:5:statement",
            "src/lib.rs - sorted (line 1)"
        )["failed"],
        3
    );

    let unlinkable =
        "/// ```\n/// extern \"C\" { fn absent(); } unsafe { absent() }\n/// ```\npub struct S;\n";
    project.append("src/lib.rs", unlinkable);
    let ran = project.prove(&["--function", "sorted"]).exits(0);
    assert_eq!(ran.verdicts("guards"), ["src/lib.rs:5:statement unpinned"]);
}

#[test]
fn other_tests_are_judged_when_one_needs_the_new_signature() {
    let project = changed(
        "pub fn a() -> u8 { 0 }\npub fn b() -> u8 { 0 }\n",
        "pub fn a() -> u8 { 1 }\npub fn b(_: u8) -> u8 { 0 }\n\
         #[test] fn of_a() { assert_eq!(a(), 1) }\n#[test] fn of_b() { assert_eq!(b(1), 0) }\n",
    );
    let ran = prove(&project, &[])
        .exits(1)
        .says("of_b does not compile without the fix");
    assert_eq!(
        ran.verdicts("guards"),
        [
            "change pinned",
            "src/lib.rs:1 pinned",
            "src/lib.rs:2 unbuildable"
        ]
    );
    assert_eq!(ran.verdicts("tests"), ["of_a can-fail", "of_b cannot-fail"]);
}

#[test]
fn a_test_may_name_a_variant_and_a_field_that_the_fix_added() {
    let project = changed(
        "pub enum Error { Full }
        pub fn code(error: &Error) -> u8 { match error { Error::Full => 1 } }
        pub struct Pool { size: u8 }
        pub fn open() -> Pool { Pool { size: 1 } }
        pub fn take(pool: &Pool) -> Result<u8, Error> { Ok(pool.size) }",
        "pub enum Error { Full, Closed }
        pub fn code(error: &Error) -> u8 { match error { Error::Full => 1, Error::Closed => 2 } }
        pub struct Pool { size: u8, closed: bool }
        pub fn open() -> Pool { Pool { size: 1, closed: false } }
        pub fn take(pool: &Pool) -> Result<u8, Error> { if pool.closed { return Err(Error::Closed); } Ok(pool.size) }
        #[test] fn t() { assert!(matches!(take(&Pool { closed: true, ..open() }), Err(Error::Closed))) }",
    );
    let (ran, calls) = watching_cargo(&project, &["--base", "HEAD"]);
    assert_eq!(
        ran.exits(0).verdicts("guards"),
        ["change pinned", "src/lib.rs:5 pinned"]
    );
    assert_eq!(calls, ["metadata", "test"]);
}

#[test]
fn a_test_that_switches_would_break_gets_separate_builds() {
    let project = changed(
        "pub fn f() -> u8 { 0 }\n",
        "pub fn f() -> u8 { 1 }\n#[test] fn t() { assert!(include_str!(\"lib.rs\").starts_with(\"pub fn f() -> u8 { 1 }\")) }\n",
    );
    let ran = prove(&project, &[])
        .exits(0)
        .says("t fails in a build that holds switches");
    assert_eq!(ran.verdicts("tests"), ["t can-fail"]);
}
