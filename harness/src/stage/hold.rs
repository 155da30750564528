//! A point that stays shut until the spec opens it.

use super::{Stage, Wait};
use crate::director::{Caller, Wish};
use crate::schedule::HoldId;
use crate::sys;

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
        Wait::new(self.stage.clone(), Wish::Arrival(self.id))
    }

    /// Whether something has arrived yet. After [`Stage::settle`], `false` shows that it is blocked.
    pub fn has_arrived(&self) -> bool {
        self.stage
            .director
            .with(|state| state.schedule.has_arrived(self.id))
    }

    /// Lets all that are held go on, and all later arrivals pass.
    pub fn release(&self) {
        self.stage.director.announce(|state| state.release(self.id));
    }

    /// Sends a signal, such as `"TERM"`, to each other process that is held here. They stay held.
    #[track_caller]
    pub fn signal(&self, signal: &str) {
        let number = sys::signal_number(signal);
        let number = self.stage.accept(number.ok_or(format!(
            "{signal:?} is no signal: write a name such as \"TERM\""
        )));
        let signalled = self.stage.director.announce(|state| {
            let mut held: Vec<(u32, Caller)> = Vec::new();
            for caller in state.processes_held(self.id) {
                // A process whose call is still open has not ended, so the pid is still its own.
                if let Caller::Elsewhere { link, pid, .. } = caller
                    && sys::is_connected(&**link)
                    && held.iter().all(|(other, _)| other != pid)
                {
                    held.push((*pid, caller.clone()));
                }
            }
            for (pid, caller) in &held {
                state.log.write(|| {
                    caller.entry(
                        "signalled",
                        misfire_process::signal_name(number).unwrap_or(signal),
                    )
                });
                sys::signal(*pid, number)?;
            }
            std::io::Result::Ok(held.len())
        });
        if self.stage.accept(signalled) == 0 {
            self.stage.refuse(
                "no other process is held here to be signalled: wait for `hold.arrived()` first",
            );
        }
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
