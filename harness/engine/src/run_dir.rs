//! The temporary directory of one run. The run's warden removes it.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use misfire_fixtures::{Options, Plan, journal};
use misfire_process::{Launch, link};

use crate::sys;

#[derive(Clone, Debug)]
pub struct RunDir(PathBuf);

impl RunDir {
    /// Creates one in the temporary directory, or beside this program if fixtures cannot run there.
    ///
    /// A fixture is a hard link to this program, or a copy on another file system. With
    /// `avoid_copies`, the directory also goes beside the program where that saves the copy.
    pub(crate) fn create(avoid_copies: bool) -> io::Result<Self> {
        let temporary = std::path::absolute(std::env::temp_dir())?;
        let program = std::env::current_exe()?;
        let device = |path: &Path| path.metadata().map(|file| file.dev()).ok();
        let is_unsuitable =
            sys::is_noexec(&temporary) || (avoid_copies && device(&temporary) != device(&program));
        // The crate `tempfile` would add five more crates to every user's build.
        let create = |parent: &Path| nix::unistd::mkdtemp(&parent.join("misfire-XXXXXX"));
        let beside_program = program.parent().filter(|_| is_unsuitable);
        let created = beside_program.and_then(|parent| create(parent).ok());
        let created = created.map_or_else(|| create(&temporary), Ok);
        created.map(Self).map_err(|errno| {
            let error = io::Error::from(errno);
            let help = "set TMPDIR to a writable directory";
            let why = format!("cannot create a temporary directory ({error}): {help}");
            io::Error::new(error.kind(), why)
        })
    }

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn trace(&self) -> PathBuf {
        self.0.join("trace")
    }

    pub fn clock(&self) -> PathBuf {
        self.0.join("clock")
    }

    /// Where fixtures and armed programs call the director.
    pub fn socket(&self) -> PathBuf {
        self.0.join("stage")
    }

    /// Where a spec's body connects to the director.
    pub fn body_socket(&self) -> PathBuf {
        self.0.join("body")
    }

    pub fn fixtures(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// Creates a fixture that reports to this run, in front of `wrapped` unless that is empty.
    pub(crate) fn install(
        &self,
        name: &str,
        plan: &Plan,
        wrapped: &[OsString],
    ) -> io::Result<PathBuf> {
        std::fs::create_dir_all(self.fixtures())?;
        let options = Options::new().journal(self.journal()).stage(self.socket());
        misfire_fixtures::install(&self.fixtures(), name, plan, &options.wrap(wrapped))
    }

    /// Lets the program find the director and the fixtures, and gives the directory to its warden.
    pub(crate) fn attach(&self, launch: &mut Launch) {
        let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let dirs = [self.fixtures()].into_iter();
        if let Ok(path) = std::env::join_paths(dirs.chain(std::env::split_paths(&path))) {
            launch.env("PATH", path);
        }
        launch
            .env(link::VARIABLE, self.socket())
            .env(journal::VARIABLE, self.journal())
            .scratch(&self.0);
    }

    /// For a directory that never reached a warden.
    pub(crate) fn remove(&self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
