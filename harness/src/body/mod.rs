//! The process that runs a spec's function.

mod in_place;
mod runtime;
mod seed;
mod statics;

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::pin::Pin;

use misfire_engine::env;
use misfire_engine::protocol::{BodyInfo, Command, Response};
use misfire_engine::run_dir::RunDir;
use misfire_process::Watch;

use self::runtime::{Executor, catch_failure, record_panics};
use self::seed::Seeded;
use crate::client::{Client, exit_broken};
use crate::settings::{BODY_BEGINS, Settings};
use crate::stage::Stage;

pub(crate) type BodyFuture = Pin<Box<dyn Future<Output = Result<(), String>>>>;

#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Sync(&'a dyn Fn(Stage) -> Result<(), String>),
    Async(&'a dyn Fn(Stage) -> BodyFuture),
}

pub(crate) fn run(settings: &Settings, dir: &Path, body: Body<'_>) -> ! {
    // A test binary that the spec starts must be a host again.
    // SAFETY: this process runs one test, so the only other thread is libtest's. That one is
    // waiting for this one, and reads the environment only under the standard library's lock.
    unsafe { std::env::remove_var(env::BODY) };
    print!("{BODY_BEGINS}");
    let Err(error) = try_run(settings, RunDir::at(dir), body);
    exit_broken(format!("cannot start the spec: {error}"))
}

fn try_run(settings: &Settings, dir: RunDir, body: Body<'_>) -> io::Result<Infallible> {
    let is_async = matches!(body, Body::Async(_));
    let runs_all_tasks = is_async && settings.workers.is_none();
    let client = Client::connect(dir, runs_all_tasks, settings.search.is_some())?;
    let Ok(Response::Job(job)) = client.apply(Command::Connect) else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    record_panics();
    let stage = Stage::new(client, job.plan);
    if let (Some(progress), Body::Async(body)) = (job.search, body) {
        seed::install(job.seed, is_async);
        in_place::search(client, progress, &|| body(stage.clone()));
    }

    let (pid, thread) = (std::process::id(), Watch::current_thread());
    let mut own_threads = vec![client.start_agent()?];
    // libtest's main thread only waits for this one.
    own_threads.extend((pid != thread).then_some(pid));
    let lender_thread = client.start_lender()?;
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
    }));

    let report = |failure: Option<_>| failure.map(|failure| client.send(Command::Fail(failure)));
    let failure = catch_failure(|| match (body, &executor) {
        (Body::Sync(body), _) => {
            let _seeded = Seeded::begin(job.seed);
            body(stage)
        }
        (Body::Async(body), Some(executor)) => {
            (executor.runtime).block_on(seed::seeded(job.seed, body(stage)))
        }
        (Body::Async(_), None) => unreachable!("an async body has a runtime"),
    });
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
    client.send(Command::Finish);
    // The agent ends the process once the director has its verdict.
    loop {
        std::thread::park();
    }
}
