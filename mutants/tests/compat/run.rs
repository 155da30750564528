//! `misfire run` and `misfire fixture`.

use serde_json::Value;

use crate::support::{Project, Ran};
use crate::{snapshot, stored};

const START_CHILD: [&str; 4] = ["--", "sh", "-c", "\"$MISFIRE_FIXTURE\"; exit $?"];

fn run(args: &[&str], variables: &[(&str, &str)]) -> Ran {
    let project = Project::empty();
    let mut command = project.misfire_command(&[&["run", "--json"], args].concat());
    Ran::of(command.envs(variables.iter().copied()))
}

#[misfire_macros::needs_rest]
#[test]
fn every_outcome() {
    let plans = [
        r#"on start: write stdout "out", write stderr "caf\xe9""#,
        "on start: exit 4",
        "on start: crash",
        "on start: crash TERM",
        "on start: hang",
        "on start: orphan, exit 0",
        "on signal HUP: exit 1",
    ];
    let result = |plan| snapshot::of(&run(&["--plan", plan, "--", "{}"], &[]));
    insta::assert_snapshot!(
        plans
            .map(|plan| format!("{plan}\n{}\n", result(plan)))
            .join("\n")
    );
}

#[test]
fn a_child_that_cannot_follow_its_plan_gives_exit_code_3() {
    let project = Project::empty();
    project.write("real", "#!/no/such/interpreter\n");
    Ran::of(project.command("chmod").args(["+x", "real"])).exits(0);

    let args = [
        "run",
        "--json",
        "--plan",
        "on eof: mark a",
        "--wrap",
        "./real",
        "--",
        "{}",
    ];
    let document = project.misfire(&args).exits(3).json();

    assert!(document["inconclusive"].is_string());
    assert_eq!(document["timeline"][1]["event"], "broke");
}

#[misfire_macros::needs_rest]
#[test]
fn a_wrapped_program_is_found_by_name() {
    let child = [
        "--plan",
        "on line #2: ignore",
        "--wrap",
        "cat -u",
        "--name",
        "tool",
    ];
    let parent = ["--", "sh", "-c", r"printf 'a\nb\nc\n' | tool"];
    insta::assert_snapshot!(snapshot::of(&run(&[&child[..], &parent].concat(), &[])));
}

#[misfire_macros::needs_rest]
#[test]
fn variables_add_rules() {
    let args = [&["--plan", "speak jsonrpc"][..], &START_CHILD].concat();
    let events = |variables: &[_]| {
        let timeline = run(&args, variables).list("timeline");
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let line = |event: &Value| format!("{} {}", text(&event["event"]), text(&event["detail"]));
        Vec::from_iter(timeline.iter().map(line)).join("|")
    };
    let variables = [
        ("MISFIRE_ORPHAN_GRANDCHILD", "start"),
        ("MISFIRE_FLOOD_STDERR", "eof"),
        ("MISFIRE_PLAN", "on eof: mark last"),
        ("MISFIRE_CRASH_ON", "line, eof"),
    ];
    assert_eq!(
        events(&variables),
        "start |orphan stdout stderr|start |eof |flood stderr|mark last|end crash SEGV"
    );
    assert_eq!(events(&[("MISFIRE_HANG_ON", "eof")]), "start |eof |hang ");
}

#[test]
fn deadlock_off_leaves_a_hang_to_the_timeout() {
    let args = ["--plan", "on start: hang", "--timeout", "300ms", "--", "{}"];
    let document = run(&args, &[("MISFIRE_DEADLOCK", "off")]).exits(1).json();
    assert_eq!(document["hang"]["deadlock"], false);
}

#[test]
fn a_plan_file_opens_in_every_encoding() {
    let project = Project::empty();
    // The release read a UTF-16 plan only with a byte order mark, and needed LF in each line end.
    for (name, bytes) in
        &stored::encodings("on start:\n  write stdout \"é\"\non eof: exit 7\n")[..5]
    {
        project.write("plan", bytes);
        let ran = project.misfire(&["run", "--json", "--plan-file", "plan", "--", "{}"]);
        let document = ran.json();
        assert!(
            document["stdout"] == "é" && document["code"] == 7,
            "{name}: {ran}"
        );
    }
}

#[test]
fn fixture_and_its_journal() {
    let project = Project::empty();
    let plan = r#"on arg "-V": exit 0; on eof: write stdout "bye", exit 2"#;
    let path = project.root().join("bin/server");
    let made = project
        .misfire(&["fixture", "bin/server", "--plan", plan])
        .exits(0);
    assert_eq!(made.stdout, format!("{}\n", path.display()));
    let made = project.misfire(&["fixture", "bin/server", "--json", "--plan", plan]);
    let root = project.root().to_str().unwrap();
    let mut text = format!("{}\n", made.exits(0).json()).replace(root, "ROOT");

    Ran::of(project.command(&path).arg("-V")).exits(0);
    Ran::of(project.command(&path).arg("serve")).exits(2);

    for line in project.read("bin/server.journal").lines() {
        let mut entry: Value = serde_json::from_str(line).unwrap();
        for key in ["pid", "parent", "unix_ms"] {
            if let Some(number) = entry.get_mut(key).filter(|value| value.is_u64()) {
                *number = 0.into();
            }
        }
        text += &format!("{entry}\n");
    }
    insta::assert_snapshot!(text);
}
