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

    /// Whether the parent only stands between the caller and the program that talks to it, as the
    /// shell of `system` does. It then has the caller's own streams.
    fn is_wrapper(&self, caller: u32, parent: u32) -> bool {
        let stream = |pid, fd| std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok();
        let shares = |pid, fd| stream(pid, fd).is_some_and(|it| Some(it) == stream(caller, fd));
        parent != self.root && (shares(parent, 1) || shares(parent, 0) && !shares(self.root, 0))
    }

    /// Answers a `signal parent`.
    pub(super) fn allow_signal(&mut self, caller: u32, parent: u32) -> Reply {
        // Only the gauntlet asks, and its drivers are commands.
        self.has_signalled_wrapper |= self.spec.is_none() && self.is_wrapper(caller, parent);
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
