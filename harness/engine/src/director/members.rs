//! Keeps the actions that affect other processes inside the tree.

use misfire_process::internal::kill;
use misfire_process::link::Reply;
use misfire_process::{Backend, Process};
use nix::unistd::{Pid, getpgid};

use super::Director;

impl Director {
    /// The warden is not in the tree.
    fn is_in_tree(&self, pid: u32) -> bool {
        match Backend::current() {
            Backend::Linux => Process::is_below(pid, self.warden),
            _ => {
                let [pid, root] = [pid, self.root].map(|pid| Pid::from_raw(pid.cast_signed()));
                let is_other = pid.as_raw() > 1 && pid.as_raw().cast_unsigned() != self.warden;
                is_other && getpgid(Some(pid)) == Ok(root)
            }
        }
    }

    /// Answers a `signal parent`.
    pub(super) fn allow_signal(&self, caller: u32, parent: u32) -> Reply {
        // The portable back end cannot tell an orphan from a process that left the root's group.
        let is_orphan = || match Backend::current() {
            Backend::Linux => self.is_in_tree(caller),
            _ => parent == self.warden || kill(parent, 0).is_err(),
        };
        if self.is_in_tree(parent) {
            Reply::Go
        } else if is_orphan() {
            Reply::Unaided
        } else {
            Reply::Refused("cannot `signal parent`: misfire did not start its parent".to_owned())
        }
    }

    /// Answers a `foreground`. Any other terminal than the tree's own is the user's.
    pub(super) fn allow_foreground(&self, session: u32) -> Reply {
        let why =
            "cannot `foreground` on a terminal from outside the run: use `misfire run --terminal`";
        match session == self.warden || self.is_in_tree(session) {
            true => Reply::Go,
            false => Reply::Refused(why.to_owned()),
        }
    }
}
