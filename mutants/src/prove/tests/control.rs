//! Failures that the revert did not cause must never pin a guard.

use super::fake::{Env, Fake};
use super::{guards, tests};
use crate::backend::Activation::{self, Build, Switch};
use crate::report::{GuardSource, GuardVerdict, Report};

/// Checks `make` with both kinds of activation, with one run and with several, and with and without
/// enough other guards for the shortcuts.
fn in_every_mode(names: &[&str], make: impl Fn(Fake) -> Fake, check: impl Fn(&Report) -> bool) {
    for activation in [Switch, Build] {
        for (runs, padding) in [(1, 0), (3, 0), (1, 10), (3, 10)] {
            let report = pad(
                make(Fake::with_guards(activation, names)),
                activation,
                padding,
            )
            .prove(runs);
            assert!(
                check(&report),
                "{activation:?}, {runs} runs: {:?}",
                guards(&report)
            );
        }
    }
}

/// Adds guards that are each pinned by their own test.
fn pad(mut fake: Fake, activation: Activation, count: usize) -> Fake {
    for name in (0..count).map(|number| format!("z{number}")) {
        fake = fake.mutant(&name, GuardSource::Code, activation);
        fake = fake.test(&name.clone(), move |env| env.guard(&name));
    }
    fake
}

fn verdict(report: &Report, name: &str) -> GuardVerdict {
    report
        .guards
        .iter()
        .find(|guard| guard.name == name)
        .unwrap()
        .verdict
}

fn leaves_file(env: &mut Env) -> bool {
    if !env.guard("cleanup") {
        env.files.insert("shared");
    }
    !env.files.contains("shared")
}

fn needs_no_file(env: &mut Env) -> bool {
    env.guard("nothing");
    !env.files.contains("shared")
}

#[test]
fn a_file_that_another_tests_revert_leaves_pins_nothing() {
    let leaves_and_passes = |env: &mut Env| {
        leaves_file(env);
        true
    };
    let removes_first = |env: &mut Env| {
        env.files.remove("shared");
        leaves_file(env)
    };
    let is_not_pinned = |report: &Report| verdict(report, "nothing") != GuardVerdict::Pinned;
    for writer in [leaves_file, leaves_and_passes, removes_first] {
        for names in [["cleanup", "nothing"], ["nothing", "cleanup"]] {
            in_every_mode(
                &names,
                |it| it.test("a", writer).test("b", needs_no_file),
                is_not_pinned,
            );
            in_every_mode(
                &names,
                |it| it.test("a", needs_no_file).test("b", writer),
                is_not_pinned,
            );
        }
    }
}

#[test]
fn a_failure_only_while_another_guard_is_reverted_pins_nothing() {
    for (runs, padding, jobs) in [(1, 0, None), (1, 10, Some(1)), (2, 10, None)] {
        let fake = Fake::with_guards(Switch, &["cleanup", "nothing"])
            .test("a", |env| env.guard("cleanup"))
            .test("b", |env| {
                env.reach("nothing") && !env.overlapping.contains(&"cleanup")
            });
        let mut fake = pad(fake, Switch, padding);
        fake.jobs = jobs;
        assert_eq!(
            guards(&fake.prove(runs))[..2],
            ["cleanup pinned", "nothing unpinned"]
        );
    }
}

#[test]
fn a_file_that_is_gone_before_the_controls_pins_nothing() {
    // Tests start in reverse order, so `b` writes, `a` fails, and a control of `a` would pass.
    let consumes_file = |env: &mut Env| env.reach("nothing") && !env.files.remove("shared");
    let make = |it: Fake| it.test("a", consumes_file).test("b", leaves_file);
    for activation in [Switch, Build] {
        let fake = make(Fake::with_guards(activation, &["nothing", "cleanup"]));
        let report = pad(fake, activation, 10).prove(1);
        assert_eq!(verdict(&report, "nothing"), GuardVerdict::Unpinned);
    }
}

#[test]
fn a_file_from_an_earlier_round_that_a_test_removes_pins_nothing() {
    let leaves_file = |env: &mut Env| env.guard("cleanup") || env.files.insert("shared");
    let consumes_file = |env: &mut Env| env.reach("nothing") && !env.files.remove("shared");
    for activation in [Switch, Build] {
        let fake = Fake::with_guards(activation, &["cleanup", "nothing"]);
        let mut fake = fake.test("a", leaves_file).test("b", consumes_file);
        assert_eq!(verdict(&fake.prove(1), "nothing"), GuardVerdict::Unpinned);
    }
}

