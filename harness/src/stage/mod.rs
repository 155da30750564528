//! A spec's handle on its fixtures, points, clock and timeline.

mod cancel;
mod event_name;
mod faults;
mod fixture;
mod hold;
mod wait;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;

use misfire_engine::failure::{Failure, FailureKind};
use misfire_engine::protocol::{Command, Response, WaitCondition};
use misfire_engine::schedule::{Pattern, Step};
use misfire_engine::timeline::Timeline;
use misfire_fixtures::journal::Entry;
use misfire_fixtures::{Plan, find_program};
use misfire_process::Backend;

pub use self::cancel::Cancellation;
pub use self::faults::FaultRound;
pub use self::fixture::{Fixture, Spawn, SpawnState};
pub use self::hold::Hold;
pub use self::wait::Wait;
use crate::client::Client;

/// A spec's handle on its fixtures, points, clock and timeline.
///
/// A point is written `name`, `name[key]` or, for its Nth arrival, `name#N` or `name[key]#N`. Points
/// in armed programs that the spec starts are named the same way. With the option `intercept`, a
/// system point such as `@read[child.stderr]` can stand wherever a point does.
///
/// A call with wrong input, such as a plan that does not parse, ends the spec as *inconclusive*.
#[derive(Clone)]
pub struct Stage {
    client: &'static Client,
    plan: Option<Arc<str>>,
}

impl Stage {
    pub(crate) fn new(client: &'static Client, plan: Option<String>) -> Self {
        Self {
            client,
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
        self.install(name.as_ref(), plan.to_string(), Vec::new())
    }

    /// Makes a fixture that stands in front of a real `command`.
    ///
    /// Stdio, signals and the exit status pass through unchanged, except where `plan` changes them. The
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
        self.install(name.as_ref(), plan.to_string(), command)
    }

    #[track_caller]
    fn install(&self, name: &str, plan: String, mut wrapped: Vec<OsString>) -> Fixture {
        let path = self.client.dir.fixtures().join(name);
        // It is looked up here, since the spec may have changed its `PATH` or its directory.
        if let Some(program) = wrapped.first_mut() {
            *program = self.accept(find_program(program.as_ref(), &path)).into();
        }
        self.client.has_fixtures.store(true, Ordering::Relaxed);
        self.apply(Command::AddFixture {
            name: name.to_owned(),
            plan,
            wrapped,
        });
        Fixture::new(self.clone(), name, path)
    }

    /// Lets every arrival at `point` pass only when nothing else can run.
    ///
    /// That builds the losing side of a race. Where a fix makes the others wait for this point, they
    /// come to rest, and it passes. So one spec fails on the bug and passes on the fix.
    #[track_caller]
    pub fn last(&self, point: impl AsRef<str>) {
        self.require_rest("`last`");
        self.apply(Command::Last(self.name_point(point.as_ref())));
    }

    /// Lets these points pass in this order, each when the tree is at rest after the one before.
    ///
    /// Each step stands for one arrival. If the tree is at rest, no short sleep is pending (see the
    /// option `max_sleep`) and the next step's point has not been reached, the earliest step that is
    /// waiting goes on, and the timeline says that the order yields. On the virtual clock, the step
    /// `"@timer"` fires the next timer.
    #[track_caller]
    pub fn order(&self, points: impl IntoIterator<Item: AsRef<str>>) {
        self.require_rest("`order`");
        self.apply(Command::Order(self.name_steps(points)));
    }

    /// An [`order`](Self::order) that never yields: the spec fails if a step does not come in its turn.
    ///
    /// It is inconclusive instead if a real timer or an outside peer could still bring that step.
    #[track_caller]
    pub fn strict_order(&self, points: impl IntoIterator<Item: AsRef<str>>) {
        self.require_rest("`strict_order`");
        self.apply(Command::StrictOrder(self.name_steps(points)));
    }

    #[track_caller]
    fn name_steps(&self, points: impl IntoIterator<Item: AsRef<str>>) -> Vec<Step> {
        let steps = points.into_iter().map(|point| Step::parse(point.as_ref()));
        let steps: Vec<Step> = self.accept(steps.collect());
        for point in steps.iter().filter_map(Step::pattern) {
            self.client.report_arrivals(&point.name);
        }
        steps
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
        match self.apply(Command::Hold(self.name_point(point.as_ref()))) {
            Response::Hold(id) => Hold::new(self.clone(), id),
            other => unreachable!("the director answered a hold with {other:?}"),
        }
    }

    /// Switches a `fault!` on: for every arrival, or for those that a key or `#N` selects.
    #[track_caller]
    pub fn fault(&self, fault: impl AsRef<str>) {
        self.apply(Command::Fault(self.name_point(fault.as_ref())));
    }

