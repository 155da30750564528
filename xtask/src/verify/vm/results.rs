//! The outcome of each test, from what `init.sh` prints.

use std::collections::BTreeMap;

/// A spec's default timeout, in seconds. The tests' other backstops are longer.
const BACKSTOP: f64 = 60.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Passed,
    Failed,
    /// It failed after it had computed for as long as a backstop, so it may only be slow.
    OutOfTime,
    /// The machine stopped first.
    Unfinished,
    Ignored,
    FilteredOut,
}

impl Outcome {
    fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::OutOfTime => "OUT OF TIME",
            Self::Unfinished => "NOT RUN (the machine stopped)",
            Self::Ignored => "not run (ignored)",
            Self::FilteredOut => "not run (filtered out)",
        }
    }
}

pub struct Results {
    cpus: f64,
    tests: BTreeMap<String, Outcome>,
    /// The output of the test that is running.
    log: String,
}

impl Results {
    pub fn new(cpus: u8) -> Self {
        Self {
            cpus: cpus.into(),
            tests: BTreeMap::new(),
            log: String::new(),
        }
    }

    /// Reads a line of the console, and returns what to show.
    pub fn read(&mut self, line: &str) -> String {
        if line.starts_with('|') || line.is_empty() {
            self.log.extend([line, "\n"]);
            return String::new();
        }
        let (test, outcome) = match Vec::from_iter(line.split(' '))[..] {
            ["@", "listed", test] => (test, Outcome::FilteredOut),
            ["@", "ignored", test] => (test, Outcome::Ignored),
            ["@", "chosen", test] => (test, Outcome::Unfinished),
            ["@", "ended", test, code, ref times @ ..] => return self.end(test, code, times),
            _ => return format!("{}\n", line.trim_start_matches("@ ")),
        };
        self.tests.insert(test.into(), outcome);
        String::new()
    }

    /// `times` are the machine's uptime and idle time, before and after the test.
    fn end(&mut self, test: &str, code: &str, times: &[&str]) -> String {
        let log = std::mem::take(&mut self.log);
        let (took, idle) = match Vec::from_iter(times.iter().flat_map(|it| it.parse::<f64>()))[..] {
            [up, idle, up_after, idle_after] => (up_after - up, idle_after - idle),
            _ => (0.0, 0.0),
        };
        // libtest also exits with 0 if it ran nothing.
        let last = log.lines().rfind(|line| line.starts_with("| test result:"));
        let has_passed = code == "0" && last.is_some_and(|line| line.contains(" ok. 1 passed;"));
        // A test that hangs leaves the processors idle until its backstop.
        let outcome = match (has_passed, took * self.cpus - idle) {
            (true, _) => Outcome::Passed,
            (false, busy) if took >= BACKSTOP && busy >= BACKSTOP / 2.0 => Outcome::OutOfTime,
            (false, _) => Outcome::Failed,
        };
        self.tests.insert(test.into(), outcome);
        let log = if has_passed { "" } else { &log };
        format!("{log}{} {test} ({took:.1} s)\n", outcome.name())
    }

    /// Whether some test was chosen, and each one passed.
    pub fn is_success(&self) -> bool {
        let mut chosen = self.tests.values().filter(|&&it| it < Outcome::Ignored);
        chosen.clone().next().is_some() && chosen.all(|&it| it == Outcome::Passed)
    }

    pub fn list(&self) -> String {
        let line = |(test, outcome): (_, &Outcome)| format!("{test}: {}\n", outcome.name());
        self.tests.iter().map(line).collect()
    }

    /// A line of counts for each suite.
    pub fn summary(&self) -> String {
        let mut suites = BTreeMap::<_, BTreeMap<_, usize>>::new();
        for (test, &outcome) in &self.tests {
            let counts = suites.entry(test.split('/').next()).or_default();
            *counts.entry(outcome).or_default() += 1;
        }
        let line = |(suite, counts): (Option<&str>, BTreeMap<Outcome, usize>)| {
            let counts = counts.iter();
            let counts = counts.map(|(outcome, count)| format!("{count} {}", outcome.name()));
            let counts = Vec::from_iter(counts).join(", ");
            format!("{}: {counts}\n", suite.unwrap_or_default())
        };
        suites.into_iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_PASSED: &str = "| test result: ok. 1 passed; 0 failed";

    fn read(console: &[&str]) -> Results {
        let mut results = Results::new(2);
        console.iter().for_each(|line| drop(results.read(line)));
        results
    }

    #[test]
    fn a_test_passes_only_if_it_ran_and_its_process_succeeded() {
        let none_passed = "| test result: ok. 0 passed; 0 failed";
        for (log, end, expected) in [
            (ONE_PASSED, "0 1 1 2 2", Outcome::Passed),
            (ONE_PASSED, "139 1 1 2 2", Outcome::Failed),
            (none_passed, "0 1 1 2 2", Outcome::Failed),
            ("", "101 1 1 62 122", Outcome::Failed),
            ("", "101 1 1 62 62", Outcome::OutOfTime),
        ] {
            let results = read(&["@ chosen a/b", log, &format!("@ ended a/b {end}")]);
            assert_eq!(results.tests["a/b"], expected, "{log} {end}");
            assert_eq!(results.is_success(), expected == Outcome::Passed);
        }
    }

    #[test]
    fn a_test_that_did_not_run_is_listed() {
        let listed = ["@ listed a/b", "@ listed a/c", "@ ignored a/c"];
        assert!(!read(&listed).is_success());
        let ran = ["@ chosen a/d", "@ chosen a/e", ONE_PASSED];
        let results = read(&[&listed[..], &ran, &["@ ended a/d 0 1 1 2 2"]].concat());
        assert!(!results.is_success());
        assert_eq!(
            results.summary(),
            "a: 1 passed, 1 NOT RUN (the machine stopped), 1 not run (ignored), 1 not run (filtered out)\n"
        );
    }
}
