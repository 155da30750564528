//! `prove -- COMMAND`, on small projects in Python, C and shell.

mod junit;
mod lies;
mod runners;
mod safety;

use std::os::unix::fs::PermissionsExt;

use crate::support::{Project, Ran};

const POOL: &str = "def limit() -> int:\n    return 1\n\n\ndef label() -> str:\n    return 'a'\n";
const CHECK: &str = "import pool\nassert pool.limit() == 2\n";

/// A fix of two lines that keeps the file's length, and a test for the first.
fn fixed_pool() -> Project {
    let project = Project::named("my projét");
    project.write("pool.py", POOL).commit("base");
    project.write("pool.py", POOL.replace('1', "2").replace("'a'", "'b'"));
    project.write("test_pool.py", CHECK);
    project
}

fn against_main(project: &Project, rest: &[&str]) -> Ran {
    project.prove(&[&["--base", "main", "--runs", "2"], rest].concat())
}

fn shell_change(old: &str, new: &str, test: &str) -> Project {
    let project = Project::empty();
    project.write("lib.sh", old).commit("base");
    project.write("lib.sh", new).write("test_lib.sh", test);
    project
}

#[test]
fn each_hunk_is_a_part_and_the_tree_is_left_alone() {
    let project = fixed_pool();
    project
        .append("pool.py", "\n# A remark.\n")
        .write("CHANGES.md", "Fixed.");
    let before = project.snapshot();
    let command = ["--", "python3", "test_pool.py"];
    let ran = against_main(&project, &command).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        ["change pinned", "pool.py:2 pinned", "pool.py:6 unpinned"]
    );
    assert_eq!(ran.verdicts("tests"), ["python3 test_pool.py can-fail"]);
    let part = ran.guard("pool.py:6");
    assert_eq!(part["lines"], serde_json::json!([6, 6]));
    assert!(
        part["diff"]
            .as_str()
            .unwrap()
            .contains("-    return 'b'\n+    return 'a'\n")
    );
    assert_eq!(project.snapshot(), before);
    against_main(&project, &[&["--strict"], &command[..]].concat()).exits(1);
}

#[test]
fn a_test_that_passes_without_the_fix_is_a_finding() {
    let project = shell_change("n=1\n", "n=2\n", ". ./lib.sh\n");
    let ran = against_main(&project, &["--", "sh", "test_lib.sh"]).exits(1);
    assert_eq!(ran.verdicts("tests"), ["sh test_lib.sh cannot-fail"]);
    assert!(ran.json()["notes"].is_null(), "{ran}");
}

#[test]
fn a_command_that_never_loads_the_copy_gets_a_note() {
    let project = shell_change("n=1\n", "n=2\n", "true\n");
    against_main(&project, &["--", "sh", "test_lib.sh"])
        .exits(1)
        .says("passes even with a syntax error in lib.sh");
}

#[test]
fn an_editable_install_outside_the_project_imports_the_copy() {
    let project = fixed_pool();
    project.write("tests/check.py", CHECK);
    let venv = project.outside("venv");
    Ran::of(
        project
            .command("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(&venv),
    )
    .exits(0);
    let version = std::fs::read_dir(venv.join("lib"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    std::fs::write(
        version.path().join("site-packages/pool.pth"),
        project.root().to_str().unwrap(),
    )
    .unwrap();
    let python = venv.join("bin/python");
    let ran = against_main(
        &project,
        &[
            "--guard",
            "change",
            "--",
            python.to_str().unwrap(),
            "tests/check.py",
        ],
    );
    assert_eq!(ran.exits(0).verdicts("guards"), ["change pinned"]);
}

#[test]
fn an_absolute_path_in_the_command_leads_to_the_copy() {
    let project = shell_change("n=1\n", "n=2\n", ". \"$1\"; [ $n = 2 ]\n");
    let lib = project.root().join("lib.sh");
    against_main(
        &project,
        &["--", "sh", "test_lib.sh", lib.to_str().unwrap()],
    )
    .exits(0);
}

#[test]
fn code_that_is_not_well_formed_is_no_catch() {
    let project = shell_change(
        "n=1\nm=1\n",
        "if true; then\nn=1\nfi\nm=2\n",
        ". ./lib.sh; [ $m = 2 ]\n",
    );
    let ran = against_main(&project, &["--", "sh", "test_lib.sh"]).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "change pinned",
            "lib.sh:1 unbuildable",
            "lib.sh:3 unbuildable"
        ]
    );
}

#[test]
fn an_added_name_stays() {
    let project = fixed_pool();
    project.write("pool.py", format!("TWO = 2\n{}", POOL.replace('1', "TWO")));
    let ran = against_main(&project, &["--", "python3", "test_pool.py"]).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        ["change pinned", "pool.py:3 pinned"]
    );
}

