//! The same routes under a tracer, watched from outside as the director watches them.
//!
//! A route asks for each token with a call that is held. Every other try also holds the route's own
//! calls until rest. A rest is false if no call is held, or if one arrives before any is released.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use misfire_process::intercept::{Action, Config, Event, SystemPoint};
use misfire_process::{Launch, Look, Tree};

use super::routes::{Route, TOKEN_PATH, Tokens};
use super::{Counts, TIME_LIMIT, runtime};
use crate::task::Result;

/// Gates, a child between `vfork` and `exec`, a new thread, and the exit of a call.
const HELD: [&str; 5] = [
    "@read[sh.stdout]",
    "@wait",
    "@exec",
    "@thread",
    "@after-kill",
];

pub fn relay(route: &Route) -> Result {
    let runtime = runtime()?;
    Ok(runtime.block_on(runtime.spawn((route.relay)(Tokens::Released)))??)
}

pub fn launch_route(route: &Route, tries: u64) -> Result<Counts> {
    let token: SystemPoint = format!("@stat[{TOKEN_PATH}]").parse()?;
    let mut config = Config::default();
    config.points.push(token.clone());
    for point in HELD {
        config.points.push(point.parse()?);
    }
    let mut launch = Launch::new(std::env::current_exe()?);
    launch.args(["soak", "rest", "--traced", "--route", route.name]);
    let mut tree = Tree::spawn(launch.intercept(config))?;
    let tracer = tree.tracer().ok_or("the tree has no tracer")?.clone();
    let mut watch = tree.watch()?;

    let (mut counts, mut held) = (Counts::default(), VecDeque::new());
    let (mut started, mut was_at_rest, mut was_early) = (Instant::now(), false, false);
    while counts.tries < tries {
        let events = tracer.events()?;
        was_early |= was_at_rest && (held.is_empty() || !events.is_empty());
        for event in events {
            match event {
                Event::Arrived(call) if token.matches(&call) || counts.tries % 2 == 0 => {
                    held.push_back(call);
                }
                Event::Arrived(call) => tracer.resume(call.id, Action::Continue),
                Event::Gone(id) => held.retain(|call| call.id != id),
            }
        }
        if was_at_rest && let Some(call) = held.pop_front() {
            tracer.resume(call.id, Action::Continue);
            if token.matches(&call) {
                counts.tries += 1;
                counts.false_rests += u64::from(std::mem::take(&mut was_early));
                started = Instant::now();
            }
        }
        counts.looks += 1;
        let look = watch.look()?;
        was_at_rest = matches!(look, Look::Rest(_));
        if tree.ended().is_some() || started.elapsed() > TIME_LIMIT {
            return Err(format!("a token never arrived: {look:?}\n{}", tree.stderr()).into());
        }
        if !was_at_rest && counts.looks % 2 == 0 {
            tree.pump_with(Duration::from_micros(200), &[tracer.as_fd()])?;
        }
    }
    tree.end()?;
    Ok(counts)
}
