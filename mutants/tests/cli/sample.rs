//! `prove` on this repository's sample crate, whose tests all pass and leave two gaps.

use std::process::Command;

use crate::support::{Project, Ran};

#[misfire_macros::needs_rest]
#[test]
fn names_the_spec_that_cannot_fail_and_the_guard_that_no_spec_covers() {
    let prove = |flags: &[&str]| {
        let mut misfire = Command::new(env!("CARGO_BIN_EXE_misfire"));
        misfire.args(["prove", "--package", "misfire-sample", "--runs", "3"]);
        Ran::of(misfire.args(flags).current_dir(Project::checkout())).exits(1)
    };

    let ran = prove(&["--json"]);

    assert_eq!(
        ran.verdicts("guards"),
        ["cap-the-wait unpinned", "wait-for-drain pinned"]
    );
    assert_eq!(
        ran.verdicts("tests"),
        [
            "keeps_last_words_when_the_drain_is_late can-fail",
            "keeps_last_words_when_the_reaper_is_late cannot-fail"
        ]
    );
    prove(&[])
        .says("cap-the-wait")
        .says("keeps_last_words_when_the_reaper_is_late");
}
