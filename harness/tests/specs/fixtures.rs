//! What a spec can ask of a fixture.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use misfire::{Fixture, SpawnState, Stage, Stream};
use misfire_fixtures::journal;
use misfire_macros::needs_rest;

use crate::support::run;

fn start(fixture: &Fixture) -> Child {
    let mut command = Command::new(fixture);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.spawn().unwrap()
}

fn signal(child: &Child, name: &str) {
    let script = format!("kill -s {name} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &script])
            .status()
            .unwrap()
            .success()
    );
}

#[misfire::test]
fn each_spawn_has_its_own_arguments_and_events(stage: Stage) {
    let plan = r#"on arg "--version": exit 0; on start in spawn 2: mark second"#;
    let tool = stage.fixture("tool", plan);
    assert!(tool.spawns().is_empty());
    for args in [&["a b", ""][..], &["--version"], &[]] {
        assert!(Command::new("tool").args(args).status().unwrap().success());
    }
    let [first, second] = &tool.spawns()[..] else {
        panic!("{:?}", tool.spawns());
    };
    assert_eq!(
        (first.args(), second.args()),
        (vec!["a b".into(), "".into()], vec![])
    );
    assert!(!first.has("mark") && second.has("mark") && second.has("MARK second"));
    assert!(!second.has("mark sec") && second.has("end: exit 0"));
}

#[misfire::test]
fn a_spawn_goes_through_every_state(stage: Stage) {
    let server = stage.fixture("server", "on signal USR1: ignore; on line: stop");
    let spawn = server.nth(1);
    let settled = || {
        stage.settle().wait();
        spawn.state()
    };
    assert_eq!(settled(), SpawnState::NotStarted);
    let mut child = start(&server);
    assert_eq!(settled(), SpawnState::Running);
    signal(&child, "USR1");
    spawn.event("signal SIGUSR1").wait();
    child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    assert_eq!(settled(), SpawnState::Stopped);
    child.kill().unwrap();
    spawn.event("end: killed").wait();
    assert_eq!(settled(), SpawnState::Zombie);
    child.wait().unwrap();
    assert_eq!(settled(), SpawnState::Reaped);
    assert_eq!(spawn.signals(), ["USR1"]);
}

#[misfire::test]
async fn a_release_is_for_one_wait_of_one_spawn(stage: Stage) {
    let plan = "on start: wait released, mark half, wait released, exit 0";
    let server = stage.fixture("server", plan);
    let (first, second) = (server.nth(1), server.nth(2));
    second.release();
    let mut children = vec![start(&server)];
    first.event("wait released").await;
    children.push(start(&server));
    stage.settle().await;
    assert!(!first.has("mark half") && second.has("mark half") && !second.has("end"));
    [&first, &first, &second]
        .iter()
        .for_each(|spawn| spawn.release());
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
}

#[misfire::test]
fn bytes_read_trail_bytes_written_on_pipes_and_sockets(stage: Stage) {
    let server = stage.fixture("server", r#"on start: write stdout "0123456789""#);
    let pipe = std::io::pipe().map(|(r, w)| (OwnedFd::from(r), OwnedFd::from(w)));
    let sockets = UnixStream::pair().map(|(r, w)| (r.into(), w.into()));
    for (number, (reader, writer)) in (1..).zip([pipe.unwrap(), sockets.unwrap()]) {
        let (spawn, mut reader) = (server.nth(number), File::from(reader));
        let counts = || {
            stage.settle().wait();
            (
                spawn.bytes_written(Stream::Stdout),
                spawn.bytes_read(Stream::Stdout),
            )
        };
        let mut child = Command::new(&server)
            .stdin(Stdio::piped())
            .stdout(writer)
            .spawn()
            .unwrap();
        assert_eq!(counts(), (10, Some(0)));
        reader.read_exact(&mut [0; 3]).unwrap();
        assert_eq!(counts(), (10, Some(3)));
        child.wait().unwrap();
        reader.read_exact(&mut [0; 2]).unwrap();
        assert_eq!(counts(), (10, Some(5)));
        assert_eq!(spawn.bytes_written(Stream::Stderr), 0);
    }
}

#[misfire::test]
fn a_killed_flood_keeps_its_count(stage: Stage) {
    let server = stage.fixture("server", "on start: flood stdout");
    let (spawn, mut child) = (server.nth(1), start(&server));
    spawn.event("blocked stdout").wait();
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        spawn.bytes_written(Stream::Stdout),
        output.stdout.len() as u64
    );
    assert_eq!(spawn.bytes_read(Stream::Stdout), None);
}

