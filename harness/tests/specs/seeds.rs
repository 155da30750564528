//! Hash order and `select!` follow one seed. Other randomness stays real.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc;

use misfire::Stage;
use misfire_points::point_async;

use crate::support::{fails, record, recorded, run};

/// The branches that an unbiased `select!` takes.
async fn selects(count: usize) -> String {
    let mut taken = String::new();
    for _ in 0..count {
        taken.push(tokio::select! { () = async {} => 'l', () = async {} => 'r' });
    }
    taken
}

fn hash() -> u64 {
    RandomState::new().hash_one(0)
}

fn system_bytes() -> u128 {
    let mut bytes = [0; 16];
    // SAFETY: the buffer has this length.
    let filled = unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) };
    assert_eq!(filled, 16);
    u128::from_ne_bytes(bytes)
}

/// The hashes of two threads, of which `FIRST` names the one that goes first.
fn hashes_of_threads() -> [u64; 2] {
    let first: usize = std::env::var("FIRST").map_or(0, |first| first.parse().unwrap());
    let mut threads = Vec::from_iter((0..2).map(|_| {
        let (go, may_go) = mpsc::channel::<()>();
        (
            go,
            std::thread::spawn(move || may_go.recv().map(|()| hash())),
        )
    }));
    threads.rotate_left(first);
    let mut hashes = [0; 2];
    for (at, (go, thread)) in threads.into_iter().enumerate() {
        go.send(()).unwrap();
        hashes[(at + first) % 2] = thread.join().unwrap().unwrap();
    }
    hashes
}

async fn record_chance() {
    let (own, threads) = (hash(), hashes_of_threads());
    assert_eq!(BTreeSet::from([own, threads[0], threads[1]]).len(), 3);
    record(&format!("{own} {threads:?}"));
    record(&selects(64).await);
    record(&system_bytes().to_string());
}

#[misfire::test]
#[ignore = "run by the tests beside it"]
async fn chance() {
    record_chance().await;
}

#[misfire::test(seed = 7)]
#[ignore = "run by the test beside it"]
async fn chance_from_seven() {
    record_chance().await;
}

#[test]
#[ignore = "run by the test beside it"]
fn plain_chance() {
    record(&hash().to_string());
}

/// For hashes, `select!` and the system's bytes: whether two runs had the same.
fn alike(one: &[String], other: &[String]) -> Vec<bool> {
    one.iter().zip(other).map(|(a, b)| a == b).collect()
}

#[test]
fn a_seed_fixes_hash_order_and_select_and_nothing_else() {
    let lines = |spec, variables: &[_]| recorded(spec, variables).1;
    let default = lines("seeds::chance", &[]);
    let swapped = lines("seeds::chance", &[("FIRST", "1")]);
    let seven = lines("seeds::chance", &[("MISFIRE_SEED", "7")]);
    let by_attribute = lines("seeds::chance_from_seven", &[]);

    assert_eq!(alike(&default, &swapped), [true, true, false]);
    assert_eq!(alike(&default, &seven), [false, false, false]);
    assert_eq!(alike(&seven, &by_attribute), [true, true, false]);
}

#[misfire::test]
fn a_plain_test_and_a_child_program_get_real_randomness() {
    let lines = || recorded("seeds::plain_chance", &[("MISFIRE_SEED", "7")]).1;
    assert_ne!(lines(), lines());
}

/// Fails in one order, for one seed in eight.
async fn unlucky() {
    let mut is_late = false;
    let is_late = std::cell::Cell::from_mut(&mut is_late);
    let server = async {
        point_async!("loop").await;
        assert!(!is_late.get() || selects(3).await != "rrl", "dropped");
    };
    let client = async {
        point_async!("stop").await;
        is_late.set(true);
    };
    tokio::join!(server, client);
}

#[misfire::test(explore)]
#[ignore = "must fail"]
async fn depends_on_select() {
    unlucky().await;
}

