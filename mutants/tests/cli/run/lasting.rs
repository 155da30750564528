//! `misfire fixture`.

use std::path::Path;

use misfire_macros::needs_rest;
use serde_json::Value;

use crate::support::{Project, Ran};

fn journal(project: &Project, fixture: &str) -> Vec<String> {
    let line = |line: &str| {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert_eq!(entry["format"], 1);
        let words = ["actor", "event", "detail"].map(|member| entry[member].as_str().unwrap());
        words.join(" ").trim().to_owned()
    };
    let text = project.read(&format!("{fixture}.journal"));
    text.lines().map(line).collect()
}

#[test]
fn it_lasts_counts_its_spawns_and_starts_afresh_when_made_again() {
    let project = Project::empty();
    let path = project.root().join("new folder/server");
    let make = [
        "fixture",
        "new folder/server",
        "--plan",
        "on start #2: exit 6",
    ];
    for _ in 0..2 {
        let ran = project.misfire(&make).exits(0);
        assert_eq!(Path::new(ran.stdout.trim_end()), path);
        for code in [0, 6] {
            Ran::of(
                project
                    .command(&path)
                    .arg("--help")
                    .env_clear()
                    .current_dir("/"),
            )
            .exits(code);
        }
        assert_eq!(
            journal(&project, "new folder/server"),
            [
                "server#1 start",
                "server#1 eof",
                "server#1 end exit 0",
                "server#2 start",
                "server#2 rule start #2",
                "server#2 end exit 6",
            ]
        );
    }
}

#[needs_rest]
#[test]
fn with_no_stage_it_judges_rest_over_its_parents_tree() {
    let project = Project::empty();
    let plan = "on start: fill stdout, wait idle, mark flushed, exit 0";
    let made = project
        .misfire(&["fixture", "server", "--json", "--plan", plan])
        .json();
    assert_eq!(
        made["journal"],
        format!("{}.journal", made["path"].as_str().unwrap())
    );
    let parent = "import subprocess; subprocess.Popen('./server', stdout=-1).wait()";
    Ran::of(project.command("python3").args(["-c", parent])).exits(0);
    assert_eq!(
        journal(&project, "server")[3..6],
        [
            "server#1 blocked stdout",
            "server#1 wait idle",
            "server#1 mark flushed"
        ]
    );
}

#[test]
fn it_can_shadow_the_program_that_it_wraps() {
    let project = Project::empty();
    let plan = "on start #2: exit 8";
    project
        .misfire(&["fixture", "bin/expr", "--plan", plan, "--wrap", "expr 1 +"])
        .exits(0);
    let script = r#"PATH="$PWD/bin:$PATH"; expr 2; expr 3"#;
    let ran = Ran::of(project.command("sh").args(["-c", script]));
    assert_eq!(ran.exits(8).stdout, "3\n");
}

#[test]
fn wrong_input_makes_and_spoils_nothing() {
    let project = Project::empty();
    project.write("mine", "precious").write("folder/file", "");
    let before = project.snapshot();
    for (path, plan, says) in [
        ("mine", "", "does not belong to a fixture"),
        ("mine/server", "", "cannot make the folder"),
        ("folder", "", "name the executable"),
        ("other/", "", "name the executable"),
        ("a#1", "", "without `/` or `#`"),
        ("server", "on start hang", "expected `:`"),
    ] {
        project
            .misfire(&["fixture", path, "--plan", plan])
            .exits(2)
            .says(says);
    }
    assert_eq!(project.snapshot(), before);
}
