//! The faults that the kernel could really cause at each call of a recording.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use misfire_fixtures::{CallAction, CallRule};
use misfire_process::intercept::{Key, Operation, Record, StdStream, SystemPoint, Target};

use super::{Recording, changes_file, paths, take_turns, users};

/// A write to a pipe of up to this many bytes is never split.
const PIPE_BUF: u64 = 4096;
/// A stream with more bytes than this is too slow to read one byte at a time.
const MAX_SINGLE_BYTES: u64 = 1024;
/// After a handler for one of these, a program may well take EINTR as a request to stop.
#[rustfmt::skip]
const NOT_ROUTINE: [i32; 13] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS,
     SIGTRAP, SIGXFSZ]
};
/// A loader or an interpreter reads these as the program starts.
const CODE_FOLDERS: [&str; 6] = ["/bin", "/etc", "/lib", "/lib64", "/opt", "/usr"];
const CODE_NAMES: [&str; 5] = [
    "lib",
    "node_modules",
    "package.json",
    "pyvenv.cfg",
    "site-packages",
];
const CODE_EXTENSIONS: [&str; 14] = [
    "cjs", "class", "jar", "js", "mjs", "node", "pl", "pm", "py", "pyc", "rb", "sh", "so", "ts",
];

/// What a program must still do after a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// It must pass.
    Harmless,
    /// It may fail, but must not hang, crash or leak.
    Harsh,
    /// It is killed, and must leave its files in a valid state.
    Fatal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub rule: CallRule,
    /// A call that must come after the fault has taken effect.
    pub last: Option<SystemPoint>,
    pub severity: Severity,
}

impl Fault {
    /// The signal that the rule sends, if any.
    pub fn signal(&self) -> Option<i32> {
        match self.rule.actions[..] {
            [CallAction::Signal(signal) | CallAction::Crash(signal)] => Some(signal),
            _ => None,
        }
    }

    /// Whether the rule fired in this run, and only where the kernel could have done the same.
    /// A count can reach another call than it did in the undisturbed run.
    pub fn was_real_in(&self, run: &Recording<'_>) -> bool {
        let fired = run.matching(&self.rule.point);
        let is_real = |&at: &usize| is_possible(&self.rule.actions[0], &run.records[at]);
        !fired.is_empty() && fired.iter().all(is_real)
    }

    /// Whether it sent a signal for which the process had a handler.
    pub fn met_a_handler_in(&self, run: &Recording<'_>) -> bool {
        let [CallAction::Signal(signal)] = self.rule.actions[..] else {
            return false;
        };
        let fired = run.matching(&self.rule.point);
        (fired.iter()).any(|&at| run.records[at].handlers.caught & bit(signal) != 0)
    }
}

/// Whether the kernel could do this at that call, whatever came before.
fn is_possible(action: &CallAction, record: &Record) -> bool {
    let Record { call, target, .. } = record;
    let is_stream = matches!(
        target,
        Target::Pipe(_) | Target::UnixStream(_) | Target::Tcp(_)
    );
    match (action, call.operation) {
        // An event loop's arrival comes before its read, so only the key says what it will read.
        (CallAction::Short(_), Operation::Read) => is_stream || is_far_output(record),
        (CallAction::Short(_), _) => is_stream && record.length > Some(PIPE_BUF),
        (CallAction::Fail(errno), operation) => match errno.code() {
            libc::EINTR => record.may_block && routine_interrupters(record) != 0,
            libc::EPIPE => is_stream && record.handlers.ignored & bit(libc::SIGPIPE) != 0,
            libc::ENOSPC => match operation {
                Operation::Sync => true,
                Operation::Open | Operation::Write | Operation::Mkdir => changes_file(record),
                _ => false,
            },
            libc::EMFILE => matches!(
                operation,
                Operation::Open | Operation::Pipe | Operation::Accept
            ),
            libc::EAGAIN => operation == Operation::Spawn,
            _ => false,
        },
        _ => true,
    }
}

fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// The signals that can end a blocked call with EINTR, after which the program is meant to go on.
fn routine_interrupters(record: &Record) -> u64 {
    // The C library keeps the first real-time signals for itself.
    let standard = (1 << 31) - 1;
    record.handlers.interrupting & standard & !NOT_ROUTINE.map(bit).iter().sum::<u64>()
}

/// Whether the call is on the far end of another actor's stdout or stderr.
pub fn is_far_output(record: &Record) -> bool {
    let is_output = |key: &Key| matches!(key, Key::Stream(Some(_), it) if *it != StdStream::Stdin);
    record.call.keys.iter().any(is_output)
}

fn is_code(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    CODE_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || (path.iter()).any(|name| CODE_NAMES.iter().any(|code| name == *code))
        || (name.split('.').skip(1)).any(|extension| CODE_EXTENSIONS.contains(&extension))
}

fn fail(errno: &str) -> CallAction {
    CallAction::Fail(errno.parse().expect("it is the name of an error"))
}

