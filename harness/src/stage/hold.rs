//! Holding arrivals at a point until the spec releases them.

use misfire_engine::protocol::{Command, Response, WaitCondition};
use misfire_engine::schedule::HoldId;

use super::{Stage, Wait};

/// Keeps arrivals at a point waiting. Dropping it releases them.
#[derive(Debug)]
#[must_use = "a hold ends when it is dropped"]
pub struct Hold {
    stage: Stage,
    id: HoldId,
}

impl Hold {
    pub(super) fn new(stage: Stage, id: HoldId) -> Self {
        Self { stage, id }
    }

    /// Returns once something has arrived at the point.
    pub fn arrived(&self) -> Wait {
        Wait::new(self.stage.clone(), WaitCondition::Arrival(self.id))
    }

    /// Whether something has arrived yet. After [`Stage::settle`], `false` shows that it is blocked.
    pub fn has_arrived(&self) -> bool {
        let response = self.stage.apply(Command::HasArrived(self.id));
        matches!(response, Response::Flag(true))
    }

    /// Releases everything that is held, and lets all later arrivals pass.
    pub fn release(&self) {
        self.stage.client.send(Command::Release(self.id));
    }

    /// Sends a signal, such as `"TERM"`, to each other process that is held here. They stay held.
    #[track_caller]
    pub fn signal(&self, signal: &str) {
        let (hold, signal) = (self.id, signal.to_owned());
        self.stage.apply(Command::Signal { hold, signal });
    }

    /// Kills each other process that is held here, with SIGKILL.
    #[track_caller]
    pub fn kill(&self) {
        self.signal("KILL");
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.release();
    }
}