#[test]
fn a_failure_by_a_missing_name_is_no_catch() {
    let project = shell_change(
        "n=1\n",
        "two() { echo 2; }\n:\nn=1\n",
        "set -e; . ./lib.sh; two\n",
    );
    let ran = against_main(&project, &["--", "sh", "test_lib.sh"]).exits(1);
    assert_eq!(ran.guard("change")["verdict"], "inconclusive");
    ran.says("a name is missing");
}

#[test]
fn a_sparse_checkout_deletes_nothing_and_the_copy_has_remote_branches() {
    let project = Project::empty();
    project
        .write("app/lib.sh", "n=1\n")
        .write("other/a", "1")
        .write("other/b", "1")
        .commit("base");
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    project.git(&["rm", "--quiet", "other/b"]);
    let test = "git rev-parse --verify origin/main && . app/lib.sh && [ $n = 2 ]\n";
    project
        .write("app/lib.sh", "n=2\n")
        .write("app/test.sh", test)
        .write("other/a", "2")
        .commit("fix");
    project.git(&["sparse-checkout", "set", "app"]);
    let ran = project
        .prove(&["--base", "origin/main", "--", "sh", "app/test.sh"])
        .exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        ["app/lib.sh:1 pinned", "change pinned"]
    );
    ran.says("not judged: other/a and 1 more")
        .says("only the command's exit status");
}

#[test]
fn the_change_is_announced_first_and_kept_when_the_proof_is_interrupted() {
    // With only the second part reverted, it interrupts misfire and waits to be ended.
    let test =
        ". ./lib.sh; [ $n$m != 21 ] || { kill -INT $(cat \"$1\"); exec sleep 600; }; [ $n = 2 ]\n";
    let project = shell_change("n=1\n:\nm=1\n", "n=2\n:\nm=2\n", test);
    let script = "echo $$ > \"$1\"; exec \"$0\" prove --json --base main -- sh test_lib.sh \"$1\"";
    let mut shell = project.command("sh");
    shell
        .args(["-c", script, env!("CARGO_BIN_EXE_misfire")])
        .arg(project.outside("pid"));
    let ran = Ran::of(&mut shell).exits(130);
    assert!(ran.stderr.contains("[1/3] change is pinned"), "{ran}");
    assert_eq!(
        ran.verdicts("guards"),
        ["change pinned", "lib.sh:1 pinned", "lib.sh:3 inconclusive"]
    );
    assert_eq!(ran.json()["stopped"], "interrupted");
}

#[test]
fn an_unpinned_guard_on_the_portable_back_end_gets_a_note() {
    let project = shell_change("n=1\n", "n=2\n", ". ./lib.sh\n");
    let mut prove = project.misfire_command(&["prove", "--base", "main", "--runs", "1"]);
    prove.args(["--", "sh", "test_lib.sh"]);
    Ran::of(prove.env("MISFIRE_BACKEND", "portable"))
        .exits(1)
        .says("leaks were not judged");
}

#[test]
fn the_time_budget_ends_a_run() {
    let project = shell_change("n=1\n", "n=2\n", "sleep 600\n");
    against_main(
        &project,
        &["--time-budget", "100ms", "--", "sh", "test_lib.sh"],
    )
    .exits(3)
    .says("time budget ran out");
}

#[test]
fn a_build_error_is_no_catch_and_a_header_is_never_stale() {
    let project = Project::empty();
    project
        .write("Makefile", "t: test_a.c\n\tcc -o t test_a.c\n")
        .write(".gitignore", "/t\n");
    project
        .write("a.h", "\nenum { A };\n#define N 1\n")
        .commit("base");
    project.write("a.h", "#define TWO 2\n\nenum { A };\n#define N TWO\n");
    project.write(
        "test_a.c",
        "#include \"a.h\"\nint main(void) { return N != 2; }\n",
    );
    let expected = ["a.h:1 unbuildable", "a.h:4 pinned", "change pinned"];
    for rest in [
        &["--build", "make", "--", "./t"][..],
        &["--", "sh", "-c", "make && ./t"],
    ] {
        let ran = against_main(&project, rest).exits(0);
        assert_eq!(ran.verdicts("guards"), expected);
        assert!(
            ran.guard("a.h:1")["reason"]
                .as_str()
                .unwrap()
                .contains("TWO"),
            "{ran}"
        );
    }
    against_main(
        &project,
        &["--build", "echo no such tool; false", "--", "./t"],
    )
    .exits(3)
    .says("no such tool");
}

