//! Ways in which a command fails under a revert, though no test has noticed the revert.

use super::{against_main, fixed_pool, shell_change};
use crate::support::Project;

const SH: [&str; 3] = ["--", "sh", "test_lib.sh"];

#[test]
fn a_new_script_that_the_command_runs_is_a_test_under_any_name() {
    let project = Project::empty();
    project.write("lib.sh", "n=1\n").commit("base");
    project
        .write("lib.sh", "n=2\n")
        .write("verify.sh", ". ./lib.sh\n");
    let ran = against_main(&project, &["--", "sh", "verify.sh"]).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        ["change unpinned", "lib.sh:1 unpinned"]
    );
    ran.says("verify.sh counts as a test");
}

#[test]
fn a_makefile_that_gains_the_target_of_the_command_stays() {
    let project = Project::empty();
    project
        .write("lib.sh", "n=1\n")
        .write("Makefile", "all:\n")
        .commit("base");
    project
        .append("Makefile", "check:\n\tsh test_lib.sh\n")
        .write("lib.sh", "n=2\n");
    project.write("test_lib.sh", ". ./lib.sh; [ $n = 2 ]\n");
    let ran = against_main(&project, &["--", "make", "check"]).exits(0);
    assert_eq!(ran.verdicts("guards"), ["change pinned", "lib.sh:1 pinned"]);
}

#[test]
fn a_script_that_is_under_test_is_still_the_fix() {
    let project = Project::empty();
    project
        .write("tool.sh", "echo 1\n")
        .write("lib.sh", "n=1\n")
        .commit("base");
    project
        .write("tool.sh", "echo 2\n")
        .write("lib.sh", "n=2\n")
        .write("tests/expected", "2\n");
    let ran = against_main(
        &project,
        &["--", "sh", "-c", "sh tool.sh | cmp - tests/expected"],
    );
    assert_eq!(
        ran.exits(0).verdicts("guards"),
        ["change pinned", "lib.sh:1 unpinned", "tool.sh:1 pinned"]
    );
}

#[test]
fn a_deleted_input_file_does_not_pin_the_change() {
    let project = shell_change("n=1\n", "n=2\n", ". ./lib.sh; cat cases.csv\n");
    project.write("cases.csv", "2\n");
    let only_change = [&["--guard", "change"], &SH[..]].concat();
    let ran = against_main(&project, &only_change).exits(1);
    assert_eq!(ran.verdicts("guards"), ["change inconclusive"]);
    ran.says("only because cases.csv is missing");

    project.write(
        "test_lib.sh",
        "set -e; . ./lib.sh; want=$(cat cases.csv); [ $n = $want ]\n",
    );
    against_main(&project, &only_change)
        .exits(0)
        .says("cases.csv stays");
}

#[test]
fn a_check_that_git_sees_no_change_does_not_pin_every_edit() {
    let test = ". ./lib.sh; echo $n > tests/seen; [ -z \"$(git status --porcelain)\" ]\n";
    let project = Project::empty();
    project
        .write("lib.sh", "n=1\n:\nm=1\n")
        .write("old é.sh", "x=1\n")
        .commit("base");
    std::fs::remove_file(project.root().join("old é.sh")).unwrap();
    project
        .write("lib.sh", "n=2\n:\nm=2\n")
        .write("tests/seen", "2\n");
    project.write("test_lib.sh", test).commit("fix");
    let ran = project
        .prove(&[&["--base", "HEAD~1"], &SH[..]].concat())
        .exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "change pinned",
            "lib.sh:1 pinned",
            "lib.sh:3 unpinned",
            "old é.sh:1 unpinned"
        ]
    );
}

#[test]
fn a_command_that_passes_only_once_in_a_folder_pins_nothing() {
    let project = shell_change("n=1\n", "n=2\n", ". ./lib.sh; mkdir made\n");
    let ran = project.prove(&[&["--base", "main", "--runs", "1"], &SH[..]].concat());
    assert_eq!(ran.exits(1).guard("change")["verdict"], "unpinned");
}

