//! The records in the file that `MISFIRE_TRACE` names, from which a runner learns what a test did.
//!
//! | Record | Fields |
//! |---|---|
//! | `reached` | guard, file, line |
//! | `spec` | `pass` or the kind of failure, message, then actor and text of each timeline row |
//! | `claim` | guard, verdict, message |
//!
//! A test binary and the command line can come from different releases. So readers skip unknown
//! records and extra fields, and new fields go at the end.

use std::collections::BTreeSet;
use std::path::Path;

use misfire_fixtures::lost;
use misfire_points::armed::trace;
pub use misfire_points::armed::trace::reached_line;

use crate::failure::FailureKind;

const SPEC: &str = "spec";
const CLAIM: &str = "claim";
const PASS: &str = "pass";

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// The guards that were reached.
    pub reached: BTreeSet<String>,
    /// The last record counts, since it is that of the outermost spec.
    pub spec: Option<SpecRecord>,
    pub claim: Option<ClaimRecord>,
    /// Why `reached` may be incomplete.
    pub reached_lost: Option<String>,
    /// Why `spec` or `claim` may be missing.
    pub verdict_lost: Option<String>,
}

/// The result of a spec.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpecRecord {
    /// `None` if it passed.
    pub failure: Option<FailureKind>,
    pub message: String,
    /// The actor and the text of each row. A row with no actor marks omitted events.
    pub timeline: Vec<(String, String)>,
}

/// The result of a `fails_without` test.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimRecord {
    pub guard: String,
    pub verdict: ClaimVerdict,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimVerdict {
    Holds,
    False,
    Inconclusive,
}

impl ClaimVerdict {
    fn name(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::False => "false",
            Self::Inconclusive => "inconclusive",
        }
    }
}

impl Trace {
    /// A file that nothing was written to does not exist, and is an empty trace.
    pub fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap_or_default();
        Self::parse(&String::from_utf8_lossy(&bytes)).with_losses(path)
    }

    /// Adds what writers to the file at `path` have marked as lost.
    pub fn with_losses(self, path: &Path) -> Self {
        let lost = |kind, what| {
            let cause = lost::cause(path, kind)?;
            Some(format!("cannot record {what}: {cause}"))
        };
        Self {
            reached_lost: lost(trace::REACHED, "which guards were reached"),
            verdict_lost: lost(SPEC, "the verdict").or_else(|| lost(CLAIM, "the verdict")),
            ..self
        }
    }

    pub fn parse(text: &str) -> Self {
        let mut parsed = Self::default();
        for fields in trace::records(text) {
            let mut fields = fields.into_iter();
            let mut next = || fields.next().unwrap_or_default();
            match next().as_str() {
                trace::REACHED => drop(parsed.reached.insert(next())),
                SPEC => {
                    let (kind, message) = (next(), next());
                    let failure =
                        FailureKind::from_name(&kind).unwrap_or(FailureKind::Inconclusive);
                    parsed.spec = Some(SpecRecord {
                        failure: (kind != PASS).then_some(failure),
                        message,
                        timeline: std::iter::from_fn(|| fields.next().zip(fields.next())).collect(),
                    });
                }
                CLAIM => {
                    let (guard, name) = (next(), next());
                    let mut known = [ClaimVerdict::Holds, ClaimVerdict::False].into_iter();
                    let verdict = known.find(|verdict| verdict.name() == name);
                    parsed.claim = Some(ClaimRecord {
                        guard,
                        verdict: verdict.unwrap_or(ClaimVerdict::Inconclusive),
                        message: next(),
                    });
                }
                _ => {}
            }
        }
        parsed
    }
}

impl SpecRecord {
    /// Appends it to this process's trace, if there is one.
    pub fn write(&self) {
        trace::append(&self.line());
    }

    fn line(&self) -> String {
        let kind = self.failure.map_or(PASS, FailureKind::name);
        let rows = self.timeline.iter();
        let rows = rows.flat_map(|(actor, text)| [actor.as_str(), text]);
        trace::line([SPEC, kind, &self.message].into_iter().chain(rows))
    }
}

impl ClaimRecord {
    /// Appends it to this process's trace, if there is one.
    pub fn write(&self) {
        let fields = [CLAIM, &self.guard, self.verdict.name(), &self.message];
        trace::append(&trace::line(fields));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skips_unknown_records_and_an_unfinished_line() {
        let trace = Trace::parse(
            "reached\ta\tsrc/lib.rs\t3\nnew\tthing\nspec\thang\tone\\ntwo\\\\n\nreached\tcut",
        );
        assert_eq!(trace.reached, BTreeSet::from(["a".into()]));
        let spec = trace.spec.unwrap();
        assert_eq!(spec.failure, Some(FailureKind::Timeout));
        assert_eq!(spec.message, "one\ntwo\\n");
    }

    #[test]
    fn a_spec_record_keeps_its_timeline() {
        let record = SpecRecord {
            failure: Some(FailureKind::Leak),
            message: "a\tb".into(),
            timeline: vec![("a#1".into(), "start".into()), (String::new(), "…".into())],
        };
        assert_eq!(Trace::parse(&record.line()).spec, Some(record));
    }

    #[test]
    fn an_unknown_kind_of_failure_is_inconclusive() {
        let spec = Trace::parse("spec\tnew-kind\twhy\n").spec.unwrap();
        assert_eq!(spec.failure, Some(FailureKind::Inconclusive));
    }
}
