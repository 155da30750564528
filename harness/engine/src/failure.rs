//! Why a run did not pass.

use std::panic::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Assertion,
    /// The timeout passed.
    Timeout,
    /// A hang that was detected at rest.
    Deadlock,
    Crash,
    Leak,
    /// The spec, a fixture or misfire itself went wrong, so the run says nothing about the code.
    Inconclusive,
    /// This machine cannot run the spec.
    Skipped,
}

impl FailureKind {
    const ALL: [Self; 7] = [
        Self::Assertion,
        Self::Timeout,
        Self::Deadlock,
        Self::Crash,
        Self::Leak,
        Self::Inconclusive,
        Self::Skipped,
    ];

    /// Its name in a trace.
    pub fn name(self) -> &'static str {
        match self {
            Self::Assertion => "assertion",
            Self::Timeout => "hang",
            Self::Deadlock => "deadlock",
            Self::Crash => "crash",
            Self::Leak => "leak",
            Self::Inconclusive => "inconclusive",
            Self::Skipped => "skipped",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Whether it says something about the code under test, and so can catch a reverted guard.
    pub fn is_conclusive(self) -> bool {
        !matches!(self, Self::Inconclusive | Self::Skipped)
    }

    pub fn is_hang(self) -> bool {
        matches!(self, Self::Timeout | Self::Deadlock)
    }

    /// Its name for users, as in `by = "hang"`. A timeout and a deadlock are both a hang.
    pub fn verdict(self) -> &'static str {
        if self.is_hang() { "hang" } else { self.name() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    /// The spec's panic message, or misfire's verdict. `saying` searches only this.
    pub message: String,
    /// `file:line`.
    pub location: Option<String>,
    /// Lines that a report shows after the timeline.
    pub evidence: Vec<String>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            location: None,
            evidence: Vec::new(),
        }
    }

    pub fn inconclusive(message: impl ToString) -> Self {
        Self::new(FailureKind::Inconclusive, message.to_string())
    }

    /// Whether to look for a simpler cause. Each attempt at a timeout would take the whole timeout.
    pub fn is_worth_shrinking(&self) -> bool {
        self.kind.is_conclusive() && self.kind != FailureKind::Timeout
    }

    pub fn at(mut self, location: &Location<'_>) -> Self {
        self.location = Some(format!("{}:{}", location.file(), location.line()));
        self
    }

    pub fn with(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }
}