#[test]
fn a_service_that_goes_down_after_the_intact_runs_pins_nothing() {
    let test = "echo >> \"$1\"; [ $(wc -l < \"$1\") -le 2 ]\n";
    let project = shell_change("n=1\n", "n=2\n", test);
    let calls = project.outside("calls");
    let ran = against_main(&project, &[&SH[..], &[calls.to_str().unwrap()]].concat()).exits(1);
    assert_eq!(ran.guard("change")["verdict"], "inconclusive");
    assert_eq!(ran.list("tests")[0]["verdict"], "flaky");
}

#[test]
fn one_failure_that_breaks_the_copy_is_not_counted_many_times() {
    let test = ". ./lib.sh; [ $n = 2 -o -e \"$1\" ] || touch \"$1\" wreck; ! [ -e wreck ]\n";
    let project = shell_change("n=1\n", "n=2\n", test);
    let once = project.outside("once");
    let ran = against_main(&project, &[&SH[..], &[once.to_str().unwrap()]].concat()).exits(1);
    assert_eq!(ran.guard("change")["tests"][0]["failed"], 0);
}

#[test]
fn a_filter_that_runs_no_test_is_never_a_pass() {
    let project = shell_change("n=1\n", "n=2\n", "echo 'Ran 0 tests in 0.000s'\n");
    against_main(&project, &SH)
        .exits(3)
        .says("runs no test")
        .says("Ran 0 tests");
}

#[test]
fn tests_that_cannot_be_loaded_catch_nothing() {
    let project = fixed_pool();
    project.append("pool.py", "globals().update(extra=1)\n").write(
        "test_pool.py",
        "import unittest\nfrom pool import extra\nclass T(unittest.TestCase):\n  def test(self): pass\n",
    );
    let ran = against_main(
        &project,
        &["--guard", "change", "--", "python3", "-m", "unittest"],
    );
    let ran = ran.exits(1).says("cannot import name 'extra'");
    assert_eq!(ran.verdicts("guards"), ["change inconclusive"]);
}

const UNITTEST: [&str; 4] = ["--", "python3", "-m", "unittest"];

fn python_change(old: &str, added: &str, tests: &str) -> Project {
    let project = Project::empty();
    project.write("lib.py", old).commit("base");
    let header = "import lib, unittest\nclass T(unittest.TestCase):\n";
    project.append("lib.py", added);
    project.write("test_lib.py", format!("{header}{tests}"));
    project
}

#[test]
fn a_method_that_replaces_an_inherited_one_is_part_of_the_fix() {
    let project = python_change(
        "class Stack(list):\n  size = 1\n",
        "  def count(self, n): return sum(it == n for it in self)\n  def top(self): return self[-1]\n",
        "  def test_count(self): assert lib.Stack([1, 1]).count(1) == 2\n  \
           def test_top(self): assert lib.Stack([1, 2]).top() == 2\n",
    );
    let ran = against_main(&project, &UNITTEST).exits(1);
    assert_eq!(ran.guard("change")["verdict"], "unpinned");
    assert_eq!(
        ran.verdicts("tests"),
        ["test_count cannot-fail", "test_top can-fail"]
    );
}

#[test]
fn a_script_method_that_replaces_an_inherited_one_is_part_of_the_fix() {
    let class = |more| format!("exports.Bag = class extends Set {{\n  a() {{}}\n{more}}};\n");
    let project = Project::empty();
    project.write("bag.js", class("")).commit("base");
    let test = "require('assert').equal(new (require('./bag.js').Bag)().has(1), false);\n";
    project.write(
        "bag.js",
        class("  has(n) {\n    return [...this].includes(n);\n  }\n"),
    );
    project.write("bag.test.js", test);
    let ran = against_main(
        &project,
        &["--guard", "change", "--", "node", "bag.test.js"],
    );
    assert_eq!(ran.exits(1).verdicts("guards"), ["change unpinned"]);
}

#[test]
fn an_error_that_new_code_raises_does_not_show_that_a_test_checks_it() {
    let project = python_change(
        "a = 1\n",
        "def limit():\n  n = 5\n  return n * 2\ndef clamp(n):\n  return min(n, limit())\n",
        "  def test_calls(self): lib.clamp(11)\n",
    );
    let ran = against_main(&project, &UNITTEST).exits(1);
    assert_eq!(ran.guard("change")["verdict"], "inconclusive");
    assert_eq!(ran.verdicts("tests"), ["test_calls inconclusive"]);
}

