//! `--shard`, `misfire merge`, and the files between them.

use crate::support::Project;

const LIB: &str = r#"use misfire_points::guard;
#[test] fn one() { assert!(guard!("a")); guard!("b"); guard!("c"); }
#[test] fn two() { assert!(guard!("d")); guard!("a"); }
#[test] fn three() { guard!("c"); }
pub fn unused() -> bool { guard!("e") }
"#;

/// Thread ids in a panic's first line differ from run to run.
fn without_output(mut report: serde_json::Value) -> serde_json::Value {
    let tests = report["guards"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .flat_map(|guard| guard["tests"].as_array_mut().unwrap());
    tests
        .filter_map(|test| test.get_mut("failure"))
        .for_each(|failure| drop(failure["output"].take()));
    report
}

#[test]
fn shards_merge_into_the_unsharded_result_and_mismatched_shards_are_refused() {
    let project = Project::guarded(LIB);
    project.commit("first");
    let shard = |shard: &str, file: &str, more: &[&str]| {
        project.prove(
            &[
                &["--shard", shard, "--report", &format!("json=../out/{file}")],
                more,
            ]
            .concat(),
        )
    };
    let merge = |files: &[&str]| {
        let mut command = project.misfire_command(&[&["merge", "--json"], files].concat());
        crate::support::Ran::of(command.current_dir(project.outside("out")))
    };

    let first = shard("1/3", "1", &[]).exits(0);
    assert_eq!(first.verdicts("guards"), ["a pinned", "d pinned"]);
    assert_eq!(
        std::fs::read_to_string(project.outside("out/1")).unwrap(),
        first.stdout
    );
    shard("2/3", "2", &[]).exits(1);
    shard("3/3", "3", &[]).exits(1);
    let whole = project.prove(&[]).exits(1);
    assert_eq!(whole.json()["commit"], project.git(&["rev-parse", "HEAD"]));
    assert_eq!(
        without_output(merge(&["3", "1", "2"]).exits(1).json()),
        without_output(whole.json())
    );

    merge(&["1", "3"]).exits(2).says("shard 2/3 is missing");
    merge(&["1", "2", "3", "1"])
        .exits(2)
        .says("shard 1/3 was given twice");
    assert!(
        shard("9/9", "empty", &[])
            .exits(0)
            .list("guards")
            .is_empty()
    );
    merge(&["1", "2", "empty"])
        .exits(2)
        .says("different numbers of shards");
    shard("3/3", "filtered", &["one"]);
    merge(&["1", "2", "filtered"])
        .exits(2)
        .says("different guards or tests");
    project.append("src/lib.rs", "// edited\n");
    shard("3/3", "edited", &[]);
    merge(&["1", "2", "edited"])
        .exits(2)
        .says("different uncommitted changes");
    project.commit("second");
    shard("3/3", "later", &[]);
    merge(&["1", "2", "later"])
        .exits(2)
        .says("different commits");
}

#[test]
fn merge_names_the_file_that_is_not_a_report() {
    let project = Project::empty();
    project
        .misfire(&["merge", "gone.json"])
        .exits(2)
        .says("cannot read gone.json");
    let impossible = r#"{"format": 1, "guards": [], "tests": [{"name": "t", "verdict": "flaky", "intact": {"runs": 1, "failed": 2}}]}"#;
    for (content, says) in [
        ("", "x.json is not a report"),
        (r#"{"format": 1, "guards": ["#, "line 1 column"),
        (
            r#"{"format": 1, "scenarios": []}"#,
            "missing field `guards`",
        ),
        (r#"{"format": 2}"#, "has format 2"),
        (impossible, "more failures than runs"),
    ] {
        project
            .write("x.json", content)
            .write("kept.json", "earlier");
        project
            .misfire(&["merge", "x.json", "--report", "json=kept.json"])
            .exits(2)
            .says(says);
        assert_eq!(project.read("kept.json"), "earlier");
    }
    assert_eq!(project.snapshot().len(), 2, "no temporary file is left");
}

/// Runs `args` whole and in two shards, whose reports stay in the project, and gives the verdicts.
fn merges_into_the_whole(project: &Project, args: &[&str]) -> Vec<String> {
    let whole = project.prove(args);
    for (shard, report) in [("1/2", "json=shard-1.json"), ("2/2", "json=shard-2.json")] {
        let ran = project.prove(&[&["--shard", shard, "--report", report], args].concat());
        assert!(!ran.list("guards").is_empty(), "{ran}");
    }
    let merged = project.misfire(&["merge", "--json", "shard-1.json", "shard-2.json"]);
    assert_eq!(merged.code, whole.code, "{merged}");
    assert_eq!(without_output(merged.json()), without_output(whole.json()));
    [whole.verdicts("guards"), whole.verdicts("tests")].concat()
}

#[test]
fn a_change_is_sharded_too() {
    let project =
        Project::cargo("pub fn low(n: i32) -> i32 { n }\npub fn high(n: i32) -> i32 { n }\n");
    project.commit("base").write(
        "src/lib.rs",
        "pub fn low(n: i32) -> i32 { n.max(0) }
pub fn high(n: i32) -> i32 { n.min(9) }
#[test] fn negative() { assert_eq!(low(-1), 0) }
#[test] fn small() { assert_eq!(high(1), 1) }
",
    );
    assert_eq!(
        merges_into_the_whole(&project, &["--base", "HEAD"]),
        [
            "change pinned",
            "src/lib.rs:1 pinned",
            "src/lib.rs:2 unpinned",
            "negative can-fail",
            "small cannot-fail"
        ]
    );
}

#[test]
fn a_command_is_sharded_too() {
    let project = Project::empty();
    project.write("lib.sh", "a=0\n\nb=0\n").commit("base");
    project
        .write("lib.sh", "a=1\n\nb=1\n")
        .write("test_a.sh", ". ./lib.sh\n[ $a = 1 ]\n");
    let verdicts = merges_into_the_whole(&project, &["--base", "HEAD", "--", "sh", "test_a.sh"]);
    assert_eq!(
        verdicts,
        [
            "change pinned",
            "lib.sh:1 pinned",
            "lib.sh:3 unpinned",
            "sh test_a.sh can-fail"
        ]
    );
}
