//! What a run's history says about its calls: their names, and which of them could be in another order.

mod faults;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::Path;
use std::rc::Rc;

use misfire_process::intercept::{
    Actor, History, Key, Operation, Record, SystemPoint, TEMP_PREFIX, Target,
};

pub use self::faults::{Fault, Severity, is_far_output};

/// Files here belong to the machine, and not to the program.
const SYSTEM_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// A history, with indexes. A *position* is an index of its records.
pub struct Recording<'a> {
    pub records: &'a [Record],
    history: &'a History,
    by_operation: BTreeMap<Operation, Vec<usize>>,
    /// The position of the wait that learnt of each process's end.
    reaped: BTreeMap<u32, usize>,
    /// The position of each process's last `@exec`.
    execs: BTreeMap<u32, usize>,
    /// The position at which each process got its second thread.
    threaded: BTreeMap<u32, usize>,
    arrivals: RefCell<HashMap<SystemPoint, Rc<[usize]>>>,
}

impl<'a> Recording<'a> {
    pub fn new(history: &'a History) -> Self {
        let mut recording = Self {
            records: &history.records,
            history,
            by_operation: BTreeMap::new(),
            reaped: BTreeMap::new(),
            execs: BTreeMap::new(),
            threaded: BTreeMap::new(),
            arrivals: RefCell::default(),
        };
        let mut pids = HashMap::new();
        for (at, Record { call, .. }) in history.records.iter().enumerate() {
            pids.insert(&call.actor, call.pid);
            let same_operation = recording.by_operation.entry(call.operation);
            same_operation.or_default().push(at);
            match (call.operation, &call.keys[..]) {
                (Operation::Exec, _) if !call.is_after => _ = recording.execs.insert(call.pid, at),
                (Operation::Thread, _) => _ = recording.threaded.entry(call.pid).or_insert(at),
                (Operation::Wait, [Key::Actor(child)]) => {
                    recording
                        .reaped
                        .extend(pids.get(child).map(|&pid| (pid, at)));
                }
                _ => {}
            }
        }
        recording
    }

    /// The record's point, with its actor and with no `#N`.
    pub fn point(&self, at: usize) -> Option<SystemPoint> {
        self.records[at].call.point().parse().ok()
    }

    /// The point that matches this arrival and no other.
    pub fn exact_point(&self, at: usize) -> Option<SystemPoint> {
        let point = self.point(at)?;
        let nth = self.arrivals(&point).binary_search(&at).ok()? + 1;
        Some(point.with_nth(Some(nth as u64)))
    }

    /// The positions that match `point`, whatever its `#N`.
    pub fn arrivals(&self, point: &SystemPoint) -> Rc<[usize]> {
        let mut known = self.arrivals.borrow_mut();
        let found = known.entry(point.clone().with_nth(None));
        let found = found.or_insert_with(|| {
            let all = self.of(point.operation());
            all.filter(|&at| point.matches(&self.records[at].call))
                .collect()
        });
        found.clone()
    }

    /// The positions that match `point` and its `#N`.
    pub fn matching(&self, point: &SystemPoint) -> Vec<usize> {
        let all = self.arrivals(point);
        match point.nth() {
            Some(nth) => Vec::from_iter(all.get(nth as usize - 1).copied()),
            None => all.to_vec(),
        }
    }

    /// The positions of one operation.
    pub fn of(&self, operation: Operation) -> impl DoubleEndedIterator<Item = usize> {
        self.by_operation
            .get(&operation)
            .into_iter()
            .flatten()
            .copied()
    }

    /// Whether the two could come in either order: no chain of starts and waits leads from one to the other.
    pub fn are_concurrent(&self, one: usize, other: usize) -> bool {
        !self.precedes(one.min(other), one.max(other))
    }

    /// Whether the later call's thread is that of the earlier one, or was started after it by that thread.
    ///
    /// Unlike the order that a wait gives, this one is certain: a shell reaps whichever child has ended.
    pub fn are_in_start_order(&self, one: usize, other: usize) -> bool {
        let (first, second) = (one.min(other), one.max(other));
        let (mut tid, mut position) = (self.records[second].call.tid, second + 1);
        while position > first && tid != self.records[first].call.tid {
            match self.history.births.get(&tid) {
                // A thread's id can be used again, which must not make a loop.
                Some(birth) if birth.position < position => {
                    (tid, position) = (birth.parent, birth.position);
                }
                _ => return false,
            }
        }
        position > first
    }

    fn precedes(&self, first: usize, second: usize) -> bool {
        let wait = self.reaped.get(&self.records[first].call.pid);
        self.are_in_start_order(first, second)
            || wait.is_some_and(|&it| first < it && it <= second && self.precedes(it, second))
    }

