//! Orders and faults at system calls, in code with no marks.

use std::io::{ErrorKind, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use misfire::Stage;
use misfire_macros::needs_rest;
use misfire_points::point;

use crate::support::{Notes, fails, run};

const LAST_WORDS: &str = r#"on start: write stderr "bye\n", exit 1"#;

/// What a reader thread has of the child's stderr once the child has been waited for.
fn stderr_at_exit(child: &misfire::Fixture, joins: bool) -> String {
    let mut child = Command::new(child).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, (send, read)) = (child.stderr.take().unwrap(), mpsc::channel());
    let reader = thread::spawn(move || {
        let mut text = String::new();
        stderr.read_to_string(&mut text).unwrap();
        send.send(text).ok()
    });
    child.wait().unwrap();
    if joins {
        reader.join().unwrap();
    }
    read.try_recv().unwrap_or_default()
}

#[misfire::test(intercept)]
fn a_last_read_comes_after_the_wait(stage: Stage) {
    let child = stage.fixture("child", LAST_WORDS);
    stage.last("@read[child.stderr]");

    assert_eq!(stderr_at_exit(&child, false), "");
    assert_eq!(stderr_at_exit(&child, true), "bye\n");
}

#[misfire::test(intercept)]
async fn an_event_loop_goes_on_beside_a_held_read(stage: Stage) {
    use tokio::io::AsyncReadExt;
    let plan = r#"on start: write stderr "late", write stdout "early", exit 0"#;
    let mut command = tokio::process::Command::new(stage.fixture("child", plan));
    let hold = stage.hold("@read[child.stderr]");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = child.spawn().unwrap();
    let (mut stdout, mut stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
    let mut late = tokio::spawn(async move { stderr.read_u8().await.unwrap() });

    assert_eq!(stdout.read_u8().await.unwrap(), b'e');
    child.wait().await.unwrap();
    stage.assert_blocked(&mut late).await;
    hold.release();

    assert_eq!(late.await.unwrap(), b'l');
}

#[misfire::test(intercept)]
fn marks_and_system_points_mix_in_one_order(stage: Stage) {
    let dir = tempfile::tempdir().unwrap();
    let (made, notes) = (dir.path().join("made"), Notes::default());
    stage.order(["look#1", "@mkdir[made]", "look#2"]);

    thread::scope(|scope| {
        scope.spawn(|| std::fs::create_dir(&made).unwrap());
        for _ in 0..2 {
            point!("look");
            notes.add(made.exists());
        }
    });

    assert_eq!(notes.read(), "false true");
    let timeline = stage.timeline().to_string();
    assert!(
        timeline.contains("spec  held at @mkdir[made] in main (order)"),
        "{timeline}"
    );
}

#[misfire::test(intercept)]
fn a_hold_after_a_call_sees_its_effect(stage: Stage) {
    let dir = tempfile::tempdir().unwrap();
    let made = dir.path().join("made");
    let (before, after) = (
        stage.hold("@mkdir[made] in mkdir"),
        stage.hold("@after-mkdir[made]"),
    );
    let mut child = Command::new("mkdir").arg(&made).spawn().unwrap();

    before.arrived().wait();
    assert!(!made.exists());
    before.release();
    after.arrived().wait();
    assert!(made.exists());
    after.kill();

    assert_eq!(child.wait().unwrap().code(), None);
}

#[misfire::test(intercept)]
fn a_rule_fails_only_the_nth_call(stage: Stage) {
    let dir = tempfile::tempdir().unwrap();
    stage.inject("on @write[*.json] #2: fail ENOSPC");
    let save = |name| std::fs::write(dir.path().join(name), "{}").map_err(|error| error.kind());

    let results = ["a.json", "b.txt", "c.json", "d.json"].map(save);

    assert_eq!(
        results,
        [Ok(()), Ok(()), Err(ErrorKind::StorageFull), Ok(())]
    );
    let timeline = stage.timeline().to_string();
    assert_eq!(
        timeline,
        "spec  call @write[c.json] in main\nspec  fail ENOSPC\n"
    );
}

#[misfire::test(intercept)]
fn a_short_write_moves_fewer_bytes(stage: Stage) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("out");
    stage.inject("on @write[out]: short 2");

    let written = std::fs::File::create(&path)
        .unwrap()
        .write(b"hello")
        .unwrap();

    assert_eq!((written, std::fs::read(path).unwrap()), (2, b"he".to_vec()));
}

#[misfire::test(intercept)]
fn a_rule_signals_or_crashes_a_child(stage: Stage) {
    use std::os::unix::process::ExitStatusExt;
    stage.inject("on @open[a] in cat: signal TERM; on @open[b] in cat: mark here, crash ABRT");
    let signal = |file| Command::new("cat").arg(file).status().unwrap().signal();

    assert_eq!(
        ["a", "b"].map(signal),
        [Some(libc::SIGTERM), Some(libc::SIGABRT)]
    );
    stage.event("cat#2", "mark here").wait();
}

