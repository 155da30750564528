//! What a warden needs to know. The parent prepares it all, because a warden may not allocate.

use std::ffi::{CString, OsStr, c_char};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::{path, ptr};

use nix::unistd::{Pid, getpgrp};

use crate::backend::Backend;
use crate::intercept::Tracer;
use crate::launch::{Launch, Stdin};
use crate::{procfs, sys};

/// As an argument of `setpgid`: the calling process, or a new group that it leads.
pub(super) const SELF: Pid = Pid::from_raw(0);

pub(super) struct Config {
    /// The paths at which to try the program, in order.
    pub paths: Vec<CString>,
    pub argv: CStringArray,
    pub envp: CStringArray,
    pub cwd: Option<CString>,
    /// An absolute path.
    pub scratch: Option<CString>,
    pub parent: Pid,
    /// The process group for the root to join, or [`SELF`].
    pub group: Pid,
    /// Whether stdin is a new terminal, on which the root is to be the foreground job.
    pub has_terminal: bool,
    /// If false, the tree is only the root's process group.
    pub is_subreaper: bool,
    pub has_children_file: bool,
    /// Whether to clean up and exit as soon as the tree is empty, without being told to.
    pub exit_when_empty: bool,
    pub descriptor_limit: libc::rlimit,
    pub is_under_valgrind: bool,
    /// The seccomp filter of a root that is traced.
    pub filter: Option<Vec<[u8; 8]>>,
}

impl Config {
    pub fn new(launch: &Launch, exit_when_empty: bool) -> io::Result<Self> {
        let environment = launch.environment();
        let paths = c_strings(launch.candidates(&environment))?;
        let variables = environment.into_iter().map(|(mut pair, value)| {
            pair.reserve(value.len() + 2);
            pair.push("=");
            pair.push(value);
            pair
        });
        let is_subreaper = Backend::current() == Backend::Linux;
        // A process outside the terminal's foreground group is stopped when it reads the terminal.
        let joins_our_group = is_subreaper
            && !launch.has_terminal
            && matches!(launch.stdin, Stdin::Inherit)
            && io::stdin().is_terminal();
        Ok(Self {
            paths,
            argv: CStringArray::new([&launch.program].into_iter().chain(&launch.args))?,
            envp: CStringArray::new(variables)?,
            cwd: c_strings(&launch.cwd)?.pop(),
            scratch: c_strings(launch.scratch.as_ref().map(path::absolute).transpose()?)?.pop(),
            parent: Pid::this(),
            group: if joins_our_group { getpgrp() } else { SELF },
            has_terminal: launch.has_terminal,
            is_subreaper,
            has_children_file: is_subreaper && procfs::has_children_file(),
            exit_when_empty,
            descriptor_limit: sys::users_descriptor_limit(),
            is_under_valgrind: std::env::var("LD_PRELOAD")
                .is_ok_and(|libraries| libraries.contains("vgpreload_core")),
            filter: launch
                .intercept
                .as_ref()
                .map(Tracer::first_filter)
                .transpose()?,
        })
    }
}

/// A list of C strings that ends in a null pointer, as `execve` takes it.
pub(super) struct CStringArray {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStringArray {
    fn new(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let strings = c_strings(texts)?;
        let pointers = strings.iter().map(|string| string.as_ptr());
        Ok(Self {
            pointers: pointers.chain([ptr::null()]).collect(),
            _strings: strings,
        })
    }

    pub fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}

fn c_strings(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    let convert = |text: &OsStr| {
        CString::new(text.as_bytes()).map_err(|_| {
            let message = format!("{text:?} contains a NUL byte");
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })
    };
    let texts = texts.into_iter();
    texts.map(|text| convert(text.as_ref())).collect()
}
