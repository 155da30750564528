//! `prove` on this repository's sample crate, whose tests all pass and leave two gaps.

use crate::support::Project;

#[misfire_macros::needs_rest]
#[test]
fn names_the_spec_that_cannot_fail_and_the_guard_that_no_spec_covers() {
    // A copy, because proving it in the checkout would build every dependency again.
    let read = |path| {
        let text = std::fs::read_to_string(Project::checkout().join("tests/sample").join(path));
        text.unwrap().replace("misfire_sample", "sample")
    };
    let project = Project::with_specs(&read("src/lib.rs"));
    project.write("tests/sample.rs", read("tests/sample.rs"));

    let ran = project.prove(&[]).exits(1);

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
}
