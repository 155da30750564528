//! Decides whether a finished run passed, failed or was inconclusive.

use std::time::Duration;

use itertools::Itertools;
use misfire_engine::failure::FailureKind as SpecFailure;
use misfire_engine::trace::SpecRecord;
use misfire_points::guard;

use super::{Protocol, Termination, TestCommand};
use crate::report::{Failure, FailureKind, RunResult, Step};

/// How many bytes of a failed run's output and message a report keeps.
const KEPT_OUTPUT: usize = 8 * 1024;
const KEPT_MESSAGE: usize = 1024;

pub struct Observation<'a> {
    pub termination: &'a Termination,
    pub stdout: &'a str,
    pub stderr: &'a str,
    pub spec: Option<&'a SpecRecord>,
}

pub fn classify(command: &TestCommand, observation: &Observation<'_>) -> RunResult {
    let Observation { stdout, stderr, .. } = *observation;
    let (termination, spec) = (observation.termination, observation.spec);
    let spec_failure = spec.and_then(|spec| spec.failure);
    let spec_message = spec.map_or("", |spec| &spec.message);
    let (kind, message) = match termination {
        Termination::Crash(signal) => (FailureKind::Crash, signal.clone()),
        Termination::TimedOut => (FailureKind::Hang, still_running(command.limits.timeout)),
        Termination::Deadlock(waits) => (FailureKind::Hang, waits.clone()),
        Termination::MemoryCap => (FailureKind::Crash, "stopped at the memory cap".into()),
        // Status 0 overrides a failed spec: the test may be `#[should_panic]`, or a test of a spec.
        Termination::Exit(0) => return clean_exit(command.protocol, stdout),
        Termination::Exit(code) => {
            let kind = match spec_failure {
                Some(kind @ (SpecFailure::Inconclusive | SpecFailure::Skipped)) => {
                    let (kind, message) = (kind.name(), first(spec_message, KEPT_MESSAGE));
                    return RunResult::Inconclusive(format!("the spec was {kind}: {message}"));
                }
                Some(SpecFailure::Timeout | SpecFailure::Deadlock) => FailureKind::Hang,
                Some(SpecFailure::Crash) => FailureKind::Crash,
                Some(SpecFailure::Leak) => FailureKind::Leak,
                Some(SpecFailure::Assertion) | None => FailureKind::Assertion,
            };
            let message = (!spec_message.is_empty())
                .then(|| spec_message.to_owned())
                .or_else(|| libtest_note(stdout))
                .or_else(|| panic_message(stderr));
            let status = || format!("exited with status {code}");
            (kind, message.unwrap_or_else(status))
        }
    };
    let timeline = spec.iter().flat_map(|spec| spec.timeline.iter().cloned());
    let failure = Failure {
        raised_by_new_code: false,
        message: first(&message, KEPT_MESSAGE),
        output: output(command.protocol, stdout, stderr),
        timeline: timeline.map(|(actor, text)| Step { actor, text }).collect(),
        deadlock: matches!(termination, Termination::Deadlock(_))
            || kind == FailureKind::Hang && spec_failure == Some(SpecFailure::Deadlock),
        memory_cap: *termination == Termination::MemoryCap,
        rerun: command.rerun.clone(),
    };
    RunResult::Failed(kind, failure)
}

fn still_running(timeout: Duration) -> String {
    let rounded = Duration::from_millis(timeout.as_millis() as u64);
    let timeout = humantime::format_duration(rounded);
    format!("still running at the timeout of {timeout}")
}

fn clean_exit(protocol: Protocol, stdout: &str) -> RunResult {
    if protocol == Protocol::ExitStatus {
        return RunResult::Passed;
    }
    match passed_count(stdout) {
        Some(0) if guard!("no-test-is-no-pass") => RunResult::Inconclusive("no test ran".into()),
        Some(_) => RunResult::Passed,
        None if protocol == Protocol::CustomHarness => RunResult::Passed,
        None => RunResult::Inconclusive(
            "the test binary exited with status 0 before its test had ended".into(),
        ),
    }
}

