//! Five bugs from real projects, each rebuilt as a small component with `guard!` around its fix.
//!
//! Their specs are in `tests/cases`, and `docs/cookbook.md` walks through them.

pub mod indexer;
pub mod last_words;
pub mod session;
pub mod shutdown;
pub mod watchdog;
