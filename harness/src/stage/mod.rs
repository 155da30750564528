//! A spec's handle on its fixtures, points, clock and timeline.

mod cancel;
mod fixture;
mod hold;
mod wait;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use misfire_fixtures::Plan;
use misfire_fixtures::journal::Entry;
use misfire_process::Backend;

pub use self::cancel::Cancellation;
pub use self::fixture::{Fixture, Spawn, SpawnState};
pub use self::hold::Hold;
pub use self::wait::Wait;
use crate::Timeline;
use crate::director::{Director, Installed, Wish};
use crate::failure::{Failure, How};
use crate::schedule::{Order, Pattern, Schedule};
use crate::timeline::word;

/// A spec's handle on its fixtures, points, clock and timeline.
///
/// A point is written `name`, `name[key]` or, for its Nth arrival, `name#N` or `name[key]#N`. Points
/// in armed programs that the spec starts are named the same way.
///
/// A call with wrong input, such as a plan that does not parse, ends the spec as *inconclusive*.
#[derive(Clone)]
pub struct Stage {
    director: &'static Director,
    plan: Option<Arc<str>>,
}

impl Stage {
    pub(crate) fn new(director: &'static Director, plan: Option<String>) -> Self {
        Self {
            director,
            plan: plan.map(Into::into),
        }
    }

    /// Makes a child program with this file name that follows `plan`.
    ///
    /// It is also first on the spec's `PATH`, for code that looks its child up by name.
    ///
    /// ```no_run
    /// # fn spec(stage: misfire::Stage) {
    /// let server = stage.fixture("server", r#"on start: write stderr "bad token\n", exit 1"#);
    /// let output = std::process::Command::new(server.path()).output().unwrap();
    /// assert_eq!(output.stderr, b"bad token\n");
    /// # }
    /// ```
    #[track_caller]
    pub fn fixture(&self, name: impl AsRef<str>, plan: impl fmt::Display) -> Fixture {
        self.install(name.as_ref(), &plan.to_string(), &[])
    }

