//! Runs the spec's function on the runtime that it asked for, and catches its failure.

use std::backtrace::Backtrace;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use misfire_engine::failure::{Failure, FailureKind};
use misfire_engine::protocol::RuntimeStatus;
use misfire_process::Watch;
use tokio::runtime::{Builder, Runtime};

use super::seed;
use crate::client::{Client, RuntimeClock, lock};
use crate::settings::Settings;

pub(super) struct Panic {
    /// The failure that it would be.
    pub failure: Failure,
    pub thread: u32,
    /// Its symbols are looked up only if a hang follows.
    pub backtrace: Backtrace,
}

/// The latest panics of any thread.
pub(super) static PANICS: Mutex<Vec<Panic>> = Mutex::new(Vec::new());
const PANICS_KEPT: usize = 16;

/// Records where each panic happens, which its payload does not say.
pub(super) fn record_panics() {
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let failure = Failure::new(FailureKind::Assertion, message(panic.payload()));
        let mut panics = lock(&PANICS);
        if panics.len() == PANICS_KEPT {
            panics.remove(0);
        }
        panics.extend(panic.location().map(|location| Panic {
            failure: failure.at(location),
            thread: Watch::current_thread(),
            backtrace: Backtrace::force_capture(),
        }));
        drop(panics);
        earlier(panic);
    }));
}

fn message(payload: &(dyn std::any::Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref().copied())
        .unwrap_or("a panic with no message")
}

pub(super) fn catch_failure(body: impl FnOnce() -> Result<(), String>) -> Option<Failure> {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => result
            .err()
            .map(|error| Failure::new(FailureKind::Assertion, error)),
        Err(payload) => {
            let message = message(&*payload);
            let panics = lock(&PANICS);
            let recorded = panics
                .iter()
                .map(|panic| &panic.failure)
                .rfind(|panic| panic.message == message)
                .cloned();
            Some(recorded.unwrap_or_else(|| Failure::new(FailureKind::Assertion, message)))
        }
    }
}

pub(super) fn has_panicked() -> bool {
    !lock(&PANICS).is_empty()
}

/// The spec's runtime. The fields are dropped in this order.
pub(super) struct Executor {
    /// tokio moves a paused clock whenever the runtime is idle, even while a child is working. It
    /// does not while a blocking task is running. This is that task's thread, and what ends it.
    pub blocker: Option<(u32, mpsc::Sender<()>)>,
    pub runtime: Runtime,
}

impl Executor {
    pub fn new(settings: &Settings, client: &'static Client) -> io::Result<Self> {
        let mut builder = match settings.workers {
            Some(_) => Builder::new_multi_thread(),
            None => Builder::new_current_thread(),
        };
        if let Some(workers @ 1..) = settings.workers {
            builder.worker_threads(workers);
        }
        // An idle blocking thread's timer would hide a deadlock, and stop the clock from skipping.
        builder.enable_all().thread_keep_alive(Duration::MAX);
        if !settings.pauses_runtime() {
            let watches_workers = settings.workers.is_some() && settings.search.is_some();
            if watches_workers {
                builder.on_thread_park(seed::watch_worker);
            }
            let (blocker, runtime) = (None, builder.build()?);
            if watches_workers {
                seed::await_workers(runtime.metrics().num_workers());
            }
            return Ok(Self { blocker, runtime });
        }
        builder.on_thread_park(|| {
            client
                .clock
                .get()
                .into_iter()
                .for_each(RuntimeClock::on_park)
        });
        builder.on_thread_unpark(|| {
            client
                .clock
                .get()
                .into_iter()
                .for_each(RuntimeClock::on_unpark)
        });
        let runtime = builder.start_paused(true).build()?;
        let ((stop, stopped), (started, thread)) = (mpsc::channel(), mpsc::channel());
        runtime.spawn_blocking(move || {
            started
                .send(Watch::current_thread())
                .map(|()| stopped.recv())
        });
        let blocker = Some((thread.recv().map_err(io::Error::other)?, stop));
        let status = RuntimeStatus::open(&client.dir)?;
        (client.clock).get_or_init(|| RuntimeClock::new(status, runtime.handle()));
        Ok(Self { blocker, runtime })
    }
}
