//! `each_cancellation`.

use std::time::Duration;

use misfire::Stage;
use misfire_points::guard;
use tokio::sync::Mutex;

use crate::support::{Notes, run};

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
