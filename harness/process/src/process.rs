//! Listing the processes of a tree, without waiting for rest.

use std::{fmt, io};

use crate::procfs;
use crate::text::printable;

/// A process of a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's id. An orphan's parent is the warden.
    pub parent: u32,
    /// Its arguments, the program first. Only its name if they cannot be read, as for a zombie.
    pub command: Vec<String>,
    /// Whether it is alive.
    pub state: State,
}

/// Whether a process is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Alive and not stopped, whether blocked or on a CPU.
    Running,
    /// Stopped by a signal or a debugger.
    Stopped,
    /// Ended, and not yet reaped.
    Zombie,
}

impl State {
    /// `running`, `stopped` or `zombie`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Zombie => "zombie",
        }
    }

    /// A process's state from its threads' state letters. It is alive while any thread is.
    pub(crate) fn of_threads(letters: impl IntoIterator<Item = u8>) -> Self {
        match letters.into_iter().find(|letter| !b"ZX".contains(letter)) {
            None => Self::Zombie,
            Some(b'T' | b't') => Self::Stopped,
            Some(_) => Self::Running,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Process {
    /// The current descendants of a process, parents first. The list is empty without `/proc`.
    pub fn below(top: u32) -> Vec<Self> {
        let pids = procfs::descendants(top);
        pids.into_iter().filter_map(Self::read).collect()
    }

    /// Whether a process descends from `top`. Unlike a list, this is exact while others start and end.
    #[doc(hidden)]
    pub fn is_below(pid: u32, top: u32) -> bool {
        const MAX_STEPS: usize = 1024;
        let mut at = pid;
        for _ in 0..MAX_STEPS {
            at = match procfs::parent(at) {
                Some(parent) if parent == top => return true,
                Some(parent @ 2..) => parent,
                // An ancestor has just ended, and its children have a new parent.
                None if at != pid => pid,
                _ => return false,
            };
        }
        false
    }

    fn read(pid: u32) -> Option<Self> {
        let tids = procfs::threads(pid).into_iter();
        let threads: Vec<_> = tids.filter_map(|tid| procfs::status(pid, tid)).collect();
        let first = threads.first()?;
        let cmdline = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        Some(Self {
            pid,
            parent: first.parent,
            command: procfs::arguments(&cmdline, &first.name),
            state: State::of_threads(threads.iter().map(|thread| thread.state)),
        })
    }
}

/// Formats as `sleep 60 (pid 12, running)`, with control characters escaped.
impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = printable(&self.command.join(" "));
        write!(f, "{command} (pid {}, {})", self.pid, self.state)
    }
}

/// The members of a process group according to `ps`, for the portable back end.
pub(crate) fn group_members(group: u32) -> io::Result<Vec<Process>> {
    let listing = std::process::Command::new("ps")
        .args("-A -o pid= -o ppid= -o pgid= -o stat= -o args=".split(' '))
        .output()
        .map_err(|error| {
            let message = format!("cannot run `ps` to list processes: {error}");
            io::Error::new(error.kind(), message)
        })?;
    let member = |line: &str| {
        let mut words = line.split_whitespace();
        let mut number = || words.next()?.parse::<u32>().ok();
        let (pid, parent, its_group) = (number()?, number()?, number()?);
        let state = State::of_threads(words.next()?.bytes().take(1));
        (its_group == group).then(|| Process {
            pid,
            parent,
            command: words.map(str::to_owned).collect(),
            state,
        })
    };
    Ok(String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter_map(member)
        .collect())
}
