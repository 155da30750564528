//! Tries to make the rest detector say "at rest" too early.
//!
//! A try sends a token down a route that needs no timer, and looks until the tree is at rest.
//! If the token has not arrived by then, that rest was false.

mod routes;

use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use misfire_process::{Backend, End, Launch, Limits, Look, Watch};

use crate::load::{beside_spinners, cores};
use crate::task::{Result, usage};
use routes::{ROUTES, Route};

const DEFAULT_TRIES: u64 = 100_000;
/// A try takes about a millisecond. This is only for a route that has broken.
const BACKSTOP: Duration = Duration::from_secs(120);

pub fn run(args: &[String]) -> Result {
    let count = |text: &str| {
        let count = text
            .parse()
            .ok()
            .filter(|&count: &u64| (1..=u64::MAX / 1000).contains(&count));
        count.ok_or_else(|| {
            usage(format!(
                "--tries takes a whole number above 0, not {text:?}"
            ))
        })
    };
    let cores = cores();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => soak(DEFAULT_TRIES, cores),
        ["--no-load"] => soak(DEFAULT_TRIES, 0),
        ["--tries", tries] => soak(count(tries)?, cores),
        ["--tries", tries, "--no-load"] | ["--no-load", "--tries", tries] => soak(count(tries)?, 0),
        ["--route", name, "--tries", tries] => {
            let route = ROUTES.iter().find(|route| route.name == name);
            try_route(
                route.ok_or_else(|| usage(format!("no route is named {name:?}")))?,
                count(tries)?,
            )
        }
        _ => Err(usage(
            "usage: cargo xtask soak rest [--tries N] [--no-load]".into(),
        )),
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    tries: u64,
    looks: u64,
    false_rests: u64,
}

/// Runs all routes at once, each in a tree of its own, beside threads that only spin.
fn soak(tries: u64, spinners: usize) -> Result {
    Backend::current().require_rest()?;
    let started = Instant::now();
    let run_routes = || {
        thread::scope(|scope| {
            let shares: u64 = ROUTES.iter().map(|route| route.share).sum();
            let start = |route: &'static Route| {
                scope.spawn(move || launch_route(route, (tries * route.share).div_ceil(shares)))
            };
            let runs: Vec<_> = ROUTES.iter().map(start).collect();
            runs.into_iter()
                .map(|run| run.join().unwrap_or_else(|_| Err("it panicked".into())))
                .collect()
        })
    };
    let tallies: Vec<_> = beside_spinners(spinners, run_routes);

    let row = |name: &str, tally: Tally| {
        println!(
            "{name:<16} {:>8} {:>10} {:>6}",
            tally.tries, tally.looks, tally.false_rests
        )
    };
    println!(
        "{:<16} {:>8} {:>10} {:>6}",
        "route", "tries", "looks", "false"
    );
    let mut total = Tally::default();
    for (route, tally) in ROUTES.iter().zip(tallies) {
        let tally = tally.map_err(|error| format!("route {}: {error}", route.name))?;
        row(route.name, tally);
        total.tries += tally.tries;
        total.looks += tally.looks;
        total.false_rests += tally.false_rests;
    }
    row("all", total);
    println!("in {:.0?}", started.elapsed());
    match total.false_rests {
        0 => Ok(()),
        count => Err(format!("the detector said \"at rest\" too early in {count} tries").into()),
    }
}

fn launch_route(route: &Route, tries: u64) -> Result<Tally> {
    let mut launch = Launch::new(std::env::current_exe()?);
    launch.args([
        "soak",
        "rest",
        "--route",
        route.name,
        "--tries",
        &tries.to_string(),
    ]);
    // Watching for a deadlock from outside tries that detector too: none of these trees has one.
    let outcome = misfire_process::run(&launch, &Limits::default())?;
    let numbers: Vec<u64> = outcome
        .stdout
        .text()
        .split_whitespace()
        .flat_map(str::parse)
        .collect();
    match (outcome.end, &numbers[..], outcome.hang) {
        (End::Clean, &[looks, false_rests], _) => Ok(Tally {
            tries,
            looks,
            false_rests,
        }),
        (_, _, Some(hang)) => Err(hang.to_string().into()),
        (end, ..) => Err(format!("{end}\n{}", outcome.stderr).into()),
    }
}

/// Watches from a thread inside the tree, as a spec's scheduler does. Prints looks and false rests.
fn try_route(route: &Route, tries: u64) -> Result {
    static ARRIVED: AtomicU64 = AtomicU64::new(0);

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_io()
        .build()?;
    let (sender, tokens) = tokio::sync::mpsc::unbounded_channel();
    let relay = runtime.spawn((route.relay)(routes::Tokens::new(tokens, &ARRIVED)));
    let mut watch = Watch::below(parent_id())?;
    let mut tally = Tally::default();
    for token in 1..=tries {
        let started = Instant::now();
        let _ = sender.send(token);
        let mut was_early = false;
        loop {
            tally.looks += 1;
            let look = watch.look()?;
            if relay.is_finished() {
                runtime.block_on(relay)??;
                return Err(io::Error::other("the route ended early").into());
            }
            match look {
                Look::Rest(_) if ARRIVED.load(Ordering::SeqCst) == token => break,
                _ if started.elapsed() > BACKSTOP => {
                    return Err(format!("token {token} never arrived: {look:?}").into());
                }
                Look::Rest(_) => was_early = true,
                // Looks in quick succession meet the most hand-overs. A pause now and then lets
                // the route have the core.
                Look::Busy(_) if tally.looks % 4 == 0 => thread::sleep(Duration::from_micros(20)),
                Look::Busy(_) => {}
            }
        }
        tally.false_rests += u64::from(was_early);
    }
    println!("{} {}", tally.looks, tally.false_rests);
    Ok(())
}
