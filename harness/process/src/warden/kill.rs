//! Killing a whole tree.
//!
//! The warden signals only its own children and their groups. It has not reaped them, so their pids
//! cannot have been reused. When a child dies, its children become the warden's, until none is left.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::fcntl::{AT_FDCWD, OFlag};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getsid, setpgid};

use super::config::SELF;
use super::supervisor::{NAME, REAP_BATCH, Supervisor};
use crate::{procfs, sys};

/// It cannot be caught or ignored, and it also ends a stopped process.
const KILL_SIGNAL: Signal = Signal::SIGKILL;
/// How long a warden inside the tree gets to end its own tree and remove its scratch folder.
const INNER_WARDEN_GRACE: Duration = Duration::from_secs(5);
/// How long to keep trying while no process dies.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);
/// No signal tells the warden that it has adopted an orphan, so it lists its children this often.
const RESCAN_INTERVAL: Duration = Duration::from_millis(10);
/// How long the portable back end waits for the root's group to become empty.
const GROUP_TIMEOUT: Duration = Duration::from_millis(250);

impl Supervisor<'_> {
    /// Kills every process of the tree, and returns whether that worked.
    pub fn kill_tree(&mut self) -> bool {
        match self.config.is_subreaper {
            true => self.kill_children(),
            false => self.kill_group(),
        }
    }

    fn kill_children(&mut self) -> bool {
        let started = Instant::now();
        let mut last_death = started;
        loop {
            let deaths = self.reap();
            if self.empty {
                return true;
            }
            let in_grace = started.elapsed() < INNER_WARDEN_GRACE;
            let (mut signalled, mut refused) = (false, false);
            let mut kill_one = |child| match self.kill_child(child, in_grace) {
                Ok(()) => signalled = true,
                Err(_) => refused = true,
            };
            if deaths == REAP_BATCH {
                self.for_newest_children(&mut kill_one);
            } else {
                self.for_each_child(&mut kill_one);
            }
            if deaths > 0 {
                last_death = Instant::now();
                continue;
            }
            if (refused && !signalled) || last_death.elapsed() > KILL_TIMEOUT {
                return false;
            }
            self.wait_for_signal(RESCAN_INTERVAL);
        }
    }

    /// When many zombies wait to be reaped, the live children are at the end of the list. If we
    /// signalled in list order, they would fork and exit before we reached them.
    fn for_newest_children(&self, visit: &mut dyn FnMut(Pid)) {
        let mut newest = [SELF; 128];
        let mut count = 0;
        self.for_each_child(&mut |child| {
            newest[count % newest.len()] = child;
            count += 1;
        });
        for index in (0..count).rev().take(newest.len()) {
            visit(newest[index % newest.len()]);
        }
    }

    fn kill_child(&self, child: Pid, in_grace: bool) -> nix::Result<()> {
        if in_grace && is_warden(child) {
            return kill(child, Signal::SIGTERM).and_then(|()| kill(child, Signal::SIGCONT));
        }
        // A fork cannot escape a signal to its group, so this stops a fork bomb. The tree must
        // have created the group: it is the child's own, the root's, or in another session.
        if let Ok(group) = getpgid(Some(child)) {
            let in_new_session = getsid(Some(child))
                .is_ok_and(|session| session.as_raw() > 0 && Ok(session) != getsid(None))
                && getpgid(Some(child)) == Ok(group);
            if group.as_raw() > 1 && (group == child || group == self.root || in_new_session) {
                let _ = killpg(group, KILL_SIGNAL);
            }
        }
        kill(child, KILL_SIGNAL)
    }

    fn for_each_child(&self, visit: &mut dyn FnMut(Pid)) {
        let open = || sys::open_at(AT_FDCWD, c"/proc/thread-self/children", OFlag::empty());
        match self.config.has_children_file.then(open) {
            Some(Ok(list)) => for_each_pid(&list, visit),
            _ => scan_for_children(visit),
        }
    }

    /// For the portable back end. It cannot wait for members that are not its children, so it polls.
    fn kill_group(&mut self) -> bool {
        // The group's id has not been reused: the root is not reaped, or we are a member until here.
        let _ = setpgid(SELF, SELF);
        let _ = killpg(self.root, KILL_SIGNAL);
        if !self.root_reaped {
            let _ = kill(self.root, KILL_SIGNAL);
        }
        let started = Instant::now();
        while !self.root_reaped && started.elapsed() < KILL_TIMEOUT {
            if self.reap() == 0 {
                self.wait_for_signal(RESCAN_INTERVAL);
            }
        }
        // `reap` may have joined the group again. Zombies that init has not reaped count as members.
        let started = Instant::now();
        while setpgid(SELF, SELF).is_ok()
            && killpg(self.root, None).is_ok()
            && started.elapsed() < GROUP_TIMEOUT
        {
            self.wait_for_signal(Duration::from_millis(1));
        }
        self.root_reaped
    }
}

/// Visits the pids in a `children` file, where a space follows each.
fn for_each_pid(file: &OwnedFd, visit: &mut dyn FnMut(Pid)) {
    let mut buffer = [0; 4096];
    let mut pid: i32 = 0;
    while let bytes @ [_, ..] = sys::read(file, &mut buffer) {
        for &byte in bytes {
            if byte.is_ascii_digit() {
                pid = pid.saturating_mul(10).saturating_add((byte - b'0').into());
            } else if pid > 0 {
                visit(Pid::from_raw(std::mem::take(&mut pid)));
            }
        }
    }
}

fn scan_for_children(visit: &mut dyn FnMut(Pid)) {
    let Ok(proc) = sys::open_at(AT_FDCWD, c"/proc", OFlag::O_DIRECTORY) else {
        return;
    };
    sys::for_each_entry(proc.as_fd(), &mut |name| {
        if let Some(pid) = name.to_str().ok().and_then(|name| name.parse().ok())
            && procfs::parent(pid) == Some(std::process::id())
        {
            visit(Pid::from_raw(pid.cast_signed()));
        }
    });
}

fn is_warden(pid: Pid) -> bool {
    let pid = pid.as_raw().cast_unsigned();
    procfs::read_start(pid, "comm", &mut [0; 32]).strip_suffix(b"\n") == Some(NAME.to_bytes())
}
