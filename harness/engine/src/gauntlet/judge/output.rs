//! Reads a driver's output for an error that its exit code does not show.
//!
//! Only what it did not also print in the control counts, and not the child's output that it passes on.

use std::collections::HashSet;

use misfire_process::End;

use super::Case;
use crate::gauntlet::observation::Observation;

/// A word that begins with one of these reports trouble.
const TROUBLE: [&str; 22] = [
    "fail",
    "fatal",
    "crash",
    "panic",
    "died",
    "dead",
    "killed",
    "signal",
    "sigsegv",
    "segv",
    "segfault",
    "unexpected",
    "abnormal",
    "broken",
    "lost",
    "timeout",
    "timed",
    "closed",
    "cannot",
    "unable",
    "without",
    "premature",
];
/// A number other than 0 after one of these is an exit status.
const BEFORE_STATUS: [&str; 7] = [
    "code",
    "status",
    "exit",
    "exited",
    "with",
    "returncode",
    "rc",
];
/// What shells print by themselves when a signal ends their child.
const SHELL_NOTICES: [&str; 4] = ["Segmentation fault", "Aborted", "Terminated", "Killed"];

/// What a driver said in one run, and in the control.
pub(super) struct DriverOutput<'a> {
    run: &'a Observation,
    control: Vec<&'a str>,
}

impl<'a> DriverOutput<'a> {
    pub fn of(case: &Case<'a>) -> Self {
        let control = case.control.filter(|control| control.end == End::Clean);
        Self {
            run: case.run,
            control: control.into_iter().flat_map(Observation::output).collect(),
        }
    }

    /// A line that is clearly an error.
    pub fn plain_error(&self) -> Option<&'a str> {
        let is_warning = |line: &&str| line.to_lowercase().contains("warn");
        let lines = self.with_new(errors);
        lines.filter(|line| !is_warning(line)).last()
    }

    /// Whether some line reports trouble, in any of the usual words.
    pub fn reports_trouble(&self) -> bool {
        let errors = self.with_new(errors);
        errors.chain(self.with_new(troubles)).next().is_some()
    }

    pub fn has_new_output(&self) -> bool {
        self.reports_trouble() || self.new_line_in(self.run.output()).is_some()
    }

    pub fn new_on_stderr(&self) -> Option<&'a str> {
        self.new_line_in(self.run.stderr.lines())
    }

    fn new_line_in(&self, mut lines: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        // Pids, times and scratch paths differ in every run.
        let shape = |line: &str| {
            let words = line.split_whitespace().filter(|word| !word.contains('/'));
            String::from_iter(words.flat_map(str::chars).filter(|c| c.is_alphabetic()))
        };
        let control: HashSet<String> = self.control.iter().map(|line| shape(line)).collect();
        lines.find(|line| self.is_own(line) && !control.contains(&shape(line)))
    }

    /// The driver's own lines in which `signs` finds something that the control had not.
    fn with_new(&self, signs: fn(&str) -> Vec<String>) -> impl Iterator<Item = &'a str> {
        let control: HashSet<String> = self.control.iter().flat_map(|line| signs(line)).collect();
        let lines = self.run.output().filter(|line| self.is_own(line));
        lines.filter(move |line| signs(line).iter().any(|sign| !control.contains(sign)))
    }

    fn is_own(&self, line: &str) -> bool {
        let line = line.trim();
        let is_notice = |notice: &&str| {
            line.trim_end_matches(" (core dumped)") == *notice
                || (line.contains(": line ") && line.contains(notice))
        };
        let mut writes = self.run.events.iter().filter(|one| one.event == "write");
        !(line.is_empty()
            || line.starts_with("misfire flood line")
            || SHELL_NOTICES.iter().any(is_notice)
            || writes.any(|write| write.detail.contains(line)))
    }
}

fn words(line: &str) -> Vec<String> {
    let words = line.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

fn errors(line: &str) -> Vec<String> {
    let mut words = words(line);
    let ends = ["error", "exception", "traceback", "panicked"];
    words.retain(|word| ends.iter().any(|end| word.ends_with(end)));
    words
}

fn troubles(line: &str) -> Vec<String> {
    let words = words(line);
    let is_trouble = |word: &&String| TROUBLE.iter().any(|stem| word.starts_with(stem));
    let phrases = words
        .windows(2)
        .filter(|pair| match (&*pair[0], &*pair[1]) {
            ("no", "reply" | "answer" | "response") => true,
            (before, number) => {
                BEFORE_STATUS.contains(&before) && number.parse::<u8>().is_ok_and(|code| code != 0)
            }
        });
    let troubles = words.iter().filter(is_trouble).cloned();
    troubles.chain(phrases.map(|pair| pair.join(" "))).collect()
}

/// Whether a line has U+FFFD, as itself or as JSON escapes it.
pub(super) fn is_garbled(line: &str) -> bool {
    line.contains('\u{fffd}') || line.contains(r"\ufffd") || line.contains(r"\uFFFD")
}
