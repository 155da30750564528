//! The specs of the reference cases.
//!
//! A spec whose name starts with `search_` runs its body many times.

mod chance;
mod cookbook;
mod indexer;
mod last_words;
mod reports;
mod session;
mod shutdown;
mod unmarked;
mod watchdog;
