//! misfire's specs, tested as users write them.
//!
//! Specs that must fail are `#[ignore]`d, and run by the tests beside them through [`support`].

mod support;

mod bugs;
mod cancellation;
mod claims;
mod clean_up;
mod clock;
mod control;
mod exploring;
mod fixtures;
mod injectors;
mod libtest;
#[cfg(feature = "proptest")]
mod plans;
mod processes;
mod sleeps;
mod verdicts;
