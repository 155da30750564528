//! `misfire prove` and `misfire merge`.

use crate::support::{Project, Ran};
use crate::{snapshot, stored};

fn prove(project: &Project, args: &[&str]) -> Ran {
    project.prove(&[&["--runs", "2"], args].concat())
}

/// Commits everything with a fixed date, so that the commit has the id that stored shards name.
fn commit(project: &Project) {
    project.git(&[
        "init",
        "--quiet",
        "--initial-branch=main",
        "--object-format=sha1",
    ]);
    project.git(&["add", "--all"]);
    let dates =
        ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2026-01-01T00:00:00Z"));
    Ran::of(
        project
            .command("git")
            .args(["commit", "-qm", "Base"])
            .envs(dates),
    )
    .exits(0);
}

/// Checks a whole run against its snapshot. Then checks that the stored first shard gives the same
/// result, both with the stored second shard and with a new one.
fn check(name: &str, project: &Project, args: &[&str]) {
    let whole = snapshot::of(&prove(project, args));
    insta::assert_snapshot!(name, whole);

    let new = prove(project, &[&["--shard", "2/2"], args].concat()).stdout;
    project.write("../1.json", stored::read(&format!("{name}-shard-1.json")));
    for second in [stored::read(&format!("{name}-shard-2.json")), new] {
        project.write("../2.json", second);
        let merged = project.misfire(&["merge", "--json", "../2.json", "../1.json"]);
        // The stored shards are older than the note about a command's weaker evidence.
        let whole = whole.replace("  \"notes\": [\"…\"],\n", "");
        let merged_text = snapshot::of(&merged).replace("  \"notes\": [\"…\"],\n", "");
        assert_eq!(merged_text, whole, "{merged}");
    }
}

#[test]
fn guards() {
    let project = Project::guarded(
        r#"use misfire_points::guard;
pub fn unused() -> bool { guard!("unreached") }
#[test] fn notices() { assert!(guard!("pinned")); }
#[test] fn ignores() { guard!("unpinned"); guard!("pinned"); }
#[test] fn crashes() { if !guard!("crash") { std::process::abort() } }
"#,
    );
    check("guards", &project, &[]);
    prove(&project, &["--guard", "pinned,crash", "--skip", "ignores"]).exits(0);
    project.append("src/lib.rs", "does not build");
    prove(&project, &[]).exits(3);
}

#[misfire_macros::needs_rest]
#[test]
fn specs() {
    let project = Project::with_specs(
        r#"#![cfg(test)]
use misfire_points::guard;
#[misfire::test(fails_without("wake"), fails_without("reap"), fails_without("idle"))]
fn spec(stage: misfire::Stage) {
    guard!("idle");
    while !guard!("wake") { std::thread::park() }
    let plan = if guard!("reap") { "on start: exit 0" } else { "on start: orphan, exit 0" };
    std::process::Command::new(stage.fixture("tool", plan)).status().unwrap();
}
"#,
    );
    let ran = prove(&project, &["--report", "html=../report.html"]);
    let html = crate::formats::outline("html", &project.read("../report.html"));
    insta::assert_snapshot!(format!("{}\n\nhtml\n{html}", snapshot::of(&ran)));
}

#[test]
fn change() {
    let project = Project::cargo(
        "pub fn half(n: u32) -> Option<u32> {\n    Some(n / 2)\n}\n\npub fn size() -> u32 {\n    4\n}\n",
    );
    commit(&project);
    project.write(
        "src/lib.rs",
        "pub fn half(n: u32) -> Option<u32> {\n    if n % 2 == 1 {\n        return None;\n    }\n    Some(n / 2)\n}\n\n\
         pub fn size() -> u32 {\n    8\n}\n\n\
         #[test]\nfn refuses_odd() {\n    assert_eq!(half(3), None);\n}\n\n\
         #[test]\nfn halves() {\n    assert_eq!(half(4), Some(2));\n}\n",
    );
    check("change", &project, &["--base", "HEAD"]);
}

#[test]
fn command() {
    let project = Project::empty();
    project.write("lib.sh", "a=1\nsame=1\nb=1\n");
    commit(&project);
    project
        .write("lib.sh", "a=2\nsame=1\nb=2\n")
        .write("test_lib.sh", ". ./lib.sh\n[ $a = 2 ]\n");
    let args = ["--base", "HEAD", "--", "sh", "test_lib.sh"];
    check("command", &project, &args);

    let scratch = project.outside("scratch");
    let mut strict =
        project.misfire_command(&[&["prove", "--strict", "--runs=2"], &args[..]].concat());
    Ran::of(strict.env("MISFIRE_SCRATCH", &scratch)).exits(1);
    assert!(scratch.is_dir() && project.outside("cache/misfire").is_dir());
}

/// A project whose tests pass only if every key of the stored `misfire.toml` is obeyed.
fn configured() -> Project {
    let project = Project::empty();
    project
        .write("lib.sh", "closed=yes\nretries=3\n")
        .write("test_runner.sh", "runner=old\n")
        .write("retries.patch", stored::read("retries.patch"))
        .write("misfire.toml", stored::read("misfire.toml"))
        .write("datasets/big", "")
        .write(".gitignore", "datasets\n")
        .write("../shared/extra.sh", "shared=yes\n");
    commit(&project);
    project
        .write("test_runner.sh", "runner=new\n")
        .write("new.golden", "new")
        .write(
            "checks/all.sh",
            r#". ./built.sh
check() {
    printf '<testcase name="%s">' "$1"
    [ "$2" = "$3" ] || { printf '<failure message="got %s"/>' "$2"; status=1; }
    echo '</testcase>'
}
{
    echo '<testsuite>'
    check closed "$closed" yes
    check retries "$retries" 3
    check runner "$runner" "$(cat new.golden)"
    check scratch "$runner $shared $(ls datasets 2>&-)" "new yes "
    echo '</testsuite>'
} > results.xml
exit ${status:-0}
"#,
        );
    project
}

#[test]
fn misfire_toml_with_a_change() {
    let ran = prove(
        &configured(),
        &["--base", "HEAD", "--", "sh", "checks/all.sh"],
    );
    insta::assert_snapshot!(snapshot::of(&ran));
}

#[test]
fn misfire_toml_and_patches_open_in_every_encoding() {
    let project = configured();
    let patches = stored::encodings(&stored::read("retries.patch"));
    let files = stored::encodings(&stored::read("misfire.toml"));
    for (index, (name, bytes)) in files.into_iter().enumerate() {
        // The release did not read a patch whose lines end with CR alone, which is the last form.
        project
            .write("misfire.toml", bytes)
            .write("retries.patch", &patches[index % 7].1);
        let ran = project.prove(&["--runs", "1", "--", "sh", "checks/all.sh"]);
        assert_eq!(
            ran.verdicts("guards"),
            ["retries pinned", "réject pinned"],
            "{name}: {ran}"
        );
    }
}
