//! Decides whether a run broke the program, and which failures have one cause.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use misfire_engine::outcome::Outcome;
use misfire_engine::recording::{Fault, Severity};
use misfire_process::intercept::TEMP_PREFIX;
use misfire_process::{End, signal_name};

use crate::text::truncate;

/// What runtimes print for the use of a missing value. In C it would be a crash by a signal.
const NULL_DEREFERENCES: [&str; 5] = [
    "TypeError: Cannot read properties of undefined",
    "TypeError: Cannot read properties of null",
    "AttributeError: 'NoneType' object",
    "UnboundLocalError: ",
    "panic: runtime error: invalid memory address or nil pointer dereference",
];
const LINES_SHOWN: usize = 12;
const LINE_WIDTH: usize = 300;

/// The result of one run.
pub struct Trial {
    pub outcome: Outcome,
    /// The output of `--check`, if that failed.
    pub failed_check: Option<String>,
    pub elapsed: Duration,
}

impl Trial {
    /// Both streams, since a test runner reports on stdout, and a warning on stderr would hide that.
    pub fn output(&self) -> String {
        let Outcome { stdout, stderr, .. } = &self.outcome;
        format!("{}\n{}", stdout.text().trim_end(), stderr.text())
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// `exit`, `crash`, `killed`, `hang`, `leak` or `check`.
    pub outcome: &'static str,
    /// Completes "the program …".
    pub what: String,
    /// The end of its output, or who waits or is left.
    pub evidence: String,
    /// Failures with the same signature are taken to have one cause.
    pub signature: String,
    /// The time ran out. With more of it, the program might have passed.
    pub is_timeout: bool,
}

impl Failure {
    /// Leaves out the `usual` lines of the output, which could push the error out of the evidence.
    pub fn focus(&mut self, trial: &Trial, usual: &HashSet<String>) {
        let output = trial.output();
        let unusual = output.lines().filter(|it| !usual.contains(*it)).join("\n");
        if self.evidence == last_lines(&output) && !unusual.trim().is_empty() {
            self.evidence = last_lines(&unusual);
        }
    }
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Pass,
    Fail(Failure),
    /// The run says nothing about the program.
    Void(String),
}

impl Verdict {
    pub fn failure(self) -> Option<Failure> {
        match self {
            Self::Fail(failure) => Some(failure),
            Self::Pass | Self::Void(_) => None,
        }
    }
}

pub fn judge(trial: &Trial, fault: Option<&Fault>) -> Verdict {
    let outcome = &trial.outcome;
    if let Some(why) = outcome.inconclusive() {
        return Verdict::Void(why.to_owned());
    }
    let is_unfinished = outcome.end == End::Hang || outcome.leaks.iter().flatten().next().is_some();
    if is_unfinished && outcome.held_timers.is_still_held {
        let why = "a thread spins while a call is held, so that call could never go on";
        return Verdict::Void(why.to_owned());
    }
    let severity = fault.map_or(Severity::Harmless, |fault| fault.severity);
    let (end, leaks) = (outcome.end, outcome.leaks.as_deref().unwrap_or_default());
    let is_null_dereference = || {
        let is_known = |line: &str| NULL_DEREFERENCES.iter().any(|it| line.starts_with(it));
        outcome.stderr.text().lines().any(is_known)
    };
    let has_ended_badly = match (severity, end) {
        (Severity::Fatal, _) | (_, End::Clean) => false,
        (Severity::Harmless, _) | (_, End::Hang | End::Crash(_)) => true,
        (Severity::Harsh, End::Killed(signal)) => Some(signal) != fault.and_then(Fault::signal),
        (Severity::Harsh, End::Exit(_)) => is_null_dereference(),
    };
    let (name, what, evidence) = if has_ended_badly && end == End::Hang {
        let waits = outcome.hang.iter().flat_map(|hang| &hang.waits).join("\n");
        let what = match outcome.is_deadlock() {
            true => "is in a deadlock",
            false => "does not end",
        };
        (end.name(), what.to_owned(), waits)
    } else if has_ended_badly {
        let signal = end.signal().and_then(signal_name);
        let what = match end.code() {
            Some(code) if severity == Severity::Harsh => {
                format!("uses a missing value, and exits with code {code}")
            }
            Some(code) => format!("exits with code {code}"),
            None => signal.map_or("dies of a signal".into(), |it| format!("dies of SIG{it}")),
        };
        (end.name(), what, trial.output())
    } else if !leaks.is_empty() && severity != Severity::Fatal {
        (
            "leak",
            "leaves a process behind".to_owned(),
            leaks.iter().join("\n"),
        )
    } else if let Some(output) = &trial.failed_check {
        ("check", "fails the check".to_owned(), output.clone())
    } else {
        return Verdict::Pass;
    };
    // Once a child has ended, it is correct to read its pipe only until that is empty.
    if outcome.history.has_denied_data {
        let why = "it fails if told that a stream has no data when it has, which no delay causes";
        return Verdict::Void(why.to_owned());
    }
    let mut signature = stable_text(&evidence);
    // A silent failure has nothing else to tell two causes apart.
    if let Some(fault) = fault.filter(|_| signature.is_empty()) {
        signature = fault.rule.actions[0].to_string();
    }
    Verdict::Fail(Failure {
        outcome: name,
        signature: format!("{name} {what}: {signature}"),
        what,
        evidence: last_lines(&evidence),
        is_timeout: name == "hang" && !outcome.is_deadlock() && outcome.idle_hang().is_none(),
    })
}

/// The text without what differs between two runs: times, ids and temporary names.
fn stable_text(text: &str) -> String {
    let panic = text
        .lines()
        .find_map(|line| line.split_once(" panicked at "));
    if let Some((_, place)) = panic {
        return place.to_owned();
    }
    let stable_word = |word: &str| {
        let mut parts = word.split(':');
        let first = parts.next().unwrap_or_default();
        // Of all numbers, only that of a source line stays.
        let is_file = first.contains('.') && first.ends_with(char::is_alphabetic);
        let line = parts.next().filter(|_| is_file).unwrap_or_default();
        word.replace(|c: char| c.is_ascii_digit(), "") + line
    };
    let words = text.split_whitespace();
    (words.filter(|word| !word.contains(TEMP_PREFIX)))
        .map(stable_word)
        .join(" ")
}

fn last_lines(text: &str) -> String {
    // A backtrace would push the error's message out.
    let text = text.split("\nstack backtrace:").next().unwrap_or(text);
    let lines = text
        .trim()
        .lines()
        .filter(|line| !(line.starts_with("    ") && line.trim_start().starts_with("at ")));
    let lines = lines.tail(LINES_SHOWN);
    lines.map(|line| truncate(line, LINE_WIDTH)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::stable_text;

    #[test]
    fn two_runs_of_one_failure_have_one_text_and_two_lines_have_two() {
        let text = |line, pid, dir| {
            stable_text(&format!("a.js:{line}:5 lost {pid} in /misfire-tmp-{dir}/x"))
        };
        assert_eq!(text(7, 100, "abc"), text(7, 2345, "xyz"));
        assert_ne!(text(7, 100, "abc"), text(8, 100, "abc"));
    }
}
