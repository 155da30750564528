//! What the macros call in an armed build, and what `misfire` needs to direct them.
//!
//! Nothing here is public API: it changes in step with `misfire`.

mod director;
mod guard;
mod idle;
mod key;
mod orphan;
mod point_future;
mod remote;
mod scope;
mod site;
mod sys;
pub mod trace;
pub mod wanted;

pub use director::{COUNTED, Director, Held, Kind, direct};
pub use guard::{Guard, REVERT_VARIABLE, decided_guards, reverted};
pub use idle::HOOKS;
pub use key::{DisplayKey, Key, PathKey};
pub use point_future::PointFuture;
pub use scope::prepare_scopes;
pub use site::{Site, recheck_sites};
pub use sys::is_fork;

/// Whether marks act in crates built without debug assertions.
pub const IN_RELEASE: bool = cfg!(feature = "arm-release");
