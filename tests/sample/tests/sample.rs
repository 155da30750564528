//! Two specs that look alike. Only the first can fail.

use misfire::Stage;
use misfire_sample::last_words;

const PLAN: &str = r#"on start: write stderr "bad token", exit 1"#;

#[misfire::test(clock = "virtual")]
async fn keeps_last_words_when_the_drain_is_late(stage: Stage) {
    let server = stage.fixture("server", PLAN);
    stage.last("drain");

    assert_eq!(last_words(server.path()).await.unwrap(), "bad token");
}

/// This holds the wrong side of the race, so the drain wins with or without the fix.
#[misfire::test(clock = "virtual")]
async fn keeps_last_words_when_the_reaper_is_late(stage: Stage) {
    let server = stage.fixture("server", PLAN);
    stage.last("reap");

    assert_eq!(last_words(server.path()).await.unwrap(), "bad token");
}
