//! Decides what one run showed. Nothing here runs anything.

use std::time::Duration;

use misfire_points::guard;

use super::trace::Trace;
use super::trial::{Protocol, Trial};
use crate::report::{Failure, FailureKind, RunResult};
use crate::text;

/// How much of a failed run's output a report keeps.
const KEPT_OUTPUT: usize = 8 * 1024;
const KEPT_MESSAGE: usize = 1024;

/// How a process tree ended, as seen from outside.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Exit(i32),
    /// By a signal, or as the platform calls a crash; in words.
    Died(String),
    TimedOut,
    /// What each thread waits on.
    Deadlock(String),
    MemoryCap,
}

pub struct Observed<'a> {
    pub ending: Ending,
    pub stdout: &'a str,
    pub stderr: &'a str,
    pub trace: &'a Trace,
    pub revert: Option<&'a str>,
}

pub fn read(trial: &Trial, observed: &Observed<'_>) -> RunResult {
    let Observed {
        ending,
        stdout,
        stderr,
        trace,
        revert,
    } = observed;
    let failure = |message: String| Failure {
        timeline: Vec::new(),
        message: first(&message, KEPT_MESSAGE),
        output: output(trial.protocol, stdout, stderr),
        deadlock: false,
        memory_cap: false,
        rerun: rerun(trial, *revert),
    };
    let code = match ending {
        Ending::Exit(code) => *code,
        Ending::Died(how) => return RunResult::Failed(FailureKind::Crash, failure(how.clone())),
        Ending::TimedOut => {
            return RunResult::Failed(FailureKind::Hang, failure(still_running(trial.timeout)));
        }
        Ending::Deadlock(waits) => {
            return RunResult::Failed(
                FailureKind::Hang,
                Failure {
                    deadlock: true,
                    ..failure(waits.clone())
                },
            );
        }
        Ending::MemoryCap => {
            let message = "stopped at the memory cap".to_owned();
            return RunResult::Failed(
                FailureKind::Crash,
                Failure {
                    memory_cap: true,
                    ..failure(message)
                },
            );
        }
    };

    // A command may run many specs, so the word of one says nothing about the whole.
    let spec = trace
        .spec
        .as_ref()
        .filter(|_| trial.protocol != Protocol::ExitStatus);
    let how = match spec.map(|(verdict, message)| (verdict.as_str(), message)) {
        // Before the spec's verdict, which `#[should_panic]` turns around, and which may be that of a
        // spec that a plain test ran as its subject.
        _ if code == 0 => return clean_exit(trial.protocol, stdout),
        Some((verdict @ ("inconclusive" | "skipped"), message)) => {
            return RunResult::Inconclusive(format!(
                "the spec was {verdict}: {}",
                first(message, KEPT_MESSAGE)
            ));
        }
        Some(("hang" | "deadlock", _)) => FailureKind::Hang,
        Some(("crash", _)) => FailureKind::Crash,
        Some(("leak", _)) => FailureKind::Leak,
        _ => FailureKind::Assertion,
    };
    let message = spec
        .map(|(_, message)| message.clone())
        .filter(|message| !message.is_empty());
    let message = message
        .or_else(|| libtest_note(stdout))
        .or_else(|| panic_message(stderr));
    let deadlock = spec.is_some_and(|(verdict, _)| verdict == "deadlock");
    RunResult::Failed(
        how,
        Failure {
            deadlock,
            ..failure(message.unwrap_or_else(|| format!("exited with status {code}")))
        },
    )
}

fn still_running(timeout: Duration) -> String {
    let rounded = Duration::from_millis(timeout.as_millis() as u64);
    format!(
        "still running at the timeout of {}",
        humantime::format_duration(rounded)
    )
}

fn clean_exit(protocol: Protocol, stdout: &str) -> RunResult {
    if protocol == Protocol::ExitStatus {
        return RunResult::Passed;
    }
    let passed = stdout
        .rsplit_once("test result: ")
        .and_then(|(_, summary)| {
            summary
                .split_once(" passed")?
                .0
                .rsplit(' ')
                .next()?
                .parse::<u32>()
                .ok()
        });
    match passed {
        Some(0) if guard!("no-test-is-no-pass") => RunResult::Inconclusive("no test ran".into()),
        Some(_) => RunResult::Passed,
        None if protocol == Protocol::OwnHarness => RunResult::Passed,
        None => RunResult::Inconclusive(
            "the test binary exited with status 0 before its test had ended".into(),
        ),
    }
}

/// libtest's own reason, as for a `#[should_panic]` that did not.
fn libtest_note(stdout: &str) -> Option<String> {
    let (_, failures) = stdout.rsplit_once(" stdout ----\nnote: ")?;
    failures.lines().next().map(str::to_owned)
}

