//! Guards: decided once for each site, from `MISFIRE_REVERT`.

use std::boxed::Box;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::vec::Vec;

use super::director::local;
use super::scope::{Marker, Scope};
use super::trace;

/// The variable that names the guards to revert, separated by commas.
pub const REVERT_VARIABLE: &str = "MISFIRE_REVERT";

const UNDECIDED: u8 = 0;
const HOLDS: u8 = 1;
const REVERTED: u8 = 2;

/// One `guard!` in the source.
pub struct Guard {
    name: &'static str,
    marker: Marker,
    state: AtomicU8,
}

impl Guard {
    /// A guard that has not been reached yet.
    pub const fn new(name: &'static str, marker: &'static str) -> Self {
        Self {
            name,
            marker: Marker::new(marker),
            state: AtomicU8::new(UNDECIDED),
        }
    }

    /// Whether the fix is in force.
    #[inline]
    pub fn holds(&'static self) -> bool {
        match self.state.load(Ordering::Relaxed) {
            UNDECIDED => self.decide(),
            state => state == HOLDS,
        }
    }

    // Two threads may both get here. They decide alike, and a doubled trace line is harmless.
    #[cold]
    fn decide(&'static self) -> bool {
        decided_guards().push(self);
        let holds = !reverted().iter().any(|name| name == self.name);
        // If a dependency's guard were traced, `prove` would take it for the user's guard of that name.
        let is_left_alone = match self.marker.scope() {
            Scope::Own => false,
            Scope::Dependency => holds,
            Scope::Hidden => true,
        };
        if is_left_alone {
            self.state.store(HOLDS, Ordering::Relaxed);
            return true;
        }
        let (file, line) = self.marker.file_and_line();
        let line = trace::reached_line(self.name, file, line);
        if !local().is_some_and(|director| director.reach_guard(&line)) {
            trace::append(&line);
        }
        self.state
            .store(if holds { HOLDS } else { REVERTED }, Ordering::Relaxed);
        holds
    }
}

/// The guards reached so far. A search must tell their statics from those of the code under test.
pub fn decided_guards() -> MutexGuard<'static, Vec<&'static Guard>> {
    // Boxed, so that adding to it changes no static.
    static DECIDED: LazyLock<Box<Mutex<Vec<&Guard>>>> = LazyLock::new(Box::default);
    DECIDED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The guards that `MISFIRE_REVERT` names.
pub fn reverted() -> Vec<std::string::String> {
    let names = std::env::var_os(REVERT_VARIABLE).unwrap_or_default();
    let names = names.to_string_lossy();
    names
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(Into::into)
        .collect()
}
