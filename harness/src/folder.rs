//! The scratch folder of one process tree. Its warden removes it.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use misfire_fixtures::{Options, Plan, journal};
use misfire_process::Launch;
use misfire_process::link;

use crate::sys;

#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    /// Makes one in the temporary folder, or beside this program where fixtures, which are links to
    /// it, could not run there. With `spare_copies` that goes for another file system too.
    pub fn create(spare_copies: bool) -> io::Result<Self> {
        let temporary = std::path::absolute(std::env::temp_dir())?;
        let program = std::env::current_exe()?;
        let device = |path: &Path| path.metadata().map(|file| file.dev()).ok();
        let suits = sys::allows_programs(&temporary)
            && !(spare_copies && device(&temporary) != device(&program));
        let make = |parent: &Path| sys::make_folder(&parent.join("misfire-XXXXXX"));
        let beside_program = program
            .parent()
            .filter(|_| !suits)
            .and_then(|parent| make(parent).ok());
        let folder = beside_program.map_or_else(|| make(&temporary), Ok).map_err(|error| {
            let why = format!("cannot make a scratch folder ({error}): set TMPDIR to a folder that can be written");
            io::Error::new(error.kind(), why)
        })?;
        Ok(Self(folder))
    }

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn journal(&self) -> PathBuf {
        self.file("journal")
    }

    pub fn socket(&self) -> PathBuf {
        self.file("stage")
    }

    fn fixtures(&self) -> PathBuf {
        self.file("bin")
    }

    /// Makes a fixture that reports to this folder's stage, in front of `wrapped` if that is given.
    pub fn install(&self, name: &str, plan: &Plan, wrapped: &[OsString]) -> io::Result<PathBuf> {
        std::fs::create_dir_all(self.fixtures())?;
        let mut options = Options::new().journal(self.journal()).stage(self.socket());
        if !wrapped.is_empty() {
            options = options.wrap(wrapped.to_vec());
        }
        misfire_fixtures::install(&self.fixtures(), name, plan, &options)
    }

    /// Lets the program find this folder's stage and fixtures, and hands the folder to its warden.
    pub fn equip(&self, launch: &mut Launch) {
        let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        if let Ok(path) = std::env::join_paths(
            [self.fixtures()]
                .into_iter()
                .chain(std::env::split_paths(&path)),
        ) {
            launch.env("PATH", path);
        }
        launch
            .env(link::VARIABLE, self.socket())
            .env(journal::VARIABLE, self.journal())
            .scratch(&self.0);
    }

    /// For a folder that never reached a warden.
    pub fn remove(&self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
