//! System points, under a small director.

mod faults;
mod gates;
mod operations;
mod points;
mod transparency;

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::Instant;

use misfire_process::intercept::{Action, Call, Config, Event, SystemPoint, Tracer};
use misfire_process::{Backoff, End, Launch, Look, Rest, Tree};

use crate::support::BACKSTOP;

fn point(text: &str) -> SystemPoint {
    text.parse().unwrap()
}

fn config(points: &[&str]) -> Config {
    let points = points.iter().copied().map(point).collect();
    Config {
        points,
        ..Config::default()
    }
}

/// The interpreter itself: `python3` may be a script that starts other programs first.
fn python(script: &str) -> Launch {
    static PROGRAM: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let mut ask = Launch::new("python3");
        ask.args(["-c", "import sys; print(sys.executable, end='')"]);
        crate::support::finish(&ask).stdout.text()
    });
    let mut launch = Launch::new(&*PROGRAM);
    launch.args(["-S", "-c", script]);
    launch
}

struct Run {
    tree: Tree,
    tracer: Tracer,
    /// Every arrival so far.
    calls: Vec<Call>,
    held: VecDeque<Call>,
}

impl Run {
    fn start(mut launch: Launch, config: Config) -> Self {
        let tree = Tree::spawn(launch.intercept(config)).unwrap();
        let tracer = tree.tracer().unwrap().clone();
        let (calls, held) = Default::default();
        Self {
            tree,
            tracer,
            calls,
            held,
        }
    }

    /// Answers arrivals until the tree is at rest. An answer of `None` holds the call.
    fn rest(&mut self, answer: &mut dyn FnMut(&Call) -> Option<Action>) -> Rest {
        let (started, mut backoff) = (Instant::now(), Backoff::new());
        loop {
            for event in self.tracer.events().unwrap() {
                backoff.reset();
                match event {
                    Event::Gone(id) => self.held.retain(|call| call.id != id),
                    Event::Arrived(call) => {
                        assert!(point(&call.point()).matches(&call), "{call:?}");
                        match answer(&call) {
                            Some(action) => self.tracer.resume(call.id, action),
                            None => self.held.push_back(call.clone()),
                        }
                        self.calls.push(call);
                    }
                }
            }
            match self.tree.watch().unwrap().look().unwrap() {
                Look::Rest(rest) => return rest,
                Look::Busy(busy) => assert!(started.elapsed() < BACKSTOP, "no rest: {busy}"),
            }
            self.tree
                .pump_with(backoff.next_pause(), &[self.tracer.as_fd()])
                .unwrap();
        }
    }

    /// Runs to the root's end. Each rest releases the oldest held call.
    fn finish(mut self, mut answer: impl FnMut(&Call) -> Option<Action>) -> Self {
        let (started, mut backoff) = (Instant::now(), Backoff::new());
        while self.tree.ended().is_none() {
            let rest = self.rest(&mut answer);
            match self.held.pop_front() {
                Some(call) => self.tracer.resume(call.id, Action::Continue),
                None => {
                    let is_hung = rest.is_deadlock() || started.elapsed() > BACKSTOP;
                    assert!(!is_hung, "{:?}\n{}", rest.waits(), self.tree.stderr());
                    self.tree
                        .pump_with(backoff.next_pause(), &[self.tracer.as_fd()])
                        .unwrap();
                }
            }
        }
        self.tree.end().unwrap();
        self
    }

    /// The output of a run that ended cleanly.
    #[track_caller]
    fn output(&self) -> String {
        assert_eq!(
            self.tree.ended(),
            Some(End::Clean),
            "{}",
            self.tree.stderr()
        );
        self.tree.stdout().text()
    }

    fn points(&self) -> Vec<String> {
        self.calls.iter().map(Call::point).collect()
    }
}

/// Gives the same answer at every arrival.
fn run_with(launch: Launch, points: &[&str], action: Action) -> Run {
    Run::start(launch, config(points)).finish(|_| Some(action))
}

/// Holds every arrival until rest.
fn run_last(launch: Launch, points: &[&str]) -> Run {
    Run::start(launch, config(points)).finish(|_| None)
}
