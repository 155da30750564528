//! Ending a whole tree.
//!
//! Only the warden's own children are signalled. It has not reaped them, so their pids cannot have
//! passed to strangers. Each death hands it the next generation, until it has no child left.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use super::{BATCH, Duty, NAME};
use crate::procfs::{parent_in_stat, read_start};
use crate::sys::{fd, os};

/// What ends a process. It cannot be caught or ignored, and it ends a stopped process too.
const FATAL: i32 = libc::SIGKILL;
/// How long a warden within the tree gets to end its own tree and remove its scratch folder.
const INNER_WARDEN_GRACE: Duration = Duration::from_secs(5);
/// How long to go on while no process dies.
const PATIENCE: Duration = Duration::from_secs(30);
/// An orphan comes to us without a signal, so no wait may be longer than this.
const RESCAN: Duration = Duration::from_millis(10);

impl Duty<'_> {
    /// Ends every process of the tree, and tells whether that worked.
    pub(super) fn sweep(&mut self) -> bool {
        if self.orders.adopts {
            self.sweep_children()
        } else {
            self.sweep_group()
        }
    }

    fn sweep_children(&mut self) -> bool {
        let started = Instant::now();
        let mut last_death = started;
        loop {
            let deaths = self.reap();
            if self.empty {
                return true;
            }
            let gently = started.elapsed() < INNER_WARDEN_GRACE;
            let (mut signalled, mut refused) = (false, false);
            let mut end = |child| {
                let accepted = self.end_child(child, gently);
                signalled |= accepted;
                refused |= !accepted;
            };
            if deaths == BATCH {
                self.for_newest_children(&mut end);
            } else {
                self.for_each_child(&mut end);
            }
            if deaths > 0 {
                last_death = Instant::now();
                continue;
            }
            if (refused && !signalled) || last_death.elapsed() > PATIENCE {
                return false;
            }
            self.pause(RESCAN);
        }
    }

    /// Behind a backlog of zombies, the living are last in the list. By the time that a walk
    /// through it reached them, they would have forked and gone.
    fn for_newest_children(&self, visit: &mut dyn FnMut(libc::pid_t)) {
        let mut newest = [0; 128];
        let mut count = 0;
        self.for_each_child(&mut |child| {
            newest[count % newest.len()] = child;
            count += 1;
        });
        (0..count)
            .rev()
            .take(newest.len())
            .for_each(|index| visit(newest[index % newest.len()]));
    }

    fn end_child(&self, child: libc::pid_t, gently: bool) -> bool {
        // SAFETY: these calls take numbers, and `child` is ours and not reaped.
        unsafe {
            if gently && is_warden(child) {
                return libc::kill(child, libc::SIGTERM) == 0
                    && libc::kill(child, libc::SIGCONT) == 0;
            }
            // No fork slips past a signal to a group, which is what stops a fork bomb. The group
            // must be of the tree's making: the child's own, the root's, or in another session.
            let group = libc::getpgid(child);
            let session = libc::getsid(child);
            let in_new_session =
                session > 0 && session != libc::getsid(0) && libc::getpgid(child) == group;
            if group > 1 && (group == child || group == self.root || in_new_session) {
                libc::kill(-group, FATAL);
            }
            libc::kill(child, FATAL) == 0
        }
    }

    fn for_each_child(&self, visit: &mut dyn FnMut(libc::pid_t)) {
        let listed = self
            .orders
            .lists_children
            .then(|| fd::open_at(libc::AT_FDCWD, c"/proc/thread-self/children", 0));
        match listed.flatten() {
            Some(list) => for_each_number(&list, visit),
            None => scan_for_children(visit),
        }
    }

    /// The portable way. Members that are not our children can only be asked after.
    fn sweep_group(&mut self) -> bool {
        const GROUP_PATIENCE: Duration = Duration::from_millis(250);
        // SAFETY: these calls take numbers. The group's id was held until now, by the unreaped
        // root or by our own membership.
        unsafe {
            libc::setpgid(0, 0);
            libc::kill(-self.root, FATAL);
            if !self.root_reaped {
                libc::kill(self.root, FATAL);
            }
        }
        let started = Instant::now();
        while !self.root_reaped && started.elapsed() < PATIENCE {
            if self.reap() == 0 {
                self.pause(RESCAN);
            }
        }
        let started = Instant::now();
        // SAFETY: both take numbers. Reaping the root may have joined us to the group again, and
        // signal 0 is only a question. Zombies that init is slow to reap answer it too.
        while unsafe { libc::setpgid(0, 0) == 0 && libc::kill(-self.root, 0) == 0 }
            && started.elapsed() < GROUP_PATIENCE
        {
            self.pause(Duration::from_millis(1));
        }
        self.root_reaped
    }
}

/// Visits the numbers of a file in which a space follows each.
fn for_each_number(file: &OwnedFd, visit: &mut dyn FnMut(libc::pid_t)) {
    let mut buffer = [0; 4096];
    let mut number: libc::pid_t = 0;
    loop {
        let bytes = fd::read(file.as_raw_fd(), &mut buffer);
        if bytes.is_empty() {
            return;
        }
        for &byte in bytes {
            if byte.is_ascii_digit() {
                number = number
                    .saturating_mul(10)
                    .saturating_add((byte - b'0').into());
            } else if number > 0 {
                visit(std::mem::take(&mut number));
            }
        }
    }
}

fn scan_for_children(visit: &mut dyn FnMut(libc::pid_t)) {
    let Some(proc) = fd::open_at(libc::AT_FDCWD, c"/proc", libc::O_DIRECTORY) else {
        return;
    };
    os::for_each_entry(proc.as_raw_fd(), &mut |name| {
        let Some(pid) = name.to_str().ok().and_then(|name| name.parse::<i32>().ok()) else {
            return;
        };
        if parent_in_stat(read_start(pid.cast_unsigned(), "stat", &mut [0; 256]))
            == Some(std::process::id())
        {
            visit(pid);
        }
    });
}

fn is_warden(pid: libc::pid_t) -> bool {
    read_start(pid.cast_unsigned(), "comm", &mut [0; 32]).strip_suffix(b"\n")
        == Some(NAME.to_bytes())
}