    /// Gives rules for system points to every process of the spec. It needs the option `intercept`.
    ///
    /// Arrivals are counted from now. A rule that never fires makes the spec inconclusive.
    ///
    /// ```no_run
    /// # fn spec(stage: misfire::Stage) {
    /// stage.inject("on @write[*.json]: fail ENOSPC");
    /// let error = std::fs::write("state.json", "{}").unwrap_err();
    /// assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    /// # }
    /// ```
    #[track_caller]
    pub fn inject(&self, plan: impl fmt::Display) {
        self.apply(Command::Inject(plan.to_string()));
    }

    /// Ends one `wait released` of `actor`, named as on the timeline: its current one, or its next.
    pub fn release(&self, actor: impl AsRef<str>) {
        let actor = actor.as_ref().to_owned();
        self.apply(Command::ReleaseActor { actor });
    }

    /// Returns at rest, once every `order` and `last` has gone as far as it can.
    ///
    /// The virtual clock does not skip before then. In a sync spec, write `stage.settle().wait()`.
    #[track_caller]
    pub fn settle(&self) -> Wait {
        self.require_rest("`settle`");
        Wait::new(self.clone(), WaitCondition::Settle)
    }

    /// Returns once `actor` has this event on the timeline, both written as there.
    ///
    /// It is [`Spawn::event`] for an armed program that is not a fixture, such as one started with
    /// `MISFIRE_HANG_ON`: `stage.event("worker#1", "hang")`. An unknown event ends the spec.
    #[track_caller]
    pub fn event(&self, actor: impl AsRef<str>, event: &str) -> Wait {
        let actor = actor.as_ref().to_owned();
        let words = self.accept(event_name::parse(event, event_name::Actor::Any));
        Wait::new(self.clone(), WaitCondition::Event { actor, words })
    }

    /// Drives `future` until the tree is at rest, and panics if it finishes instead.
    ///
    /// Pass `&mut future` or `future.as_mut()` to keep using it afterwards.
    #[track_caller]
    pub fn assert_blocked<F: Future>(&self, future: F) -> impl Future<Output = ()> + use<F> {
        let (mut rest, stage, caller) = (self.settle(), self.clone(), Location::caller());
        async move {
            let mut future = pin!(future);
            let finished = std::future::poll_fn(|context| match future.as_mut().poll(context) {
                Poll::Ready(_) => Poll::Ready(true),
                Poll::Pending => pin!(&mut rest).poll(context).map(|()| false),
            });
            if finished.await {
                let why = "expected this to be blocked, but it finished";
                stage.stop(Failure::new(FailureKind::Assertion, why).at(caller));
            }
        }
    }

    /// Lets a process outlive the body without failing the spec. It is still ended.
    ///
    /// Name it as the timeline does, such as `server#1/orphan#1`. Without the last `#N` the name
    /// means every such process. A process that is not a fixture is named by its program's file name.
    pub fn expect_leak(&self, actor: impl AsRef<str>) {
        let actor = actor.as_ref().to_owned();
        self.apply(Command::ExpectLeak { actor });
    }

    /// What has happened so far. [Settle](Self::settle) first if a child may still be running.
    pub fn timeline(&self) -> Timeline {
        Timeline::of(&self.entries(None))
    }

    /// The plan that was generated for this run of the spec.
    #[doc(hidden)]
    pub fn __generated_plan(&self) -> Plan {
        self.accept(self.plan.as_deref().unwrap_or_default().parse())
    }

    #[track_caller]
    fn apply(&self, command: Command) -> Response {
        match self.client.apply(command) {
            Ok(response) => response,
            Err(failure) => self.stop(failure.at(Location::caller())),
        }
    }

    /// The journal: all of it, or the entries of the actors whose names start with `prefix`.
    fn entries(&self, prefix: Option<&str>) -> Vec<Entry> {
        let prefix = prefix.map(str::to_owned);
        match self.apply(Command::Entries { prefix }) {
            Response::Entries(entries) => entries,
            other => unreachable!("the director answered a query with {other:?}"),
        }
    }

    /// Parses a point, and makes this process report its arrivals there.
    #[track_caller]
    fn name_point(&self, point: &str) -> Pattern {
        let pattern = self.accept(Pattern::parse(point));
        self.client.report_arrivals(&pattern.name);
        pattern
    }

    #[track_caller]
    fn require_rest(&self, call: &str) {
        if let Err(why) = Backend::current().require_rest() {
            let why = format!(
                "{call} needs to see rest; {why}. Add `needs_rest` to the attribute to ignore the spec here"
            );
            self.stop(Failure::new(FailureKind::Skipped, why).at(Location::caller()));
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
        self.stop(Failure::inconclusive(why).at(Location::caller()))
    }

    /// Fails the spec from any thread. The failure stands even if the unwinding is caught.
    fn stop(&self, failure: Failure) -> ! {
        let message = failure.message.clone();
        self.client.send(Command::Fail(failure));
        std::panic::resume_unwind(Box::new(message))
    }
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stage").finish_non_exhaustive()
    }
}
