//! `fails_without`: a test must reach the guard, and fail in the stated way with it reverted.

use std::collections::BTreeSet;

use misfire_process::Backend;

use crate::failure::{Failure, FailureKind};
use crate::sites;
use crate::trace::{ClaimRecord, ClaimVerdict};

/// One `fails_without`, of a spec or of a scenario.
#[derive(Clone, Debug)]
pub struct Claim {
    pub guard: String,
    saying: Option<String>,
    by: Option<&'static str>,
}

impl Claim {
    pub fn new(guard: &str) -> Self {
        Self {
            guard: guard.to_owned(),
            saying: None,
            by: None,
        }
    }

    pub fn saying(mut self, words: &str) -> Self {
        self.saying = Some(words.to_owned());
        self
    }

    pub fn by(mut self, verdict: &'static str) -> Self {
        self.by = Some(verdict);
        self
    }

    /// Checks the claim, and writes the result to the trace.
    ///
    /// `failure` and `reached` come from a run with the guard reverted. The result is that run's
    /// failure message if the claim holds, or else why it does not.
    pub fn check(
        &self,
        failure: Option<Failure>,
        reached: &BTreeSet<String>,
    ) -> Result<String, Failure> {
        let result = self.judge(failure, reached);
        let (verdict, message) = match &result {
            Ok(message) => (ClaimVerdict::Holds, message),
            Err(why) if why.kind.is_conclusive() => (ClaimVerdict::False, &why.message),
            Err(why) => (ClaimVerdict::Inconclusive, &why.message),
        };
        let record = ClaimRecord {
            guard: self.guard.clone(),
            verdict,
            message: message.clone(),
        };
        record.write();
        result
    }

    fn judge(
        &self,
        mut failure: Option<Failure>,
        reached: &BTreeSet<String>,
    ) -> Result<String, Failure> {
        let guard = &self.guard;
        if let Some(inconclusive) = failure.take_if(|failure| !failure.kind.is_conclusive()) {
            return Err(inconclusive);
        }
        if !reached.contains(guard) {
            let reached: Vec<&str> = reached.iter().map(String::as_str).collect();
            let why = sites::never_reached("guard", guard, &sites::own_sites(), &reached);
            let earlier = |failure: Failure| format!("it failed before that: {}", failure.message);
            return Err(Failure::new(FailureKind::Assertion, why).with(failure.map(earlier)));
        }
        let Some(failure) = failure else {
            let passed = format!("it still passed with {guard:?} reverted");
            return Err(match (Backend::current().require_rest(), self.by) {
                (Err(why), None | Some("leak")) => Failure::new(
                    FailureKind::Skipped,
                    format!("{passed}, but a leak would not be seen: {why}"),
                ),
                _ => Failure::new(
                    FailureKind::Assertion,
                    format!("{passed}, so it does not pin that guard"),
                ),
            });
        };
        let verdict = failure.kind.verdict();
        let mismatch = match (self.by, &self.saying) {
            (Some(by), _) if by != verdict => {
                format!("expected it to fail by {by}, but it failed by {verdict}")
            }
            (_, Some(words)) if !failure.message.contains(words) => {
                format!("expected it to fail saying {words:?}, but it said")
            }
            _ => return Ok(failure.message),
        };
        Err(Failure {
            kind: FailureKind::Assertion,
            message: format!("{mismatch}: {}", failure.message),
            ..failure
        })
    }
}
