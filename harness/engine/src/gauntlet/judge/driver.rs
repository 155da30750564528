//! How the driver ended, and what it said.

use misfire_fixtures::journal::event;
use misfire_process::{End, signal_name};

use super::output::{self, DriverOutput};
use super::{Case, Check};
use crate::gauntlet::observation::Observation;
use crate::gauntlet::result::excerpt;
use crate::gauntlet::{ExpectedResult, Symptom};

pub(super) fn survives(case: &Case) -> Option<Check> {
    let run = case.run;
    let why = match (run.end, run.end.signal()) {
        (End::Hang, _) => return Some(hang(run)),
        (_, Some(number)) => match signal_name(number) {
            // That is the usual way to obey a signal.
            Some(name)
                if case.expect.result == ExpectedResult::Any
                    && run.has(&format!("{} {name}", event::SIGNAL_PARENT)) =>
            {
                return None;
            }
            Some(name) => format!("the driver died of SIG{name}"),
            None => format!("the driver died of signal {number}"),
        },
        (End::Exit(code), _) => crash(run, code)?,
        _ => return None,
    };
    Some(Check::FailsWith(Symptom::Crash, why))
}

fn hang(run: &Observation) -> Check {
    let child = run.spawns().last();
    let last = run.events.iter().rfind(|one| Some(&*one.actor) == child);
    let mut symptom = Symptom::Hang;
    let meanwhile = match last {
        None => String::new(),
        Some(last) if last.event == event::END => ", though the child is gone".to_owned(),
        Some(last) if last.event == event::BLOCKED => {
            symptom = Symptom::Blocked;
            format!(", while the child waits for it to read {}", last.detail)
        }
        Some(_) => ", and the child is still alive".to_owned(),
    };
    let timeout = humantime::format_duration(run.timeout);
    let why = match (run.is_deadlock, run.idle_hang) {
        (true, _) => format!("the driver hangs in a deadlock{meanwhile}"),
        (_, Some(idle)) => format!("the driver {idle}{meanwhile}"),
        _ => format!("the driver had not ended after {timeout}{meanwhile}"),
    };
    Check::FailsWith(symptom, why)
}

/// Runtimes turn some crashes into an exit code, and print a message of their own.
fn crash(run: &Observation, code: i32) -> Option<String> {
    let says = |words: &str| run.stderr.contains(words);
    let is_child = |(actor, _): &(String, _)| !actor.contains('/');
    let left_child = run.leaks.iter().flatten().any(is_child);
    let is_uncaught = says("Traceback (most recent call last)") || says("\nNode.js v");
    let why = match code {
        101 if says("panicked at") => "the driver panicked",
        2 if says("panic: ") && says("goroutine ") => "the driver panicked",
        _ if says("Unhandled 'error' event") => "the driver crashed on an unhandled 'error' event",
        // A small driver may let its library's error escape, after the library has cleaned up.
        _ if is_uncaught && left_child => {
            "the driver crashed on an uncaught exception, and left the child alive"
        }
        _ => return None,
    };
    Some(why.to_owned())
}

pub(super) fn succeeds(case: &Case) -> Option<Check> {
    if case.expect.result != ExpectedResult::Success {
        return None;
    }
    let output = DriverOutput::of(case);
    let error = output.plain_error().filter(|_| case.control.is_some());
    let how = match (case.run.end, error) {
        (End::Clean, None) => return Some(Check::Holds("ended cleanly".to_owned())),
        (End::Exit(code), None) => format!("exited with code {code}"),
        (_, error) => format!("reported {:?}", excerpt(error?.trim())),
    };
    let though = match case.control {
        _ if !case.run.was_launched => "before it started the child",
        None => "though the child did nothing wrong",
        Some(_) => "though the child answered every request",
    };
    Some(Check::Fails(format!("the driver {how}, {though}")))
}

pub(super) fn reports(case: &Case) -> Option<Check> {
    let output = DriverOutput::of(case);
    let holds = |words: &str| Check::Holds(words.to_owned());
    Some(match (case.expect.result, case.run.end) {
        (ExpectedResult::Any | ExpectedResult::Success, _) => return None,
        (ExpectedResult::Error, End::Exit(_)) => holds("ended with an error"),
        (ExpectedResult::Error, _) if output.reports_trouble() => holds("printed an error"),
        (ExpectedResult::Error, _) => match output.new_on_stderr() {
            Some(line) => Check::Unsure(format!(
                "the driver printed {:?} but exited 0: if that is an error, exit with another code",
                excerpt(line.trim())
            )),
            None => Check::Fails(format!(
                "the driver exited 0 and printed no error{}",
                childs_end(case.run)
            )),
        },
        (ExpectedResult::Explained, End::Exit(code)) if !output.has_new_output() => Check::Fails(
            format!("the driver exited with code {code}, and did not say why"),
        ),
        (ExpectedResult::Explained, End::Clean) if output.plain_error().is_none() => {
            holds("continued")
        }
        (ExpectedResult::Explained, _) => holds("failed with a message"),
    })
}

fn childs_end(run: &Observation) -> String {
    let end = run.events.iter().find(|one| one.event == event::END);
    match end.and_then(|end| end.detail.split_once(' ')) {
        Some(("exit", code)) => format!(", though the child exited with code {code}"),
        Some((_, signal)) => format!(", though the child died of SIG{signal}"),
        None => String::new(),
    }
}

pub(super) fn shows(case: &Case) -> Option<Check> {
    let (run, wanted) = (case.run, &case.expect.shows);
    let is_shown = |text: &str| run.stdout.contains(text) || run.stderr.contains(text);
    Some(match wanted.iter().find(|text| !is_shown(text)) {
        Some(text) => Check::Fails(format!("the driver never showed {text:?}")),
        None => Check::Holds(format!("showed {:?}", wanted.first()?)),
    })
}

pub(super) fn mentions(case: &Case) -> Option<Check> {
    let wanted = &case.expect.mentions;
    let first = wanted.first()?;
    let said = [&case.run.stdout, &case.run.stderr].map(|text| text.to_lowercase());
    let is_said = |words: &&String| said.iter().any(|text| text.contains(&words.to_lowercase()));
    Some(match wanted.iter().find(is_said) {
        Some(words) => Check::Holds(format!("mentioned {words:?}")),
        None => Check::Fails(format!(
            "the driver never gave the cause, such as {first:?}"
        )),
    })
}

pub(super) fn does_not_garble(case: &Case) -> Option<Check> {
    let is_garbled = |run: &Observation| run.output().any(output::is_garbled);
    let fails = case.expect.forbids_garbling
        && is_garbled(case.run)
        && !case.control.is_some_and(is_garbled);
    let why = "the driver printed replacement characters where the child wrote valid UTF-8";
    fails.then(|| Check::Fails(why.to_owned()))
}
