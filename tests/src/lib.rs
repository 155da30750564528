//! Five bugs from real projects, each rebuilt as a small component with `guard!` around its fix.
//!
//! Their specs are in `tests/cases`, and `docs/cookbook.md` walks through them.

pub mod last_words;
