//! Each mistake gets an error with a cause and help.

use super::{changed, prove};
use crate::support::{Project, Ran};

const OLD: &str = "pub fn f() -> u8 { 0 }\n#[test] fn older() { f(); }\n";

#[track_caller]
fn refuses(ran: Ran, code: i32, cause: &str, help: &str) {
    let error = ran.exits(code).json()["error"].take();
    let has = |field: &str, words| {
        error[field]
            .as_str()
            .is_some_and(|text| text.contains(words))
    };
    assert!(has("cause", cause) && has("mend", help), "{error}");
}

#[test]
fn a_base_that_is_not_there() {
    let project = changed(OLD, &OLD.replace('0', "1"));
    refuses(
        project.prove(&["--base", "mian"]),
        2,
        "unknown revision",
        "--base main",
    );

    project.commit("The fix");
    let clone = Project::empty();
    clone.git(&[
        "clone",
        "--quiet",
        "--depth=1",
        &format!("file://{}", project.root().display()),
        ".",
    ]);
    refuses(
        clone.prove(&["--base", "HEAD~1"]),
        2,
        "shallow",
        "--unshallow",
    );
    refuses(
        Project::cargo(OLD).prove(&["--base", "main"]),
        2,
        "not in a git repository",
        "checkout",
    );
}

#[test]
fn a_change_that_lacks_a_fix_or_tests_or_does_not_build() {
    let project = changed(OLD, OLD);
    refuses(prove(&project, &[]), 3, "nothing has changed", "HEAD~1");
    project
        .write(
            "src/lib.rs",
            format!("/// Docs.\n{OLD}#[test] fn newer() {{}}\n"),
        )
        .write("README.md", "Words.");
    refuses(prove(&project, &[]), 3, "no fix", "--fix-path");
    project.write("src/lib.rs", OLD.replace('0', "1"));
    let ran = prove(&project, &[]).exits(3).says("add a test");
    assert_eq!(ran.json()["untested"], true);

    project.write("src/lib.rs", OLD.replace('0', "missing()"));
    let ran = prove(&project, &[]);
    assert!(!ran.stdout.contains("misfire_switches"), "{ran}");
    refuses(
        ran.says("cannot find function"),
        3,
        "does not build",
        "cargo test",
    );

    project.write(
        "src/lib.rs",
        OLD.replace('0', "1") + "#[test] fn newer() { assert_eq!(f(), 2) }",
    );
    assert_eq!(
        prove(&project, &[]).exits(3).test("newer")["verdict"],
        "broken"
    );
    project.write("src/lib.rs", OLD.replace("0 }", "1 } // misfire: skip"));
    refuses(
        prove(&project, &[]),
        2,
        "src/lib.rs:1: this exemption gives no reason",
        "say why",
    );
}

#[test]
fn a_guard_that_cannot_be_applied() {
    let project = Project::cargo(OLD);
    project.write(
        "stale.patch",
        "--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -1 +1 @@\n-pub fn g() {}\n+pub fn h() {}\n",
    );
    for (entry, words) in [
        (
            "file = 'src/lib.rs'\nfind = 'absent'\nreplace = ''",
            "misfire.toml:4",
        ),
        (
            "file = 'src/lib.rs'\nfind = 'fn '\nreplace = ''",
            "misfire.toml:4",
        ),
        ("patch = 'stale.patch'", "stale.patch"),
        ("flie = 'src/lib.rs'", "flie"),
    ] {
        project.write("misfire.toml", format!("[[guard]]\nname = 'g'\n{entry}\n"));
        refuses(project.prove(&[]).says(words), 2, "", "");
    }
}
