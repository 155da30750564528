//! A temporary folder and a trace file for each run in progress.
//!
//! Creating and removing them takes a seventh of a small test's run, so they are reused if the last
//! run left the folder empty.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Mutex;

use misfire_engine::trace::Trace;
use misfire_process::{Backend, Launch, Tree};

/// A longer trace is not appended to, but replaced.
const MAX_TRACE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct TempDirPool(Mutex<Option<Root>>);

struct Root {
    folder: PathBuf,
    /// An empty process tree. Its warden removes `folder` even if misfire is killed.
    _cleanup: Tree,
    unused: Vec<RunDir>,
    made: usize,
}

pub(super) struct RunDir {
    pub path: PathBuf,
    pub trace: PathBuf,
    /// Positioned after what earlier runs wrote.
    reader: File,
    traced: usize,
    permissions: fs::Permissions,
}

impl TempDirPool {
    pub fn take(&self) -> io::Result<RunDir> {
        let mut root = self.0.lock().unwrap();
        let root = match &mut *root {
            Some(root) => root,
            none => none.insert(Root::new()?),
        };
        if let Some(dir) = root.unused.pop() {
            return Ok(dir);
        }
        root.made += 1;
        RunDir::new(root.folder.join(root.made.to_string()))
    }

    /// Returns the run's trace. All processes of the run must have ended.
    pub fn release(&self, mut dir: RunDir) -> io::Result<Trace> {
        let mut traced = Vec::new();
        dir.traced += dir.reader.read_to_end(&mut traced)?;
        let trace = Trace::parse(&String::from_utf8_lossy(&traced)).with_losses(&dir.trace);
        // A line that a killed process left unfinished would merge with the next run's first line.
        let is_whole = traced.last().is_none_or(|last| *last == b'\n')
            && trace.reached_lost.is_none()
            && trace.verdict_lost.is_none();
        // The portable back end can lose track of a process, which might still write here.
        if Backend::current() == Backend::Linux && is_whole && dir.is_reusable() {
            let mut root = self.0.lock().unwrap();
            let root = root.as_mut().expect("`take` made the root folder");
            root.unused.push(dir);
        } else {
            // The warden removes whatever is left.
            let _ = (fs::remove_dir_all(&dir.path), fs::remove_file(&dir.trace));
        }
        Ok(trace)
    }
}

impl Root {
    fn new() -> io::Result<Self> {
        let folder = tempfile::TempDir::with_prefix("misfire-")?.keep();
        Ok(Self {
            _cleanup: Tree::spawn(Launch::new("/bin/sh").args(["-c", ":"]).scratch(&folder))?,
            folder,
            unused: Vec::new(),
            made: 0,
        })
    }
}

impl RunDir {
    fn new(path: PathBuf) -> io::Result<Self> {
        fs::create_dir(&path)?;
        let trace = path.with_extension("trace");
        Ok(Self {
            reader: File::create_new(&trace)?,
            traced: 0,
            permissions: path.metadata()?.permissions(),
            path,
            trace,
        })
    }

    fn is_reusable(&self) -> bool {
        let (folder, trace) = (self.path.symlink_metadata(), self.trace.metadata());
        self.traced < MAX_TRACE_BYTES
            && trace.is_ok_and(|trace| trace.len() == self.traced as u64)
            && folder.is_ok_and(|folder| folder.permissions() == self.permissions)
            && fs::read_dir(&self.path).is_ok_and(|mut entries| entries.next().is_none())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_run_sees_no_files_or_trace_of_the_previous_run() {
        let pool = TempDirPool::default();
        for (guard, leaves_file) in [
            ("one", false),
            ("two", false),
            ("three", true),
            ("four", false),
        ] {
            let dir = pool.take().unwrap();
            assert_eq!(fs::read_dir(&dir.path).unwrap().count(), 0);
            if leaves_file {
                fs::write(dir.path.join("leftover"), "").unwrap();
            }
            let mut trace = File::options().append(true).open(&dir.trace).unwrap();
            writeln!(trace, "reached\t{guard}").unwrap();
            let is_cut = guard == "one";
            if is_cut {
                misfire_fixtures::lost::mark(&dir.trace, "reached", "no space");
            }
            let trace = pool.release(dir).unwrap();
            assert_eq!(Vec::from_iter(trace.reached), [guard]);
            assert_eq!(trace.reached_lost.is_some(), is_cut);
        }
        let root = pool.take().unwrap().path.parent().unwrap().to_owned();
        drop(pool);
        assert!(!root.exists());
    }
}
