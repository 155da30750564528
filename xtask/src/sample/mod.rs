//! A user's crate outside the checkout: two guards, and a spec and a claim for each.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::task::{self, Result};

pub const TESTS: usize = 4;
const TOKIO: &str = r#"tokio = { version = "1", features = ["full"] }"#;

/// Removed on drop, with all that was built in it.
pub struct Sample {
    home: tempfile::TempDir,
}

impl Sample {
    /// `source` says how to depend on the misfire crate in the given folder of the checkout.
    pub fn new(source: impl Fn(&str) -> String) -> Result<Self> {
        let (points, misfire) = (source("harness/points"), source("harness"));
        let sample = Self::with(&format!(
            "misfire-points = {{ {points} }}\n\n[dev-dependencies]\nmisfire = {{ {misfire} }}\n"
        ))?;
        sample.write("src/lib.rs", include_str!("lib.rs.in"))?;
        sample.write("tests/specs.rs", include_str!("specs.rs.in"))?;
        Ok(sample)
    }

    /// A crate with tokio and one test, and no misfire.
    pub fn without_misfire() -> Result<Self> {
        let sample = Self::with("")?;
        sample.write("src/lib.rs", "")?;
        sample.write("tests/plain.rs", "#[tokio::test]\nasync fn plain() {}\n")?;
        Ok(sample)
    }

    fn with(dependencies: &str) -> Result<Self> {
        let home = tempfile::Builder::new()
            .prefix("misfire-sample-")
            .tempdir()?;
        let sample = Self { home };
        let package = "[package]\nname = \"sample\"\nversion = \"0.1.0\"\nedition = \"2024\"";
        let manifest = format!(
            "{package}\n\n[lib]\ntest = false\ndoctest = false\n\n[dependencies]\n{TOKIO}\n{dependencies}"
        );
        sample.write("Cargo.toml", &manifest)?;
        // The same versions as ours, where it shares a dependency.
        fs::copy(
            task::root().join("Cargo.lock"),
            sample.dir().join("Cargo.lock"),
        )?;
        Ok(sample)
    }

    /// Leaves out what makes the build slower and proves nothing: debug information, and most of tokio.
    pub fn trim_build(&self) -> Result {
        let manifest = fs::read_to_string(self.dir().join("Cargo.toml"))?;
        let manifest = manifest.replace(r#""full""#, r#""io-util", "process", "rt""#);
        self.write(
            "Cargo.toml",
            &(manifest + "\n[profile.dev]\ndebug = false\nincremental = false\n"),
        )
    }

    pub fn dir(&self) -> PathBuf {
        self.outside("sample")
    }

    /// A path outside the crate.
    pub fn outside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, path: &str, text: &str) -> Result {
        let path = self.dir().join(path);
        fs::create_dir_all(path.parent().expect("it is in the crate"))?;
        Ok(fs::write(path, text)?)
    }

    /// `program` in the crate, with the programs in `outside("installed/bin")` first on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = self.outside("installed/bin:").into_os_string();
        path.extend(std::env::var_os("PATH"));
        let mut command = Command::new(program);
        command.current_dir(self.dir()).env("PATH", path);
        command.env("CARGO_TARGET_DIR", self.dir().join("target"));
        command
    }
}
