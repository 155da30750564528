//! What a proof costs without `--runs`, and what is kept when it is stopped.

use std::time::Duration;

use super::fake::{Env, Fake};
use super::{guards, tests};
use crate::backend::Activation::{Build, Switch};
use crate::error::Exit;
use crate::exec::Termination;
use crate::report::GuardSource::{Change, Knockout, Part};
use crate::report::table;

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
    assert_eq!(runs.map(|run| count(&fake, run)), [20, 2, 1]);
    assert_eq!(report.tests[0].intact.runs, 20);
    assert_eq!(report.guards[2].more_passed, 2);
    let table = table::render(&report);
    assert_eq!(table.matches("pinned*").count(), 1, "{table}");
    let line = table::one_line(&report, &report.guards[1]);
    assert_eq!(line, "a is pinned in 2 runs by new");
    assert!(table.contains("pinned in fewer than 20 runs"), "{table}");
}

#[test]
fn a_part_that_is_caught_costs_two_runs_and_one_control() {
    let mut fake = suite(&[("new", needs_a)]);
    fake.prove(20);
    let start = fake.log.iter().position(|it| it == "suite:new-a").unwrap();
    let expected = ["suite:new-a", "suite:new-a", "suite:new", "suite:new-b"];
    assert_eq!(fake.log[start..], expected);
}

#[test]
fn a_test_that_caught_one_part_is_tried_before_the_whole_suite() {
    let mut fake = suite(&[
        ("new", |env| env.guard("change")),
        ("x", |env| env.guard("a") & env.guard("b")),
        ("y", |_| true),
        ("z", |_| true),
    ]);
    assert_eq!(
        guards(&fake.prove(20)),
        ["change pinned", "a pinned", "b pinned"]
    );
    assert_eq!(["suite-a", "suite-b"].map(|run| count(&fake, run)), [1, 0]);
}

#[test]
fn a_case_that_fails_a_late_intact_run_leaves_the_change_to_the_others() {
    let mut fake = suite(&[
        ("new", |env| needs_a(env) && env.turn != 35),
        ("x", |env| env.guard("change")),
        ("y", |_| true),
    ]);
    let report = fake.prove(20);
    let last_reverted = fake.log.iter().rposition(|it| it == "suite:new-change");
    assert!(last_reverted < Some(35), "{:?}", fake.log);
    assert_eq!(tests(&report)[..2], ["new flaky", "x can-fail"]);
    assert_eq!(guards(&report)[0], "change pinned");
}

#[test]
fn the_change_is_judged_before_the_other_mutants_are_built() {
    let fake = Fake::default().mutant("change", Change, Build);
    let mut fake = fake.mutant("a", Part, Build).test("t", needs_a).added();
    fake.defers = true;
    assert_eq!(guards(&fake.prove(1)), ["change pinned", "a pinned"]);
    assert_eq!(fake.log, ["t", "t-change", "t", "prepare", "t-a", "t"]);
}

/// Fails under `guard`, except in each seventh run there.
fn mostly_needs(env: &mut Env, guard: &str) -> bool {
    let marks = ["1", "2", "3", "4", "5", "6"];
    env.guard(guard) || !marks.into_iter().any(|it| env.files.insert(it))
}

#[test]
fn a_catch_that_decides_the_exit_code_gets_all_its_runs() {
    let mut fake = suite(&[("new", |env| mostly_needs(env, "change"))]);
    assert_eq!(guards(&fake.prove(20))[0], "change flaky");

    for (strict, verdict) in [(false, "b pinned"), (true, "b flaky")] {
        let mut fake = suite(&[("new", needs_a), ("x", |env| mostly_needs(env, "b"))]);
        fake.strict = strict;
        assert_eq!(guards(&fake.prove(20))[2], verdict);
    }
}

#[test]
fn a_hang_that_decides_the_exit_code_is_repeated() {
    let hangs = |env: &mut Env| mostly_needs(env, "change") || env.end_with(Termination::TimedOut);
    let fake = Fake::default().mutant("change", Change, Switch);
    let mut fake = fake.test("t", hangs).added();
    fake.limits_repeats = true;
    assert_eq!(guards(&fake.prove(20)), ["change flaky"]);
}

#[test]
fn each_test_of_new_code_gets_all_its_runs_under_one_knockout() {
    let feature = |cases| {
        let fake = suite(cases).mutant("k", Knockout, Build).of_new_code();
        let fake = fake.mutant("l", Knockout, Build).of_new_code();
        fake.mutant("m", Knockout, Build).of_new_code().prove(20)
    };
    let report = feature(&[("new", |env| env.reach("l") & mostly_needs(env, "k"))]);
    assert_eq!(tests(&report), ["new flaky"]);
    assert_ne!(guards(&report)[0], "change pinned");

    let report = feature(&[
        ("new1", |env| env.guard("k") & env.guard("m")),
        ("new2", |env| env.guard("l") & env.guard("m")),
    ]);
    assert_eq!(tests(&report), ["new1 can-fail", "new2 can-fail"]);
    let runs = |at: usize| report.guards[at].pinning_runs(|_| true).unwrap();
    assert_eq!([0, 3, 4, 5].map(runs), [20, 20, 20, 2]);
    assert!(report.tests.iter().all(|it| it.intact.runs == 20));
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

#[test]
fn a_test_is_inconclusive_if_a_guard_that_counts_for_it_was_not_judged() {
    let verdicts = |fake: Fake| {
        let body = |env: &mut Env| env.reach("change") & env.reach("ctrl-c");
        let fake = fake.mutant("change", Change, Switch).test("t", body);
        let fixed = |env: &mut Env| env.guard("change");
        tests(&fake.added().test("u", fixed).added().prove(2))
    };
    let stopped = || Fake::default().mutant("ctrl-c", Knockout, Build);
    assert_eq!(verdicts(stopped()), ["t cannot-fail", "u can-fail"]);

    let fake = Fake::with_guards(Build, &["a", "ctrl-c"]);
    let mut fake = fake.test("t", |env| env.reach("a") & env.guard("ctrl-c"));
    assert_eq!(tests(&fake.prove(2)), ["t inconclusive"]);
}