    /// Whether its process had more than one thread by then.
    pub fn is_threaded(&self, at: usize) -> bool {
        let pid = self.records[at].call.pid;
        self.threaded.get(&pid).is_some_and(|&since| since <= at)
    }

    /// Whether some other thread or process could have run beside it.
    pub fn has_company(&self, at: usize) -> bool {
        self.history.births.values().any(|birth| {
            birth.position <= at && self.reaped.get(&birth.pid).is_none_or(|&wait| wait >= at)
        })
    }

    /// The process that started this one. The root has none.
    pub fn parent_of(&self, pid: u32) -> Option<u32> {
        self.history.births.get(&pid).map(|birth| birth.parent_pid)
    }

    /// The position of the call that started this process.
    pub fn spawn_of(&self, pid: u32) -> Option<usize> {
        let birth = self.history.births.get(&pid)?;
        let mut spawns = self.of(Operation::Spawn);
        spawns.rfind(|&at| at < birth.position && self.records[at].call.tid == birth.parent)
    }

    /// Whether a new process made the call on its way to another program.
    pub fn is_before_exec(&self, at: usize) -> bool {
        let call = &self.records[at].call;
        call.actor.name == "fork" && self.execs.get(&call.pid).is_some_and(|&exec| at <= exec)
    }

    /// For an `@exec`, the point at which the new program starts.
    pub fn start_point(&self, exec: usize) -> Option<SystemPoint> {
        let actor = self.actor_after(exec)?;
        format!("@after-exec in {actor}").parse().ok()
    }

    /// The program's first call after its exec is the first that has its name.
    fn actor_after(&self, exec: usize) -> Option<&'a Actor> {
        let call = &self.records[exec].call;
        let mut later = self.records[exec + 1..].iter();
        let first = later.find(|it| it.call.pid == call.pid && it.call.actor != call.actor)?;
        Some(&first.call.actor)
    }

    /// The position at which the root became the program that it stayed. Earlier calls are those of
    /// a launcher, such as a version manager's script.
    pub fn launch(&self) -> usize {
        let mut execs = self.execs.iter();
        let root = execs.find(|(pid, _)| self.parent_of(**pid).is_none());
        root.map_or(0, |(_, &at)| at)
    }

    fn has_children(&self, pid: u32) -> bool {
        let mut births = self.history.births.values();
        births.any(|birth| birth.parent_pid == pid && birth.pid != pid)
    }
}

/// The files that a call names, except those of the machine.
pub fn paths(record: &Record) -> impl Iterator<Item = &Path> {
    let paths = record.call.keys.iter().filter_map(|key| match key {
        Key::Path { path, .. } => Some(path.as_path()),
        _ => None,
    });
    // Shared memory is the program's own.
    let is_own = |path: &&Path| {
        path.starts_with("/dev/shm") || !SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it))
    };
    (paths.filter(is_own)).filter(|path| !path.file_name().is_some_and(is_temp_dir))
}

/// Whether it is the name of a run's own `TMPDIR`, which no other run has.
pub fn is_temp_dir(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes())
}

/// Whether the call creates, changes or removes a file or a folder.
pub fn changes_file(record: &Record) -> bool {
    let changes = match (record.call.operation, record.target) {
        (Operation::Open, Target::File { creates, .. }) => creates,
        (Operation::Write, Target::File { .. }) => true,
        (Operation::Rename | Operation::Remove | Operation::Mkdir, _) => true,
        _ => false,
    };
    // Python saves compiled modules as it imports them, and only on its first run.
    let is_cache = |path: &Path| path.iter().any(|name| name == "__pycache__");
    changes && paths(record).any(|path| !is_cache(path))
}

/// Puts the first item of each group before any second one, and so on. Otherwise the order stays.
pub fn take_turns<G: Ord, T>(items: impl IntoIterator<Item = (G, T)>) -> Vec<T> {
    let mut counts = BTreeMap::<G, usize>::new();
    let mut items = Vec::from_iter(items.into_iter().map(|(group, item)| {
        let count = counts.entry(group).or_default();
        *count += 1;
        (*count, item)
    }));
    items.sort_by_key(|&(turn, _)| turn);
    items.into_iter().map(|(_, item)| item).collect()
}

/// The positions of `operation` on each pipe or socket.
fn users(recording: &Recording<'_>, operation: Operation) -> BTreeMap<u64, BTreeSet<usize>> {
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    for at in recording.of(operation) {
        if let Some(channel) = recording.records[at].target.channel() {
            users.entry(channel).or_default().insert(at);
        }
    }
    users
}
