//! Verdicts for each test, from the JUnit XML that the command writes.

use super::against_main;
use crate::support::{Project, Ran};

/// A runner whose tests are the functions of `test_lib.sh`.
const RUNNER: &str = r#"
. ./lib.sh
status=0
for name in $(sed -n 's/^\(test_[a-z]*\)().*/\1/p' test_lib.sh); do
    if (. ./test_lib.sh; $name); then body=; else body='<failure message="no"/>'; status=1; fi
    cases="$cases<testcase classname='lib' name='$name'>$body</testcase>"
done
echo "<testsuite>$cases</testsuite>" > out.xml
exit $status
"#;

fn with_junit(old: &str, new: &str) -> Ran {
    let function = |(name, body): &(&str, &str)| format!("test_{name}() {{\n  {body}\n}}\n");
    let before = [
        ("old", "[ $m != 1 -o $n = 1 ]"),
        ("broken", "[ -z $broken ]"),
        ("edited", "true"),
    ];
    let after = [
        before[0],
        before[1],
        ("edited", "[ $n = 2 ]"),
        ("sharp", "[ $n = 2 ]"),
        ("blunt", "true"),
    ];
    let project = Project::empty();
    project.write("run.sh", RUNNER).write("lib.sh", old);
    project
        .write(
            "test_lib.sh",
            before.iter().map(function).collect::<String>(),
        )
        .commit("base");
    project.write("lib.sh", new).write(
        "test_lib.sh",
        after.iter().map(function).collect::<String>(),
    );
    against_main(&project, &["--junit", "out.xml", "--", "sh", "run.sh"])
}

#[test]
fn junit_xml_gives_each_test_its_verdict() {
    let ran = with_junit("n=1\n:\nm=1\n", "n=2\n:\nm=2\n").exits(1);
    assert_eq!(
        ran.verdicts("guards"),
        ["change pinned", "lib.sh:1 pinned", "lib.sh:3 pinned"]
    );
    assert_eq!(
        ran.verdicts("tests"),
        [
            "test_blunt cannot-fail",
            "test_edited can-fail",
            "test_old can-fail",
            "test_sharp can-fail"
        ]
    );
    assert_eq!(ran.test("test_sharp")["added"], true);
    assert!(ran.test("test_edited")["added"].is_null());
    assert!(ran.test("test_old")["added"].is_null());
}

#[test]
fn a_run_in_which_no_test_ran_is_no_catch() {
    let ran = with_junit("exit 2\n", "n=2 m=2\n").exits(1);
    assert_eq!(ran.guard("change")["verdict"], "inconclusive");
    assert!(ran.list("tests").is_empty(), "{ran}");
}

#[test]
fn a_test_that_is_broken_intact_pins_nothing_and_the_tree_does_not_pass() {
    let ran = with_junit("n=2 m=2\n:\nbroken=1\n", "n=2 m=2\n:\nbroken=2\n").exits(3);
    assert_eq!(ran.verdicts("other_failures"), ["test_broken broken"]);
    assert_eq!(ran.guard("change")["verdict"], "unpinned");
}