#[test]
fn failures_at_one_place_under_different_guards_are_confirmed_alone() {
    let fake = Fake::with_guards(Switch, &["cleanup", "nothing"])
        .test("a", |env| {
            env.guard("cleanup") || env.panic_at("helper.rs:1:1")
        })
        .test("b", |env| {
            env.reach("nothing") && !env.overlapping.contains(&"cleanup")
                || env.panic_at("helper.rs:1:1")
        });
    let report = pad(fake, Switch, 10).prove(1);
    assert_eq!(guards(&report)[..2], ["cleanup pinned", "nothing unpinned"]);
}

#[test]
fn one_test_never_shares_a_round() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
    let mut fake = Fake::with_guards(Switch, &names)
        .test("t", move |env| names.map(|it| env.guard(it)) == [true; 9]);
    assert!(fake.prove(1).notes.is_empty());
    assert_eq!(fake.log.len(), 1 + 2 * names.len());
}

#[test]
fn the_report_says_when_catches_were_not_confirmed_alone() {
    for (runs, guards, notes) in [(1, 10, 1), (1, 8, 0), (2, 10, 0)] {
        assert_eq!(
            pad(Fake::default(), Switch, guards).prove(runs).notes.len(),
            notes
        );
    }
}

#[test]
fn a_file_that_a_later_revert_removes_pins_nothing() {
    let body = |env: &mut Env| {
        if !env.guard("keep") {
            env.files.remove("shared");
        }
        let is_intact = env.guard("cleanup");
        leaves_file(env);
        needs_no_file(env) || !is_intact
    };
    let check = |report: &Report| verdict(report, "nothing") == GuardVerdict::Inconclusive;
    in_every_mode(
        &["cleanup", "nothing", "keep"],
        |it| it.test("t", body),
        check,
    );
}

#[test]
fn a_test_that_passes_only_once_pins_nothing() {
    let body = |env: &mut Env| env.reach("g") && env.files.insert("made");
    let check = |report: &Report| verdict(report, "g") == GuardVerdict::Inconclusive;
    in_every_mode(&["g"], |it| it.test("t", body), check);
}

#[test]
fn repeated_passes_under_a_switch_are_checked_too() {
    // The failure consumes the file, so a control after that failure would pass.
    let body = |env: &mut Env| {
        env.guard("nothing");
        match env.guard("cleanup") {
            true => !env.files.remove("shared"),
            false => {
                env.files.insert("shared");
                true
            }
        }
    };
    let report = Fake::with_guards(Switch, &["cleanup", "nothing"])
        .test("t", body)
        .prove(3);
    assert_eq!(
        guards(&report),
        ["cleanup inconclusive", "nothing inconclusive"]
    );
    let failure = report.tests[0].intact.failure.as_ref().unwrap();
    assert!(
        failure
            .message
            .contains("just after the runs without cleanup")
    );
}

#[test]
fn a_failure_before_the_switch_is_reached_pins_nothing() {
    let body = |env: &mut Env| !env.is_reverted() && env.guard("g");
    let report = Fake::with_guards(Switch, &["g"]).test("t", body).prove(1);
    assert_eq!(guards(&report), ["g inconclusive"]);
}

#[test]
fn a_control_follows_a_single_run_only_if_it_failed_and_is_not_counted() {
    let mut fake =
        Fake::with_guards(Switch, &["a", "b"]).test("t", |env| env.guard("a") & env.reach("b"));
    let report = fake.prove(1);
    assert_eq!(fake.log, ["t", "t-a", "t", "t-b"]);
    assert_eq!(guards(&report), ["a pinned", "b unpinned"]);
    assert_eq!(report.tests[0].intact.runs, 1);
}

#[test]
fn many_quick_controls_share_a_process_unless_there_is_one_job() {
    for (jobs, expected) in [(None, 10), (Some(1), 0)] {
        let mut fake = pad(Fake::default(), Switch, 10);
        fake.jobs = jobs;
        assert!(
            guards(&fake.prove(1))
                .iter()
                .all(|line| line.ends_with(" pinned"))
        );
        assert_eq!(fake.log.len(), 30);
        assert_eq!(
            fake.log.iter().filter(|run| run.starts_with('+')).count(),
            expected
        );
    }
}

#[test]
fn a_slow_test_skips_its_control_only_if_another_test_pins_the_guard() {
    for (quick_catches, expected) in [(true, "g pinned"), (false, "g unpinned")] {
        let slow = |env: &mut Env| {
            env.run.run.elapsed = std::time::Duration::from_secs(1);
            env.reach("g") && env.files.insert("made")
        };
        let fake = Fake::with_guards(Switch, &["g"])
            .test("quick", move |env| env.guard("g") || !quick_catches)
            .test("slow", slow);
        let mut fake = pad(fake, Switch, 10);
        assert_eq!(guards(&fake.prove(1))[0], expected);
        let intact_runs = fake.log.iter().filter(|run| *run == "slow").count();
        assert_eq!(intact_runs == 1, quick_catches);
    }
}

