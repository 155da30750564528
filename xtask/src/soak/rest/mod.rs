//! Tries to make the rest detector report rest too early.
//!
//! A try sends a token down a route that needs no timer, and looks until the tree is at rest.
//! If the token has not arrived by then, that rest was false.

mod routes;
mod traced;

use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use clap::{Args, value_parser};
use misfire_process::{Backend, End, Launch, Limits, Look, Watch};

use crate::load::{cores, with_busy_threads};
use crate::task::Result;
use routes::{ROUTES, Route};

/// A try takes about a millisecond. This limit only ends a broken route.
const TIME_LIMIT: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct Options {
    /// How many tries to make, over all routes
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..u64::MAX / 1000))]
    tries: u64,
    /// Do not start busy threads
    #[arg(long)]
    no_load: bool,
    /// Intercept each route, and hold its calls at system points
    #[arg(long)]
    traced: bool,
    /// Run one route in this process. The soak starts itself with this option.
    #[arg(long, hide = true)]
    route: Option<String>,
}

pub fn run(options: &Options) -> Result {
    let Some(name) = &options.route else {
        let launch = if options.traced {
            traced::launch_route
        } else {
            launch_route
        };
        return soak(
            launch,
            options.tries,
            if options.no_load { 0 } else { cores() },
        );
    };
    let route = ROUTES.iter().find(|route| route.name == name);
    let route = route.ok_or(format!("there is no route {name:?}"))?;
    match options.traced {
        true => traced::relay(route),
        false => try_route(route, options.tries),
    }
}

#[derive(Clone, Copy, Default)]
struct Counts {
    tries: u64,
    looks: u64,
    false_rests: u64,
}

/// Runs all routes at once, each in a tree of its own, while this many threads use the CPU.
fn soak(
    launch_route: fn(&Route, u64) -> Result<Counts>,
    tries: u64,
    busy_threads: usize,
) -> Result {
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
    let results: Vec<_> = with_busy_threads(busy_threads, run_routes);

    let row = |name: &str, counts: Counts| {
        println!(
            "{name:<16} {:>8} {:>10} {:>6}",
            counts.tries, counts.looks, counts.false_rests
        )
    };
    println!(
        "{:<16} {:>8} {:>10} {:>6}",
        "route", "tries", "looks", "false"
    );
    let mut total = Counts::default();
    for (route, counts) in ROUTES.iter().zip(results) {
        let counts = counts.map_err(|error| format!("route {}: {error}", route.name))?;
        row(route.name, counts);
        total.tries += counts.tries;
        total.looks += counts.looks;
        total.false_rests += counts.false_rests;
    }
    row("all", total);
    println!("in {:.0?}", started.elapsed());
    match total.false_rests {
        0 => Ok(()),
        count => Err(format!("the detector reported rest too early in {count} tries").into()),
    }
}

fn launch_route(route: &Route, tries: u64) -> Result<Counts> {
    let mut launch = Launch::new(std::env::current_exe()?);
    launch.args([
        "soak",
        "rest",
        "--route",
        route.name,
        "--tries",
        &tries.to_string(),
    ]);
    // `run` also tests the deadlock detector, since none of these trees has a deadlock.
    let outcome = misfire_process::run(&launch, &Limits::default())?;
    let numbers: Vec<u64> = outcome
        .stdout
        .text()
        .split_whitespace()
        .flat_map(str::parse)
        .collect();
    match (outcome.end, &numbers[..], outcome.hang) {
        (End::Clean, &[looks, false_rests], _) => Ok(Counts {
            tries,
            looks,
            false_rests,
        }),
        (_, _, Some(hang)) => Err(hang.to_string().into()),
        (end, ..) => Err(format!("{end}\n{}", outcome.stderr).into()),
    }
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_io()
        .build()
}

/// Watches from a thread inside the tree, as a spec's scheduler does. Prints looks and false rests.
fn try_route(route: &Route, tries: u64) -> Result {
    static ARRIVED: AtomicU64 = AtomicU64::new(0);

    let runtime = runtime()?;
    let (sender, tokens) = tokio::sync::mpsc::unbounded_channel();
    let relay = runtime.spawn((route.relay)(routes::Tokens::new(tokens, &ARRIVED)));
    let mut watch = Watch::below(parent_id())?;
    let mut counts = Counts::default();
    for token in 1..=tries {
        let started = Instant::now();
        let _ = sender.send(token);
        let mut was_early = false;
        loop {
            counts.looks += 1;
            let look = watch.look()?;
            if relay.is_finished() {
                runtime.block_on(relay)??;
                return Err(io::Error::other("the route ended early").into());
            }
            match look {
                Look::Rest(_) if ARRIVED.load(Ordering::SeqCst) == token => break,
                _ if started.elapsed() > TIME_LIMIT => {
                    return Err(format!("token {token} never arrived: {look:?}").into());
                }
                Look::Rest(_) => was_early = true,
                // Frequent looks are the most likely to catch a token between two threads. An
                // occasional pause lets the route run.
                Look::Busy(_) if counts.looks % 4 == 0 => thread::sleep(Duration::from_micros(20)),
                Look::Busy(_) => {}
            }
        }
        counts.false_rests += u64::from(was_early);
    }
    println!("{} {}", counts.looks, counts.false_rests);
    Ok(())
}