#[misfire::test]
#[ignore = "run by the test beside it"]
async fn in_a_pasted_order(stage: Stage) {
    stage.order(["stop#1", "loop#1"]);
    unlucky().await;
}

#[misfire::test(needs_rest)]
fn the_search_varies_the_seed_and_the_report_keeps_it() {
    let words = [
        "dropped",
        "it failed again",
        r#"stage.order(["stop#1", "loop#1"]);"#,
    ];
    let found = fails("seeds::depends_on_select", &words);
    let (token, seed) = (
        found.between("MISFIRE_REPLAY=", " "),
        found.between("`seed = ", "`"),
    );
    assert!(token.starts_with("m2-") && seed != "1", "{}", found.output);

    run("seeds::depends_on_select", &[("MISFIRE_REPLAY", token)]).failed_saying(&["dropped"]);
    run("seeds::in_a_pasted_order", &[]).passed_saying(&[]);
    run("seeds::in_a_pasted_order", &[("MISFIRE_SEED", seed)])
        .failed_saying(&["dropped", &format!("MISFIRE_SEED={seed} cargo")]);
}

async fn two_points() {
    tokio::join!(point_async!("a"), point_async!("b"));
}

async fn record_in_two_orders() {
    two_points().await;
    record(&format!(
        "{} {} {}",
        hash(),
        selects(64).await,
        std::process::id()
    ));
}

#[misfire::test(explore(seeds = 3))]
#[ignore = "run by the test beside it"]
async fn in_one_process() {
    record_in_two_orders().await;
}

#[misfire::test(explore(seeds = 3), clock = "virtual")]
#[ignore = "run by the test beside it"]
async fn in_a_tree_each() {
    record_in_two_orders().await;
}

#[misfire::test(needs_rest)]
fn a_seed_means_the_same_to_orders_that_share_a_process() {
    let columns = |spec| -> (Vec<String>, BTreeSet<String>) {
        let (ran, lines) = recorded(spec, &[]);
        ran.passed_saying(&["explored 6 orders, under 3 seeds", "can only be sampled"]);
        let split = lines.iter().map(|line| line.rsplit_once(' ').unwrap());
        split
            .map(|(chance, pid)| (chance.to_owned(), pid.to_owned()))
            .unzip()
    };
    let (shared, separate) = (
        columns("seeds::in_one_process"),
        columns("seeds::in_a_tree_each"),
    );

    // In a static build the allocator's state is among the statics, so every order changes them.
    assert!(shared.1.len() == 2 || cfg!(target_feature = "crt-static"));
    assert_eq!(separate.1.len(), 6);
    assert_eq!(shared.0, separate.0);
    assert_eq!(BTreeSet::from_iter(shared.0).len(), 3);
}

#[misfire::test(explore(seeds = 2))]
#[ignore = "run by the test beside it"]
fn hashes_on_a_thread() {
    std::thread::spawn(|| HashSet::from([1])).join().unwrap();
}

#[misfire::test(explore(seeds = 2), flavor = "multi_thread", worker_threads = 2)]
#[ignore = "run by the test beside it"]
async fn selects_on_a_worker() {
    tokio::spawn(selects(1)).await.unwrap();
}

#[misfire::test(explore)]
#[ignore = "run by the test beside it"]
async fn draws_system_bytes() {
    two_points().await;
    system_bytes();
}

#[misfire::test(needs_rest)]
fn every_source_of_chance_withdraws_the_claim() {
    for (spec, words) in [
        ("seeds::hashes_on_a_thread", "under 2 seeds"),
        ("seeds::selects_on_a_worker", "which worker runs a task"),
        (
            "seeds::draws_system_bytes",
            "asked the system for random bytes",
        ),
    ] {
        run(spec, &[]).passed_saying(&["the search is incomplete", words]);
    }
}

#[misfire::test(explore(seeds = 1, require_complete))]
async fn a_search_of_one_seed_can_be_complete() {
    two_points().await;
    selects(1).await;
}
