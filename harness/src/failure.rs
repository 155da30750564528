//! Why a spec did not pass.

use std::panic::Location;

/// The kind of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum How {
    Assertion,
    /// The time ran out.
    Hang,
    /// A hang that was seen at rest.
    Deadlock,
    Crash,
    Leak,
    /// Something is wrong with the spec or its fixtures, so it says nothing about the code.
    Inconclusive,
    /// This machine cannot run it.
    Skipped,
}

impl How {
    const ALL: [Self; 7] = [
        Self::Assertion,
        Self::Hang,
        Self::Deadlock,
        Self::Crash,
        Self::Leak,
        Self::Inconclusive,
        Self::Skipped,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Assertion => "assertion",
            Self::Hang => "hang",
            Self::Deadlock => "deadlock",
            Self::Crash => "crash",
            Self::Leak => "leak",
            Self::Inconclusive => "inconclusive",
            Self::Skipped => "skipped",
        }
    }

    pub fn from_word(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|how| how.word() == word)
    }

    /// The word that `by = "…"` has for it, if it counts as catching a guard.
    pub fn catch(self) -> Option<&'static str> {
        match self {
            Self::Inconclusive | Self::Skipped => None,
            Self::Deadlock => Some("hang"),
            other => Some(other.word()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub how: How,
    /// The spec's own words, or misfire's verdict. `saying` looks here and nowhere else.
    pub message: String,
    /// `file:line`.
    pub location: Option<String>,
    /// Lines that follow the timeline.
    pub evidence: Vec<String>,
}

impl Failure {
    pub fn new(how: How, message: impl Into<String>) -> Self {
        Self {
            how,
            message: message.into(),
            location: None,
            evidence: Vec::new(),
        }
    }

    pub fn inconclusive(message: impl Into<String>) -> Self {
        Self::new(How::Inconclusive, message)
    }

    /// Whether to look for a simpler cause. Each try at a timeout would cost the whole timeout.
    pub fn is_worth_shrinking(&self) -> bool {
        self.how.catch().is_some() && self.how != How::Hang
    }

    pub fn at(self, location: &Location<'_>) -> Self {
        Self {
            location: Some(format!("{}:{}", location.file(), location.line())),
            ..self
        }
    }

    pub fn with(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }
}
