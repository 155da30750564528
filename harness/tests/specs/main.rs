//! misfire's specs, tested as users write them.
//!
//! Specs that must fail are `#[ignore]`d, and run by the tests beside them through [`support`].

mod support;

mod basics;
