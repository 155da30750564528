//! The messages between a director and its clients.
//!
//! `misfire run` calls [`Director::apply`](crate::director::Director::apply) directly. A spec's
//! body is another process, and connects twice. On the first connection each [`Request`] gets one
//! [`Reply`]. On the second the director sends [`Notice`]s. Both ends are the same binary, so
//! these messages need no version.

mod wire;

use std::ffi::OsString;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_points::armed::Kind;
use misfire_process::{State, Stream};

pub use self::wire::{Wire, decode, encode};
use crate::failure::Failure;
use crate::run_dir::RunDir;
use crate::schedule::{HoldId, Incomplete, Origin, Pattern, Progress, Step, Ticket};
use crate::sys::SharedNumbers;

/// What a fork of the body marks as lost, beside the body's socket, if it uses the stage.
pub const LOST_REQUEST: &str = "request";

#[derive(Clone, Debug)]
pub enum Command {
    /// A spec's body has connected. Gives its [`Job`].
    Connect,
    /// The body is about to call the spec's function.
    Start(BodyInfo),
    /// The function has returned, so its runtime no longer keeps the time.
    Returned,
    /// The runtime has been dropped too.
    Finish,
    /// Records a failure, unless there is one already.
    Fail(Failure),
    /// Records a failure, and ends the run at once.
    Abandon(Failure),

    AddFixture {
        name: String,
        plan: String,
        /// The command that it stands in front of, or nothing.
        wrapped: Vec<OsString>,
    },
    ExpectLeak {
        actor: String,
    },
    Last(Pattern),
    Order(Vec<Step>),
    /// An order that fails where another would yield.
    StrictOrder(Vec<Step>),
    /// Gives the hold.
    Hold(Pattern),
    /// Switches a `fault!` on.
    Fault(Pattern),
    /// Adds rules for system points, as the text of a plan.
    Inject(String),
    /// Starts a round of `each_fault`: the one that records, or that of the fault with this index.
    BeginFaultRound(Option<usize>),
    /// Gives, for each fault of the sweep, whether it is harsh.
    EndFaultRound,

    Release(HoldId),
    /// Signals each other process that is held there.
    Signal {
        hold: HoldId,
        signal: String,
    },
    /// Ends one `wait released` of a fixture.
    ReleaseActor {
        actor: String,
    },
    /// Puts an event of the spec on the timeline.
    Record {
        event: String,
        detail: String,
    },
    /// Sets what the spec is doing, for a failure message to mention.
    Context(Option<String>),

    /// The body reached a `point!`. Gives a ticket if it must wait.
    Arrive {
        name: String,
        key: Option<String>,
        on_body_thread: bool,
        origin: Origin,
    },
    /// The body reached a `fault!`. Gives whether it is on.
    ArriveAtFault {
        name: String,
        key: Option<String>,
        rank: u64,
    },
    /// Gives a ticket, which is woken when the condition is true.
    Wait(WaitCondition),
    /// As a wait to settle, but no fixture's `wait idle` ends before it does.
    SettleBeforeIdle,
    /// The body reached a guard, and this is its line of the trace.
    ReachGuard(String),
    /// The holder of this ticket has stopped waiting.
    Withdraw(Ticket),

    /// Gives whether anything has arrived at the hold.
    HasArrived(HoldId),
    /// Gives the journal: all of it, or only the entries whose actor starts with this text.
    Entries {
        prefix: Option<String>,
    },
    /// Gives the state of a process of the tree, unless it has been reaped.
    StateOf {
        pid: u32,
    },
    /// Gives the number of bytes that a fixture has written to a stream.
    WrittenBytes {
        actor: String,
        stream: Stream,
    },
    /// Gives the number of bytes that are waiting in a fixture's stream, if it is known.
    UnreadBytes {
        actor: String,
        pid: u32,
        stream: Stream,
    },

    /// The body did something that a search cannot cover.
    Incomplete(Incomplete),
    /// A search in the body's process is still finishing orders, so the timeout starts again.
    Heartbeat,
    /// That search has stopped. Its progress is missing if its results are not valid.
    SearchStopped(Option<Progress>),
}

