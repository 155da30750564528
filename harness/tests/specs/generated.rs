//! Generates small concurrent programs whose outcomes are known. `explore` must reach every
//! outcome, or say that it is incomplete.
//!
//! `PROGRAMS=FIRST..END` chooses the programs, by their seeds.

use std::collections::{BTreeSet, HashSet};
use std::sync::mpsc;
use std::time::Duration;

use misfire_points::{point, point_async};
use tokio::sync::oneshot;

use crate::support::{Notes, record, recorded};

const DEFAULT_PROGRAMS: &str = "0..16";
const MAX_POINTS: usize = 4;
/// It never passes in real time.
const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    /// Passes a point, and adds the actor to the shared log.
    Step,
    /// For this many milliseconds.
    Sleep(u64),
    /// Waits for a point, with a timeout. Either may come first.
    Timeout,
    /// A task takes a ready branch of a `select!`, and a thread the first item of a hash set.
    Choose,
}

#[derive(Clone, Debug)]
struct Actor {
    is_thread: bool,
    ops: Vec<Op>,
}

#[derive(Debug)]
struct Program {
    /// The spec that runs it.
    spec: &'static str,
    actors: Vec<Actor>,
}

impl Program {
    fn generate(seed: u64) -> Self {
        let mut count = 0;
        let mut below = |bound: u64| {
            count += 1;
            misfire_engine::schedule::mix(seed, count) % bound
        };
        let spec = [
            "on_real_clock",
            "on_virtual_clock",
            "on_virtual_clock",
            "on_workers",
        ];
        let spec = spec[below(4) as usize];
        let (count, has_threads) = (2 + below(2) as usize, below(2) == 0);
        let mut actors = Vec::from_iter((0..count).map(|_| Actor {
            is_thread: has_threads && below(2) == 0,
            ops: vec![Op::Step],
        }));
        let mut points = count;
        for _ in 0..1 + below(3) {
            let op = [
                Op::Step,
                Op::Sleep(1),
                Op::Sleep(20),
                Op::Timeout,
                Op::Choose,
            ];
            let op = op[below(5) as usize];
            points += usize::from(matches!(op, Op::Step | Op::Timeout));
            if points <= MAX_POINTS {
                let ops = &mut actors[below(count as u64) as usize].ops;
                ops.insert(below(ops.len() as u64 + 1) as usize, op);
            }
        }
        Self { spec, actors }
    }

    /// An actor may be delayed for any time, so steps interleave freely, and each timeout and
    /// choice goes either way.
    fn outcomes(&self) -> BTreeSet<String> {
        let count =
            |actor: &Actor, ops: &[Op]| actor.ops.iter().filter(|op| ops.contains(op)).count();
        let steps = Vec::from_iter(self.actors.iter().map(|actor| count(actor, &[Op::Step])));
        let choices = self
            .actors
            .iter()
            .map(|actor| count(actor, &[Op::Timeout, Op::Choose]));
        let choices: usize = choices.sum();
        let with_choices = |log: Vec<String>| {
            (0..1 << choices).map(move |bits: u32| {
                let choices = Vec::from_iter((0..choices).map(|at| bits >> at & 1 == 1));
                format!("{} {choices:?}", log.join(" "))
            })
        };
        interleavings(&steps)
            .into_iter()
            .flat_map(with_choices)
            .collect()
    }
}

/// Every log in which each actor appears as often as `steps` says.
fn interleavings(steps: &[usize]) -> Vec<Vec<String>> {
    let mut logs = Vec::new();
    for actor in (0..steps.len()).filter(|&actor| steps[actor] > 0) {
        let mut rest = steps.to_vec();
        rest[actor] -= 1;
        let with_actor = |log| [vec![actor.to_string()], log].concat();
        logs.extend(interleavings(&rest).into_iter().map(with_actor));
    }
    if logs.is_empty() {
        vec![Vec::new()]
    } else {
        logs
    }
}

