//! Every trigger and action, and every recipe of the manual, under parents in three languages.
//!
//! A parent takes these steps as arguments:
//!
//! | Step | Does |
//! |---|---|
//! | `spawn[:ARG]` | starts the child |
//! | `send:TEXT`, `close` | writes a line, or prints `EPIPE`; ends stdin |
//! | `line`, `drain` | passes on a line of stdout; passes on both streams to their ends |
//! | `signal:NAME` | sends it |
//! | `await:EVENT` | waits until the journal has one more such event than when it last waited |
//! | `wait` | reaps the child, and prints its status as a shell would |

use misfire_macros::needs_rest;

use super::{leaks, run, timeline};
use crate::support::Project;

const MANUAL: &str = include_str!("../../../../docs/plans.md");
/// The step `ask` stands for this.
const ASK: &str = r#"send:{"jsonrpc":"2.0","id":1,"method":"hi"}"#;

/// A plan or a recipe's name, the parent's steps, the timeline, words in the output, and the leaks.
type Case = (
    &'static str,
    &'static str,
    &'static str,
    &'static [&'static str],
    &'static str,
);

#[rustfmt::skip]
const RECIPES: &[Case] = &[
    ("behaves", "spawn ask line close wait",
        "start; request hi; reply hi; eof; end exit 0", &["\"result\":null", "status 0"], ""),
    ("last-words", "spawn drain wait",
        r#"start; write stderr "bad token\n"; end exit 1"#, &["bad token\n", "status 1"], ""),
    ("early-exit", "spawn ask line wait", "start; request hi; end exit 1", &["status 1"], ""),
    ("crash", "spawn ask wait", "start; request hi; end crash SEGV", &["status 139"], ""),
    ("silent", "spawn await:hang ask close signal:TERM wait",
        "start; hang; signal TERM; end killed TERM", &["status 143"], ""),
    ("flood-at-start", "spawn ask await:blocked close drain wait",
        "start; flood stderr; blocked stderr; request hi; reply hi; eof; end exit 0",
        &["\"result\":null", "flood line 000000065536"], ""),
    ("flood-at-exit", "spawn close await:blocked drain wait",
        "start; eof; flood stderr; blocked stderr; mark flushed; end exit 0", &["status 0"], ""),
    ("slow-flush", "spawn close wait",
        "start; eof; wait idle; mark flushed; end exit 0", &["status 0"], ""),
    ("ignores-eof", "spawn close await:ignore", "start; eof; ignore", &[], "child#1 running"),
    ("ignores-term", "spawn close await:ignore signal:TERM await:ignore signal:KILL wait",
        "start; eof; ignore; signal TERM; ignore; end killed", &["status 137"], ""),
    ("pipe-holder", "spawn wait",
        "start; orphan stdout stderr; /orphan#1 start; end exit 0",
        &["status 0"], "child#1/orphan#1 running"),
    ("orphan", "spawn close await:ignore signal:TERM wait",
        "start; orphan; /orphan#1 start; eof; ignore; signal TERM; end killed TERM",
        &["status 143"], "child#1/orphan#1 running"),
    ("closed-stdin; on start: mark closed", "spawn await:mark ask",
        "start; close stdin; mark closed", &["EPIPE"], "child#1 running"),
    ("false-eof", "spawn line await:hang", "start; close stdout; hang", &[], "child#1 running"),
    ("stopped", "spawn await:stop", "start; stop", &[], "child#1 stopped"),
    ("banner", "spawn ask close drain wait",
        r#"start; write stdout "Server ready\n"; request hi; reply hi; eof; end exit 0"#,
        &["Server ready\n{"], ""),
    ("bad-utf8", "spawn close drain wait",
        r#"start; write stdout "caf\xe9\n"; eof; end exit 0"#, &["caf\u{fffd}\n"], ""),
    ("split-write", "spawn ask line close wait",
        r#"start; request hi; reply hi split error "café"; eof; end exit 0"#, &["\"café\""], ""),
    ("endless-line", "spawn await:blocked signal:KILL wait",
        "start; flood stdout endless unbroken; blocked stdout; end killed", &["status 137"], ""),
    ("writes-first", "spawn await:blocked await:blocked close drain wait",
        r#"start; fill stdout; blocked stdout; write stdout "more\n"; blocked stdout; eof; end exit 0"#,
        &["...\nmore\nstatus 0"], ""),
    ("crash-loop", "spawn:--version wait spawn wait spawn wait",
        "child#probe probe; child#probe end exit 0; start; end crash SEGV; child#2 start; child#2 end crash SEGV",
        &["status 0\nstatus 139\nstatus 139"], ""),
    ("second-crash", "spawn close wait spawn wait spawn close wait",
        "start; eof; end exit 0; child#2 start; child#2 end crash SEGV; child#3 start; child#3 eof; child#3 end exit 0",
        &["status 0\nstatus 139\nstatus 0"], ""),
    ("wrapper", "spawn await:hang ask line signal:TERM wait close await:ignore",
        "start; orphan stdin stdout stderr; /orphan#1 start; hang; /orphan#1 request hi; /orphan#1 reply hi; \
         signal TERM; end killed TERM; /orphan#1 eof; /orphan#1 ignore",
        &["\"result\":null", "status 143"], "child#1/orphan#1 running"),
    ("descriptors", "spawn close wait", "start; descriptors none; eof; end exit 0", &[], ""),
];

/// What the recipes leave out of the language.
#[rustfmt::skip]
const OTHERS: &[Case] = &[
    (r#"on line "b" #2: write stdout '<${/b}>\n'"#, r#"spawn send:b send:a send:{"b":"é"} send:b close drain wait"#,
        r#"start; line "b" #2; write stdout "<${/b}>\n"; eof; end exit 0"#, &["<\"é\">\nstatus 0"], ""),
    (r#"speak jsonrpc; on request "hi" #2: reply, crash ABRT"#, "spawn ask line ask line wait",
        "start; request hi; reply hi; request hi; reply hi; end crash ABRT", &["}\nstatus 134"], ""),
    ("on start: flood stderr 2MiB; on signal TERM: exit 7", "spawn await:blocked signal:TERM wait",
        "start; flood stderr 2MiB; blocked stderr; signal TERM; end exit 7", &["status 7"], ""),
    ("on start: spin; on signal HUP: mark heard", "spawn await:spin signal:HUP wait",
        "start; spin; signal HUP; mark heard; end killed HUP", &["status 129"], ""),
    (r#"on start: write stdout "a\n", wait consumed stdout, exit 4"#, "spawn line wait",
        r#"start; write stdout "a\n"; wait consumed stdout; end exit 4"#, &["a\nstatus 4"], ""),
    ("on start: wait released, sleep 5ms, exit 5", "spawn await:wait signal:CONT wait",
        "start; wait released; signal CONT; sleep 5ms; end exit 5", &["status 5"], ""),
    ("on start: orphan setsid, close stdout, close stderr, hang", "spawn drain await:hang signal:KILL wait",
        "start; orphan setsid; /orphan#1 start; close stdout; close stderr; hang; end killed",
        &["status 137"], "child#1/orphan#1 running"),
    ("on start: hang", "spawn await:hang signal:KILL wait spawn await:hang",
        "start; hang; end killed; child#2 start; child#2 hang", &[], "child#2 running"),
];

/// The name and plan of each row of the manual's table of recipes.
fn recipes() -> Vec<(&'static str, &'static str)> {
    let section = MANUAL.split("\n## ").find(|s| s.starts_with("Recipes"));
    let row = |line: &'static str| {
        let (name, rest) = line.strip_prefix("| ")?.split_once(" | `")?;
        Some((name, rest.strip_suffix("` |")?))
    };
    section.unwrap().lines().filter_map(row).collect()
}

fn try_every_case(interpreter: &str, script: &str) {
    let script = Project::checkout()
        .join("mutants/tests/cli/run/parents")
        .join(script);
    let recipes = recipes();
    assert_eq!(recipes.len(), RECIPES.len());
    let recipes = recipes.iter().zip(RECIPES).map(|((name, plan), case)| {
        let more = case.0.strip_prefix(name).expect("the manual's order");
        (format!("speak jsonrpc; {plan}{more}"), case)
    });
    let others = OTHERS.iter().map(|case| (case.0.to_owned(), case));
    for (plan, &(_, steps, events, words, leaked)) in recipes.chain(others) {
        let steps = steps
            .split(' ')
            .map(|step| if step == "ask" { ASK } else { step });
        let command: Vec<_> = [interpreter, script.to_str().unwrap()]
            .into_iter()
            .chain(steps)
            .collect();
        let ran = run(&plan, &[], &command);
        let report = ran.json();
        let output = ["stdout", "stderr"]
            .map(|stream| report[stream].as_str().unwrap())
            .concat();
        let end = &output[output.len().saturating_sub(2000)..];
        assert_eq!(
            (
                report["outcome"].as_str(),
                timeline(&ran).as_str(),
                leaks(&ran).as_str(),
                ran.code
            ),
            (
                Some("clean"),
                events,
                leaked,
                Some((!leaked.is_empty()).into())
            ),
            "{plan}\n{end}"
        );
        for word in words {
            assert!(output.contains(word), "{plan}: no {word:?} in {end}");
        }
    }
}

#[needs_rest]
#[test]
fn under_a_shell_on_named_pipes() {
    try_every_case("sh", "parent.sh");
}

#[needs_rest]
#[test]
fn under_python_on_pipes() {
    try_every_case("python3", "parent.py");
}

#[needs_rest]
#[test]
fn under_node_on_sockets() {
    try_every_case("node", "parent.mjs");
}
