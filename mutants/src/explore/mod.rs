//! `misfire explore`: finds the order or the fault that breaks a program.
//!
//! Every run is a `misfire run` command line, so a finding's `rerun` is the very command that failed.
//! [`baseline`] records undisturbed runs, [`delays`] and [`queue`] choose what to try, [`judge`] says
//! what counts as a failure, [`confirm`] makes one certain, and [`explain`] describes it.

mod attempt;
mod baseline;
mod confirm;
mod delays;
mod explain;
mod judge;
mod queue;
mod report;
mod search;
mod session;
mod source;
mod subject;

pub use self::attempt::Settings;
pub use self::judge::Trial;
pub use self::report::{Exploration, TestResult};
pub use self::search::explore;
pub use self::session::{Launcher, Session};
pub use self::subject::Subject;
