//! `misfire run` with system points.

use misfire_macros::needs_rest;

use super::{run, timeline};
use crate::support::{Project, Ran};

const LAST_WORDS: &str = r#"on start: write stderr "bye\n", exit 1"#;

/// It takes the child's stderr at the event that its first argument names.
const PARENT: &str = "
    const child = require('child_process').spawn(process.argv[2]);
    let text = '';
    child.stderr.on('data', (data) => (text += data));
    child.on(process.argv[1], () => (process.exitCode = text ? 0 : 7));";

fn misfire_run(args: &[&str]) -> Ran {
    Project::empty().misfire(&[&["run", "--json"], args].concat())
}

#[needs_rest]
#[test]
fn a_line_of_calls_forces_the_race() {
    let parent = |event| ["node", "-e", PARENT, event, "{}"];
    let calls = run(LAST_WORDS, &["--calls"], &parent("close"))
        .exits(0)
        .list("calls");
    let mut points = calls.iter().map(|call| call["point"].as_str().unwrap());
    let point = points
        .find(|point| point.starts_with("@read[child#1.stderr]"))
        .unwrap();

    let lost = run(LAST_WORDS, &["--last", point], &parent("exit")).exits(1);

    assert_eq!(lost.json()["code"], 7);
    assert!(
        timeline(&lost).contains("main held at @read[child#1.stderr] in main (last)"),
        "{lost}"
    );
    run(LAST_WORDS, &["--last", point], &parent("close")).exits(0);
}

#[needs_rest]
#[test]
fn an_order_needs_no_plan() {
    for (order, winner) in [("a,b", "a"), ("b,a", "b")] {
        let step = |name| format!("@open[{name}]");
        let order = Vec::from_iter(order.split(',').map(step)).join(",");
        let script = "(: >a; mkdir won && echo a) & (: >b; mkdir won && echo b) & wait";
        let ran = misfire_run(&["--order", &order, "--", "sh", "-c", script]).exits(0);
        assert_eq!(ran.json()["stdout"], format!("{winner}\n"));
        assert_eq!(ran.list("notes"), [""; 0]);
    }
}

#[needs_rest]
#[test]
fn a_plan_and_the_injectors_reach_an_unmodified_program() {
    let full = run(
        "on @write[*.json]: fail ENOSPC",
        &[],
        &["sh", "-c", "env echo 1 >a.json"],
    );
    assert!(
        full.exits(1).json()["stderr"]
            .as_str()
            .unwrap()
            .contains("No space left")
    );

    let project = Project::empty();
    for (variable, outcome) in [("MISFIRE_CRASH_ON", "crash"), ("MISFIRE_HANG_ON", "hang")] {
        let mut command = project.command(env!("CARGO_BIN_EXE_misfire"));
        command.args(["run", "--json", "--", "cat", "/dev/null", "bad.py"]);
        let ran = Ran::of(command.env(variable, "@open[bad.py]")).exits(1);
        assert_eq!(ran.json()["outcome"], outcome);
    }
}

#[needs_rest]
#[test]
fn a_seed_fixes_random_bytes_in_the_whole_tree() {
    let script = "od -An -N8 -tx8 /dev/urandom; python3 -c 'import os; print(os.urandom(8))'";
    let output = |seed| {
        misfire_run(&["--seed", seed, "--", "sh", "-c", script])
            .exits(0)
            .json()["stdout"]
            .clone()
    };
    assert_eq!(output("7"), output("7"));
    assert_ne!(output("7"), output("8"));
}

#[needs_rest]
#[test]
fn a_point_that_never_came_gets_a_note_with_the_nearest() {
    let ran = misfire_run(&[
        "--last",
        "@open[stat.json]",
        "--",
        "sh",
        "-c",
        ": >state.json",
    ]);
    ran.exits(0)
        .says("never came; the nearest that did: `@open[state.json] in main`");
}

#[test]
fn a_wrong_point_or_rule_is_refused_before_the_command_starts() {
    let project = Project::empty();
    for (option, value, help) in [
        ("--last", "@raed[child.stderr]", "`@read`"),
        ("--order", "@spawn,@kill[TREM]", "`TERM`"),
        ("--order", "@timer,@spawn", "virtual clock"),
        ("--plan", "on @write: fail ENOSPACE", "`ENOSPC`"),
        ("--seed", "x", "--seed"),
    ] {
        let ran = project.misfire(&["run", option, value, "--", "touch", "ran"]);
        ran.exits(2).says(help);
    }
    let ran = project.misfire(&["fixture", "child", "--plan", "on @write: hang"]);
    ran.exits(2).says("`misfire run`");
    assert!(!project.root().join("ran").exists());
}

#[needs_rest]
#[test]
fn a_run_that_cannot_be_traced_exits_3_with_the_reason() {
    let misfire = env!("CARGO_BIN_EXE_misfire");
    let inner = [misfire, "run", "--seed", "1", "--", "true"];
    let outer = misfire_run(&[&["--seed", "1", "--"], &inner[..]].concat()).json();
    assert_eq!(outer["code"], 3);
    assert!(
        outer["stderr"]
            .as_str()
            .unwrap()
            .contains("cannot intercept system calls")
    );
}

#[needs_rest]
#[test]
fn the_page_on_system_points_shows_real_output() {
    let page = std::fs::read_to_string(Project::checkout().join("docs/system-points.md")).unwrap();
    let block = |kind: &str| {
        page.split("```")
            .find_map(|block| block.strip_prefix(kind))
            .unwrap()
    };
    block("plan").parse::<misfire_fixtures::Plan>().unwrap();
    let project = Project::empty();
    project.write("parent.js", block("js"));
    let commands = Vec::from_iter(block("console").split("$ misfire ").skip(1));
    assert_eq!(commands.len(), 2);
    for command in commands {
        let (line, shown) = command.split_once('\n').unwrap();
        let words = shlex::split(line).unwrap();
        project
            .misfire(&Vec::from_iter(words.iter().map(String::as_str)))
            .says(shown);
    }
}
