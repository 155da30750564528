//! The paused clock of the spec's runtime, which only the director moves.

use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::task::{Context, Waker};
use std::time::Duration;

use misfire_engine::protocol::RuntimeStatus;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::lock;
use crate::sys;

const PARKED_SLACK: Duration = Duration::from_secs(60);

pub(crate) struct RuntimeClock {
    status: RuntimeStatus,
    start: Instant,
    /// `None` once the spec's function has returned.
    runtime: Mutex<Option<Handle>>,
}

impl RuntimeClock {
    pub fn new(status: RuntimeStatus, runtime: &Handle) -> Self {
        let _inside = runtime.enter();
        let start = Instant::now();
        // Round deadlines then differ from the slots of tokio's timer wheel. So the director can
        // tell whether a skip ended at a timer.
        advance(Duration::from_millis(1));
        status.set_time(start.elapsed());
        let runtime = Mutex::new(Some(runtime.clone()));
        Self {
            status,
            start,
            runtime,
        }
    }

    /// The runtime waits in real time for its next virtual timer. If that is 1 ms away, it would
    /// wake up more often than a look can check a large tree. Slack lets the kernel sleep through it.
    pub fn on_park(&self) {
        self.publish();
        sys::set_timer_slack(PARKED_SLACK);
    }

    pub fn on_unpark(&self) {
        sys::set_timer_slack(Duration::ZERO);
        self.publish();
    }

    fn publish(&self) {
        self.status.set_time(self.start.elapsed());
        self.status.parks().fetch_add(1, Ordering::SeqCst);
    }

    pub fn advance_to(&self, time: Duration) {
        if let Some(runtime) = &*lock(&self.runtime) {
            let _inside = runtime.enter();
            advance(time.saturating_sub(self.start.elapsed()));
            // This wakes the runtime, which then sees the new time.
            runtime.spawn(async {});
        }
    }

    pub fn detach(&self) {
        lock(&self.runtime).take();
    }
}

/// Time moves at the first poll, so the runtime does not have to be free to run anything.
fn advance(step: Duration) {
    let mut context = Context::from_waker(Waker::noop());
    let _ = std::pin::pin!(tokio::time::advance(step)).poll(&mut context);
}