#[misfire::test(intercept)]
fn a_rule_waits_until_it_is_released(stage: Stage) {
    stage.inject("on @exit in true: wait idle, sleep 1ms, wait released");
    let mut child = Command::new("true").spawn().unwrap();

    stage.event("true#1", "wait released").wait();
    stage.settle().wait();
    assert_eq!(child.try_wait().unwrap(), None);
    stage.release("true#1");

    assert!(child.wait().unwrap().success());
}

#[misfire::test(intercept, clock = "virtual")]
async fn a_rule_sleeps_on_the_virtual_clock(stage: Stage) {
    stage.inject("on @exit in true: sleep 1h");
    let start = tokio::time::Instant::now();

    tokio::process::Command::new("true").status().await.unwrap();

    assert_eq!(start.elapsed().as_secs(), 3600);
}

/// A thread that polls must get a turn after the child's end, as Python's `wait(timeout=…)` does.
#[misfire::test(intercept)]
fn short_timers_fire_before_a_held_call_goes_on(stage: Stage) {
    let dir = tempfile::tempdir().unwrap();
    let made = dir.path().join("made");
    stage.last("@mkdir[made]");

    thread::scope(|scope| {
        scope.spawn(|| std::fs::create_dir(&made).unwrap());
        for _ in 0..3 {
            thread::sleep(std::time::Duration::from_millis(10));
        }
        assert!(!made.exists());
    });
}

#[misfire::test(intercept, explore)]
#[ignore = "it fails, and another test checks how"]
fn loses_last_words(stage: Stage) {
    let child = stage.fixture("child", LAST_WORDS);
    assert_eq!(stderr_at_exit(&child, false), "bye\n", "lost");
}

#[misfire::test(intercept, explore(only = ["@read[child.stderr]", "@wait"]))]
fn a_search_passes_the_fix(stage: Stage) {
    let child = stage.fixture("child", LAST_WORDS);
    assert_eq!(stderr_at_exit(&child, true), "bye\n");
}

#[needs_rest]
#[test]
fn a_search_finds_a_race_with_no_marks_and_replays_it() {
    let ran = fails(
        "system_points::loses_last_words",
        &["lost", "it failed again", "@read[child#1.stderr]"],
    );
    let token = ran.between("MISFIRE_REPLAY=", " ");
    run(
        "system_points::loses_last_words",
        &[("MISFIRE_REPLAY", token)],
    )
    .failed_saying(&["lost"]);
}

#[misfire::test(intercept)]
#[ignore = "it fails, and another test checks how"]
fn asks_wrongly(stage: Stage) {
    let ask = std::env::var("ASK").unwrap();
    match ask.split_once(' ').unwrap() {
        ("last", point) => stage.last(point),
        ("inject", plan) => stage.inject(plan),
        ("fault", point) => stage.fault(point),
        (_, plan) => drop(stage.fixture("child", plan)),
    }
    let _ = std::fs::metadata("state.json");
}

#[misfire::test]
#[ignore = "it fails, and another test checks how"]
fn is_not_intercepted(stage: Stage) {
    stage.last("@spawn");
}

#[needs_rest]
#[test]
fn a_wrong_or_unused_system_point_is_inconclusive() {
    for (ask, says) in [
        ("last @raed", "did you mean `@read`?"),
        (
            "last @stat[stat.json]",
            "the nearest that did: `@stat[state.json] in main`",
        ),
        (
            "inject on @stat[state.json] #2: fail EIO",
            "`@stat[state.json]#2` never came",
        ),
        ("inject on @stat: fail ENOSPACE", "did you mean `ENOSPC`?"),
        (
            "inject on start: exit 1",
            "give `on start: exit 1` to a fixture",
        ),
        ("fault @write", "use stage.inject"),
        ("fixture on @write: hang", "`stage.inject`"),
    ] {
        let ran = run("system_points::asks_wrongly", &[("ASK", ask)]);
        ran.failed_saying(&["is inconclusive", says]);
    }
    fails(
        "system_points::is_not_intercepted",
        &["is inconclusive", "add `intercept`"],
    );
}

#[needs_rest]
#[test]
fn a_rule_that_hangs_is_named_in_the_deadlock() {
    let ran = run(
        "system_points::asks_wrongly",
        &[("ASK", "inject on @stat[state.json]: hang")],
    );
    ran.failed_saying(&[
        "deadlock",
        "spec hangs at a system point",
        "call @stat[state.json]",
    ]);
}
