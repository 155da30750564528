//! Runs many orders in one process, with no look at `/proc` between steps.
//!
//! If only the tasks of one current-thread runtime take part, and they use neither I/O nor timers,
//! then an idle runtime means rest. That condition is checked afterwards. If it did not hold, these
//! results are discarded, and the host runs each order in a new process tree.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use misfire_engine::director::Director;
use misfire_engine::protocol::Command;
use misfire_engine::schedule::{Played, Progress, Script};
use misfire_points::armed::{Kind, Site, trace};
use misfire_process::internal::own_thread_count;
use misfire_process::{Backoff, Look, Process, Watch};

use super::BodyFuture;
use super::runtime::{catch_failure, has_panicked};
use super::statics::Statics;
use super::{files, seed};
use crate::client::{Client, lock};
use crate::sys::{self, Environment};

/// How often the condition is checked, and the host is told that orders are still finishing.
const HEARTBEAT: Duration = Duration::from_millis(100);

/// Set from a wake-up of the body's future until its next poll. Some versions of tokio call the
/// park hook in between.
static BODY_IS_AWAKE: AtomicBool = AtomicBool::new(false);

/// Runs orders until the search is over, or one does not pass, or one leaves a static or the
/// environment changed. Then it ends the process. So does an order that is about to create a file.
pub(super) fn search(client: &'static Client, start: Progress, body: &dyn Fn() -> BodyFuture) -> ! {
    let search = Arc::new(InPlaceSearch {
        client,
        check: SingleThreadCheck::begin(),
        progress: start.into(),
    });
    client.notes_last_points.store(false, Ordering::Relaxed);
    // This creates the trace, which the first guard would otherwise do.
    trace::append("");
    if !sys::exit_before_creating_files() {
        search.stop();
    }
    let mut seed = 0;
    let mut statics = Statics::after_warm_up(|| {
        // Every bit differs, so that whatever holds the seed is seen to change.
        seed = !seed;
        let script = Script {
            seed,
            ..Script::default()
        };
        search.play(script, &|| Box::pin(warm_up()));
        search.heartbeat();
    });
    let environment = Environment::now();
    let mut last_heartbeat = Instant::now();
    loop {
        let script = lock(&search.progress).script();
        match script.and_then(|script| search.play(script, body)) {
            Some(played) => lock(&search.progress).record(&played),
            None => search.stop(),
        }
        if !statics.are_unchanged() || Environment::now() != environment {
            search.stop();
        }
        if last_heartbeat.elapsed() > HEARTBEAT {
            search.heartbeat();
            last_heartbeat = Instant::now();
        }
    }
}

/// Uses everything that std, tokio and misfire initialise lazily, or keep a counter for.
async fn warm_up() -> Result<(), String> {
    static SITE: Site = Site::new(Kind::Point, "warm_up", "");
    let task = tokio::spawn(async {
        if SITE.is_wanted() {
            SITE.point_async(None).await;
        }
        tokio::task::yield_now().await;
        let _ = std::hash::RandomState::new();
    });
    task.await.map_err(|error| error.to_string())
}

struct InPlaceSearch {
    client: &'static Client,
    check: Option<SingleThreadCheck>,
    progress: Mutex<Progress>,
}

impl InPlaceSearch {
    /// Runs one order, and gives its record if it passed.
    fn play(self: &Arc<Self>, script: Script, body: &dyn Fn() -> BodyFuture) -> Option<Played> {
        let seed = script.seed;
        (self.client).set_local_director(Some(Director::in_process(script)));
        let failure = catch_failure(|| {
            let search = Arc::clone(self);
            let runtime = tokio::runtime::Builder::new_current_thread()
                .on_thread_park(move || search.on_idle())
                .build();
            let runtime = runtime.map_err(|error| error.to_string())?;
            runtime.block_on(seed::seeded(seed, tracking_wakes(body())))
        });
        seed::report_use(self.client, false);
        files::report_left(self.client);
        // Any use of I/O or a timer panics here, and the body may not see a task's panic.
        let has_passed = failure.is_none() && !has_panicked();
        let played = self.client.with_local_director(Director::clean_record);
        played.flatten().filter(|_| has_passed)
    }

    fn on_idle(&self) {
        if !BODY_IS_AWAKE.load(Ordering::Relaxed) && !self.client.take_local_turn() {
            self.stop();
        }
    }

    fn heartbeat(&self) {
        if !self.is_valid() {
            self.stop();
        }
        self.client.set_local_director(None);
        self.client.send(Command::Heartbeat);
    }

    fn is_valid(&self) -> bool {
        let is_single_threaded = |director: &mut Director| director.is_single_threaded();
        self.check.as_ref().is_some_and(SingleThreadCheck::holds)
            && self.client.with_local_director(is_single_threaded) != Some(false)
    }

    fn stop(&self) -> ! {
        let progress = self.is_valid().then(|| lock(&self.progress).clone());
        self.client.set_local_director(None);
        self.client.send(Command::SearchStopped(progress));
        std::process::exit(0)
    }
}

/// Detects whether any other thread or process has run since it began.
struct SingleThreadCheck {
    threads: usize,
    most_time_of_others: Duration,
}

impl SingleThreadCheck {
    fn begin() -> Option<Self> {
        // libtest's main thread may still be on its way to waiting for this one.
        let (mut watch, mut backoff) = (Watch::from(std::process::id()).ok()?, Backoff::new());
        while let Look::Busy(_) = watch.look().ok()? {
            backoff.pause();
        }
        Some(Self {
            threads: own_thread_count(),
            most_time_of_others: sys::time_of_other_threads().1,
        })
    }

    fn holds(&self) -> bool {
        own_thread_count() == self.threads
            && sys::time_of_other_threads().0 <= self.most_time_of_others
            && !sys::has_reaped_children()
            && Process::below(std::os::unix::process::parent_id()).len() == 1
    }
}

struct TrackingWaker(Waker);

impl Wake for TrackingWaker {
    fn wake(self: Arc<Self>) {
        BODY_IS_AWAKE.store(true, Ordering::Relaxed);
        self.0.wake_by_ref();
    }
}

fn tracking_wakes(mut body: BodyFuture) -> impl Future<Output = Result<(), String>> {
    let mut tracking = None;
    std::future::poll_fn(move |context| {
        let waker = tracking
            .get_or_insert_with(|| Waker::from(Arc::new(TrackingWaker(context.waker().clone()))));
        BODY_IS_AWAKE.store(false, Ordering::Relaxed);
        body.as_mut().poll(&mut Context::from_waker(waker))
    })
}
