use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::merge;
use crate::report::to_json;
use crate::report::{Guard, GuardSource, GuardVerdict, Report, Shard, Tally, TestId};

const RUNS: u32 = 3;
const TESTS: usize = 3;

/// The results that any machine would measure.
#[derive(Clone, Debug)]
struct Results {
    /// Each test's intact runs, and whether the change added it.
    tests: Vec<(Tally, bool)>,
    /// Each guard's runs of each test that reaches it.
    guards: Vec<(GuardSource, Vec<Option<Tally>>)>,
}

fn tally(failed: u32, inconclusive: u32) -> Tally {
    Tally {
        runs: RUNS,
        failed,
        inconclusive,
        ..Tally::default()
    }
}

fn results() -> impl Strategy<Value = Results> {
    let counts = &[(0, 0), (0, 0), (0, 0), (RUNS, 0), (1, 0), (0, 1)][..];
    let tallies = select(counts).prop_map(|(failed, inconclusive)| tally(failed, inconclusive));
    let source = select(&[GuardSource::Code, GuardSource::Change, GuardSource::Part][..]);
    let tests = vec((tallies.clone(), any::<bool>()), TESTS);
    let guards = vec((source, vec(option::of(tallies), TESTS)), 0..8);
    (tests, guards).prop_map(|(tests, guards)| Results { tests, guards })
}

fn test_id(number: usize) -> TestId {
    TestId {
        name: format!("t{number}"),
        ..TestId::default()
    }
}

/// What `prove` would report. A shard lists only the tests that reach its own guards.
fn report(results: &Results, shard: Option<Shard>) -> Report {
    let mut report = Report {
        shard,
        ..Report::new(RUNS, false)
    };
    for (position, (source, runs)) in results.guards.iter().enumerate() {
        if shard.is_some_and(|shard| !shard.owns(position)) {
            continue;
        }
        let mut guard = Guard::new(&format!("g{position}"), *source, "f", [1, 1]);
        for (number, (reverted, (intact, added))) in runs.iter().zip(&results.tests).enumerate() {
            if let Some(reverted) = reverted {
                guard.add_runs(test_id(number), reverted.clone());
                report.add_test(test_id(number), intact.clone(), *added);
            }
        }
        report.note(format!("note {}", position / 2));
        report.guards.push(guard);
    }
    report.judge();
    report
}

/// Each shard's report, after it has been written as JSON and read again.
fn shards(results: &Results, count: u32) -> Vec<(String, Report)> {
    let read = |index| {
        let json = to_json(&report(results, Some(Shard { index, count })));
        (
            format!("{index}.json"),
            Report::from_json("", &json).unwrap(),
        )
    };
    (1..=count).map(read).collect()
}

fn shuffled_shards() -> impl Strategy<Value = (Results, Vec<(String, Report)>)> {
    (results(), 2..6_u32).prop_flat_map(|(results, count)| {
        let shards = Just(shards(&results, count)).prop_shuffle();
        (Just(results), shards)
    })
}

proptest! {
    #[test]
    fn shards_in_any_order_merge_into_the_unsharded_report((results, shards) in shuffled_shards()) {
        prop_assert_eq!(merge(shards).unwrap(), report(&results, None));
    }

    #[test]
    fn merging_a_complete_report_changes_nothing(results in results()) {
        let json = to_json(&report(&results, None));
        let read = Report::from_json("", &json).unwrap();
        prop_assert_eq!(to_json(&merge(vec![(String::new(), read)]).unwrap()), json);
    }

    #[test]
    fn a_missing_or_repeated_shard_is_named((_, mut shards) in shuffled_shards(), which in any::<Index>()) {
        let one = shards.remove(which.index(shards.len()));
        let name = one.1.shard.unwrap();
        prop_assert_eq!(merge(shards.clone()).unwrap_err().cause, format!("shard {name} is missing"));
        shards.extend([one.clone(), one]);
        let expected = format!("shard {name} was given twice");
        prop_assert!(merge(shards).unwrap_err().cause.starts_with(&expected));
    }

    #[test]
    fn tests_that_fail_intact_in_any_one_shard_pin_nothing(
        (_, mut shards) in shuffled_shards(),
        which in any::<Index>(),
        failed in 1..=RUNS,
    ) {
        let (_, shard) = which.get_mut(&mut shards);
        (0..TESTS).for_each(|number| shard.add_test(test_id(number), tally(failed, 0), false));
        let merged = merge(shards).unwrap();
        prop_assert!(merged.guards.iter().all(|guard| guard.verdict != GuardVerdict::Pinned));
    }
}
