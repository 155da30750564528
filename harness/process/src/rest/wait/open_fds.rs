//! The open descriptors of processes inside and outside the tree.

use super::Classifier;
use crate::procfs;
use crate::rest::descriptors::{Descriptor, FdTarget, open_in};
use crate::rest::snapshot::live_thread;
use crate::rest::thread_files::ThreadId;

impl Classifier<'_> {
    pub(super) fn fds_in_tree(&self) -> &[(Descriptor, FdTarget)] {
        self.fds_in_tree.get_or_init(|| {
            let owners = self.snapshot.processes().filter_map(live_thread);
            owners.flat_map(open_in).collect()
        })
    }

    /// The descriptors of the ignored processes, and of the parent from which the tree inherits.
    pub(super) fn fds_of_neighbours(&self) -> &[FdTarget] {
        self.fds_of_neighbours.get_or_init(|| {
            let parent = self.snapshot.threads.first().map(|top| top.status.parent);
            let ignored = self.snapshot.scope.ignored_processes.iter().copied();
            self.targets(parent.into_iter().chain(ignored))
        })
    }

    /// The descriptors of every process outside the tree that we may inspect. This is slow.
    pub(super) fn fds_outside_tree(&self) -> &[FdTarget] {
        self.fds_outside_tree.get_or_init(|| {
            let is_outside = |&pid: &u32| !self.snapshot.has_process(pid);
            let pids = procfs::numbered("/proc").unwrap_or_default();
            self.targets(pids.into_iter().filter(is_outside))
        })
    }

    fn targets(&self, pids: impl Iterator<Item = u32>) -> Vec<FdTarget> {
        pids.flat_map(|pid| open_in(ThreadId::main_thread(pid)))
            .map(|(_, target)| target)
            .collect()
    }
}
