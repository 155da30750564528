//! Who has what open, inside the tree and out.

use super::Inquiry;
use crate::procfs;
use crate::rest::descriptors::{Descriptor, Target, held_by};
use crate::rest::snapshot::live;

impl Inquiry<'_> {
    pub(super) fn held_inside(&self) -> &[(Descriptor, Target)] {
        self.held_inside.get_or_init(|| {
            let owners = self.snapshot.processes().filter_map(live);
            owners
                .flat_map(|owner| held_by(owner, &self.snapshot.own_files))
                .collect()
        })
    }

    /// What the tree's parent, from which it inherits, and the ignored processes have open.
    pub(super) fn held_nearby(&self) -> &[Target] {
        self.held_nearby.get_or_init(|| {
            let parent = self.snapshot.threads.first().map(|top| top.status.parent);
            let ignored = self.snapshot.scope.ignored_processes.iter().copied();
            self.targets(parent.into_iter().chain(ignored))
        })
    }

    /// What any process outside the tree has open, as far as we may know. This is slow.
    pub(super) fn held_anywhere(&self) -> &[Target] {
        self.held_anywhere.get_or_init(|| {
            let is_outside = |pid: &u32| {
                self.snapshot
                    .processes()
                    .all(|threads| threads[0].id.0 != *pid)
            };
            let pids = procfs::numbered("/proc").unwrap_or_default();
            self.targets(pids.into_iter().filter(is_outside))
        })
    }

    fn targets(&self, pids: impl Iterator<Item = u32>) -> Vec<Target> {
        pids.flat_map(|pid| held_by((pid, pid), &self.snapshot.own_files))
            .map(|(_, target)| target)
            .collect()
    }
}
