//! The result of one run, of a spec's body or of any command.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use misfire_process::intercept::History;
use misfire_process::{End, Tail};

use crate::failure::Failure;
use crate::schedule::{Played, Progress, Script};
use crate::sleeps::SleepPolicy;
use crate::timeline::Timeline;

#[derive(Clone, Debug)]
pub struct Outcome {
    /// How the program ended. It is [`End::Hang`] if misfire had to kill it.
    pub end: End,
    /// The first failure that the director found, or that a spec's body reported.
    pub failure: Option<Failure>,
    /// What a spec's exit status adds to that, once its body has ended.
    pub exit_failure: Option<Failure>,
    pub hang: Option<Hang>,
    /// If that hang is a terminal's job that is stopped: the signal, or 0 if it is not known.
    pub job_stop_signal: Option<i32>,
    /// The processes that outlived the program. `None` after a hang, and where rest cannot be seen.
    pub leaks: Option<Vec<Leak>>,
    pub stdout: Tail,
    pub stderr: Tail,
    /// What happened, up to the verdict.
    pub timeline: Timeline,
    /// The fixtures in which a rule fired.
    pub fired: BTreeSet<String>,
    /// How far each fixture came.
    pub fixtures: BTreeMap<String, FixtureUse>,
    /// The guards that were reached, if the run [traced](crate::run::Run::trace_guards) them.
    pub guards: BTreeSet<String>,
    /// Why that set may be incomplete.
    pub guards_lost: Option<String>,
    /// Under `explore`, what runs this order again.
    pub script: Option<Script>,
    /// A sentence for each named point that was never reached, and each plan that never fired.
    pub unused: Vec<String>,
    /// A sentence for each stream in which a fixture left bytes that nobody read.
    pub unread: Vec<String>,
    /// A sentence for each part of a plan that can have no effect.
    pub plan_notes: Vec<String>,
    pub timing: Timing,
    /// The system points at which the tracer stopped, each with its number of arrivals.
    pub calls: Vec<(String, u64)>,
    /// Each arrival at a system point, if the run was asked to record them.
    pub history: History,
    pub held_timers: HeldTimers,
    /// How tracing made the program behave differently, such as an ignored set-uid bit.
    pub tracer_notes: Vec<String>,
    /// The choices that `explore` made.
    pub played: Played,
    /// Whether only the tasks of one current-thread runtime took part.
    pub is_single_threaded: bool,
    /// Whether a `signal parent` went to a shell or a launcher, and not to the program that uses the child.
    pub has_signalled_wrapper: bool,
    /// How far a search in the body's own process came, if its results are valid.
    pub progress: Option<Progress>,
    /// Whether the tree was killed for exceeding its memory cap.
    pub memory_cap_hit: bool,
    pub peak_memory: Option<u64>,
    /// The most bytes that one of a command's first spawns wrote, to stdout and stderr together.
    pub most_written: u64,
}

/// How real time affected a run.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// A sentence for each reason why real time passed.
    pub notes: Vec<String>,
    /// A sentence for each order that yielded while its point might still have come.
    pub warnings: Vec<String>,
    /// The policy for the next run of the same spec.
    pub policy: Option<SleepPolicy>,
    /// Whether the director's waiting may have made a timeout expire, so that the result is void.
    pub must_repeat: bool,
}

/// What became of the real timers that ran while a system call was held.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeldTimers {
    /// The longest timed wait that ended, which may have been a timeout.
    pub longest_timeout: Option<Duration>,
    /// The longest sleep of a thread that slept more than once, which may have polled until a deadline.
    pub longest_poll: Option<Duration>,
    /// The longest plain sleep that had not ended when a call went on.
    pub longest_pending_sleep: Duration,
    /// For how long some call was held. A deadline that a program spins for shows no timer.
    pub held_for: Duration,
    /// Whether the run ended with a call still held.
    pub is_still_held: bool,
}

/// How far a fixture came, in the spawn that came furthest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FixtureUse {
    #[default]
    NeverStarted,
    /// It recorded nothing, and this machine does not say whether it was run.
    Unknown,
    /// It ran, and none of its triggers happened.
    Started,
    /// It was killed before a rule fired, perhaps before it could record its start.
    Killed,
    Fired,
}

/// Why misfire stopped waiting for a program.
#[derive(Clone, Debug)]
pub struct Hang {
    pub kind: HangKind,
    /// Who waited where, or who was busy.
    pub waits: Vec<String>,
    /// Where in the user's code a spec's threads and tasks are.
    pub stacks: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HangKind {
    Deadlock,
    /// The timeout passed while the tree was waiting.
    Waiting,
    /// The timeout passed while the tree was busy.
    Busy,
    /// Only a tree's virtual clock shows these, before the timeout.
    Idle(IdleHang),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleHang {
    /// Only periodic timers fired, for at least this long.
    Ticking(Duration),
    /// Only a process outside the tree could have ended a wait, and none did.
    Listening,
    /// The clock reached this limit.
    ClockLimit(Duration),
}

/// Completes a sentence about the program.
impl fmt::Display for IdleHang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = humantime::format_duration;
        match *self {
            Self::Ticking(time) => write!(
                f,
                "did nothing but run its timers for over {} of virtual time",
                text(time)
            ),
            Self::Listening => {
                f.write_str("has no timer, and waits only for something from outside")
            }
            Self::ClockLimit(time) => {
                write!(f, "had not ended after {} of virtual time", text(time))
            }
        }
    }
}

/// A process that was still alive after the program had finished and the tree was at rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Leak {
    /// Its name on the timeline, such as `child#1/orphan#1`, or else the name of its program.
    pub actor: String,
    pub is_stopped: bool,
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            end: End::Hang,
            failure: None,
            exit_failure: None,
            hang: None,
            job_stop_signal: None,
            leaks: None,
            stdout: Tail::new(0),
            stderr: Tail::new(0),
            timeline: Timeline::default(),
            fired: BTreeSet::new(),
            fixtures: BTreeMap::new(),
            guards: BTreeSet::new(),
            guards_lost: None,
            script: None,
            unused: Vec::new(),
            unread: Vec::new(),
            plan_notes: Vec::new(),
            timing: Timing::default(),
            calls: Vec::new(),
            history: History::default(),
            held_timers: HeldTimers::default(),
            tracer_notes: Vec::new(),
            played: Played::default(),
            is_single_threaded: false,
            has_signalled_wrapper: false,
            progress: None,
            memory_cap_hit: false,
            peak_memory: None,
            most_written: 0,
        }
    }
}

impl Outcome {
    /// The outcome of a run that failed before it started.
    pub fn failed(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }

    /// Why the run says nothing about the program, if that is so.
    pub fn inconclusive(&self) -> Option<&str> {
        let failure = self.failure.as_ref()?;
        (!failure.kind.is_conclusive()).then_some(&failure.message)
    }

    pub fn idle_hang(&self) -> Option<IdleHang> {
        match self.hang.as_ref()?.kind {
            HangKind::Idle(idle) => Some(idle),
            _ => None,
        }
    }

    pub fn is_deadlock(&self) -> bool {
        (self.hang.iter()).any(|hang| hang.kind == HangKind::Deadlock)
    }
}

impl Leak {
    pub fn state(&self) -> &'static str {
        if self.is_stopped {
            "stopped"
        } else {
            "running"
        }
    }
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is still {}", self.actor, self.state())
    }
}
