//! Own a process tree: spawn it, tail it, see it rest and end it.
