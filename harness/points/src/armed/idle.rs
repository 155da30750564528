//! `wait idle` with no stage: the waiter judges rest itself, over its parent's process tree.

use std::string::{String, ToString};
use std::time::Duration;

use misfire_fixtures::Hooks;
use misfire_process::{Backoff, Look, Watch};

/// What plans need from outside `misfire-fixtures`.
pub const HOOKS: Hooks = Hooks { wait_idle };

fn wait_idle(parent: u32, pause: &mut dyn FnMut(Duration) -> bool) -> Result<(), String> {
    let mut watch = Watch::from(parent).map_err(|error| error.to_string())?;
    watch.ignore_process(std::process::id());
    let mut backoff = Backoff::new();
    while let Look::Busy(_) = watch.look().map_err(|error| error.to_string())? {
        if !pause(backoff.next_pause()) {
            break;
        }
    }
    Ok(())
}