async fn run_task(id: usize, ops: Vec<Op>, log: Notes) -> Vec<bool> {
    let mut choices = Vec::new();
    for op in ops {
        match op {
            Op::Step => {
                point_async!("step", id).await;
                log.add(id);
            }
            Op::Sleep(ms) => tokio::time::sleep(Duration::from_millis(ms)).await,
            Op::Timeout => {
                let answer = tokio::time::timeout(TIMEOUT, point_async!("answer", id));
                choices.push(answer.await.is_ok());
            }
            Op::Choose => {
                choices.push(tokio::select! { () = async {} => true, () = async {} => false })
            }
        }
    }
    choices
}

fn run_thread(id: usize, ops: Vec<Op>, log: Notes) -> Vec<bool> {
    let mut choices = Vec::new();
    for op in ops {
        match op {
            Op::Step => {
                point!("step", id);
                log.add(id);
            }
            Op::Sleep(ms) => std::thread::sleep(Duration::from_millis(ms)),
            Op::Timeout => {
                let (answer, answered) = mpsc::channel();
                std::thread::spawn(move || {
                    point!("answer", id);
                    answer.send(())
                });
                choices.push(answered.recv_timeout(TIMEOUT).is_ok());
            }
            Op::Choose => choices.extend(HashSet::from([true, false]).into_iter().next()),
        }
    }
    choices
}

async fn run_program() {
    let program = Program::generate(std::env::var("PROGRAM").unwrap().parse().unwrap());
    let log = Notes::default();
    let start = |(id, Actor { is_thread, ops })| {
        let (log, (done, result)) = (log.clone(), oneshot::channel());
        match is_thread {
            true => drop(std::thread::spawn(move || {
                done.send(run_thread(id, ops, log))
            })),
            false => drop(tokio::spawn(async move {
                done.send(run_task(id, ops, log).await)
            })),
        }
        result
    };
    let mut choices = Vec::new();
    for result in Vec::from_iter(program.actors.into_iter().enumerate().map(start)) {
        choices.extend(result.await.unwrap());
    }
    record(&format!("{} {choices:?}", log.read()));
}

#[misfire::test(explore(seeds = 2))]
#[ignore = "run by the test beside it"]
async fn on_real_clock() {
    run_program().await;
}

#[misfire::test(explore(seeds = 2, timers = 8), clock = "virtual")]
#[ignore = "run by the test beside it"]
async fn on_virtual_clock() {
    run_program().await;
}

#[misfire::test(explore(seeds = 2), flavor = "multi_thread", worker_threads = 2)]
#[ignore = "run by the test beside it"]
async fn on_workers() {
    run_program().await;
}

#[misfire_macros::needs_rest]
#[test]
fn explore_reaches_every_outcome_or_says_that_it_is_incomplete() {
    let range = std::env::var("PROGRAMS").unwrap_or_else(|_| DEFAULT_PROGRAMS.to_owned());
    let (first, end) = range.split_once("..").expect("PROGRAMS is FIRST..END");
    let (first, end): (u64, u64) = (first.parse().unwrap(), end.parse().unwrap());
    let mut complete = 0;
    for seed in first..end {
        let program = Program::generate(seed);
        let variables = [
            ("PROGRAM", &*seed.to_string()),
            ("RUST_TEST_NOCAPTURE", "1"),
        ];
        let (ran, lines) = recorded(&format!("generated::{}", program.spec), &variables);
        let context = format!("PROGRAMS={seed}..{}: {program:?}\n{}", seed + 1, ran.output);
        let (reached, possible) = (BTreeSet::from_iter(lines), program.outcomes());

        assert!(
            ran.passed && reached.is_subset(&possible),
            "{reached:?}\n{context}"
        );
        if !ran.output.contains("the search is incomplete") {
            assert_eq!(reached, possible, "{context}");
            complete += u64::from(ran.output.contains("all of them"));
        }
    }
    let programs = end - first;
    println!("{complete} of {programs} searches were complete");
    assert!(
        complete >= programs / 4,
        "only {complete} of {programs} were complete"
    );
}
