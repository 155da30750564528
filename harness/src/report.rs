//! The one formatter of failures: the verdict, the evidence, and the command to run next.

use std::fmt;

use crate::failure::{Failure, How};

/// A longer timeline is shown by its two ends.
const FIRST_LINES: usize = 20;
const LAST_LINES: usize = 60;

pub(crate) struct Report<'a> {
    pub test: &'a str,
    pub failure: &'a Failure,
    pub timeline: &'a [String],
    pub rerun: Rerun<'a>,
}

/// What the command that repeats a failure needs.
pub(crate) struct Rerun<'a> {
    pub variables: Vec<(&'static str, String)>,
    pub package: Option<String>,
    pub test: &'a str,
    pub is_ignored: bool,
    pub is_release: bool,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure {
            how,
            message,
            location,
            evidence,
        } = self.failure;
        let verdict = match how {
            How::Inconclusive => "is inconclusive",
            How::Skipped => "was skipped, which is no pass",
            _ => "failed",
        };
        writeln!(f, "{} {verdict}: {}", self.test, message.trim_end())?;
        location
            .iter()
            .try_for_each(|location| writeln!(f, "  at {location}"))?;
        writeln!(f)?;
        if !self.timeline.is_empty() {
            let left_out = self.timeline.len().saturating_sub(FIRST_LINES + LAST_LINES);
            let (first, rest) = self.timeline.split_at(self.timeline.len().min(FIRST_LINES));
            let gap = (left_out > 0).then(|| format!("… {left_out} more events …"));
            indent(f, first.iter().chain(&gap).chain(&rest[left_out..]))?;
            writeln!(f)?;
        }
        indent(f, evidence)?;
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
            .try_for_each(|(name, value)| write!(f, "{name}={} ", shell_word(value)))?;
        f.write_str(if self.is_release {
            "cargo test --release "
        } else {
            "cargo test "
        })?;
        self.package
            .iter()
            .try_for_each(|package| write!(f, "-p {} ", shell_word(package)))?;
        write!(
            f,
            "{} -- --exact{}",
            shell_word(self.test),
            if self.is_ignored {
                " --include-ignored"
            } else {
                ""
            }
        )
    }
}

/// Text as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.,:/+@%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(timeline: &[String], revert: &str) -> String {
        let failure = Failure::new(How::Leak, "leaked").with(["evidence".to_owned()]);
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
            rerun,
        }
        .to_string()
    }

    #[test]
    fn a_guard_name_stays_text_in_the_command() {
        let expected = "run it again: MISFIRE_REVERT='it'\\''s $(x)' cargo test a::b -- --exact\n";
        assert!(report(&[], "it's $(x)").ends_with(expected));
    }

    #[test]
    fn a_long_timeline_keeps_its_ends_and_marks_the_cut() {
        let timeline: Vec<String> = (1..=100).map(|line| format!("event {line}")).collect();
        let report = report(&timeline, "g");
        assert!(
            report.contains("  event 20\n  … 20 more events …\n  event 41\n"),
            "{report}"
        );
        assert!(report.contains("  event 100\n\n  evidence\n"), "{report}");
    }
}
