//! Asks cargo for a workspace's test binaries, and runs their tests as cargo would, without it.

mod build;
mod cases;
mod environment;
mod flags;
mod in_place;
mod inputs;
mod stamp;
mod workspace;

pub use build::{Artifacts, Build, BuildFailure, Built, CompileError, Unit};
pub use cases::{Listed, TestBinary, TestCase};
pub use in_place::{Products, build_in_place};
pub use inputs::{is_local, variables_read};
pub use stamp::{Outside, Stamp};
pub use workspace::{Workspace, find_manifest, folder};