    /// Makes a fixture that stands in front of a real `command`.
    ///
    /// Stdio, signals and the exit status pass through unchanged, except where `plan` steps in. The
    /// fixture's own arguments follow those of `command`.
    #[track_caller]
    pub fn wrap(
        &self,
        name: impl AsRef<str>,
        plan: impl fmt::Display,
        command: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Fixture {
        let command: Vec<OsString> = command
            .into_iter()
            .map(|word| word.as_ref().into())
            .collect();
        if command.is_empty() {
            self.refuse("`wrap` needs a command: give the program, then its arguments");
        }
        self.install(name.as_ref(), &plan.to_string(), &command)
    }

    #[track_caller]
    fn install(&self, name: &str, plan: &str, wrapped: &[OsString]) -> Fixture {
        let plan = self.accept(
            plan.parse::<Plan>()
                .map_err(|error| error.within(format!("the plan of {name:?}"))),
        );
        let is_new = self.director.with(|state| {
            let is_new = state.fixtures.iter().all(|fixture| fixture.name != name);
            state.fixtures.push(Installed {
                name: name.to_owned(),
                has_rules: !plan.rules().is_empty(),
            });
            state.is_impure = true;
            state
                .log
                .write(|| Entry::new(word::SPEC, word::FIXTURE, name));
            is_new
        });
        if !is_new {
            self.refuse(format!("there is already a fixture named {name:?}: choose another name, or use `in spawn N` in one plan"));
        }
        let path = self.accept(self.director.folder.install(name, &plan, wrapped));
        Fixture::new(self.clone(), name, path)
    }

    /// Lets every arrival at `point` pass only when nothing else can run.
    ///
    /// That builds the losing side of a race. Where a fix makes the others wait for this point, they
    /// come to rest, and it passes. So one spec fails on the bug and passes on the fix.
    #[track_caller]
    pub fn last(&self, point: impl AsRef<str>) {
        self.require_rest("`last`");
        self.name_point(point.as_ref(), Schedule::add_last);
    }

    /// Lets these points pass in this order, each after the last has come to rest.
    ///
    /// Each step stands for one arrival. When all is at rest and the next has not come, the earliest
    /// that has goes on, and the timeline says that the order yielded. On the virtual clock, the
    /// step `"@timer"` fires the next timer.
    #[track_caller]
    pub fn order(&self, points: impl IntoIterator<Item: AsRef<str>>) {
        self.require_rest("`order`");
        let points: Vec<_> = points.into_iter().collect();
        let order = self.accept(Order::parse(points.iter().map(AsRef::as_ref)));
        if order.has_timer() && self.director.with(|state| state.clock.is_none()) {
            self.refuse("the step \"@timer\" needs clock = \"virtual\"");
        }
        let names: Vec<String> = order
            .patterns()
            .map(|pattern| pattern.name.clone())
            .collect();
        self.accept(
            self.director
                .announce(|state| state.schedule.add_order(order)),
        );
        for name in names {
            self.ask_sites(&name);
        }
    }

    /// Holds every arrival at `point` until the [`Hold`] is released or dropped.
    ///
    /// A hold never yields, and never stops the clock.
    ///
    /// ```no_run
    /// # async fn spec(stage: misfire::Stage) {
    /// # async fn open() {}
    /// # async fn shut_down() {}
    /// let hold = stage.hold("open");
    /// let call = tokio::spawn(open());
    /// hold.arrived().await;
    /// shut_down().await;
    /// hold.release();
    /// # }
    /// ```
    #[track_caller]
    pub fn hold(&self, point: impl AsRef<str>) -> Hold {
        Hold::new(
            self.clone(),
            self.name_point(point.as_ref(), Schedule::add_hold),
        )
    }

    /// Switches a `fault!` on: for every arrival, or for those that a key or `#N` picks out.
    #[track_caller]
    pub fn fault(&self, fault: impl AsRef<str>) {
        self.name_point(fault.as_ref(), Schedule::add_fault);
    }

    /// Returns at rest, once every `order` and `last` has gone as far as it can.
    ///
    /// The virtual clock does not skip before then. In a sync spec, write `stage.settle().wait()`.
    #[track_caller]
    pub fn settle(&self) -> Wait {
        self.require_rest("`settle`");
        Wait::new(self.clone(), Wish::Settle)
    }

    /// Returns once `actor` has this event on the timeline, both written as there.
    ///
    /// It is [`Spawn::event`] for an armed program that is no fixture, such as one started with
    /// `MISFIRE_HANG_ON`: `stage.event("worker#1", "hang")`.
    pub fn event(&self, actor: impl AsRef<str>, event: &str) -> Wait {
        let (actor, words) = (actor.as_ref().to_owned(), event.to_owned());
        Wait::new(self.clone(), Wish::Event { actor, words })
    }

    /// Drives `future` until all is at rest, and panics if it finishes instead.
    ///
    /// Pass `&mut future` or `future.as_mut()` to go on with it afterwards.
    #[track_caller]
    pub fn assert_blocked<F: Future>(&self, future: F) -> impl Future<Output = ()> + use<F> {
        let (mut rest, director, caller) = (self.settle(), self.director, Location::caller());
        async move {
            let mut future = pin!(future);
            let finished = std::future::poll_fn(|context| match future.as_mut().poll(context) {
                Poll::Ready(_) => Poll::Ready(true),
                Poll::Pending => pin!(&mut rest).poll(context).map(|()| false),
            });
            if finished.await {
                stop(
                    director,
                    Failure::new(
                        How::Assertion,
                        "expected this to be blocked, but it finished",
                    )
                    .at(caller),
                );
            }
        }
    }

    /// Lets a process outlive the body without failing the spec. It is still ended.
    ///
    /// Name it as the timeline does, such as `server#1/orphan#1`. Without the last `#N` the name
    /// means every such process. One that is no fixture goes by its program's file name.
    pub fn expect_leak(&self, actor: impl AsRef<str>) {
        self.director
            .with(|state| state.expected_leaks.push(actor.as_ref().to_owned()));
    }

    /// What has happened so far. [Settle](Self::settle) first if a child may still be at work.
    pub fn timeline(&self) -> Timeline {
        self.director.with(|state| {
            state.is_impure = true;
            state.note_ends();
            Timeline::of(state.log.read())
        })
    }

    /// The plan that was generated for this run of the spec.
    #[doc(hidden)]
    pub fn __generated_plan(&self) -> Plan {
        self.accept(self.plan.as_deref().unwrap_or_default().parse())
    }

    #[track_caller]
    fn name_point<T>(
        &self,
        point: &str,
        add: fn(&mut Schedule, Pattern) -> Result<T, String>,
    ) -> T {
        let pattern = self.accept(Pattern::parse(point));
        let name = pattern.name.clone();
        let added = self.accept(
            self.director
                .with(|state| add(&mut state.schedule, pattern)),
        );
        self.ask_sites(&name);
        added
    }

    /// Makes sites of this name report their arrivals, in this process and in others.
    #[track_caller]
    fn ask_sites(&self, name: &str) {
        misfire_points::armed::rouse_sites();
        self.accept(self.director.wanted.want(name));
    }

    #[track_caller]
    fn require_rest(&self, call: &str) {
        if let Err(why) = Backend::current().require_rest() {
            let why = format!(
                "{call} needs to see rest; {why}. Add `needs_rest` to the attribute to ignore the spec here"
            );
            stop(
                self.director,
                Failure::new(How::Skipped, why).at(Location::caller()),
            );
        }
    }

    #[track_caller]
    fn accept<T>(&self, result: Result<T, impl fmt::Display>) -> T {
        match result {
            Ok(value) => value,
            Err(why) => self.refuse(why),
        }
    }

    #[track_caller]
    fn refuse(&self, why: impl fmt::Display) -> ! {
        stop(
            self.director,
            Failure::inconclusive(why.to_string()).at(Location::caller()),
        )
    }
}

/// Fails the spec from any thread. The failure stands even if the unwinding is caught.
fn stop(director: &Director, failure: Failure) -> ! {
    let message = failure.message.clone();
    director.announce(|state| state.fail(failure));
    std::panic::resume_unwind(Box::new(message))
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stage").finish_non_exhaustive()
    }
}