#[derive(Clone, Debug)]
pub enum Response {
    Done,
    Job(Job),
    Hold(HoldId),
    Ticket(Option<Ticket>),
    Flag(bool),
    Flags(Vec<bool>),
    Entries(Vec<Entry>),
    Bytes(Option<u64>),
    State(Option<State>),
}

/// What a thread, a task or a process can wait for.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitCondition {
    /// Its turn at a point. The schedule knows which.
    Point,
    /// The next rest, before any other action, to confirm that a stream is really full.
    PushBack,
    /// A plan's `wait idle`.
    Idle,
    /// A plan's `wait released`.
    Released,
    /// This time on the virtual clock.
    Sleep(Duration),
    /// The end of a rule's `sleep` at a system point, on the real clock.
    RealSleep,
    /// A rule's `hang` at a system point.
    Never,
    Settle,
    Arrival(HoldId),
    Event {
        actor: String,
        words: String,
    },
}

/// What a spec's body is to do.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// Whether it was started through cargo's `runner`.
    pub has_runner: bool,
    /// The generated plan, for a spec that takes one.
    pub plan: Option<String>,
    /// The run's seed, for hash order and `select!`.
    pub seed: u64,
    /// If set, the body continues this search in its own process.
    pub search: Option<Progress>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BodyInfo {
    pub pid: u32,
    /// The thread that runs the spec's function.
    pub thread: u32,
    /// Threads of misfire and libtest. They must be at rest too, but are in no report.
    pub own_threads: Vec<u32>,
    /// A thread that lends the body's descriptors over a third connection, where the director may
    /// not copy them itself.
    pub lender_thread: Option<u32>,
    /// Whether `thread` drives a current-thread runtime.
    pub runs_all_tasks: bool,
    pub has_runner: bool,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub unnamed: Vec<UnnamedArrivals>,
    pub command: Command,
}

/// Arrivals since the last request at a mark that nobody has named. They are only counted.
#[derive(Clone, Debug)]
pub struct UnnamedArrivals {
    pub kind: Kind,
    pub name: String,
    pub count: u64,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub result: Result<Response, Failure>,
    /// The body wakes these before the call returns, so that the order of its tasks is fixed.
    pub woken: Vec<Ticket>,
}

/// What the director tells a body between requests.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Wake(Ticket),
    /// Move the runtime's clock forward to this time.
    AdvanceTo(Duration),
    /// The body answers on the same connection whether it has an `alarm` set.
    AskAlarm,
    /// The run is in a hang. The body answers on the same connection, with an [`Inspection`].
    Inspect {
        /// The id of each of the spec's threads, and its name in a report.
        threads: Vec<(u32, String)>,
        wants_stacks: bool,
    },
    /// The verdict is known: flush and exit.
    Exit,
}

/// What a body finds in its own process after a hang.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// A panic whose unwinding cannot finish.
    pub panic: Option<Failure>,
    /// Lines about other panics, which may be the cause.
    pub evidence: Vec<String>,
    pub stacks: Vec<String>,
}

/// What the body's runtime publishes for the virtual clock. Asking would wake a thread.
#[derive(Debug)]
pub struct RuntimeStatus(SharedNumbers<2>);

impl RuntimeStatus {
    pub fn open(dir: &RunDir) -> std::io::Result<Self> {
        SharedNumbers::open(&dir.clock()).map(Self)
    }

    /// Goes up when the runtime parks and when it unparks, so it is odd while parked.
    pub fn parks(&self) -> &AtomicU64 {
        &self.0.get()[0]
    }

    /// The runtime's time when it last parked. A spec can move it with `tokio::time::advance`.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.0.get()[1].load(Ordering::SeqCst))
    }

    pub fn set_time(&self, time: Duration) {
        let nanos = time.as_nanos().try_into().unwrap_or(u64::MAX);
        self.0.get()[1].store(nanos, Ordering::SeqCst);
    }
}
