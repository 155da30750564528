//! The process that runs a spec's function.

mod files;
mod frames;
mod hang;
mod in_place;
mod runtime;
mod seed;
mod statics;

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use misfire_engine::env;
use misfire_engine::failure::Failure;
use misfire_engine::protocol::{BodyInfo, Command, Response};
use misfire_engine::run_dir::RunDir;
use misfire_engine::schedule::Pattern;
use misfire_process::{Backend, Watch};

use self::runtime::{Executor, catch_failure, record_panics};
use self::seed::Seeded;
use crate::client::{Agent, Client, exit_broken};
use crate::settings::{BODY_BEGINS, BODY_ENDS, Settings};
use crate::stage::Stage;
use crate::sys;

pub(crate) type BodyFuture = Pin<Box<dyn Future<Output = Result<(), String>>>>;

#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Sync(&'a dyn Fn(Stage) -> Result<(), String>),
    Async(&'a dyn Fn(Stage) -> BodyFuture),
}

/// Whether the body's thread is waiting to end the process by returning to libtest.
static RETURNS_TO_LIBTEST: AtomicBool = AtomicBool::new(false);

static STAGE: OnceLock<Stage> = OnceLock::new();

/// The stage of a spec with cases, whose function is called by another crate's code.
pub fn stage() -> Stage {
    STAGE
        .get()
        .expect("a function with #[misfire::test] was called outside a running spec")
        .clone()
}

pub(crate) fn run(settings: &Settings, dir: &Path, body: Body<'_>) {
    // A test binary that the spec starts must be a host again.
    // SAFETY: this process runs one test, so the only other thread is libtest's. That one is
    // waiting for this one, and reads the environment only under the standard library's lock.
    unsafe { std::env::remove_var(env::BODY) };
    print!("{BODY_BEGINS}");
    if let Err(error) = try_run(settings, RunDir::at(dir), body) {
        exit_broken(format!("cannot start the spec: {error}"))
    }
    sys::flush_c_streams();
    print!("{BODY_ENDS}");
    // The host has the verdict. For libtest the test must pass, so that the exit status is the runner's.
    if let Some(expected) = settings.should_panic {
        std::panic::resume_unwind(Box::new(expected));
    }
}

/// valgrind counts a thread that is alive at the exit as a leak, so under a runner all of them end.
/// Otherwise the exit does not wait for libtest, which needs the lock of stdout.
fn on_verdict() {
    if !RETURNS_TO_LIBTEST.load(Ordering::SeqCst) {
        std::process::exit(0)
    }
}

/// A forked child that leaves the spec's function must not speak for the body.
fn exit_if_forked(client: &Client, has_failed: bool) {
    if client.is_in_fork() {
        std::process::exit(if has_failed { 101 } else { 0 });
    }
}

/// A body that has dropped its privileges cannot run its fixtures, whatever the code under test does.
fn blame(client: &Client, failure: Failure) -> Failure {
    if !(client.has_fixtures.load(Ordering::Relaxed) && sys::is_forbidden(client.dir.path())) {
        return failure;
    }
    let why =
        "the spec failed after it had dropped its privileges, so it could not run its fixtures";
    Failure::inconclusive(why).with([failure.message])
}

fn try_run(settings: &Settings, dir: RunDir, body: Body<'_>) -> io::Result<()> {
    // It reads a file, which must not be one of the spec's own system points.
    Backend::current();
    let is_async = matches!(body, Body::Async(_));
    let runs_all_tasks = is_async && settings.workers.is_none();
    let client = Client::connect(dir, runs_all_tasks, settings.search.is_some())?;
    let Ok(Response::Job(job)) = client.apply(Command::Connect) else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    record_panics();
    sys::hook_epoll(settings.has_virtual_clock && settings.intercepts);
    if settings.search.is_some() {
        files::watch();
    }
    for point in settings.only.iter().flat_map(|point| Pattern::parse(point)) {
        client.report_arrivals(&point.name);
    }
    let stage = STAGE.get_or_init(|| Stage::new(client, job.plan)).clone();
    if let (Some(progress), Body::Async(body)) = (job.search, body) {
        seed::install(job.seed, is_async);
        in_place::search(client, progress, &|| body(stage.clone()));
    }

    let (pid, thread) = (std::process::id(), Watch::current_thread());
    let (agent_thread, agent) = client.start_agent(Agent {
        inspect: hang::inspect,
        on_verdict,
    })?;
    let mut own_threads = vec![agent_thread];
    // libtest's main thread only waits for this one.
    own_threads.extend((pid != thread).then_some(pid));
    let (lender_thread, lender) = client.start_lender()?.unzip();
    seed::install(job.seed, is_async);
    let executor = is_async
        .then(|| Executor::new(settings, client))
        .transpose()?;
    own_threads.extend(
        executor
            .iter()
            .filter_map(|executor| Some(executor.blocker.as_ref()?.0)),
    );
    client.send(Command::Start(BodyInfo {
        pid,
        thread,
        own_threads,
        lender_thread,
        runs_all_tasks,
        has_runner: job.has_runner,
    }));

    let report = |failure: Option<Failure>| {
        failure.map(|failure| client.send(Command::Fail(blame(client, failure))))
    };
    let failure = catch_failure(|| match (body, &executor) {
        (Body::Sync(body), _) => {
            let _seeded = Seeded::begin(job.seed);
            body(stage)
        }
        (Body::Async(body), Some(executor)) => {
            (executor.runtime).block_on(hang::traceable(seed::seeded(job.seed, body(stage))))
        }
        (Body::Async(_), None) => unreachable!("an async body has a runtime"),
    });
    exit_if_forked(client, failure.is_some());
    seed::report_use(client, settings.workers.is_some());
    report(failure);
    if let Some(clock) = client.clock.get() {
        clock.detach();
        client.send(Command::Returned);
    }
    report(catch_failure(|| {
        drop(executor);
        Ok(())
    }));
    files::report_left(client);
    RETURNS_TO_LIBTEST.store(job.has_runner, Ordering::SeqCst);
    client.send(Command::Finish);
    let mut threads = [agent].into_iter().chain(lender);
    threads.try_for_each(|thread| thread.join().map_err(|_| io::ErrorKind::Other.into()))
}
