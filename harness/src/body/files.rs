//! Detects a file that one order of a search leaves for the next, since it outlives the tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use misfire_engine::protocol::Command;
use misfire_engine::schedule::Incomplete;

use crate::client::{Client, lock};
use crate::sys::{self, FileUse};

type Uses = BTreeSet<(FileUse, PathBuf)>;

/// On the heap, since orders share a process only while no static changes.
static USES: LazyLock<Box<Mutex<Uses>>> = LazyLock::new(Box::default);
/// A forked child must not take the lock, which another thread may have held at the fork.
static BODY_PID: AtomicU32 = AtomicU32::new(0);

pub(super) fn watch() {
    LazyLock::force(&USES);
    BODY_PID.store(std::process::id(), Relaxed);
    sys::hook_file_calls(|used, path| {
        if BODY_PID.load(Relaxed) == std::process::id()
            && let Ok(path) = std::path::absolute(path)
        {
            lock(&USES).insert((used, path));
        }
    });
}

/// Call it once an order has dropped everything that could remove a file.
pub(super) fn report_left(client: &Client) {
    let uses = std::mem::take(&mut *lock(&USES));
    let is_state = |(used, path): &&(FileUse, PathBuf)| match used {
        FileUse::Read => false,
        // A file that is only appended to is a log.
        FileUse::Append => uses.contains(&(FileUse::Read, path.clone())),
        FileUse::Write => true,
    };
    let mut paths = uses.iter().filter(is_state).map(|(_, path)| path);
    if let Some(path) = paths.find(|path| !path.starts_with(client.dir.path()) && is_stored(path)) {
        let path = path.display().to_string();
        client.send(Command::Incomplete(Incomplete::LeftFile(path)));
    }
}

fn is_stored(path: &Path) -> bool {
    let found = path.symlink_metadata();
    !path.starts_with("/proc") && found.is_ok_and(|found| found.is_file() || found.is_dir())
}
