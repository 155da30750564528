//! The gauntlet: scenarios as data, a run of a driver against each, and the verdict on that run.

mod catalog;
mod file;
mod judge;
mod monitors;
mod observation;
mod policy;
mod result;
mod runner;

use std::fmt;
use std::str::FromStr;

use misfire_fixtures::Plan;

pub use self::catalog::Catalog;
pub use self::policy::Policy;
pub use self::result::{Evidence, ScenarioResult, Verdict};
pub use self::runner::{Control, ScenarioRunner};

/// The scenario in which the child does nothing wrong.
pub const CONTROL: &str = "behaves";

/// What a driver speaks to its child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// The Model Context Protocol.
    Mcp,
    /// The Language Server Protocol.
    Lsp,
    /// JSON-RPC 2.0, one message per line.
    JsonRpc,
}

impl Protocol {
    const ALL: [Self; 3] = [Self::Mcp, Self::Lsp, Self::JsonRpc];
}

/// The word that follows `speak` in a plan.
impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mcp => "mcp",
            Self::Lsp => "lsp",
            Self::JsonRpc => "jsonrpc",
        })
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.to_lowercase().replace('-', "");
        let known = Self::ALL.into_iter().find(|one| one.to_string() == word);
        known.ok_or_else(|| "expected mcp, lsp or jsonrpc".to_owned())
    }
}

/// One way for a child to misbehave, and what a correct parent does about it.
#[derive(Clone, Debug)]
pub struct Scenario {
    name: String,
    about: String,
    fix: Option<String>,
    fixes: Fixes,
    is_extended: bool,
    expect: Expect,
    variant: Variant,
    /// `None` is the variant for a child that speaks no protocol.
    by_protocol: Vec<(Option<Protocol>, Variant)>,
}

/// What the child does under one protocol.
#[derive(Clone, Debug)]
struct Variant {
    /// Each plan is a separate run.
    plans: Vec<Plan>,
    /// Events, any of which shows that the fault happened. If there are none, any rule that fired shows it.
    fault: Vec<String>,
    /// Why the scenario does not apply under this protocol.
    skip: Option<String>,
}

/// Advice for failures of some kinds, in place of the usual fix.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [fixes] section")]
struct Fixes {
    /// For a hang while the child waits for the driver to read.
    blocked: Option<String>,
    hang: Option<String>,
    crash: Option<String>,
}

/// A kind of failure that any scenario can cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Symptom {
    Blocked,
    Hang,
    Crash,
}

/// What is asked of the driver, beyond ending without a crash.
#[derive(Clone, Debug, Default)]
struct Expect {
    result: ExpectedResult,
    finishes: Option<String>,
    shows: Vec<String>,
    mentions: Vec<String>,
    timeline: Vec<String>,
    forbids_garbling: bool,
    forbids_leaks: bool,
    buffers: Option<u64>,
    spawns: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum ExpectedResult {
    #[default]
    Any,
    Success,
    Error,
    /// Success, or an error with a message.
    Explained,
}

impl Scenario {
    /// Its name, such as `slow-flush`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the child does, in words that follow "the child". It may be empty.
    pub fn about(&self) -> &str {
        &self.about
    }

    /// Why it does not apply to a driver that speaks this protocol, if that is so.
    pub fn skips(&self, protocol: Option<Protocol>) -> Option<&str> {
        self.variant(protocol).skip.as_deref()
    }

    fn fix(&self, symptom: Option<Symptom>) -> Option<&String> {
        let Fixes {
            blocked,
            hang,
            crash,
        } = &self.fixes;
        let own = symptom.and_then(|symptom| match symptom {
            Symptom::Blocked => blocked.as_ref().or(hang.as_ref()),
            Symptom::Hang => hang.as_ref(),
            Symptom::Crash => crash.as_ref(),
        });
        own.or(self.fix.as_ref())
    }

    fn variant(&self, protocol: Option<Protocol>) -> &Variant {
        let own = self.by_protocol.iter().find(|(of, _)| *of == protocol);
        own.map_or(&self.variant, |(_, variant)| variant)
    }
}
