//! Deterministic fault injection for code that starts child processes, shuts down and races.
