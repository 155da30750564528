//! `each_cancellation`.

use std::time::Duration;

use misfire::Stage;
use misfire_points::guard;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::Mutex;

use crate::support::{Notes, fails, run};

async fn transfer(from: &Mutex<u32>, to: &Mutex<u32>) {
    if guard!("lock-both-first") {
        let (mut from, mut to) = (from.lock().await, to.lock().await);
        (*from, *to) = (*from - 10, *to + 10);
    } else {
        *from.lock().await -= 10;
        *to.lock().await += 10;
    }
}

/// Neither lock is ever contended, so left alone neither await would suspend.
#[misfire::test(fails_without("lock-both-first", saying = "after cancellation"))]
async fn a_cancelled_transfer_loses_nothing(stage: Stage) {
    let round = async |cancellation: misfire::Cancellation| {
        let (from, to) = (Mutex::new(100), Mutex::new(0));
        cancellation.run(transfer(&from, &to)).await;
        assert_eq!(from.into_inner() + to.into_inner(), 100, "money was lost");
    };
    assert_eq!(stage.each_cancellation(round).await, 2);
}

#[misfire::test(needs_rest)]
fn a_failure_names_its_cancellation() {
    run(
        "cancellation::a_cancelled_transfer_loses_nothing",
        &[("MISFIRE_REVERT", "lock-both-first")],
    )
    .failed_saying(&[
        "money was lost",
        "(after cancellation 2, at ready await 2 of poll 1)",
    ]);
}

#[misfire::test(clock = "virtual")]
async fn every_kind_of_await_is_cut(stage: Stage) {
    let tool = stage.fixture("tool", "on start: exit 0");
    let mut reached = std::collections::BTreeSet::new();
    stage
        .each_cancellation(async |cancellation| {
            let notes = Notes::default();
            let work = async {
                tokio::task::yield_now().await;
                notes.add("yield");
                tokio::time::sleep(Duration::from_secs(60)).await;
                notes.add("timer");
                tokio::process::Command::new(&tool).status().await.unwrap();
                notes.add("child");
                tokio::task::spawn_blocking(|| ()).await.unwrap();
                notes.add("thread");
            };
            cancellation.run(work).await;
            reached.insert(notes.read());
        })
        .await;
    assert_eq!(
        Vec::from_iter(reached),
        [
            "",
            "yield",
            "yield timer",
            "yield timer child",
            "yield timer child thread"
        ]
    );
}

#[misfire::test]
#[should_panic(expected = "half a line was lost")]
async fn a_wait_idle_lasts_until_the_future_has_seen_what_came_before(stage: Stage) {
    let plan = r#"on start: write stdout "he", wait idle, write stdout "llo\n", exit 0"#;
    let tool = stage.fixture("tool", plan);
    let round = async |cancellation: misfire::Cancellation| {
        let mut child = tokio::process::Command::new(&tool)
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        if cancellation
            .run(output.read_line(&mut line))
            .await
            .is_none()
        {
            output.read_line(&mut line).await.unwrap();
        }
        child.wait().await.unwrap();
        assert_eq!(line, "hello\n", "half a line was lost");
    };
    stage.each_cancellation(round).await;
}

async fn yields(times: usize) {
    for _ in 0..times {
        tokio::task::yield_now().await;
    }
}

#[misfire::test]
#[ignore = "must fail"]
async fn never_ends(stage: Stage) {
    let mut rounds = 0;
    let round = async |cancellation: misfire::Cancellation| {
        rounds += 1;
        assert!(rounds < 40, "the limit was found too late");
        cancellation.run(yields(usize::MAX)).await;
    };
    stage.each_cancellation(round).await;
}

#[misfire::test(needs_rest)]
fn too_many_awaits_are_refused_after_few_rounds() {
    fails(
        "cancellation::never_ends",
        &["is inconclusive: the future was suspended more than 1000 times"],
    );
}

#[misfire::test]
async fn counting_the_awaits_adds_no_round(stage: Stage) {
    let mut rounds = 0;
    let round = async |cancellation: misfire::Cancellation| {
        rounds += 1;
        cancellation.run(yields(34)).await;
    };
    assert_eq!(stage.each_cancellation(round).await, 34);
    assert_eq!(rounds, 35);
    assert!(
        stage
            .timeline()
            .to_string()
            .ends_with("uncancelled to the end\n")
    );
}
