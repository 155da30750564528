//! The public items of `misfire`.

use std::ffi::{OsStr, OsString};
use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use misfire::{
    Cancellation, Event, Fixture, Gauntlet, Hold, Plan, PlanError, Plans, Protocol, Spawn,
    SpawnState, Stage, Stream, Timeline, Wait,
};

fn gauntlet_type() {
    implements!(Gauntlet: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug, Default);
    let _: fn() -> Gauntlet = Gauntlet::new;
    let _: fn(Gauntlet, Protocol) -> Gauntlet = Gauntlet::speak;
    fn scenarios(this: Gauntlet, path: impl Into<PathBuf>) -> Gauntlet {
        Gauntlet::scenarios(this, path)
    }
    let _: fn(Gauntlet, Duration) -> Gauntlet = Gauntlet::timeout;
    let _: fn(Gauntlet, &str, &str) -> Gauntlet = Gauntlet::fails_without;
    let _: fn(Gauntlet, &str) -> Gauntlet = Gauntlet::saying;
    fn run_command(this: Gauntlet, command: impl IntoIterator<Item = impl Into<OsString>>) -> ! {
        Gauntlet::run_command(this, command)
    }
    fn run_async<F, E>(this: Gauntlet, driver: impl FnOnce(PathBuf) -> F) -> !
    where
        F: Future<Output = Result<(), E>>,
        E: Display,
    {
        Gauntlet::run_async(this, driver)
    }
}

fn protocol_type() {
    implements!(Protocol: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Display, FromStr<Err = String>);
    let _ = |it: Protocol| matches!(it, Protocol::Mcp | Protocol::Lsp | Protocol::JsonRpc);
}

fn cancellation_type() {
    implements!(Cancellation: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
    async fn run<F: Future>(this: Cancellation, future: F) -> Option<F::Output> {
        Cancellation::run(this, future).await
    }
}

fn fixture_type() {
    implements!(Fixture: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, AsRef<Path>, AsRef<OsStr>);
    let _: fn(&Fixture) -> &Path = Fixture::path;
    let _: fn(&Fixture, usize) -> Spawn = Fixture::nth;
    let _: fn(&Fixture) -> Vec<Spawn> = Fixture::spawns;
}

fn hold_type() {
    implements!(Hold: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
    let _: fn(&Hold) -> Wait = Hold::arrived;
    let _: fn(&Hold) -> bool = Hold::has_arrived;
    let _: fn(&Hold) = Hold::release;
    let _: fn(&Hold, &str) = Hold::signal;
    let _: fn(&Hold) = Hold::kill;
}

fn spawn_type() {
    implements!(Spawn: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug);
    let _: fn(&Spawn) -> &str = Spawn::actor;
    let _: fn(&Spawn, usize) -> Spawn = Spawn::orphan;
    let _: fn(&Spawn, &str) -> Wait = Spawn::event;
    let _: fn(&Spawn, &str) -> bool = Spawn::has;
    let _: fn(&Spawn) = Spawn::release;
    let _: fn(&Spawn) -> Vec<String> = Spawn::args;
    let _: fn(&Spawn) -> Vec<String> = Spawn::signals;
    let _: fn(&Spawn, Stream) -> u64 = Spawn::bytes_written;
    let _: fn(&Spawn, Stream) -> Option<u64> = Spawn::bytes_read;
    let _: fn(&Spawn) -> SpawnState = Spawn::state;
}

fn spawn_state_type() {
    implements!(SpawnState: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
    let _ = |it: SpawnState| {
        matches!(
            it,
            SpawnState::NotStarted
                | SpawnState::Running
                | SpawnState::Stopped
                | SpawnState::Zombie
                | SpawnState::Reaped
        )
    };
}

fn stage_type() {
    implements!(Stage: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug);
    async fn each_cancellation(this: &Stage, round: impl AsyncFnMut(Cancellation)) -> usize {
        Stage::each_cancellation(this, round).await
    }
    fn fixture(this: &Stage, name: impl AsRef<str>, plan: impl Display) -> Fixture {
        Stage::fixture(this, name, plan)
    }
    fn wrap(
        this: &Stage,
        name: impl AsRef<str>,
        plan: impl Display,
        command: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Fixture {
        Stage::wrap(this, name, plan, command)
    }
    fn last(this: &Stage, point: impl AsRef<str>) {
        Stage::last(this, point)
    }
    fn order(this: &Stage, points: impl IntoIterator<Item: AsRef<str>>) {
        Stage::order(this, points)
    }
    fn hold(this: &Stage, point: impl AsRef<str>) -> Hold {
        Stage::hold(this, point)
    }
    fn fault(this: &Stage, fault: impl AsRef<str>) {
        Stage::fault(this, fault)
    }
    let _: fn(&Stage) -> Wait = Stage::settle;
    fn event(this: &Stage, actor: impl AsRef<str>, event: &str) -> Wait {
        Stage::event(this, actor, event)
    }
    fn assert_blocked<F: Future>(this: &Stage, future: F) -> impl Future<Output = ()> {
        Stage::assert_blocked(this, future)
    }
    fn expect_leak(this: &Stage, actor: impl AsRef<str>) {
        Stage::expect_leak(this, actor)
    }
    let _: fn(&Stage) -> Timeline = Stage::timeline;
}

fn wait_type() {
    implements!(Wait: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Future<Output = ()>, Debug);
    let _: fn(Wait) = Wait::wait;
}

fn event_type() {
    implements!(Event: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Display);
    let _: fn(&Event) -> &str = Event::actor;
    let _: fn(&Event) -> &str = Event::event;
    let _: fn(&Event) -> &str = Event::detail;
}

fn timeline_type() {
    implements!(Timeline: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Default, Display, Debug);
    let _: fn(&Timeline) -> &[Event] = Timeline::events;
}

fn reexports() {
    let _: fn(Plans) -> misfire_fixtures::Plans = |same| same;
    let _: fn(Plan) -> misfire_fixtures::Plan = |same| same;
    let _: fn(PlanError) -> misfire_fixtures::PlanError = |same| same;
    let _: fn(Stream) -> misfire_process::Stream = |same| same;
}
