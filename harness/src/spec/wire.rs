//! The two files by which host and body talk. Both are the same binary, so they need no version.

use std::io;
use std::time::Duration;

use serde_json::{Value, json};

use crate::explore::{Decision, Played, Progress, Script, Search};
use crate::failure::{Failure, How};
use crate::folder::Folder;

/// Names the scratch folder, and tells the test function that it is the body.
pub(super) const BODY_VARIABLE: &str = "MISFIRE_BODY";

/// What the host asks of the body.
pub(super) struct Job {
    pub mode: Mode,
    pub timeout: Duration,
    /// A generated plan, for a spec that takes one.
    pub plan: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Mode {
    Once,
    /// One order of a search.
    Play(Script),
    /// As many orders of a search as one process soundly can.
    InPlace(Progress),
}

/// What the body tells the host.
#[derive(Clone, Default)]
pub(crate) struct Ending {
    pub failure: Option<Failure>,
    pub timeline: Vec<String>,
    /// A sentence for each point never reached, and each plan that never fired.
    pub unmet: Vec<String>,
    pub played: Played,
    /// Whether nothing but the tasks of a current-thread runtime took part.
    pub is_pure: bool,
    /// How far orders in place came, if that can be trusted.
    pub progress: Option<Progress>,
}

/// Converts both ways. Writing it by hand spares every user the build of serde's derive.
trait Wire: Sized {
    fn pack(&self) -> Value;
    fn unpack(value: &Value) -> Option<Self>;
}

macro_rules! wire_scalar {
    ($($kind:ty),*) => {$(
        impl Wire for $kind {
            fn pack(&self) -> Value {
                json!(self)
            }

            fn unpack(value: &Value) -> Option<Self> {
                serde_json::from_value(value.clone()).ok()
            }
        }
    )*};
}

macro_rules! wire_struct {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Wire for $name {
            fn pack(&self) -> Value {
                json!({ $(stringify!($field): self.$field.pack()),* })
            }

            fn unpack(value: &Value) -> Option<Self> {
                Some(Self { $($field: Wire::unpack(&value[stringify!($field)])?),* })
            }
        }
    )*};
}

wire_scalar!(bool, u32, u64, String, Duration);

wire_struct! {
    Job { mode, timeout, plan }
    Ending { failure, timeline, unmet, played, is_pure, progress }
    Failure { how, message, location, evidence }
    Script { decisions, seed, preferred, most_faults, most_timers }
    Played { decisions, order, idle_timers, faults, diverged, capped }
    Progress { search, next, runs, diverged, capped }
    Search { budget, samples, seed, faults, timers }
}

impl<T: Wire> Wire for Option<T> {
    fn pack(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::pack)
    }

    fn unpack(value: &Value) -> Option<Self> {
        if value.is_null() {
            Some(None)
        } else {
            T::unpack(value).map(Some)
        }
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn pack(&self) -> Value {
        self.iter().map(T::pack).collect()
    }

    fn unpack(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(T::unpack).collect()
    }
}

impl Wire for How {
    fn pack(&self) -> Value {
        self.word().into()
    }

    fn unpack(value: &Value) -> Option<Self> {
        Self::from_word(value.as_str()?)
    }
}

impl Wire for Decision {
    fn pack(&self) -> Value {
        match *self {
            Self::Pick { chosen, of, mark } => vec![chosen, of, mark].pack(),
            Self::Fault { id, fails } => vec![id, fails.into()].pack(),
        }
    }

    fn unpack(value: &Value) -> Option<Self> {
        match Vec::unpack(value)?[..] {
            [chosen, of, mark] => Some(Self::Pick { chosen, of, mark }),
            [id, fails] => Some(Self::Fault {
                id,
                fails: fails != 0,
            }),
            _ => None,
        }
    }
}

impl Wire for Mode {
    fn pack(&self) -> Value {
        match self {
            Self::Once => Value::Null,
            Self::Play(script) => json!({ "play": script.pack() }),
            Self::InPlace(progress) => json!({ "in_place": progress.pack() }),
        }
    }

    fn unpack(value: &Value) -> Option<Self> {
        let play = Script::unpack(&value["play"]).map(Self::Play);
        play.or_else(|| Progress::unpack(&value["in_place"]).map(Self::InPlace))
            .or(Some(Self::Once))
    }
}

fn load<T: Wire>(folder: &Folder, name: &str) -> Option<T> {
    T::unpack(&serde_json::from_slice(&std::fs::read(folder.file(name)).ok()?).ok()?)
}

/// By renaming, since the writer can be killed at any moment.
fn store(folder: &Folder, name: &str, message: &impl Wire) -> io::Result<()> {
    let draft = folder.file(&format!("{name}.{:?}", std::thread::current().id()));
    std::fs::write(&draft, message.pack().to_string())?;
    std::fs::rename(draft, folder.file(name))
}

impl Job {
    pub fn store(&self, folder: &Folder) -> io::Result<()> {
        store(folder, "job", self)
    }

    pub fn load(folder: &Folder) -> Option<Self> {
        load(folder, "job")
    }
}

impl Ending {
    pub fn failed(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }

    pub(super) fn store(&self, folder: &Folder) -> io::Result<()> {
        store(folder, "ending", self)
    }

    pub(super) fn load(folder: &Folder) -> Option<Self> {
        load(folder, "ending")
    }
}
