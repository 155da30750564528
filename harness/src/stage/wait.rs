//! Waiting for the stage, from async and sync specs alike.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use misfire_engine::protocol::WaitCondition;

use super::Stage;
use crate::client::Waiting;

/// Something that a spec can wait for: `.await` it, or in a sync spec call [`wait`](Self::wait).
///
/// If it can never happen, the spec fails as a deadlock that names it.
#[must_use = "nothing is waited for until `.await` or `.wait()`"]
pub struct Wait {
    stage: Stage,
    condition: WaitCondition,
    waiting: Option<Waiting>,
}

impl Wait {
    pub(super) fn new(stage: Stage, condition: WaitCondition) -> Self {
        Self {
            stage,
            condition,
            waiting: None,
        }
    }

    /// Blocks the thread instead of the task.
    #[track_caller]
    pub fn wait(self) {
        let Self {
            stage,
            condition,
            waiting,
        } = self;
        if stage.client.would_block_all_tasks() {
            stage.refuse(
                "`.wait()` would block the only thread of the current-thread runtime: use `.await`",
            );
        }
        waiting
            .unwrap_or_else(|| stage.client.wait_for(condition))
            .block();
    }
}

impl Future for Wait {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self {
            stage,
            condition,
            waiting,
        } = self.get_mut();
        Pin::new(waiting.get_or_insert_with(|| stage.client.wait_for(condition.clone())))
            .poll(context)
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Wait").field(&self.condition).finish()
    }
}
