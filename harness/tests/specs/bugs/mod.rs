//! Known concurrency bugs, each with its fix behind a guard.
//!
//! No spec names an order. `explore` must pass the fix, and find the bug under `fails_without`.

mod processes;
mod tasks;
mod threads;
