//! Every kind of timeline line. Users keep timelines in snapshots, so the text must not change.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use misfire::{Fixture, Stage};
use misfire_fixtures::MAX_LINE;
use misfire_fixtures::journal::{self, Entry, Writer};
use misfire_points::{fault, point, point_async};

use crate::files::EVERY_ACTION;
use crate::support::{ignored_test, record, run};

fn start(fixture: &Fixture) -> Child {
    let mut command = Command::new(fixture);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn send(mut child: Child, input: &str) {
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    drop(stdin);
    child.wait_with_output().unwrap();
}

fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[misfire::test(needs_rest)]
fn fixture_events(stage: Stage) {
    let server = stage.fixture("server", EVERY_ACTION);
    Command::new(&server).arg("--version").output().unwrap();

    let request = |method| format!("{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"{method}\"}}\n");
    send(
        start(&server),
        &(request("tools/list") + &request("ping").repeat(5)),
    );

    let child = start(&server);
    server.nth(2).event("wait released").wait();
    stage.settle().wait();
    server.nth(2).release();
    server.nth(2).event("blocked stderr").wait();
    kill(child);
    stage.settle().wait();

    Command::new(&server)
        .stdout(Stdio::null())
        .status()
        .unwrap();

    // The child crashes after exactly this many bytes, so one more could cause EPIPE.
    send(start(&server), &"x".repeat(MAX_LINE));

    stage.expect_leak("server#5/orphan#1");
    stage.expect_leak("server#5/orphan#2");
    Command::new(&server).status().unwrap();

    let mut child = start(&server);
    for name in ["HUP", "TERM"] {
        stage.settle().wait();
        signal(&child, name);
    }
    child.wait().unwrap();

    for (number, event) in [(7, "spin"), (8, "stop")] {
        let child = start(&server);
        server.nth(number).event(event).wait();
        kill(child);
        stage.settle().wait();
    }
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test]
async fn holds_and_faults(stage: Stage) {
    let hold = stage.hold("held");
    tokio::join!(point_async!("held", "key"), async {
        hold.arrived().await;
        stage.settle().await;
        hold.release();
    });

    let _hold = stage.hold("dropped");
    stage.assert_blocked(point_async!("dropped")).await;

    stage.last("late");
    point_async!("late").await;

    stage.order(["second", "first#1", "after", "before"]);
    tokio::join!(point_async!("first"), point_async!("second"));
    point_async!("before").await;
    point_async!("after").await;

    stage.fault("disk[a]#2");
    assert_eq!([fault!("disk", "a"), fault!("disk", "a")], [false, true]);
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test]
async fn cancellations(stage: Stage) {
    let lock = tokio::sync::Mutex::new(());
    let round = async |cancellation: misfire::Cancellation| {
        let work = async {
            drop(lock.lock().await);
            tokio::task::yield_now().await;
        };
        cancellation.run(work).await;
    };
    stage.each_cancellation(round).await;
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(clock = "virtual")]
async fn clock(stage: Stage) {
    tokio::time::sleep(Duration::from_millis(900_250)).await;

    stage.order(["@timer", "exit"]);
    let _ = tokio::time::timeout(Duration::from_secs(5), point_async!("exit")).await;

    // While a real timer is set, the clock runs at real speed. Later skips then have no length.
    let mut sleeper = tokio::process::Command::new("sleep");
    let mut sleeper = sleeper.arg("1000").spawn().unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    sleeper.kill().await.unwrap();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    insta::assert_snapshot!(stage.timeline());
}

#[test]
#[ignore = "a program for `other_processes`"]
fn worker() {
    point!("open");
    for _ in 0..2 {
        let _ = fault!("write", "a.txt");
    }
    let _ = fault!("sync");
    point!("close");
}

#[misfire::test]
fn other_processes(stage: Stage) {
    stage.fault("sync");
    let (open, close) = (stage.hold("open"), stage.hold("close"));
    let mut command = ignored_test("timelines::worker");
    let mut worker = command.env("MISFIRE_PLAN", EVERY_ACTION).spawn().unwrap();
    open.arrived().wait();
    stage.settle().wait();
    open.release();
    close.arrived().wait();
    stage.settle().wait();
    close.signal("TERM");
    worker.wait().unwrap();
    stage.settle().wait();
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(explore)]
#[ignore = "run by `explored_orders`"]
async fn two_tasks(stage: Stage) {
    tokio::join!(point_async!("step", "a"), point_async!("step", "b"));
    record(stage.timeline());
}

#[misfire::test(needs_rest)]
fn explored_orders() {
    insta::assert_snapshot!(run("timelines::two_tasks", &[]).lines.join("\n"));
}

#[test]
fn long_details_and_a_full_journal() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let writer = Writer::open(file.path()).unwrap();
    let long = Entry::new("server#1", "mark", &format!("\u{1b}\n{}", "x".repeat(4100)));
    for _ in 0..4096 {
        writer.append(&long).unwrap();
    }
    let last = journal::read(file.path()).unwrap().pop().unwrap();

    let kept = "x".repeat(4094);
    assert_eq!(
        long.to_string(),
        format!("mark \\u{{1b}}\\n{kept}… (6 more bytes)")
    );
    assert_eq!(last.actor, "misfire");
    assert_eq!(last.to_string(), "truncated: the journal reached 16 MiB");
    assert_eq!(Entry::new("a#1", "broke", "why").to_string(), "broke: why");
}
