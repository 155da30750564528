//! Waiting for the stage, from async and sync specs alike.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Stage;
use crate::director::{Waiting, Wish};

/// Something that a spec can wait for: `.await` it, or in a sync spec call [`wait`](Self::wait).
///
/// If it can never come, the spec fails as a deadlock that names it.
#[must_use = "nothing is waited for until `.await` or `.wait()`"]
pub struct Wait {
    stage: Stage,
    wish: Wish,
    waiting: Option<Waiting>,
}

impl Wait {
    pub(super) fn new(stage: Stage, wish: Wish) -> Self {
        Self {
            stage,
            wish,
            waiting: None,
        }
    }

    /// Blocks the thread instead of the task.
    #[track_caller]
    pub fn wait(self) {
        let Self {
            stage,
            wish,
            waiting,
        } = self;
        if stage.director.would_block_all_tasks() {
            stage.refuse(
                "`.wait()` would block the only thread of the current-thread runtime: use `.await`",
            );
        }
        waiting
            .unwrap_or_else(|| stage.director.wait_for(wish))
            .block();
    }
}

impl Future for Wait {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self {
            stage,
            wish,
            waiting,
        } = self.get_mut();
        Pin::new(waiting.get_or_insert_with(|| stage.director.wait_for(wish.clone()))).poll(context)
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Wait").field(&self.wish).finish()
    }
}
