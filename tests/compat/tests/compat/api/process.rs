//! The public items of `misfire-process`.

use std::ffi::OsStr;
use std::fmt::{Debug, Display};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::time::Duration;

use misfire_process::{
    Backend, Backoff, Busy, Cancel, Crash, End, Event, Hang, Kind, Launch, Limits, Look, Outcome,
    Process, Rest, State, Status, Stdin, Stream, Tail, Tree, Wait, Watch, classify,
    deadlocks_are_reported, run, signal_name,
};

fn backend_type() {
    implements!(Backend: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
    let _ = |reason: &'static str| Backend::Portable { reason };
    let _ = |it: Backend| matches!(it, Backend::Linux | Backend::Portable { .. });
    let _: fn() -> Backend = Backend::current;
    let _: fn(Backend) -> io::Result<()> = Backend::require_rest;
}

fn backoff_type() {
    implements!(Backoff: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default);
    let _: fn() -> Backoff = Backoff::new;
    let _: fn(&mut Backoff) -> Duration = Backoff::next_pause;
    let _: fn(&mut Backoff) = Backoff::pause;
    let _: fn(&mut Backoff) = Backoff::reset;
}

fn cancel_type() {
    implements!(Cancel: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, AsFd);
    let _: fn() -> io::Result<Cancel> = Cancel::new;
    let _: fn() -> io::Result<Cancel> = Cancel::on_interrupt;
    let _: fn() -> Option<i32> = Cancel::interrupted_by;
    let _: fn(&Cancel) = Cancel::cancel;
    let _: fn(&Cancel) -> bool = Cancel::is_cancelled;
}

fn crash_type() {
    implements!(Crash: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
    let _: fn(i32) -> Crash = Crash::Signal;
    let _: fn(u32) -> Crash = Crash::Exception;
    let _ = |it: Crash| match it {
        Crash::Signal(..) | Crash::Exception(..) => {}
    };
}

fn end_type() {
    implements!(End: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Display);
    let _: fn(i32) -> End = End::Exit;
    let _: fn(Crash) -> End = End::Crash;
    let _: fn(i32) -> End = End::Killed;
    let _ = |it: End| match it {
        End::Clean | End::Exit(..) | End::Crash(..) | End::Killed(..) | End::Hang => {}
    };
    let _: fn(End) -> &'static str = End::name;
    let _: fn(End) -> Option<i32> = End::code;
    let _: fn(End) -> Option<i32> = End::signal;
}

fn status_type() {
    implements!(Status: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
    let _: fn(i32) -> Status = Status::Code;
    let _: fn(i32) -> Status = Status::Signal;
    let _ = |it: Status| match it {
        Status::Code(..) | Status::Signal(..) | Status::GivenUp => {}
    };
}

fn launch_type() {
    implements!(Launch: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug);
    fn new(program: impl AsRef<OsStr>) -> Launch {
        Launch::new(program)
    }
    fn arg(this: &mut Launch, arg: impl AsRef<OsStr>) -> &mut Launch {
        Launch::arg(this, arg)
    }
    fn args(this: &mut Launch, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Launch {
        Launch::args(this, args)
    }
    fn env(this: &mut Launch, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Launch {
        Launch::env(this, name, value)
    }
    fn envs(
        this: &mut Launch,
        pairs: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Launch {
        Launch::envs(this, pairs)
    }
    fn env_remove(this: &mut Launch, name: impl AsRef<OsStr>) -> &mut Launch {
        Launch::env_remove(this, name)
    }
    let _: fn(&mut Launch) -> &mut Launch = Launch::env_clear;
    fn cwd(this: &mut Launch, dir: impl AsRef<Path>) -> &mut Launch {
        Launch::cwd(this, dir)
    }
    let _: fn(&mut Launch, Stdin) -> &mut Launch = Launch::stdin;
    fn scratch(this: &mut Launch, dir: impl AsRef<Path>) -> &mut Launch {
        Launch::scratch(this, dir)
    }
    let _: fn(&mut Launch, usize) -> &mut Launch = Launch::tail;
    let _: fn(&mut Launch, u64) -> &mut Launch = Launch::memory_cap;
    let _: for<'s> fn(&'s mut Launch, &Cancel) -> &'s mut Launch = Launch::cancel;
}

fn stdin_type() {
    implements!(Stdin: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, Default);
    let _: fn(Vec<u8>) -> Stdin = Stdin::Bytes;
    let _ = |it: Stdin| matches!(it, Stdin::Null | Stdin::Inherit | Stdin::Bytes(..));
}

fn process_type() {
    implements!(Process: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, Display);
    let _: fn(Process) -> u32 = |it| it.pid;
    let _: fn(Process) -> u32 = |it| it.parent;
    let _: fn(Process) -> Vec<String> = |it| it.command;
    let _: fn(Process) -> State = |it| it.state;
    let _: fn(u32) -> Vec<Process> = Process::below;
}

fn state_type() {
    implements!(State: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Display);
    let _ = |it: State| match it {
        State::Running | State::Stopped | State::Zombie => {}
    };
    let _: fn(State) -> &'static str = State::name;
}

fn busy_type() {
    implements!(Busy: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, Display);
    let _: fn(Busy) -> u32 = |it| it.pid;
    let _: fn(Busy) -> u32 = |it| it.tid;
    let _: fn(Busy) -> String = |it| it.thread;
    let _: fn(Busy) -> &'static str = |it| it.why;
}

fn kind_type() {
    implements!(Kind: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord);
    let _ = |it: Kind| {
        matches!(
            it,
            Kind::Timer | Kind::Peer | Kind::Unknown | Kind::Listener | Kind::Stuck
        )
    };
}

fn look_type() {
    implements!(Look: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
    let _: fn(Busy) -> Look = Look::Busy;
    let _: fn(Rest) -> Look = Look::Rest;
    let _ = |it: Look| match it {
        Look::Busy(..) | Look::Rest(..) => {}
    };
}

fn rest_type() {
    implements!(Rest: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
    let _: fn(&Rest) -> &[Process] = Rest::processes;
    let _: fn(&Rest) -> &[Wait] = Rest::waits;
    let _: fn(&Rest, Kind) -> bool = Rest::has;
    let _: fn(&Rest) -> bool = Rest::is_deadlock;
}

fn wait_type() {
    implements!(Wait: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, Display);
    let _: fn(Wait) -> u32 = |it| it.pid;
    let _: fn(Wait) -> u32 = |it| it.tid;
    let _: fn(Wait) -> String = |it| it.thread;
    let _: fn(Wait) -> String = |it| it.what;
    let _: fn(Wait) -> Kind = |it| it.kind;
    let _: fn(Wait) -> Option<Duration> = |it| it.timeout;
    let _: fn(Wait) -> Kind = |it| it.kind_without_timeout;
}

fn watch_type() {
    implements!(Watch: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
    let _: fn(u32) -> io::Result<Watch> = Watch::below;
    let _: fn(u32) -> io::Result<Watch> = Watch::from;
    let _: fn() -> u32 = Watch::current_thread;
    let _: fn(&mut Watch, u32) -> &mut Watch = Watch::ignore_thread;
    let _: fn(&mut Watch, u32) -> &mut Watch = Watch::ignore_process;
    fn drained(this: &mut Watch, pipe: impl AsFd) -> &mut Watch {
        Watch::drained(this, pipe)
    }
    fn inside(this: &mut Watch, end: impl AsFd) -> &mut Watch {
        Watch::inside(this, end)
    }
    let _: fn(&mut Watch) -> io::Result<Look> = Watch::look;
}

fn hang_type() {
    implements!(Hang: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, Display);
    let _: fn(Vec<Wait>) -> Hang = Hang::Deadlock;
    let _ = |it: Hang| matches!(it, Hang::Timeout | Hang::Quiet | Hang::Deadlock(..));
}

fn limits_type() {
    implements!(Limits: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Default);
    let _: fn(Limits) -> Option<Duration> = |it| it.total;
    let _: fn(Limits) -> Option<Duration> = |it| it.quiet;
    let _: fn(Limits) -> bool = |it| it.deadlock;
    let _ = |total, quiet, deadlock| Limits {
        total,
        quiet,
        deadlock,
    };
}

fn outcome_type() {
    implements!(Outcome: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug);
    let _: fn(Outcome) -> End = |it| it.end;
    let _: fn(Outcome) -> Option<Hang> = |it| it.hang;
    let _: fn(Outcome) -> Tail = |it| it.stdout;
    let _: fn(Outcome) -> Tail = |it| it.stderr;
    let _: fn(Outcome) -> Vec<Process> = |it| it.leaks;
    let _: fn(Outcome) -> bool = |it| it.leaks_judged;
    let _: fn(Outcome) -> Duration = |it| it.elapsed;
    let _: fn(Outcome) -> Duration = |it| it.cpu;
    let _: fn(Outcome) -> bool = |it| it.memory_cap_hit;
    let _: fn(Outcome) -> Option<u64> = |it| it.peak_memory;
}

fn tail_type() {
    implements!(Tail: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Debug, PartialEq, Eq, Display);
    let _: fn(usize) -> Tail = Tail::new;
    let _: fn(&mut Tail, &[u8]) = Tail::push;
    let _: fn(&Tail) -> Vec<u8> = Tail::bytes;
    let _: fn(&Tail) -> String = Tail::text;
    let _: fn(&Tail) -> u64 = Tail::total;
    let _: fn(&Tail) -> u64 = Tail::dropped;
    let _: fn(&Tail) -> bool = Tail::is_empty;
}

fn event_type() {
    implements!(Event: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
    let _: fn(End) -> Event = Event::Ended;
    let _ = |it: Event| {
        matches!(
            it,
            Event::Ended(..) | Event::Ready | Event::Output | Event::TimedOut
        )
    };
}

fn stream_type() {
    implements!(Stream: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq);
    let _ = |it: Stream| match it {
        Stream::Stdout | Stream::Stderr => {}
    };
}

fn tree_type() {
    implements!(Tree: Send, Unpin, Debug);
    let _: fn(&Launch) -> io::Result<Tree> = Tree::spawn;
    let _: fn(&Tree) -> u32 = Tree::warden;
    let _: fn(&Tree) -> u32 = Tree::root;
    fn stream(this: &mut Tree, sink: impl FnMut(Stream, &[u8]) + Send + 'static) {
        Tree::stream(this, sink)
    }
    let _: fn(&Tree) -> &Tail = Tree::stdout;
    let _: fn(&Tree) -> &Tail = Tree::stderr;
    let _: fn(&Tree) -> Option<End> = Tree::ended;
    let _: fn(&Tree) -> bool = Tree::memory_cap_hit;
    let _: fn(&Tree) -> Option<u64> = Tree::peak_memory;
    let _: fn(&Tree) -> Duration = Tree::cpu;
    let _: fn(&Tree) -> io::Result<Watch> = Tree::watch;
    fn pump(this: &mut Tree, timeout: impl Into<Option<Duration>>) -> io::Result<Event> {
        Tree::pump(this, timeout)
    }
    fn pump_with(
        this: &mut Tree,
        timeout: impl Into<Option<Duration>>,
        others: &[BorrowedFd<'_>],
    ) -> io::Result<Event> {
        Tree::pump_with(this, timeout, others)
    }
    let _: fn(&Tree) -> io::Result<Vec<Process>> = Tree::survivors;
    let _: fn(&mut Tree, Duration) -> io::Result<Vec<Process>> = Tree::leaks;
    let _: fn(&mut Tree) -> io::Result<()> = Tree::end;
}

fn functions_and_constants() {
    let _: fn() -> bool = deadlocks_are_reported;
    let _: fn(Status) -> End = classify;
    let _: fn(i32) -> Option<&'static str> = signal_name;
    let _: fn(&Launch, &Limits) -> io::Result<Outcome> = run;
}
