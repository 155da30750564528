//! Messages as lines of JSON. Macros replace serde's derive, which every user would have to build.

use std::ffi::OsString;
use std::time::Duration;

use misfire_fixtures::journal::Entry;
use misfire_points::armed::Kind;
use misfire_process::{State, Stream};
use serde_json::Value;

use super::{
    BodyInfo, Command, Inspection, Job, Notice, Reply, Request, Response, UnnamedArrivals,
    WaitCondition,
};
use crate::failure::{Failure, FailureKind};
use crate::schedule::{
    Decision, HoldId, Incomplete, Origin, Pattern, Progress, Reasons, Search, Step, Ticket,
};

pub trait Wire: Sized {
    fn pack(self) -> Value;
    fn unpack(value: Value) -> Option<Self>;
}

/// One line, with its newline.
pub fn encode(message: impl Wire) -> Vec<u8> {
    let mut line = serde_json::to_vec(&message.pack()).expect("a `Value` is valid JSON");
    line.push(b'\n');
    line
}

pub fn decode<T: Wire>(line: &[u8]) -> std::io::Result<T> {
    T::unpack(serde_json::from_slice(line)?).ok_or_else(|| std::io::ErrorKind::InvalidData.into())
}

fn items(value: Value) -> Option<std::vec::IntoIter<Value>> {
    match value {
        Value::Array(items) => Some(items.into_iter()),
        _ => None,
    }
}

macro_rules! by_serde {
    ($($name:ty),*) => {$(
        impl Wire for $name {
            fn pack(self) -> Value {
                serde_json::json!(self)
            }

            fn unpack(value: Value) -> Option<Self> {
                serde_json::from_value(value).ok()
            }
        }
    )*};
}

/// A struct is a list of its fields.
macro_rules! structs {
    ($($name:ty { $($field:tt),* })*) => {$(
        impl Wire for $name {
            fn pack(self) -> Value {
                Value::Array(vec![$(self.$field.pack()),*])
            }

            fn unpack(value: Value) -> Option<Self> {
                let mut items = items(value)?;
                Some(Self { $($field: Wire::unpack(items.next()?)?),* })
            }
        }
    )*};
}

/// An enum is a list of its variant's name and that variant's fields.
macro_rules! enums {
    ($($name:ty { $($variant:ident $(($item:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl Wire for $name {
            fn pack(self) -> Value {
                Value::Array(match self {
                    $(Self::$variant $(($item))? $({ $($field),* })? => {
                        vec![stringify!($variant).into() $(, $item.pack())? $($(, $field.pack())*)?]
                    })*
                })
            }

            fn unpack(value: Value) -> Option<Self> {
                let mut items = items(value)?;
                match items.next()?.as_str()? {
                    $(stringify!($variant) => {
                        $(let $item = Wire::unpack(items.next()?)?;)?
                        $($(let $field = Wire::unpack(items.next()?)?;)*)?
                        Some(Self::$variant $(($item))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

by_serde! { bool, u32, u64, usize, String, OsString, (u32, String), Duration }

structs! {
    BodyInfo { pid, thread, own_threads, lender_thread, runs_all_tasks, has_runner }
    Failure { kind, message, location, evidence }
    HoldId { 0 }
    Inspection { panic, evidence, stacks }
    Job { has_runner, plan, seed, search }
    Origin { rank, blocks_all_tasks }
    Pattern { name, key, nth }
    Progress { search, next, runs, passes, capped, met_choice, incomplete }
    Reasons { 0 }
    Reply { result, woken }
    Request { unnamed, command }
    Search { budget, samples, seed, seeds, faults, timers, require_complete, only, except }
    Ticket { 0 }
    UnnamedArrivals { kind, name, count }
}

enums! {
    Command {
        Connect, Start(info), Returned, Finish, Fail(failure), Abandon(failure),
        AddFixture { name, plan, wrapped }, SettleBeforeIdle, ReachGuard(line), StateOf { pid },
        WrittenBytes { actor, stream }, ExpectLeak { actor }, Last(point), Order(steps),
        StrictOrder(steps), Inject(plan), BeginFaultRound(index), EndFaultRound,
        Hold(point), Fault(point), Release(hold), Signal { hold, signal }, ReleaseActor { actor },
        Record { event, detail }, Context(context), Arrive { name, key, on_body_thread, origin },
        ArriveAtFault { name, key, rank }, Wait(condition), Withdraw(ticket), HasArrived(hold),
        Entries { prefix }, UnreadBytes { actor, pid, stream }, Heartbeat, SearchStopped(progress),
        Incomplete(reason)
    }
    Decision { Pick { chosen, of, checksum }, Fault { id, fails } }
    FailureKind { Assertion, Timeout, Deadlock, Crash, Leak, Inconclusive, Skipped }
    Incomplete {
        UsesSeed, SeedNotFixed, SeedOnWorkers, RealRandomness, Shared(mark), PassedOver(name),
        Pending(wait), TimerWentFirst(wait), SleepWentFirst, LeftFile(path), Diverged
    }
    Kind { Point, Fault }
    Notice { Wake(ticket), AdvanceTo(time), AskAlarm, Inspect { threads, wants_stacks }, Exit }
    Response {
        Done, Job(job), Hold(hold), Ticket(ticket), Flag(flag), Entries(entries), Bytes(bytes),
        State(state), Flags(flags)
    }
    Result<Response, Failure> { Ok(response), Err(failure) }
    State { Running, Stopped, Zombie }
    Step { Timer, Point(point) }
    Stream { Stdout, Stderr }
    WaitCondition {
        Point, PushBack, Idle, Released, Sleep(end), RealSleep, Never, Settle, Arrival(hold), Event { actor, words }
    }
}

impl<T: Wire> Wire for Option<T> {
    fn pack(self) -> Value {
        self.map_or(Value::Null, T::pack)
    }

    fn unpack(value: Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::unpack(value).map(Some),
        }
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn pack(self) -> Value {
        self.into_iter().map(T::pack).collect()
    }

    fn unpack(value: Value) -> Option<Self> {
        items(value)?.map(T::unpack).collect()
    }
}

impl Wire for Entry {
    fn pack(self) -> Value {
        self.encode().into()
    }

    fn unpack(value: Value) -> Option<Self> {
        Self::decode(value.as_str()?.as_bytes()).ok()
    }
}
