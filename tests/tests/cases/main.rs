//! The specs of the reference cases.

mod indexer;
mod last_words;
mod session;
mod shutdown;
mod watchdog;
