//! `fails_without`: the spec must reach the guard, and fail for the stated reason with it reverted.

use misfire_points::armed::trace;

use super::{Spec, host};
use crate::failure::{Failure, How};
use crate::sites;

/// One `fails_without`.
pub struct Claim {
    guard: &'static str,
    saying: Option<&'static str>,
    by: Option<&'static str>,
}

#[expect(missing_docs, reason = "each stands for the option of its name")]
impl Claim {
    pub fn new(guard: &'static str) -> Self {
        Self {
            guard,
            saying: None,
            by: None,
        }
    }

    pub fn saying(self, words: &'static str) -> Self {
        Self {
            saying: Some(words),
            ..self
        }
    }

    pub fn by(self, how: &'static str) -> Self {
        Self {
            by: Some(how),
            ..self
        }
    }
}

pub(super) fn judge(spec: &Spec, claim: &Claim) {
    let mut verdict = host::verdict(spec, Some(claim.guard));
    let mut reverted = verdict.trial.ending.failure.take();
    spec.apply_should_panic(&mut reverted);
    let Some(objection) = claim.objection(reverted.as_ref(), &verdict.trial.guards) else {
        let message = reverted.map(|failure| failure.message).unwrap_or_default();
        println!(
            "with {} reverted, {} failed: {message}",
            claim.guard, spec.name
        );
        return trace::append(&trace::line(["claim", claim.guard, "holds", &message]));
    };
    let word = if objection.how.catch().is_some() {
        "false"
    } else {
        "inconclusive"
    };
    trace::append(&trace::line([
        "claim",
        claim.guard,
        word,
        &objection.message,
    ]));
    verdict.trial.print_output();
    let test = format!("{} without {}", spec.name, claim.guard);
    eprint!(
        "{}",
        spec.report(&test, &objection, &verdict, Some(claim.guard))
    );
    host::fail(objection.message);
}

impl Claim {
    /// Why the claim does not hold, given how the reverted run failed and the guards it reached.
    fn objection(&self, reverted: Option<&Failure>, reached: &[String]) -> Option<Failure> {
        let guard = self.guard;
        let untrue = |why: String| match reverted {
            Some(failure) => Failure {
                how: How::Assertion,
                message: format!("{why}: {}", failure.message),
                ..failure.clone()
            },
            None => Failure::new(How::Assertion, why),
        };
        let how = match reverted.map(|failure| failure.how.catch()) {
            Some(None) => return reverted.cloned(),
            how => how.flatten(),
        };
        if !reached.iter().any(|name| name == guard) {
            let reached: Vec<&str> = reached.iter().map(String::as_str).collect();
            let objection = Failure::new(
                How::Assertion,
                sites::never_reached("guard", guard, &sites::own_sites(), &reached),
            );
            return Some(objection.with(
                reverted.map(|failure| format!("the spec failed before that: {}", failure.message)),
            ));
        }
        match (reverted.zip(how), self.by, self.saying) {
            (None, ..) => Some(untrue(format!(
                "the spec still passed with {guard:?} reverted, so it does not pin that guard"
            ))),
            (Some((_, how)), Some(by), _) if how != by => Some(untrue(format!(
                "the spec was to fail by {by}, but failed by {how}"
            ))),
            (Some((failure, _)), _, Some(words)) if !failure.message.contains(words) => Some(
                untrue(format!("the spec was to fail saying {words:?}, but said")),
            ),
            _ => None,
        }
    }
}