#[test]
fn half_an_edit_to_json_is_no_catch() {
    let project = Project::empty();
    project
        .write("a.json", "{\n\"a\": [\n1\n]\n}\n")
        .commit("base");
    project
        .write("a.json", "{\n\"a\": [[\n1\n]]\n}\n")
        .write("test_a.py", "import json\njson.load(open('a.json'))\n");
    let ran = against_main(&project, &["--", "python3", "test_a.py"]).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "a.json:2 unbuildable",
            "a.json:4 unbuildable",
            "change unpinned"
        ]
    );
}

#[test]
fn a_test_that_does_not_compile_is_no_catch_even_after_a_good_build() {
    let project = Project::empty();
    project.write("a.h", "enum { A };\n").commit("base");
    project.write("a.h", "enum { A, B };\n").write(
        "test_a.c",
        "#include \"a.h\"\nint main(void) { return B - 1; }\n",
    );
    let rest = [
        "--guard",
        "change",
        "--build",
        "true",
        "--",
        "sh",
        "-c",
        "cc -o t test_a.c && ./t",
    ];
    assert_eq!(
        against_main(&project, &rest).exits(1).verdicts("guards"),
        ["change unbuildable"]
    );
}

#[test]
fn a_compiler_error_is_found_in_colour_and_before_much_other_output() {
    let error = r"printf 'a.c:1:2: \033[31merror: \033[0mno\n'; yes note | head -n 50000; exit 1";
    let project = shell_change(error, ":\n", ". ./lib.sh\n");
    let ran = against_main(&project, &SH).exits(1);
    assert_eq!(ran.guard("change")["verdict"], "unbuildable");
}

#[test]
fn a_failure_store_lasts_for_one_run_and_a_runners_settings_stay() {
    let test = "mkdir \"$HYPOTHESIS_STORAGE_DIRECTORY\" && . ./lib.sh && . ./pytest.ini\n";
    let project = shell_change("n=1\n", "n=2\n", test);
    project.write("pytest.ini", "a=1\n");
    let ran = against_main(&project, &SH).exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        ["change unpinned", "lib.sh:1 unpinned"]
    );
}

#[test]
fn the_first_intact_run_rebuilds_what_a_revert_will() {
    let project = Project::empty();
    let makefile = "built: value.in\n\techo >> $(BUILDS); cp value.in built\n";
    project
        .write("Makefile", makefile)
        .write(".gitignore", "built\n");
    project.write("value.in", "1\n").commit("base");
    project.write("value.in", "2\n").write("built", "2\n");
    // It passes only if the timed runs have had to build.
    project.write(
        "test_lib.sh",
        "make BUILDS=\"$1\" && [ -e \"$1\" ] && grep 2 built\n",
    );
    let builds = project.outside("builds");
    against_main(&project, &[&SH[..], &[builds.to_str().unwrap()]].concat()).exits(0);
}

#[test]
fn a_wait_for_an_alarm_is_not_a_broken_test() {
    // With no handler for it, nothing shows that the signal is on its way.
    let test = "set -e; . ./lib.sh; [ $n = 2 ]\n\
                python3 -S -c 'import os, signal; signal.alarm(1); os.read(os.pipe()[0], 1)' || :\n";
    let project = shell_change("n=1\n", "n=2\n", test);
    let rest = [&["--base", "main", "--runs", "1"], &SH[..]].concat();
    project.prove(&rest).exits(0);
}

#[test]
fn a_revert_that_hangs_is_pinned_by_hang() {
    let project = shell_change("exec sleep 600\n", ":\n", ". ./lib.sh\n");
    let rest = [
        &["--base", "main", "--runs", "1", "--timeout", "3s"],
        &SH[..],
    ]
    .concat();
    let test = project.prove(&rest).exits(0).guard("change")["tests"][0].take();
    assert_eq!(test["how"], "hang");
    assert!(test["failure"]["deadlock"].is_null(), "{test}");
}
