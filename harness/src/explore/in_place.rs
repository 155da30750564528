//! Runs many orders in one process, with no look at `/proc` between steps.
//!
//! Where only the tasks of one current-thread runtime take part, and it has neither I/O nor timers,
//! that runtime running out of work *is* rest. Whether that held is checked afterwards, and if it
//! did not, no order counts and each gets a process tree after all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use misfire_points::armed::{Kind, Site};
use misfire_process::{Backoff, Look, Process, Watch};

use super::statics::Statics;
use super::{Played, Player, Progress, Script};
use crate::director::{Director, Turn};
use crate::schedule::Schedule;
use crate::spec::{BodyFuture, Ending, catch_failure, conclude};
use crate::sys;

/// How often purity is checked, and the host is shown that orders are still ending.
const PULSE: Duration = Duration::from_millis(20);

/// Set from a wake-up of the body's future until its next poll. Some versions of tokio call the
/// park hook in between.
static BODY_IS_AWAKE: AtomicBool = AtomicBool::new(false);

/// Runs orders until the search is over, one does not simply pass, or one leaves a static changed.
/// Then it ends the process.
pub(crate) fn in_place(
    director: &'static Director,
    start: Progress,
    body: &dyn Fn() -> BodyFuture,
) -> ! {
    director.with(|state| state.log.muted = true);
    let session = Arc::new(Session {
        director,
        solitude: Solitude::begin(),
        progress: start.into(),
    });
    let mut statics = Statics::after_rehearsing(|| {
        session.play(Script::default(), &|| Box::pin(rehearsal()));
        session.pulse();
    });
    let mut last_pulse = Instant::now();
    loop {
        let script = session.progress().script();
        match script.and_then(|script| session.play(script, body)) {
            Some(played) => session.progress().record(&played),
            None => session.end(),
        }
        if !statics.are_unchanged() {
            session.end();
        }
        if last_pulse.elapsed() > PULSE {
            session.pulse();
            last_pulse = Instant::now();
        }
    }
}

/// Uses what std, tokio and misfire set up at first use, or keep counters for.
async fn rehearsal() -> Result<(), String> {
    static SITE: Site = Site::new(Kind::Point, "rehearsal", "");
    let task = tokio::spawn(async {
        if SITE.is_wanted() {
            SITE.point_async(None).await;
        }
        tokio::task::yield_now().await;
        let _ = std::hash::RandomState::new();
    });
    task.await.map_err(|error| error.to_string())
}

struct Session {
    director: &'static Director,
    solitude: Option<Solitude>,
    progress: std::sync::Mutex<Progress>,
}

impl Session {
    fn progress(&self) -> std::sync::MutexGuard<'_, Progress> {
        self.progress
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Runs one order, and gives its record if it simply passed.
    fn play(self: &Arc<Self>, script: Script, body: &dyn Fn() -> BodyFuture) -> Option<Played> {
        let director = self.director;
        director.with(|state| {
            state.schedule = Schedule::playing(Player::new(script));
            state.expected_leaks.clear();
        });
        let failure = catch_failure(|| {
            let idle = Arc::clone(self);
            let runtime = tokio::runtime::Builder::new_current_thread()
                .on_thread_park(move || idle.at_rest())
                .build();
            runtime
                .map_err(|error| error.to_string())?
                .block_on(noting_wakes(body()))
        });
        // Any use of I/O or a timer panics here, and a task's panic can go unseen by the body.
        if failure.is_some() || director.has_seen_panic.load(Ordering::Relaxed) {
            return None;
        }
        director.with(|state| {
            let is_clean = state.failure.is_none() && state.waiters.is_empty() && !state.is_impure;
            let played = state.schedule.player.as_mut().map(Player::record);
            played.filter(|played| is_clean && played.diverged.is_none())
        })
    }

    fn pulse(&self) {
        if !self.is_pure() {
            self.end();
        }
        let _ = std::fs::write(
            self.director.folder.file("pulse"),
            self.progress().runs.to_string(),
        );
    }

    fn at_rest(&self) {
        if !BODY_IS_AWAKE.load(Ordering::Relaxed)
            && self.director.with(|state| state.take_turn(None)) != Turn::Acted
        {
            self.end();
        }
    }

    fn is_pure(&self) -> bool {
        self.solitude.as_ref().is_some_and(Solitude::has_lasted)
            && !self.director.with(|state| state.is_impure)
    }

    fn end(&self) -> ! {
        let progress = self.is_pure().then(|| self.progress().clone());
        conclude(
            &self.director.folder,
            &Ending {
                progress,
                ..Ending::default()
            },
        )
    }
}

/// Tells whether any other thread or process has been at work since it began.
struct Solitude {
    threads: usize,
    most_time_of_others: Duration,
}

impl Solitude {
    fn begin() -> Option<Self> {
        // libtest's main thread may still be on its way to waiting for this one.
        let (mut watch, mut backoff) = (Watch::from(std::process::id()).ok()?, Backoff::new());
        while let Look::Busy(_) = watch.look().ok()? {
            backoff.pause();
        }
        Some(Self {
            threads: count_threads(),
            most_time_of_others: sys::time_of_other_threads().1,
        })
    }

    fn has_lasted(&self) -> bool {
        count_threads() == self.threads
            && sys::time_of_other_threads().0 <= self.most_time_of_others
            && !sys::has_reaped_children()
            && Process::below(std::os::unix::process::parent_id()).len() == 1
    }
}

fn count_threads() -> usize {
    std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count)
}

struct NotingWaker(Waker);

impl Wake for NotingWaker {
    fn wake(self: Arc<Self>) {
        BODY_IS_AWAKE.store(true, Ordering::Relaxed);
        self.0.wake_by_ref();
    }
}

fn noting_wakes(mut body: BodyFuture) -> impl Future<Output = Result<(), String>> {
    let mut noting = None;
    std::future::poll_fn(move |context| {
        let waker = noting
            .get_or_insert_with(|| Waker::from(Arc::new(NotingWaker(context.waker().clone()))));
        BODY_IS_AWAKE.store(false, Ordering::Relaxed);
        body.as_mut().poll(&mut Context::from_waker(waker))
    })
}
