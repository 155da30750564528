//! The report of a failed spec: the verdict, the evidence, and the command to run next.

use std::fmt;

use misfire_engine::failure::{Failure, FailureKind};
use misfire_engine::text::shell_quote;
use misfire_engine::timeline::{Event, Timeline, format_lines, shorten};
use misfire_process::internal::has_fallen_back;

/// The events that a report shows: the two ends of a long timeline.
pub(super) fn shown_events(timeline: &Timeline) -> Vec<Event> {
    shorten(timeline.in_stable_order(), 20, 60)
}

pub(super) struct Report<'a> {
    pub test: &'a str,
    pub failure: &'a Failure,
    pub timeline: &'a Timeline,
    /// Where a hang is in the user's code.
    pub stacks: &'a [String],
    pub rerun: Rerun<'a>,
}

/// What the command that repeats a failure needs.
pub(super) struct Rerun<'a> {
    pub variables: Vec<(&'static str, String)>,
    pub package: Option<String>,
    pub test: &'a str,
    pub is_ignored: bool,
    pub is_release: bool,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure {
            kind,
            message,
            location,
            evidence,
        } = self.failure;
        let verdict = match kind {
            FailureKind::Inconclusive => "is inconclusive",
            FailureKind::Skipped => "was skipped, which does not count as a pass",
            _ => "failed",
        };
        writeln!(f, "{} {verdict}: {}", self.test, message.trim_end())?;
        location
            .iter()
            .try_for_each(|location| writeln!(f, "  at {location}"))?;
        writeln!(f)?;
        let events = shown_events(self.timeline);
        if !events.is_empty() {
            indent(f, &format_lines(&events))?;
            writeln!(f)?;
        }
        indent(f, evidence)?;
        if !self.stacks.is_empty() {
            writeln!(f, "  where it hangs:")?;
            (self.stacks.iter()).try_for_each(|line| writeln!(f, "    {line}"))?;
        }
        if *kind == FailureKind::Skipped && has_fallen_back() {
            let how = "set MISFIRE_BACKEND=portable for cargo";
            writeln!(f, "  to ignore the specs that need rest: {how}")?;
        }
        writeln!(f, "  run it again: {}", self.rerun)
    }
}

fn indent<'a>(
    f: &mut fmt::Formatter<'_>,
    lines: impl IntoIterator<Item = &'a String>,
) -> fmt::Result {
    lines
        .into_iter()
        .flat_map(|text| text.lines())
        .try_for_each(|line| writeln!(f, "  {line}"))
}

impl fmt::Display for Rerun<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.variables
            .iter()
            .try_for_each(|(name, value)| write!(f, "{name}={} ", shell_quote(value)))?;
        f.write_str(if self.is_release {
            "cargo test --release "
        } else {
            "cargo test "
        })?;
        self.package
            .iter()
            .try_for_each(|package| write!(f, "-p {} ", shell_quote(package)))?;
        write!(
            f,
            "{} -- --exact{}",
            shell_quote(self.test),
            if self.is_ignored {
                " --include-ignored"
            } else {
                ""
            }
        )
    }
}

#[cfg(test)]
mod tests {
    use misfire_fixtures::journal::Entry;

    use super::*;

    fn report(timeline: &Timeline, revert: &str) -> String {
        let failure = Failure::new(FailureKind::Leak, "leaked").with(["evidence".to_owned()]);
        let variables = vec![("MISFIRE_REVERT", revert.to_owned())];
        let rerun = Rerun {
            variables,
            package: None,
            test: "a::b",
            is_ignored: false,
            is_release: false,
        };
        Report {
            test: "a::b",
            failure: &failure,
            timeline,
            stacks: &[],
            rerun,
        }
        .to_string()
    }

    #[test]
    fn a_guard_name_stays_text_in_the_command() {
        let expected = "run it again: MISFIRE_REVERT='it'\\''s $(x)' cargo test a::b -- --exact\n";
        assert!(report(&Timeline::default(), "it's $(x)").ends_with(expected));
    }

    #[test]
    fn a_long_timeline_keeps_its_ends_and_marks_the_cut() {
        let entry = |number: u32| Entry::new("spec", "event", &number.to_string());
        let timeline = Timeline::of(&Vec::from_iter((1..=100).map(entry)));
        let report = report(&timeline, "g");
        assert!(
            report.contains("  spec  event 20\n  … 20 more events …\n  spec  event 41\n"),
            "{report}"
        );
        assert!(report.contains("  event 100\n\n  evidence\n"), "{report}");
    }
}