#[test]
fn a_skipped_control_is_made_up_if_the_other_test_turns_out_to_be_flaky() {
    let slow = |env: &mut Env| {
        env.run.run.elapsed = std::time::Duration::from_secs(1);
        env.reach("g") && env.files.insert("made")
    };
    // Its control after `g` passes, and its control after `h` does not.
    let flaky = |env: &mut Env| env.guard("g") & env.guard("h") && env.turn < 3;
    let fake = Fake::with_guards(Switch, &["g", "h"])
        .test("flaky", flaky)
        .test("slow", slow);
    assert_eq!(guards(&pad(fake, Switch, 10).prove(1))[0], "g inconclusive");
}

fn command(names: &[&str], body: impl Fn(&mut Env) -> bool + 'static) -> Fake {
    let mut fake = Fake::with_guards(Build, names).test("command", body);
    fake.is_command = true;
    fake
}

#[test]
fn a_clean_copy_separates_a_real_catch_from_what_it_leaves() {
    let report = command(&["cleanup", "nothing"], |env| {
        leaves_file(env) & needs_no_file(env)
    })
    .prove(2);
    assert_eq!(guards(&report), ["cleanup pinned", "nothing unpinned"]);
}

#[test]
fn a_command_that_passes_once_in_each_copy_pins_nothing() {
    let report = command(&["g"], |env| env.reach("g") && env.files.insert("made")).prove(1);
    assert_eq!(guards(&report), ["g unpinned"]);
}

#[test]
fn one_failure_that_breaks_the_copy_is_not_counted_many_times() {
    let body = |env: &mut Env| {
        if !env.guard("g") && env.turn == 3 {
            env.files.insert("broken");
        }
        env.files.is_empty()
    };
    assert_eq!(guards(&command(&["g"], body).prove(3)), ["g unpinned"]);
}

#[test]
fn a_service_that_goes_down_pins_nothing() {
    let report = command(&["g", "later"], |env| {
        env.reach("g") && env.reach("later") && env.turn < 2
    })
    .prove(2);
    assert_eq!(guards(&report), ["g inconclusive", "later inconclusive"]);
    assert_eq!(tests(&report), ["command flaky"]);
    assert!(
        report.guards[1].tests.is_empty(),
        "an unreliable suite is not run again"
    );
}

#[test]
fn a_service_that_goes_down_during_the_clean_copies_pins_nothing() {
    // Run 0 is intact, 1 is reverted, 2 and 3 are controls, and 4 is reverted in a clean copy.
    let body = |env: &mut Env| env.reach("g") && env.files.insert("made") && env.turn < 4;
    assert_eq!(guards(&command(&["g"], body).prove(1)), ["g inconclusive"]);
}

#[test]
fn a_command_that_fails_intact_is_no_evidence() {
    for (first_pass, expected) in [(u32::MAX, "command broken"), (1, "command flaky")] {
        let report = command(&["g"], move |env| env.guard("g") && env.turn >= first_pass).prove(2);
        assert_eq!(guards(&report), ["g inconclusive"]);
        assert_eq!(tests(&report), [expected]);
    }
}

#[test]
fn a_revert_that_does_not_build_is_no_catch() {
    let report = command(&["does-not-build"], |env| env.guard("does-not-build")).prove(2);
    assert_eq!(guards(&report), ["does-not-build unbuildable"]);
}

#[test]
fn a_flaky_case_does_not_spoil_the_other_cases_of_a_suite() {
    let body = |env: &mut Env| {
        let (fixed, lucky) = (env.guard("g"), env.turn != 1);
        env.case("reliable", fixed) & env.case("flaky", lucky)
    };
    let report = command(&["g"], body).prove(3);
    assert_eq!(
        (guards(&report), tests(&report)),
        (vec!["g pinned".into()], vec!["reliable can-fail".into()])
    );
    assert_eq!(report.other_failures[0].id.name, "flaky");
}

#[test]
fn a_suite_that_reports_no_cases_catches_only_by_a_crash() {
    for (crashes, expected) in [(false, "g inconclusive"), (true, "g pinned")] {
        let body = move |env: &mut Env| {
            if env.guard("g") {
                return env.case("case", true);
            }
            env.run.cases = Some(Err("no XML".into()));
            crashes && env.end_with(crate::exec::Termination::Crash("SIGSEGV".into()))
        };
        assert_eq!(guards(&command(&["g"], body).prove(2)), [expected]);
    }
}
