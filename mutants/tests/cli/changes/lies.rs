//! Situations that could give a change a wrong verdict.

use super::{changed, judged, prove, runs};
use crate::support::{Project, Ran, sees_rest};

const OLD: &str = "pub fn fixed() -> bool { false }\n";

fn with_tests(tests: &str) -> Project {
    let project = changed(OLD, &OLD.replace("false", "true"));
    // Numbered turns, from counters outside the project.
    let turn = format!(
        "#[cfg(test)] #[allow(dead_code)] fn turn(counter: &str) -> usize {{
            (0..1000).find(|n| std::fs::create_dir(format!(\"{{}}/{{counter}}-{{n}}\", {:?})).is_ok()).unwrap()
        }}\n",
        project.outside("")
    );
    project
        .append("src/lib.rs", &turn)
        .append("src/lib.rs", tests);
    project
}

#[test]
fn a_test_that_fails_by_chance_is_no_evidence_and_a_chance_catch_has_a_rate() {
    let project = with_tests(
        "#[test] fn unrelated() { assert!(turn(\"a\") % 3 != 1) }
         #[test] fn unsteady() { assert!(fixed() && turn(\"b\") % 3 != 1) }
         #[test] fn lucky() { assert!(fixed() || turn(\"c\") % 2 == 0) }",
    );
    let ran = prove(&project, &["--runs", "6"]).exits(1);
    assert_eq!(
        ran.verdicts("tests"),
        ["lucky flaky", "unrelated flaky", "unsteady flaky"]
    );
    assert_eq!(runs(&ran, "change", "unsteady")["failed"], 6);
    assert_eq!(ran.guard("change")["verdict"], "flaky");
    let lucky = runs(&ran, "change", "lucky");
    assert!(lucky["failed"] == 3 && lucky["rate"].is_object(), "{lucky}");
}

#[test]
fn of_two_added_tests_one_cannot_fail_and_a_misspelt_name_is_no_pass() {
    let project = with_tests(
        "#[test] fn needs_it() { assert!(fixed()) }\n#[test] fn passes_anyway() { fixed(); }",
    );
    let ran = prove(&project, &[]).exits(1);
    assert_eq!(
        ran.verdicts("tests"),
        ["needs_it can-fail", "passes_anyway cannot-fail"]
    );
    assert_eq!(ran.guard("change")["verdict"], "pinned");
    prove(&project, &["--exact", "needs_it"]).exits(0);
    prove(&project, &["--exact", "needs_ti"])
        .exits(3)
        .says("no test is selected");
}

#[test]
fn a_revert_that_does_not_compile_is_no_catch() {
    let project = changed(
        OLD,
        "pub fn fixed() -> u8 { 1 }\n#[test] fn t() { assert_eq!(fixed(), 1) }",
    );
    let ran = prove(&project, &[]).exits(1);
    assert!(
        ran.list("guards")
            .iter()
            .all(|guard| guard["verdict"] == "unbuildable"),
        "{ran}"
    );
    assert!(ran.says("t is not judged").list("tests").is_empty());
}

#[test]
fn a_hang_pins_and_a_slow_failure_is_no_deadlock() {
    let project = with_tests(
        "#[test] fn hangs() { let (_tx, rx) = std::sync::mpsc::channel::<()>(); if !fixed() { rx.recv().unwrap() } }
         #[test] fn slowly() { if !fixed() { std::thread::sleep(std::time::Duration::from_secs(1)); panic!() } }",
    );
    let ran = prove(&project, &["--runs", "1"]).exits(0);
    let [hangs, slowly] = ["hangs", "slowly"].map(|test| runs(&ran, "change", test));
    assert_eq!(
        (&hangs["how"], hangs["failure"]["deadlock"] == true),
        (&"hang".into(), sees_rest())
    );
    assert_eq!(
        (&slowly["how"], slowly["failure"]["deadlock"] == true),
        (&"assertion".into(), false)
    );
}

#[test]
fn code_for_another_platform_is_unreached() {
    let project = Project::cargo("#[cfg(windows)] mod win;\n#[cfg(windows)] const N: u8 = 0;\n");
    project
        .write("src/win.rs", "fn f() -> u8 { 0 }\n")
        .commit("Before the fix");
    project.write("src/win.rs", "fn f() -> u8 { 1 }\n");
    project.write(
        "src/lib.rs",
        project.read("src/lib.rs").replace('0', "1") + "#[test] fn t() {}",
    );
    let ran = prove(&project, &[]).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "change unreached",
            "src/lib.rs:2 unreached",
            "src/win.rs:1 unreached"
        ]
    );
    assert!(
        ran.list("guards").iter().all(|guard| guard["reason"]
            .as_str()
            .unwrap()
            .contains("another platform")),
        "{ran}"
    );
}

#[test]
fn a_test_in_the_fixed_file_keeps_its_import_and_dependency_and_the_flags_stay() {
    let project = Project::cargo(&format!("#![deny(warnings)]\n{OLD}"));
    project.write(
        ".cargo/config.toml",
        "[build]\nrustflags = ['--cfg=flagged', '--check-cfg=cfg(flagged)', '-Dwarnings']\n",
    );
    project
        .write("yes/Cargo.toml", Project::manifest("yes", ""))
        .write("yes/src/lib.rs", "pub fn yes() -> bool { true }");
    project.commit("Before the fix");
    project.write(
        "Cargo.toml",
        Project::manifest("sample", "[dependencies]\nyes = { path = 'yes' }\n"),
    );
    project.write(
        "src/lib.rs",
        "#![deny(warnings)]\nuse yes::yes;\npub fn fixed() -> bool { yes() }\n\
         #[cfg(test)] mod tests { use super::*; #[test] fn t() { assert!(cfg!(flagged)); assert_eq!(fixed(), yes()) } }\n",
    );
    for args in [&[][..], &["--separate-builds"]] {
        let ran = prove(&project, args).exits(0);
        assert_eq!(
            judged(&project, &ran, "part"),
            ["pinned: pub fn fixed() -> bool { yes() }"]
        );
    }
}

#[test]
fn copies_that_share_a_target_folder_are_judged_apart() {
    let tests = [
        "#[test] fn t() { assert!(fixed()) }",
        "#[test] fn t() { assert!(fixed() || true) }",
    ];
    let projects = tests.map(with_tests);
    let verdict = |project: &Project| {
        let mut prove =
            project.misfire_command(&["prove", "--json", "--base", "HEAD", "--runs", "1"]);
        prove
            .env("CARGO_TARGET_DIR", projects[0].outside("target"))
            .env("MISFIRE_SCRATCH", projects[0].outside("scratch"));
        Ran::of(&mut prove).verdicts("tests").concat()
    };
    assert_eq!(
        [0, 1, 0].map(|at| verdict(&projects[at])),
        ["t can-fail", "t cannot-fail", "t can-fail"]
    );
}

#[test]
fn what_one_revert_leaves_behind_pins_no_other() {
    let project = changed(
        "const SAFE: bool = false;\n",
        "const SAFE: bool = true;\n\
         #[test] fn t() { if !SAFE { std::fs::write(\"litter\", \"\").unwrap() } assert!(std::fs::read(\"litter\").is_err()) }",
    );
    assert_eq!(prove(&project, &[]).exits(1).verdicts("tests"), ["t flaky"]);
    assert!(!project.root().join("litter").exists());
}
