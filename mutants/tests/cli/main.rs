//! The command line, run on generated projects.

mod any_language;
mod arming;
mod changes;
mod explore;
mod gauntlet;
mod guards;
mod lies;
mod machine;
mod manual;
mod nothing_survives;
mod proof_page;
mod readme;
mod reports;
mod run;
mod sample;
mod shards;
mod specs;
mod support;
mod usage;
mod warm;
