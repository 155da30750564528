//! What to run, and how.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::cancel::Cancel;
use crate::intercept;

const DEFAULT_TAIL: usize = 64 * 1024;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What a program reads on stdin.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Stdin {
    /// Nothing: `/dev/null`.
    #[default]
    Null,
    /// The stdin of this process.
    Inherit,
    /// These bytes through a pipe, which is then closed.
    Bytes(Vec<u8>),
}

/// A program to start, built like [`std::process::Command`].
///
/// The program gets descriptors 0, 1 and 2 only, an empty signal mask, the default action for every
/// signal, and a process group of its own (unless it inherits a terminal as its stdin).
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    env: BTreeMap<OsString, Option<OsString>>,
    env_cleared: bool,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) stdin: Stdin,
    pub(crate) has_terminal: bool,
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) tail: usize,
    pub(crate) memory_cap: Option<u64>,
    pub(crate) cancel: Option<Cancel>,
    pub(crate) intercept: Option<intercept::Config>,
}

impl Launch {
    /// Runs `program`. A name without a slash is searched for in the program's own `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            args: Vec::new(),
            env: BTreeMap::new(),
            env_cleared: false,
            cwd: None,
            stdin: Stdin::Null,
            has_terminal: false,
            scratch: None,
            tail: DEFAULT_TAIL,
            memory_cap: None,
            cancel: None,
            intercept: None,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets an environment variable.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.env
            .insert(name.as_ref().to_owned(), Some(value.as_ref().to_owned()));
        self
    }

    /// Sets environment variables.
    pub fn envs(
        &mut self,
        pairs: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        for (name, value) in pairs {
            self.env(name, value);
        }
        self
    }

    /// Removes an environment variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.as_ref().to_owned(), None);
        self
    }

    /// Removes all environment variables, inherited or set so far.
    pub fn env_clear(&mut self) -> &mut Self {
        self.env.clear();
        self.env_cleared = true;
        self
    }

    /// Sets the working directory. A relative program path is resolved from there.
    pub fn cwd(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.cwd = Some(dir.as_ref().to_owned());
        self
    }

    /// Sets what the program reads.
    pub fn stdin(&mut self, stdin: Stdin) -> &mut Self {
        self.stdin = stdin;
        self
    }

    /// Makes the program the foreground job of a new terminal, which is all three of its streams.
    ///
    /// Nothing is typed, and all output counts as stdout. On the portable back end, starting it fails
    /// with [`Unsupported`](std::io::ErrorKind::Unsupported).
    #[doc(hidden)]
    pub fn terminal(&mut self) -> &mut Self {
        self.has_terminal = true;
        self
    }

    /// Names a folder that the caller created, and that misfire removes with all its contents.
    ///
    /// It is removed after [`Tree::end`](crate::Tree::end), if the program fails to start, and if
    /// this process dies, even by SIGKILL.
    pub fn scratch(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.scratch = Some(dir.as_ref().to_owned());
        self
    }

    /// Sets how many of the last bytes of stdout, and of stderr, are kept. The default is 64 KiB.
    pub fn tail(&mut self, bytes: usize) -> &mut Self {
        self.tail = bytes;
        self
    }

    /// Ends the tree once its processes together use more than `bytes` of memory.
    ///
    /// Memory is sampled during [`run`](crate::run) and [`Tree::pump`](crate::Tree::pump), every 5
    /// to 50 ms. The tree can exceed the cap between samples. The portable back end ignores the cap.
    pub fn memory_cap(&mut self, bytes: u64) -> &mut Self {
        self.memory_cap = Some(bytes);
        self
    }

    /// Makes [`run`](crate::run) and [`Tree::pump`](crate::Tree::pump) fail with
    /// [`Interrupted`](std::io::ErrorKind::Interrupted) once `cancel` is cancelled.
    pub fn cancel(&mut self, cancel: &Cancel) -> &mut Self {
        self.cancel = Some(cancel.clone());
        self
    }

    /// Runs the tree under a [tracer](crate::Tree::tracer).
    ///
    /// Where that is impossible, starting it fails with [`Unsupported`](std::io::ErrorKind::Unsupported).
    #[doc(hidden)]
    pub fn intercept(&mut self, config: intercept::Config) -> &mut Self {
        self.intercept = Some(config);
        self
    }

    /// The program's whole environment.
    pub(crate) fn environment(&self) -> Vec<(OsString, OsString)> {
        let inherited = (!self.env_cleared)
            .then(std::env::vars_os)
            .into_iter()
            .flatten();
        let set = self
            .env
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        inherited
            .filter(|(name, _)| !self.env.contains_key(name))
            .chain(set)
            .collect()
    }

    /// The paths at which to try the program, in order.
    pub(crate) fn candidates(&self, environment: &[(OsString, OsString)]) -> Vec<PathBuf> {
        if self.program.is_empty() || self.program.as_bytes().contains(&b'/') {
            return vec![self.program.clone().into()];
        }
        let path = environment
            .iter()
            .find(|(name, _)| name == "PATH")
            .map(|(_, value)| value.clone());
        let path = path
            .or_else(|| std::env::var_os("PATH"))
            .unwrap_or_else(|| DEFAULT_PATH.into());
        std::env::split_paths(&path)
            .map(|dir| dir.join(&self.program))
            .collect()
    }
}
