//! Files that are kept open only for speed, within one limit for the whole process.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sys;

/// Each open `/proc` file holds a page of kernel memory.
const MAX_OPEN: usize = 8192;

fn open_fds() -> MutexGuard<'static, BTreeSet<RawFd>> {
    static OPEN: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
pub(crate) struct CachedFile(pub File);

impl CachedFile {
    /// Closes the file if the limit is reached.
    pub fn new(file: File) -> Option<Self> {
        let mut open = open_fds();
        let has_room = open.len() < MAX_OPEN && sys::reserve_descriptors(&file);
        (has_room && open.insert(file.as_raw_fd())).then(|| Self(file))
    }

    /// Removes the cached files from a list of this process's descriptors.
    pub fn exclude_from(fds: &mut Vec<u32>) {
        let open = open_fds();
        fds.retain(|fd| !open.contains(&fd.cast_signed()));
    }
}

impl Drop for CachedFile {
    fn drop(&mut self) {
        open_fds().remove(&self.0.as_raw_fd());
    }
}
