//! Asks cargo for a workspace's test binaries, and runs their tests directly, as cargo would.

mod build;
mod cache;
mod cases;
mod environment;
mod fingerprint;
mod in_place;
mod inputs;
mod options;
mod workspace;

pub use build::{Artifacts, Build, BuildFailure, CompileError, Unit};
pub use cache::BuildCache;
pub use cases::{Listed, TestBinary, TestCase, claimed_guard};
pub use fingerprint::Fingerprint;
pub use in_place::{Programs, build_in_place, wrapper_prefix, write_script};
pub use inputs::{is_local, variables_read};
pub use options::{CargoOptions, flag_values, shell_command};
pub use workspace::{Workspace, find_manifest, folder};
