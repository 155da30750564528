//! misfire's specs, tested as users write them.
//!
//! Specs that must fail are `#[ignore]`d, and run by the tests beside them through [`support`].

mod support;

mod bugs;
mod cancellation;
mod cases;
mod claims;
mod clean_up;
mod clock;
mod completeness;
mod control;
#[cfg(target_os = "linux")]
mod dependencies;
mod exploring;
mod fault_sweeps;
mod fixtures;
mod generated;
mod hangs;
mod injectors;
mod libtest;
mod limits;
#[cfg(feature = "proptest")]
mod plans;
mod processes;
mod runners;
#[cfg(target_os = "linux")]
mod seeds;
mod sleeps;
mod system_points;
#[cfg(target_os = "linux")]
mod tree_clock;
mod verdicts;