/// The last panic is the test's own: threads that it waited for panicked before it.
fn panic_message(stderr: &str) -> Option<String> {
    let Some((_, panic)) = stderr.rsplit_once(" panicked at ") else {
        return stderr
            .lines()
            .rfind(|line| line.starts_with("Error: "))
            .map(str::to_owned);
    };
    let mut lines = panic.lines();
    let place = lines.next()?.trim_end_matches(':');
    let ends = |line: &&str| {
        line.starts_with("note: run with `RUST_BACKTRACE") || *line == "stack backtrace:"
    };
    let message = lines
        .take_while(|line| !ends(line))
        .collect::<Vec<_>>()
        .join("\n");
    Some(format!(
        "{}\nat {place}",
        first(message.trim_end(), KEPT_MESSAGE - 200)
    ))
}

fn output(protocol: Protocol, stdout: &str, stderr: &str) -> String {
    // libtest's summary repeats the name and adds a time, which would make equal reports differ.
    let stdout = match stdout.rsplit_once("test result: ") {
        Some((before, _)) if protocol != Protocol::ExitStatus => before,
        _ => stdout,
    };
    let streams = [stdout, stderr].map(|stream| last(stream.trim(), KEPT_OUTPUT));
    streams
        .into_iter()
        .filter(|stream| !stream.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn rerun(trial: &Trial, revert: Option<&str>) -> Option<String> {
    let command = trial.rerun.as_ref()?;
    Some(match revert {
        Some(guard) => format!("MISFIRE_REVERT={} {command}", text::shell_quote(guard)),
        None => command.clone(),
    })
}

fn first(text: &str, bytes: usize) -> String {
    match (bytes..text.len()).find(|at| text.is_char_boundary(*at)) {
        Some(end) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn last(text: &str, bytes: usize) -> String {
    match (text.len().saturating_sub(bytes)..text.len()).find(|at| text.is_char_boundary(*at)) {
        Some(start) if start > 0 => format!("…{}", &text[start..]),
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_PASSED: &str =
        "test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 4 filtered out";

    fn read_test(ending: Ending, stdout: &str, stderr: &str, trace: &str) -> RunResult {
        let trial = Trial {
            protocol: Protocol::Libtest,
            ..Trial::command("test", [""; 0], ".")
        };
        read(
            &trial,
            &Observed {
                ending,
                stdout,
                stderr,
                trace: &Trace::parse(trace),
                revert: None,
            },
        )
    }

    fn failed(result: RunResult) -> (FailureKind, Failure) {
        let RunResult::Failed(how, failure) = result else {
            panic!("{result:?}")
        };
        (how, failure)
    }

    #[test]
    fn a_name_that_matches_no_test_is_never_a_pass() {
        let none = "test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 5 filtered out";
        assert_eq!(
            read_test(Ending::Exit(0), none, "", ""),
            RunResult::Inconclusive("no test ran".into())
        );
        assert_eq!(
            read_test(Ending::Exit(0), ONE_PASSED, "", ""),
            RunResult::Passed
        );
        let printed_by_the_test = format!("{ONE_PASSED}\n{none}");
        assert_ne!(
            read_test(Ending::Exit(0), &printed_by_the_test, "", ""),
            RunResult::Passed
        );
    }

    #[test]
    fn a_panic_gives_its_message_and_place() {
        let stderr = "thread 't' (7) panicked at src/lib.rs:4:5:\nlost\nit\nnote: run with `RUST_BACKTRACE=1` to\n";
        let (how, failure) = failed(read_test(Ending::Exit(101), "", stderr, ""));
        assert_eq!(
            (how, failure.message.as_str()),
            (FailureKind::Assertion, "lost\nit\nat src/lib.rs:4:5")
        );
    }

    #[test]
    fn a_spec_says_how_it_failed() {
        for (verdict, how, deadlock) in [
            ("leak", FailureKind::Leak, false),
            ("hang", FailureKind::Hang, false),
            ("deadlock", FailureKind::Hang, true),
            ("crash", FailureKind::Crash, false),
        ] {
            let (found, failure) = failed(read_test(
                Ending::Exit(101),
                "",
                "",
                &format!("spec\t{verdict}\twhy\n"),
            ));
            assert_eq!(
                (found, failure.deadlock, failure.message.as_str()),
                (how, deadlock, "why")
            );
        }
    }

    #[test]
    fn an_inconclusive_or_skipped_spec_is_neither_pass_nor_catch() {
        for verdict in ["inconclusive", "skipped"] {
            let result = read_test(
                Ending::Exit(101),
                "",
                "",
                &format!("spec\t{verdict}\twhy\n"),
            );
            assert_eq!(
                result,
                RunResult::Inconclusive(format!("the spec was {verdict}: why"))
            );
        }
    }

    #[test]
    fn a_spec_that_should_panic_passes() {
        assert_eq!(
            read_test(Ending::Exit(0), ONE_PASSED, "", "spec\tassertion\tboom\n"),
            RunResult::Passed
        );
    }

    #[test]
    fn a_timeout_is_not_called_a_deadlock() {
        let (how, failure) = failed(read_test(Ending::TimedOut, "", "", ""));
        assert_eq!((how, failure.deadlock), (FailureKind::Hang, false));
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(
            (first("ééé", 3), last("ééé", 3)),
            ("éé…".into(), "…é".into())
        );
    }
}
