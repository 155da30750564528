//! Shards, report files and Ctrl-C.

use misfire_macros::needs_rest;

use super::{explore, finding, programs};
use crate::support::Project;

#[needs_rest]
#[test]
fn shards_share_the_work_and_merge_into_each_format() {
    let project = programs();
    let options = ["--faults", "--only", "@read"];
    let runs = ["1", "2"].map(|shard| {
        let (report, shard) = (format!("json={shard}.json"), format!("{shard}/2"));
        let options = [&options[..], &["--shard", &shard, "--report", &report]].concat();
        explore(&project, &options, "one_read", "bug").json()["runs"]
            .as_u64()
            .unwrap()
    });
    let whole = explore(&project, &options, "one_read", "bug").json();
    // Each shard makes its own three recordings.
    assert_eq!(whole["runs"], runs[0] + runs[1] - 3);

    let reports = [
        "html=r.html",
        "junit=r.xml",
        "markdown=r.md",
        "github=r.txt",
    ];
    let reports = reports.map(|report| ["--report", report]).concat();
    let merged =
        project.misfire(&[&["merge", "--json", "1.json", "2.json"], &reports[..]].concat());
    assert_eq!(merged.json()["complete"], true, "{merged}");
    assert_eq!(
        finding(&project, merged)["why"],
        whole["findings"][0]["why"]
    );
    assert!(
        project
            .read("r.html")
            .contains("<td class=\"step\">@read[child#1.stdout]: short 1")
    );
    assert!(project.read("r.xml").contains("failures=\"1\""));
    assert!(project.read("r.md").contains("short 1"));
    assert!(
        project
            .read("r.txt")
            .starts_with("::error file=programs.c,line=")
    );

    project
        .misfire(&["merge", "1.json"])
        .exits(2)
        .says("every shard");
    explore(
        &project,
        &["--shard", "2/2", "--budget", "1", "--report", "json=2.json"],
        "one_read",
        "fix",
    );
    project
        .misfire(&["merge", "1.json", "2.json"])
        .exits(2)
        .says("not shards of one search");
}

#[needs_rest]
#[test]
fn ctrl_c_gives_the_results_so_far() {
    let project = Project::empty();
    // The shell becomes misfire, which the fifth run interrupts.
    let script = r#"export MISFIRE_PID=$$; exec "$0" explore --json -- sh -c \
        'echo >>runs; [ $(wc -l <runs) -lt 5 ] || kill -INT $MISFIRE_PID'"#;
    let mut shell = project.command("sh");
    let ran = crate::support::Ran::of(shell.args(["-c", script, env!("CARGO_BIN_EXE_misfire")]));

    let report = ran.exits(130).json();
    assert_eq!(report["runs"], 4);
    assert_eq!(
        [&report["complete"], &report["tests"][0]["interrupted"]],
        [false, true]
    );
    assert!(project.temporary_files().is_empty());
}
