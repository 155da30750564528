//! Which of a runner's tests a change added or edited, marked as a control, or put in a table.

use super::*;
use crate::lang::TestName;
use crate::report::{Report, Tally, TestId};

/// For each of `tests`, written `GROUP|NAME`: what is known about it.
fn facts(path: &str, old: &str, new: &str, tests: &[&str]) -> Vec<String> {
    let project = Project::new().changed("lib.sh", "a\n", "b\n");
    let plan = project.changed(path, old, new).command(&["true"]);
    let mut report = Report::default();
    let names = Vec::from_iter(tests.iter().map(|test| {
        let (group, name) = test.split_once('|').unwrap();
        let id = TestId {
            name: name.into(),
            target: group.into(),
            ..TestId::default()
        };
        report.add_test(id, Tally::default(), false);
        TestName {
            group: group.into(),
            name: name.into(),
        }
    }));
    plan.mark_declared_tests(&mut report);
    let all = Vec::from_iter(&names);
    let (added, edited) = (plan.newly_named_tests(&all), plan.edited_tests(&all));
    let describe = |(name, test): (&TestName, &crate::report::Test)| {
        let words = [
            (added.contains(name), "added"),
            (edited.contains(name), "edited"),
            (test.control, "control"),
        ];
        let words = words
            .into_iter()
            .filter(|it| it.0)
            .map(|it| it.1.to_owned());
        Vec::from_iter(words.chain(test.table.iter().map(|it| format!("in {it}")))).join(" ")
    };
    names.iter().zip(&report.tests).map(describe).collect()
}

#[test]
fn python() {
    let old = "class A:\n  def test_x(s): a\nclass B:\n  @cases([1])\n  def test_x(s): b\n";
    let new = format!(
        "{}# misfire: control\n@mark\ndef test_y(): c\n",
        old.replace("[1]", "[1, 2]")
    );
    let tests = [
        "test_a.A|test_x",
        "test_a.B|test_x[2]",
        "test_a|test_y",
        "test_b|test_y",
    ];
    assert_eq!(
        facts("test_a.py", old, &new, &tests),
        ["", "edited in B test_x", "added control", ""]
    );
}

#[test]
fn javascript() {
    let old = "describe('pool', () => {\n  it('opens', () => a)\n  it('shuts', () => b)\n})\n";
    let new = "describe('pool', () => {\n  it(\n    \"opens\", () => a);\n  it('shuts', () => c) // misfire: control\n\
               it.each([1])('holds %i', f)\n  for (const n of m) it(`is ${n}`, f)\n})\n";
    let tests = [
        "|pool opens",
        "|pool > shuts",
        "|pool holds 1",
        "|pool is 2",
    ];
    assert_eq!(
        facts("a.test.js", old, new, &tests),
        [
            "",
            "edited control",
            "added in pool holds *",
            "added in pool is *"
        ]
    );
}

#[test]
fn a_test_in_a_helper_that_is_called_twice_is_a_table() {
    let new =
        "function run(name) { describe(name, () => { it('opens', f) }) }\nrun('a'); run('b')\n";
    let facts = facts("a.test.js", "", new, &["|a opens", "|b opens"]);
    assert_eq!(facts, ["added in * opens"; 2]);
}

#[test]
fn go() {
    let (old, new) = (
        "package a\nfunc TestA() {}\n",
        "package a\nfunc TestA() {}\nfunc TestAB() {}\n",
    );
    let tests = ["a|TestA", "a|TestAB", "a|TestAB/small"];
    assert_eq!(
        facts("a_test.go", old, new, &tests),
        ["", "added in TestAB", "added in TestAB"]
    );
}

#[test]
fn another_language() {
    let new = "# misfire: control\ntest_a() {\n}\ntest_b() {\n}\n";
    assert_eq!(
        facts("test_a.sh", "", new, &["|test_a", "|test_b[1]"]),
        ["added control", "added in test_b"]
    );
}