struct Catalog<'a> {
    run: &'a Recording<'a>,
    reads: BTreeMap<u64, BTreeSet<usize>>,
    writes: BTreeMap<u64, BTreeSet<usize>>,
    /// Each with its group: a loop's later calls are less likely to show anything new.
    faults: Vec<(String, Fault)>,
    rules: BTreeSet<String>,
}

impl Recording<'_> {
    /// The faults to try, the most promising first. `kills` adds the [fatal](Severity::Fatal) ones.
    pub fn faults(&self, kills: bool) -> Vec<Fault> {
        let mut catalog = Catalog {
            run: self,
            reads: users(self, Operation::Read),
            writes: users(self, Operation::Write),
            faults: Vec::new(),
            rules: BTreeSet::new(),
        };
        let is_own = |&at: &usize| {
            let call = &self.records[at].call;
            !call.is_fixture && !call.is_after && !self.is_before_exec(at)
        };
        let own = Vec::from_iter((0..self.records.len()).filter(is_own));
        if kills {
            catalog.add_kills(&own);
        }
        own.iter().for_each(|&at| catalog.add_harmless(at));
        own.iter().for_each(|&at| catalog.add_errors(at));
        catalog.add_terms(&own);
        (0..self.records.len()).for_each(|at| catalog.add_killed_child(at));
        take_turns(catalog.faults)
    }
}