#[misfire_macros::needs_rest]
#[test]
fn the_memory_cap_stops_a_run_and_says_so() {
    let project = Project::empty();
    project
        .write(
            "pool.py",
            "import signal\nbig = b'x' * (300 << 20)\nsignal.alarm(99)\nwhile True: pass\n",
        )
        .commit("base");
    project
        .write("pool.py", "")
        .write("test_pool.py", "import pool\n");
    let ran = against_main(
        &project,
        &[
            "--guard",
            "change",
            "--memory",
            "100MiB",
            "--",
            "python3",
            "test_pool.py",
        ],
    )
    .exits(0);
    assert_eq!(
        ran.guard("change")["tests"][0]["failure"]["memory_cap"],
        true,
        "{ran}"
    );
}

#[test]
fn renames_modes_and_deletions_are_reverted() {
    let project = Project::empty();
    project
        .write("old.sh", "a=1\r\nb=1\r\nc=1\r\n")
        .write("run", "#!/bin/sh\n")
        .write("stop", "x")
        .commit("base");
    std::fs::rename(project.root().join("old.sh"), project.root().join("new.sh")).unwrap();
    std::fs::remove_file(project.root().join("stop")).unwrap();
    std::fs::set_permissions(
        project.root().join("run"),
        std::fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    project.write("test_all.sh", "[ -e new.sh ] && ./run && ! [ -e stop ]\n");
    let ran = against_main(&project, &["--", "sh", "test_all.sh"]).exits(0);
    assert_eq!(
        ran.verdicts("guards"),
        [
            "change pinned",
            "new.sh:rename pinned",
            "run:mode pinned",
            "stop:1 pinned"
        ]
    );
}

#[test]
fn the_split_can_be_overridden() {
    let project = Project::empty();
    project.write("test_data.sh", "n=1\n").commit("base");
    project
        .write("test_data.sh", "n=2\n")
        .write("verify.sh", ". ./test_data.sh; [ $n = 2 ]\n");
    let expected = ["change pinned", "test_data.sh:1 pinned"];
    let ran = against_main(
        &project,
        &[
            "--test-path",
            "verify.*",
            "--fix-path",
            "test_data.sh",
            "--",
            "sh",
            "verify.sh",
        ],
    );
    assert_eq!(ran.exits(0).verdicts("guards"), expected);
    project.write(
        "misfire.toml",
        "[change]\ntests = ['verify.*']\nfix = ['test_data.sh']\n",
    );
    assert_eq!(
        against_main(&project, &["--", "sh", "verify.sh"])
            .exits(0)
            .verdicts("guards"),
        expected
    );
}

#[test]
fn bad_input_gets_a_cause_and_help() {
    let project = Project::empty();
    project.write("lib.sh", "n=1\n");
    let refusal = |rest: &[&str], code| against_main(&project, rest).exits(code);
    refusal(&["--", "true"], 2).says("not in a git repository");
    project.commit("base");
    project
        .prove(&["--base", "mian", "--", "true"])
        .exits(2)
        .says("did you mean --base main?");
    project.prove(&["--", "true"]).exits(3).says("--base REV");
    refusal(&["--", "true"], 3).says("nothing has changed");
    project.write("lib.sh", "n=2\n");
    refusal(&["--", "true"], 3)
        .says("has no tests")
        .says("--test-path");
    refusal(&["--", "sh -c true"], 2).says("there is no program");
    refusal(&["--junit", "out.xml", "--", "true"], 3).says("wrote no JUnit XML");
    project
        .write("lib.sh", "# Why.\nn=1\n")
        .write("test_lib.sh", "");
    refusal(&["--", "true"], 3)
        .says("has no fix")
        .says("--fix-path");
}

#[test]
fn a_failure_that_the_exit_status_hides_gets_a_note() {
    let project = shell_change("n=1\n", "n=2\n", ". ./lib.sh; echo FAILED: $((2 - n))\n");
    against_main(&project, &["--", "sh", "test_lib.sh"])
        .exits(1)
        .says("exits 0 though it prints");
}

#[test]
fn a_doctest_stays_when_the_code_below_it_is_reverted() {
    let project = Project::empty();
    let pool = "def limit() -> int:\n    n = 0\n    return n + 1\n";
    project.write("pool.py", pool).commit("base");
    let doctest = ":\n    \"\"\"\n    >>> limit()\n    2\n    \"\"\"\n";
    project.write("pool.py", pool.replace(":\n", doctest).replace('1', "2"));
    let ran = against_main(&project, &["--", "python3", "-m", "doctest", "pool.py"]);
    assert_eq!(
        ran.exits(0).verdicts("guards"),
        [
            "change pinned",
            "pool.py:1:body pinned",
            "pool.py:1:body+ pinned",
            "pool.py:7 pinned"
        ]
    );
}