/// How many tests passed, according to the last libtest summary.
pub fn passed_count(stdout: &str) -> Option<u32> {
    let (_, summary) = stdout.rsplit_once("test result: ")?;
    let (before, _) = summary.split_once(" passed")?;
    before.rsplit(' ').next()?.parse().ok()
}

/// The reason that libtest gives, for example when a `#[should_panic]` test did not panic.
fn libtest_note(stdout: &str) -> Option<String> {
    let (_, failures) = stdout.rsplit_once(" stdout ----\nnote: ")?;
    failures.lines().next().map(str::to_owned)
}

/// Takes the last panic, since threads that the test joined panicked before the test did.
fn panic_message(stderr: &str) -> Option<String> {
    let Some((_, panic)) = stderr.rsplit_once(" panicked at ") else {
        let error = stderr.lines().rfind(|line| line.starts_with("Error: "));
        return error.map(str::to_owned);
    };
    let mut lines = panic.lines();
    let place = lines.next()?.trim_end_matches(':');
    let ends = |line: &&str| {
        line.starts_with("note: run with `RUST_BACKTRACE") || *line == "stack backtrace:"
    };
    let message = lines.take_while(|line| !ends(line)).join("\n");
    let message = first(message.trim_end(), KEPT_MESSAGE - 200);
    Some(format!("{message}\nat {place}"))
}

fn output(protocol: Protocol, stdout: &str, stderr: &str) -> String {
    // libtest's summary repeats the name and adds a time, which would make equal reports differ.
    let stdout = match stdout.rsplit_once("test result: ") {
        Some((before, _)) if protocol != Protocol::ExitStatus => before,
        _ => stdout,
    };
    let streams = [stdout, stderr].map(|stream| last(stream.trim(), KEPT_OUTPUT));
    streams.iter().filter(|it| !it.is_empty()).join("\n\n")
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

    fn classify_test(
        termination: Termination,
        stdout: &str,
        stderr: &str,
        trace: &str,
    ) -> RunResult {
        let command = TestCommand {
            protocol: Protocol::Libtest,
            ..TestCommand::default()
        };
        let trace = misfire_engine::trace::Trace::parse(trace);
        let observation = Observation {
            termination: &termination,
            stdout,
            stderr,
            spec: trace.spec.as_ref(),
        };
        classify(&command, &observation)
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
            classify_test(Termination::Exit(0), none, "", ""),
            RunResult::Inconclusive("no test ran".into())
        );
        assert_eq!(
            classify_test(Termination::Exit(0), ONE_PASSED, "", ""),
            RunResult::Passed
        );
        let printed_by_the_test = format!("{ONE_PASSED}\n{none}");
        assert_ne!(
            classify_test(Termination::Exit(0), &printed_by_the_test, "", ""),
            RunResult::Passed
        );
    }

    #[test]
    fn a_panic_gives_its_message_and_place() {
        let stderr = "thread 't' (7) panicked at src/lib.rs:4:5:\nlost\nit\nnote: run with `RUST_BACKTRACE=1` to\n";
        let (how, failure) = failed(classify_test(Termination::Exit(101), "", stderr, ""));
        assert_eq!(
            (how, failure.message.as_str()),
            (FailureKind::Assertion, "lost\nit\nat src/lib.rs:4:5")
        );
        assert_eq!(failure.place(), Some("src/lib.rs:4:5"));
    }

    #[test]
    fn a_spec_says_how_it_failed() {
        for (verdict, how, deadlock) in [
            ("leak", FailureKind::Leak, false),
            ("hang", FailureKind::Hang, false),
            ("deadlock", FailureKind::Hang, true),
            ("crash", FailureKind::Crash, false),
        ] {
            let (found, failure) = failed(classify_test(
                Termination::Exit(101),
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
            let result = classify_test(
                Termination::Exit(101),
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
            classify_test(
                Termination::Exit(0),
                ONE_PASSED,
                "",
                "spec\tassertion\tboom\n"
            ),
            RunResult::Passed
        );
    }

    #[test]
    fn a_timeout_is_not_called_a_deadlock() {
        let (how, failure) = failed(classify_test(Termination::TimedOut, "", "", ""));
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
