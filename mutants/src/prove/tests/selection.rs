//! Which tests run, how often, and within which limits.

use std::time::Duration;

use super::fake::{Env, Fake};
use super::{guards, tests};
use crate::backend::Activation::{Build, Switch};
use crate::error::Exit;
use crate::exec::Termination;
use crate::report::GuardSource::{Change, Part};

fn count(fake: &Fake, run: &str) -> usize {
    fake.log.iter().filter(|it| *it == run).count()
}

#[test]
fn a_guard_runs_every_test_that_reaches_it_and_no_other() {
    let mut fake = Fake::with_guards(Switch, &["g", "unused"])
        .test("catches", |env| env.guard("g"))
        .test("misses", |env| env.reach("g"))
        .test("unrelated", |_| true);
    let report = fake.prove(3);
    assert_eq!(guards(&report), ["g pinned", "unused unreached"]);
    assert_eq!(tests(&report), ["catches can-fail", "misses cannot-fail"]);
    assert_eq!(
        ["catches-g", "misses-g", "unrelated"].map(|run| count(&fake, run)),
        [3, 3, 1]
    );
}

#[test]
fn a_guard_with_no_test_at_all_is_unreached() {
    assert_eq!(
        guards(&Fake::with_guards(Switch, &["g"]).prove(1)),
        ["g unreached"]
    );
}

#[test]
fn existing_tests_run_only_for_a_part_that_the_added_tests_miss() {
    let mut fake = Fake::default()
        .mutant("a", Part, Switch)
        .mutant("b", Part, Build)
        .test("new", |env| env.guard("a") & env.reach("b"))
        .added()
        .test("old", |env| env.guard("a") & env.guard("b"))
        .test("weak", |env| env.reach("b"));
    let report = fake.prove(3);
    assert_eq!(guards(&report), ["a pinned", "b pinned"]);
    assert_eq!(
        ["old-a", "old-b", "weak-b"].map(|run| count(&fake, run)),
        [0, 3, 1]
    );
    assert_eq!(tests(&report), ["new can-fail", "old can-fail"]);
}

#[test]
fn an_added_test_is_judged_by_the_change_even_if_it_does_not_reach_it() {
    let report = Fake::default()
        .mutant("change", Change, Switch)
        .test("needs_it", |env| env.guard("change"))
        .added()
        .test("unrelated", |_| true)
        .added()
        .prove(2);
    assert_eq!(
        tests(&report),
        ["needs_it can-fail", "unrelated cannot-fail"]
    );
    assert_eq!(report.exit(), Exit::Finding);
}

#[test]
fn a_change_with_no_tests_needs_an_existing_test_that_notices_it() {
    for (notices, exit) in [(true, Exit::Success), (false, Exit::CouldNotJudge)] {
        let fake = Fake::default().mutant("change", Change, Switch);
        let mut fake = fake.test("old", move |env| env.guard("change") || !notices);
        fake.change_lacks_tests = true;
        assert_eq!(
            fake.try_prove(2)
                .map_or_else(|error| error.exit, |report| report.exit()),
            exit
        );
    }
}

#[test]
fn only_one_test_repeats_its_timeouts_under_a_part() {
    let hangs = |env: &mut Env| env.guard("p") || env.end_with(Termination::TimedOut);
    let fake = Fake::default().mutant("p", Part, Switch);
    let mut fake = fake.test("a", hangs).added().test("b", hangs).added();
    assert_eq!(guards(&fake.prove(5)), ["p pinned"]);
    assert_eq!(["a-p", "b-p"].map(|run| count(&fake, run)), [5, 1]);
}

#[test]
fn a_test_that_fails_intact_is_no_evidence() {
    let mut fake = Fake::with_guards(Switch, &["a", "b"])
        .test("broken", |env| !env.reach("a"))
        .test("flaky", |env| env.guard("b") && env.turn != 1);
    let report = fake.prove(3);
    assert_eq!(guards(&report), ["a inconclusive", "b inconclusive"]);
    assert_eq!(tests(&report), ["broken broken", "flaky flaky"]);
    assert_eq!(count(&fake, "broken-a"), 0);
}

#[test]
fn a_test_that_reaches_the_first_timeout_is_not_run_again() {
    let mut fake =
        Fake::with_guards(Switch, &["g"]).test("t", |env| env.end_with(Termination::TimedOut));
    assert_eq!(fake.prove(5).exit(), Exit::CouldNotJudge);
    assert_eq!(fake.log, ["t"]);
}

#[test]
fn later_limits_follow_from_the_intact_runs() {
    let body = |env: &mut Env| {
        (env.run.run.elapsed, env.run.run.peak_memory) = (Duration::from_secs(2), 1 << 30);
        let expected = if env.turn == 0 {
            (120, u64::MAX)
        } else {
            (40, 10 << 30)
        };
        assert_eq!(
            (env.limits.timeout.as_secs(), env.limits.memory_cap.unwrap()),
            expected
        );
        env.guard("g")
    };
    assert_eq!(
        guards(&Fake::with_guards(Switch, &["g"]).test("t", body).prove(2)),
        ["g pinned"]
    );
}

#[test]
fn a_wait_that_only_looks_like_a_deadlock_is_told_from_a_rare_real_one() {
    let deadlock = |env: &mut Env| env.end_with(Termination::Deadlock(String::new()));
    let report = Fake::with_guards(Switch, &["g"])
        .test("alarm", move |env| {
            env.reach("g") && (!env.limits.detect_deadlock || deadlock(env))
        })
        .test("rare", move |env| {
            env.guard("g") && (env.turn > 0 || deadlock(env))
        })
        .prove(2);
    assert_eq!(tests(&report), ["alarm cannot-fail", "rare flaky"]);
}

#[test]
fn a_skipped_spec_makes_its_guard_inconclusive() {
    let body = |env: &mut Env| {
        env.run.run.skipped = true;
        !env.reach("g")
    };
    let mut fake = Fake::with_guards(Switch, &["g"]).test("spec", body);
    let report = fake.prove(3);
    assert_eq!(guards(&report), ["g inconclusive"]);
    assert_eq!((fake.log.len(), report.broken_tests().count()), (1, 0));
}

#[test]
fn a_lost_trace_never_makes_a_guard_unreached_or_unpinned() {
    let loses_its_trace = |env: &mut Env| {
        env.run.run.reached_lost = Some("no space".into());
        env.guard("g") & env.run.run.reached.remove("g")
    };
    let mut fake = Fake::with_guards(Switch, &["g", "other"])
        .test("catches", loses_its_trace)
        .test("misses", |env| env.reach("g"));
    let report = fake.prove(3);
    assert_eq!(guards(&report), ["g inconclusive", "other inconclusive"]);
    assert_eq!(report.guards[1].reason.as_deref(), Some("no space"));
}