impl Catalog<'_> {
    fn add(&mut self, at: usize, action: CallAction, severity: Severity) {
        self.add_as(at, action, severity, Some);
    }

    /// `change` turns the exact point of the call into the rule's.
    fn add_as(
        &mut self,
        at: usize,
        action: CallAction,
        severity: Severity,
        change: impl FnOnce(SystemPoint) -> Option<SystemPoint>,
    ) {
        if is_possible(&action, &self.run.records[at])
            && let Some(point) = self.run.exact_point(at).and_then(change)
        {
            self.push(point, action, None, severity);
        }
    }

    fn push(
        &mut self,
        point: SystemPoint,
        action: CallAction,
        last: Option<SystemPoint>,
        severity: Severity,
    ) {
        let group = format!("{} {action}", point.clone().with_nth(None));
        let actions = vec![action];
        let rule = CallRule { point, actions };
        if self.rules.insert(format!("{rule} {last:?}")) {
            let fault = Fault {
                rule,
                last,
                severity,
            };
            self.faults.push((group, fault));
        }
    }

    /// The calls of other threads in `all` on the same pipe or socket.
    fn others(&self, all: &BTreeMap<u64, BTreeSet<usize>>, at: usize) -> Vec<usize> {
        let (records, record) = (self.run.records, &self.run.records[at]);
        let same = record.target.channel().and_then(|it| all.get(&it));
        let same = same.into_iter().flatten().copied();
        same.filter(|&other| records[other].call.tid != record.call.tid)
            .collect()
    }

    fn add_harmless(&mut self, at: usize) {
        let record = &self.run.records[at];
        let can_wait = match record.call.operation {
            Operation::Write => {
                return self.add(at, CallAction::Short(PIPE_BUF), Severity::Harmless);
            }
            Operation::Read => {
                let writes = self.others(&self.writes, at);
                self.add_short_read(at, &writes);
                // A read whose data is always there already cannot be interrupted.
                let can_be_late = |&write: &usize| self.run.are_concurrent(at, write);
                is_far_output(record)
                    || matches!(record.target, Target::Tcp(_))
                    || writes.iter().any(can_be_late)
            }
            Operation::Wait | Operation::Accept => true,
            _ => false,
        };
        if can_wait {
            self.add(at, fail("EINTR"), Severity::Harmless);
        }
    }

    /// How another program buffers its output is not promised, and TCP may split anywhere.
    /// On any other stream, a read ends early only between two writes or inside a long one.
    fn add_short_read(&mut self, at: usize, writes: &[usize]) {
        let record = &self.run.records[at];
        let length = |&write: &usize| self.run.records[write].length.unwrap_or(u64::MAX);
        let limit = if is_far_output(record) || matches!(record.target, Target::Tcp(_)) {
            let total = writes.iter().map(length).fold(0, u64::saturating_add);
            if is_far_output(record) && total <= MAX_SINGLE_BYTES {
                let every = |point: SystemPoint| Some(point.with_nth(None));
                return self.add_as(at, CallAction::Short(1), Severity::Harmless, every);
            }
            1
        } else {
            let reads = record.target.channel().and_then(|it| self.reads.get(&it));
            let is_first = reads.and_then(BTreeSet::first) == Some(&at);
            let can_be_late = |write: &usize| self.run.are_concurrent(at, *write);
            match writes {
                [first, ..] if is_first && length(first) > PIPE_BUF && can_be_late(first) => {
                    PIPE_BUF
                }
                [first, second, ..] if is_first && can_be_late(second) => length(first),
                _ => return,
            }
        };
        if record.length > Some(limit) {
            self.add(at, CallAction::Short(limit), Severity::Harmless);
        }
    }

    fn add_errors(&mut self, at: usize) {
        let record = &self.run.records[at];
        let every = |point: SystemPoint| Some(point.with_nth(None));
        self.add(at, fail("ENOSPC"), Severity::Harsh);
        match record.call.operation {
            Operation::Spawn => {
                self.add(at, fail("EAGAIN"), Severity::Harsh);
                // Go and Python fork again when the first fork fails.
                self.add_as(at, fail("EAGAIN"), Severity::Harsh, every);
            }
            Operation::Pipe if self.is_for_a_child(at) => {
                self.add(at, fail("EMFILE"), Severity::Harsh);
            }
            Operation::Accept => self.add(at, fail("EMFILE"), Severity::Harsh),
            Operation::Open if changes_file(record) || paths(record).any(|it| !is_code(it)) => {
                self.add(at, fail("EMFILE"), Severity::Harsh);
            }
            // Only a reader outside the tree can go away unnoticed. For one inside, see `add_killed_child`.
            Operation::Write if self.is_own_output(at) => {
                self.add_as(at, fail("EPIPE"), Severity::Harsh, every);
            }
            _ => {}
        }
    }

    /// Whether it writes to the stdout that the whole tree was given.
    fn is_own_output(&self, at: usize) -> bool {
        let Record { call, target, .. } = &self.run.records[at];
        call.keys.first() == Some(&Key::Stream(None, StdStream::Stdout))
            && self.run.parent_of(call.pid).is_none()
            && target
                .channel()
                .is_some_and(|it| !self.reads.contains_key(&it))
    }

    /// A runtime also makes pipes as it starts, and can only abort if it gets none.
    fn is_for_a_child(&self, at: usize) -> bool {
        let tid = self.run.records[at].call.tid;
        let mut later = self.run.records[at..].iter();
        let next = later.find(|it| {
            it.call.tid == tid
                && match it.call.operation {
                    Operation::Pipe | Operation::Close | Operation::Stat => false,
                    Operation::Open => paths(it).next().is_some(),
                    // libuv locks its signal handlers by a pipe.
                    Operation::Read | Operation::Write => it.length != Some(1),
                    _ => true,
                }
        });
        next.is_some_and(|next| next.call.operation == Operation::Spawn)
    }

    /// With no handler SIGTERM is like SIGKILL, so only a root process that has one gets it.
    fn add_terms(&mut self, own: &[usize]) {
        let records = self.run.records;
        let is_root = |at: &usize| self.run.parent_of(records[*at].call.pid).is_none();
        let root = Vec::from_iter(own.iter().copied().filter(is_root));
        if !(root.iter()).any(|&at| records[at].handlers.caught & bit(libc::SIGTERM) != 0) {
            return;
        }
        let term = || CallAction::Signal(libc::SIGTERM);
        for at in root {
            let record = &records[at];
            if record.call.operation == Operation::Spawn {
                self.add_as(at, term(), Severity::Harsh, SystemPoint::after);
            }
            if is_step(record) {
                self.add(at, term(), Severity::Harsh);
            }
        }
    }

    /// No parent can clean up below a child that was killed, so this kills only one that has no children.
    fn add_killed_child(&mut self, at: usize) {
        let record = &self.run.records[at];
        let (call, kill) = (&record.call, || CallAction::Crash(libc::SIGKILL));
        if self.run.parent_of(call.pid).is_none() || call.is_after {
            return;
        }
        let is_start = call.operation == Operation::Exec;
        let is_tried = match call.is_fixture {
            true => call.operation == Operation::Write && record.target.channel().is_some(),
            false => !self.run.is_before_exec(at) && is_step(record),
        };
        if !(is_start || is_tried) || self.run.has_children(call.pid) {
            return;
        }
        if !is_start {
            return self.add(at, kill(), Severity::Harsh);
        }
        let Some((actor, point)) = self.run.actor_after(at).zip(self.run.start_point(at)) else {
            return;
        };
        self.push(point.clone(), kill(), None, Severity::Harsh);
        // A write to a child that has died gives a real EPIPE, with its SIGPIPE.
        let input = Key::Stream(Some(actor.clone()), StdStream::Stdin);
        let mut writes = self.run.of(Operation::Write);
        let write = writes.find(|&write| self.run.records[write].call.keys.first() == Some(&input));
        if let Some(write) = write.and_then(|write| self.run.exact_point(write)) {
            self.push(point, kill(), Some(write), Severity::Harsh);
        }
    }

    /// The state after each change is the state before the next one.
    fn add_kills(&mut self, own: &[usize]) {
        let kill = || CallAction::Crash(libc::SIGKILL);
        let changes = own
            .iter()
            .filter(|&&at| changes_file(&self.run.records[at]));
        let changes = Vec::from_iter(changes.copied());
        for &at in &changes {
            self.add(at, kill(), Severity::Fatal);
        }
        if let Some(&at) = changes.last() {
            self.add_as(at, kill(), Severity::Fatal, SystemPoint::after);
        }
    }
}

/// Whether another process could notice the call, so that an end before it differs from an end after it.
fn is_step(record: &Record) -> bool {
    use Operation::*;
    match record.call.operation {
        Spawn | Wait | Kill | Exit | Lock | Bind | Listen | Connect | Accept => true,
        Write => record.target.channel().is_some() || changes_file(record),
        Read => is_far_output(record),
        _ => changes_file(record),
    }
}
