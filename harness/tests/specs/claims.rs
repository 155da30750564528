//! `fails_without`, true and false.

use std::process::Command;

use misfire::Stage;
use misfire_points::guard;

use crate::support::{fails, run};

#[misfire::test(
    fails_without("asserts", saying = "too small", by = "assertion"),
    fails_without("returns", by = "hang"),
    fails_without("survives", by = "crash"),
    fails_without("tidies", by = "leak"),
    needs_rest
)]
fn each_way_to_fail_can_be_claimed(stage: Stage) {
    assert!(guard!("asserts"), "too small");
    while !guard!("returns") {
        std::thread::park();
    }
    if !guard!("survives") {
        std::process::abort();
    }
    let plan = if guard!("tidies") {
        "on start: exit 0"
    } else {
        "on start: orphan, exit 0"
    };
    Command::new(stage.fixture("tool", plan)).status().unwrap();
}

#[misfire::test(
    fails_without("harmless"),
    fails_without("matetrs"),
    fails_without("matters", saying = "on the timeline"),
    fails_without("matters", by = "hang"),
    fails_without("starts-the-tool")
)]
#[ignore = "its claims must fail"]
fn claims_too_much(stage: Stage) {
    let tool = stage.fixture("tool", "on start: write stdout 'on the timeline'");
    if guard!("starts-the-tool") {
        Command::new(tool).output().unwrap();
    }
    let _ = guard!("harmless");
    assert!(guard!("matters"), "it matters");
}

fn false_claim(name: &str, words: &[&str]) {
    fails(
        &format!("claims::claims_too_much::fails_without_{name}"),
        words,
    );
}

#[test]
fn a_spec_that_still_passes_pins_nothing() {
    run("claims::claims_too_much", &[]).passed_saying(&[]);
    false_claim(
        "harmless",
        &[
            "still passed with \"harmless\" reverted",
            "MISFIRE_REVERT=harmless cargo test",
        ],
    );
}

#[test]
fn a_misspelt_guard_is_named() {
    false_claim(
        "matetrs",
        &["the guard \"matetrs\" was never reached; did you mean \"matters\"?"],
    );
    run("claims::claims_too_much", &[("MISFIRE_REVERT", "matetrs")])
        .failed_saying(&["did you mean \"matters\"?"]);
}

#[test]
fn the_reason_must_be_the_one_claimed() {
    false_claim(
        "matters",
        &["expected it to fail saying \"on the timeline\", but it said: it matters"],
    );
    false_claim(
        "matters_2",
        &["expected it to fail by hang, but it failed by assertion"],
    );
}

#[test]
fn an_inconclusive_run_catches_nothing() {
    false_claim(
        "starts_the_tool",
        &["is inconclusive: no rule of the fixture"],
    );
}

#[test]
#[ignore = "run by the test beside it"]
fn needs_two_guards() {
    assert_eq!([guard!("left"), guard!("right"), guard!("left")], [true; 3]);
}

#[test]
fn the_environment_reverts_guards_under_a_plain_test() {
    run(
        "claims::needs_two_guards",
        &[("MISFIRE_REVERT", "lef,rightmost")],
    )
    .passed_saying(&[]);
    run("claims::needs_two_guards", &[("MISFIRE_REVERT", "left")])
        .failed_saying(&["[false, true, false]"]);
    run(
        "claims::needs_two_guards",
        &[("MISFIRE_REVERT", "right, left")],
    )
    .failed_saying(&["[false, false, false]"]);
}

/// The attribute could not ignore these, since only the kernel makes misfire fall back.
#[cfg(target_os = "linux")]
#[test]
fn where_the_kernel_cannot_show_a_leak_nothing_passes_or_is_refuted() {
    let without = [("MISFIRE_WITHOUT", "syscall,wchan")];
    let skipped = "was skipped, which does not count as a pass";
    run("claims::each_way_to_fail_can_be_claimed", &without).failed_saying(&[skipped]);
    run("claims::claims_too_much::fails_without_harmless", &without)
        .failed_saying(&[skipped, "a leak would not be seen"]);
}
