//! Runs the user's function on the runtime that it asked for, and catches how it fails.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;

use misfire_process::Watch;
use tokio::runtime::{Builder, Runtime};

use super::Spec;
use crate::director::{Director, PARKS};
use crate::failure::{Failure, How};

/// The latest panics of any thread, each as the failure that it would be.
static PANICS: Mutex<Vec<Failure>> = Mutex::new(Vec::new());
const PANICS_KEPT: usize = 16;

/// Notes where each panic happens, which its payload does not say.
pub(super) fn note_panics(director: &'static Director) {
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let failure = Failure::new(How::Assertion, message(panic.payload()));
        let mut panics = PANICS.lock().unwrap_or_else(PoisonError::into_inner);
        if panics.len() == PANICS_KEPT {
            panics.remove(0);
        }
        panics.extend(panic.location().map(|location| failure.at(location)));
        drop(panics);
        director.has_seen_panic.store(true, Ordering::Relaxed);
        earlier(panic);
    }));
}

fn message(payload: &(dyn std::any::Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref().copied())
        .unwrap_or("a panic with no message")
}

pub(crate) fn catch_failure(body: impl FnOnce() -> Result<(), String>) -> Option<Failure> {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => result
            .err()
            .map(|error| Failure::new(How::Assertion, error)),
        Err(payload) => {
            let message = message(&*payload);
            let panics = PANICS.lock().unwrap_or_else(PoisonError::into_inner);
            let noted = panics
                .iter()
                .rfind(|panic| panic.message == message)
                .cloned();
            Some(noted.unwrap_or_else(|| Failure::new(How::Assertion, message)))
        }
    }
}

/// The spec's runtime. The fields are dropped in this order.
pub(super) struct Executor {
    /// While this lives, a blocking task keeps tokio from moving a paused clock by itself.
    _brake: Option<mpsc::Sender<()>>,
    pub runtime: Runtime,
}

impl Executor {
    pub fn new(spec: &Spec, director: &Director) -> io::Result<Self> {
        let mut builder = match spec.workers {
            Some(_) => Builder::new_multi_thread(),
            None => Builder::new_current_thread(),
        };
        if let Some(workers @ 1..) = spec.workers {
            builder.worker_threads(workers);
        }
        // An idle blocking thread's timer would hide a deadlock, and forbid every skip of the clock.
        builder.enable_all().thread_keep_alive(Duration::MAX);
        if !spec.has_virtual_clock {
            return Ok(Self {
                _brake: None,
                runtime: builder.build()?,
            });
        }
        let count = || _ = PARKS.fetch_add(1, Ordering::SeqCst);
        let runtime = builder
            .start_paused(true)
            .on_thread_park(count)
            .on_thread_unpark(count)
            .build()?;
        let ((brake, released), (named, name)) = (mpsc::channel(), mpsc::channel());
        runtime.spawn_blocking(move || {
            named
                .send(Watch::current_thread())
                .map(|()| released.recv())
        });
        let brake_thread = name.recv().map_err(io::Error::other)?;
        director.with(|state| {
            state.own_threads.push(brake_thread);
            state
                .clock
                .iter_mut()
                .for_each(|clock| clock.attach(runtime.handle().clone(), Watch::current_thread()));
        });
        Ok(Self {
            _brake: Some(brake),
            runtime,
        })
    }
}