#[misfire::test(needs_rest)]
fn an_orphan_is_a_spawn_too(stage: Stage) {
    let server = stage.fixture(
        "server",
        "on start: orphan { on start: wait released, exit 0 }",
    );
    let orphan = server.nth(1).orphan(1);
    start(&server).wait().unwrap();
    assert_eq!(
        (orphan.actor(), orphan.state()),
        ("server#1/orphan#1", SpawnState::Running)
    );
    assert_eq!(server.spawns().len(), 1);
    orphan.release();
    orphan.event("end: exit 0").wait();
}

#[misfire::test]
fn a_wrapped_program_has_one_line_stalled(stage: Stage) {
    let server = stage.wrap("server", "on line #2: wait released", ["cat"]);
    let mut child = start(&server);
    child.stdin.take().unwrap().write_all(b"a\nb\n").unwrap();
    stage.settle().wait();
    let mut buffer = [0; 8];
    let count = child.stdout.as_mut().unwrap().read(&mut buffer).unwrap();
    assert_eq!(&buffer[..count], b"a\n");
    server.nth(1).release();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"b\n");
}

#[misfire::test]
#[ignore = "must fail"]
fn asks_wrongly(stage: Stage) {
    let spawn = stage.fixture("server", "").nth(1);
    match std::env::var("ASK").as_deref() {
        Ok("args") => drop(spawn.args()),
        Ok("plan") => drop(stage.fixture("other", "on eof: flod stderr")),
        Ok("full") => {
            let path = std::env::var(journal::VARIABLE).unwrap();
            let mark = journal::Entry::new("misfire", journal::event::TRUNCATED, "");
            journal::Writer::open(path.as_ref())
                .unwrap()
                .append(&mark)
                .unwrap();
            assert!(!spawn.has("eof"));
        }
        Ok("stage") => stage.event("server#1", "hnag").wait(),
        Ok("never") => spawn.event("eof").wait(),
        ask => assert!(!spawn.has(ask.unwrap_or("?"))),
    }
}

#[needs_rest]
#[test]
fn a_question_with_no_answer_fails_the_spec_and_says_why() {
    for (ask, says) in [
        ("args", "server#1 has not started"),
        ("plan", "did you mean `flood`?"),
        (
            "never",
            "waits for `eof` from server#1, which never started",
        ),
        ("stage", "did you mean \"hang\"?"),
        ("full", "the timeline is full"),
        ("sigal TERM", "did you mean \"signal\"?"),
        ("signal TREM", "a signal such as TERM"),
        ("signal KILL", "check its `state`"),
        ("exit 1", "write \"end: exit 1\""),
    ] {
        run("fixtures::asks_wrongly", &[("ASK", ask)]).failed_saying(&[says]);
    }
}

#[misfire::test(needs_rest)]
fn a_fixture_that_is_killed_before_a_rule_fires_was_exercised(stage: Stage) {
    for (name, lets_it_start) in [("at-once", false), ("later", true)] {
        let mut child = std::process::Command::new(stage.fixture(name, "on eof: ignore"))
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        if lets_it_start {
            stage.settle().wait();
        }
        let _stdin = child.stdin.take();
        child.kill().unwrap();
        child.wait().unwrap();
    }
}
