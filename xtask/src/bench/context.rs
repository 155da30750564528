//! What a benchmark measures, and where it keeps the crates that it generates.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::task::{self, Checkout, Result};

pub struct Context {
    pub checkout: Checkout,
    pub with_peers: bool,
    /// Each checkout has its own folder, so that its builds stay up to date.
    folder: PathBuf,
}

/// Holds the peers and the generated crates. It is outside the checkout, as a user's crate is.
pub fn cache() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    cache
        .unwrap_or_else(std::env::temp_dir)
        .join("misfire-bench")
}

impl Context {
    pub fn new(other: Option<&Path>, with_peers: bool) -> Result<Self> {
        let root = match other {
            Some(path) => path
                .canonicalize()
                .ok()
                .filter(|root| root.join("harness").is_dir()),
            None => Some(task::root().into()),
        };
        let root = root.ok_or("--checkout must name the top folder of a checkout of misfire")?;
        let folder = cache().join(root.to_string_lossy().trim_matches('/').replace('/', "-"));
        let checkout = match root == task::root() {
            true => Checkout::this(),
            false => Checkout {
                root,
                target: folder.join("target"),
            },
        };
        Ok(Self {
            checkout,
            with_peers,
            folder,
        })
    }

    /// The part of a dependency in `Cargo.toml` that names a folder of the checkout.
    pub fn path_to(&self, folder: &str) -> String {
        format!("path = {:?}", self.checkout.root.join(folder))
    }

    pub fn folder(&self, name: &str) -> Project {
        Project {
            dir: self.folder.join(name),
        }
    }

    /// A crate with these tables in its manifest. Its target folder is kept between runs.
    pub fn project(&self, name: &str, tables: &str) -> Result<Project> {
        let project = self.folder(name);
        let package =
            "[package]\nname = \"sample\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[workspace]\n";
        project.write("Cargo.toml", format!("{package}{tables}"))?;
        project.write(".gitignore", "/target\n/mutants.out*\n")?;
        Ok(project)
    }
}

pub struct Project {
    pub dir: PathBuf,
}

impl Project {
    /// Does not touch a file that already has this content, so that cargo does not rebuild it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result {
        let path = self.dir.join(path);
        if fs::read(&path).is_ok_and(|old| old == content.as_ref()) {
            return Ok(());
        }
        fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
        Ok(fs::write(path, content)?)
    }

    /// Every tool gets the same environment, without variables that slow down a failing test.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for name in ["RUST_BACKTRACE", "LD_LIBRARY_PATH", "CARGO_TARGET_DIR"] {
            command.env_remove(name);
        }
        command.env("INSTA_UPDATE", "no").current_dir(&self.dir);
        command
    }

    pub fn build_test(&self, args: &[&str]) -> Result<PathBuf> {
        task::build_test(self.command("cargo"), args)
    }
}
