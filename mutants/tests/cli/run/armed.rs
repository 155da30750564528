//! `on point` rules reach an armed program. This test binary is one.

use misfire_points::{fault, point};

use super::{run, timeline};

const ARGS: [&str; 4] = ["run::armed::program", "--exact", "--ignored", "--nocapture"];

#[test]
#[ignore = "the program that the other tests run"]
fn program() {
    for file in ["a.py", "bad.py"] {
        point!("extract", file);
        if fault!("write", file) {
            println!("disk full at {file}");
        }
    }
}

const PLAN: &str = r#"on point write #1: fail; on point extract "bad.py": crash"#;
const EVENTS: [&str; 4] = [
    "point write #1",
    "fail",
    "point extract \"bad.py\"",
    "end crash SEGV",
];

#[test]
fn as_the_command() {
    let program = std::env::current_exe().unwrap();
    let ran = run(
        PLAN,
        &[],
        &[&[program.to_str().unwrap()], &ARGS[..]].concat(),
    );
    let actor = format!("{}#1", program.file_name().unwrap().display());
    assert_eq!(
        timeline(&ran),
        EVENTS.map(|event| format!("{actor} {event}")).join("; ")
    );
    assert_eq!(
        ran.exits(1).says("disk full at a.py").json()["outcome"],
        "crash"
    );
}

#[test]
fn behind_a_fixture_whose_environment_was_cleared() {
    let program = std::env::current_exe().unwrap();
    let wrap = shlex::try_quote(program.to_str().unwrap()).unwrap();
    let script = format!("env -i {{}} {}; echo status $?", ARGS.join(" "));
    let ran = run(PLAN, &["--wrap", &wrap], &["sh", "-c", &script]);
    // Stdin ends while the program runs.
    assert_eq!(
        timeline(&ran).replace("; eof", ""),
        format!("start; {}", EVENTS.join("; "))
    );
    ran.says("disk full at a.py").says("status 139");
}
