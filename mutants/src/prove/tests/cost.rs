//! What a proof costs without `--runs`, and what is kept when it is stopped.

use std::time::Duration;

use super::fake::{Env, Fake};
use super::{guards, tests};
use crate::backend::Activation::{Build, Switch};
use crate::error::Exit;
use crate::exec::Termination;
use crate::report::GuardSource::{Change, Knockout, Part};

/// A case's name, and whether it passes.
type Case = (&'static str, fn(&mut Env) -> bool);

/// A known runner that takes 10 s to start, for a change with the parts `a` and `b`.
fn suite(cases: &'static [Case]) -> Fake {
    let fake = Fake::default()
        .mutant("a", Part, Build)
        .mutant("b", Part, Build);
    let mut fake = fake
        .mutant("change", Change, Build)
        .test("suite", move |env| {
            env.run.run.elapsed = Duration::from_secs(10);
            let mut all_pass = env.reach("change") & env.reach("a") & env.reach("b");
            for (name, body) in cases {
                if env.selects(name) {
                    let passed = body(env);
                    all_pass &= env.case(name, passed);
                }
            }
            all_pass
        });
    (fake.is_command, fake.can_select_cases, fake.limits_repeats) = (true, true, true);
    fake
}

fn needs_a(env: &mut Env) -> bool {
    env.guard("change") & env.guard("a")
}

fn count(fake: &Fake, run: &str) -> usize {
    fake.log.iter().filter(|it| *it == run).count()
}

#[test]
fn the_whole_suite_runs_once_intact_and_once_for_each_miss() {
    let mut fake = suite(&[("new", needs_a), ("x", |_| true), ("y", |_| true)]);
    let report = fake.prove(20);
    assert_eq!(guards(&report), ["change pinned", "a pinned", "b unpinned"]);
    let whole = Vec::from_iter(fake.log.iter().filter(|run| !run.contains(':')));
    assert_eq!(whole, ["suite", "suite-b"]);
    assert_eq!(fake.log[1], "suite:new-change");
    let runs = ["suite:new-change", "suite:new-a", "suite:new-b"];
    assert_eq!(runs.map(|run| count(&fake, run)), [5, 2, 1]);
    assert_eq!(report.guards[2].more_passed, 2);
}

#[test]
fn with_runs_every_listed_case_gets_exactly_that_many() {
    let mut fake = suite(&[
        ("new", needs_a),
        ("x", |env| env.guard("b")),
        ("y", |_| true),
    ]);
    fake.limits_repeats = false;
    let report = fake.prove(4);
    assert_eq!(guards(&report), ["change pinned", "a pinned", "b pinned"]);
    let reverted = report.guards.iter().flat_map(|guard| &guard.tests);
    let intact = report.tests.iter().map(|test| &test.intact);
    assert!(
        intact
            .chain(reverted.map(|it| &it.tally))
            .all(|it| it.runs == 4)
    );
}

#[test]
fn a_catch_that_does_not_repeat_pins_nothing() {
    let once: fn(&mut Env) -> bool = |env| env.guard("b") || !env.files.insert("seen");
    let cases = vec![("new", needs_a as _), ("x", once), ("y", |_| true)];
    assert_eq!(guards(&suite(cases.leak()).prove(20))[2], "b flaky");
}

#[test]
fn a_case_that_needs_another_is_neither_flaky_nor_a_catch() {
    for (limits_repeats, runs) in [(true, 20), (false, 1)] {
        let mut fake = suite(&[
            ("new", |env| env.selects("x")),
            ("x", |_| true),
            ("y", |_| true),
        ]);
        fake.limits_repeats = limits_repeats;
        let report = fake.prove(runs);
        assert_eq!(guards(&report)[0], "change unpinned");
        assert_eq!(tests(&report), ["new cannot-fail"]);
    }
}

#[test]
fn a_flaky_case_is_not_taken_for_one_that_needs_another() {
    let mut fake = suite(&[
        ("new", |env| needs_a(env) && !(3..7).contains(&env.turn)),
        ("x", |_| true),
    ]);
    assert_eq!(tests(&fake.prove(20))[0], "new flaky");
}

#[test]
fn quick_tests_get_all_their_runs_but_a_miss_on_a_part_gets_one() {
    let fake = Fake::default().mutant("change", Change, Switch);
    let fake = fake.mutant("a", Part, Switch).mutant("b", Part, Switch);
    let body = |env: &mut Env| needs_a(env) & env.reach("b");
    let mut fake = fake.test("t", body).added().test("u", body).added();
    fake.limits_repeats = true;
    assert_eq!(
        guards(&fake.prove(20)),
        ["change pinned", "a pinned", "b unpinned"]
    );
    let runs = ["t-change", "u-change", "t-a", "u-a", "t-b"];
    assert_eq!(runs.map(|run| count(&fake, run)), [20, 20, 20, 1, 1]);
}

#[test]
fn a_knockout_that_hangs_costs_one_short_timeout() {
    let hangs = |env: &mut Env| {
        env.guard("k") || {
            assert_eq!(env.limits.timeout, Duration::from_secs(5));
            env.end_with(Termination::TimedOut)
        }
    };
    let fake = Fake::default().mutant("k", Knockout, Switch);
    let mut fake = fake.test("t", hangs).added().test("u", hangs).added();
    fake.limits_repeats = true;
    assert_eq!(guards(&fake.prove(20)), ["k pinned"]);
    assert_eq!(["t-k", "u-k"].map(|run| count(&fake, run)), [1, 0]);
}

#[test]
fn an_interrupt_keeps_the_verdicts_that_are_known() {
    let fake = Fake::default().mutant("ctrl-c", Part, Build);
    let body = |env: &mut Env| env.guard("change") & env.reach("ctrl-c");
    let report = fake
        .mutant("change", Change, Switch)
        .test("t", body)
        .added()
        .prove(2);
    assert_eq!(guards(&report), ["change pinned", "ctrl-c inconclusive"]);
    assert_eq!(report.exit(), Exit::Interrupted);
}
