//! How the driver ended, and what it said.

use misfire_fixtures::journal::event;
use misfire_process::{End, signal_name};

use super::words::{self, Voice};
use super::{Case, Check};
use crate::scenario::Ending;
use crate::scenario::ruling::excerpt;
use crate::scenario::seen::Seen;

pub(super) fn survives(case: &Case) -> Option<Check> {
    let seen = case.seen;
    let why = match (seen.end, seen.end.signal()) {
        (End::Hang, _) => hang(seen),
        (_, Some(number)) => match signal_name(number) {
            Some(name) => format!("the driver died of SIG{name}"),
            None => format!("the driver died of signal {number}"),
        },
        (End::Exit(code), _) => crash(seen, code)?,
        _ => return None,
    };
    Some(Check::Fails(why))
}

fn hang(seen: &Seen) -> String {
    let child = seen.spawns().last();
    let last = seen.events.iter().rfind(|one| Some(&*one.actor) == child);
    let meanwhile = match last {
        None => String::new(),
        Some(last) if last.event == event::END => ", though the child is gone".to_owned(),
        Some(last) if last.event == event::BLOCKED => {
            format!(", while the child waits for it to read {}", last.detail)
        }
        Some(_) => ", and the child is still alive".to_owned(),
    };
    let timeout = humantime::format_duration(seen.timeout);
    match seen.is_deadlock {
        true => format!("the driver hangs in a deadlock{meanwhile}"),
        false => format!("the driver had not ended after {timeout}{meanwhile}"),
    }
}

/// Runtimes turn some crashes into an exit code, and say so in words of their own.
fn crash(seen: &Seen, code: i32) -> Option<String> {
    let says = |words: &str| seen.stderr.contains(words);
    let is_child = |(actor, _): &(String, _)| !actor.contains('/');
    let left_child = seen.leaks.iter().flatten().any(is_child);
    let is_uncaught = says("Traceback (most recent call last)") || says("\nNode.js v");
    let why = match code {
        101 if says("panicked at") => "the driver panicked",
        2 if says("panic: ") && says("goroutine ") => "the driver panicked",
        _ if says("Unhandled 'error' event") => "the driver crashed on an unhandled 'error' event",
        // A small driver may well let its library's error escape, once that has cleaned up.
        _ if is_uncaught && left_child => {
            "the driver crashed on an uncaught exception, and left the child alive"
        }
        _ => return None,
    };
    Some(why.to_owned())
}

pub(super) fn succeeds(case: &Case) -> Option<Check> {
    if case.expect.result != Ending::Success {
        return None;
    }
    let voice = Voice::of(case);
    let error = voice.plain_error().filter(|_| case.usual.is_some());
    let how = match (case.seen.end, error) {
        (End::Clean, None) => return Some(Check::Holds("ended cleanly".to_owned())),
        (End::Exit(code), None) => format!("exited with code {code}"),
        (_, error) => format!("reported {:?}", excerpt(error?.trim())),
    };
    let though = match case.usual {
        _ if !case.seen.was_launched => "before it started the child",
        None => "though the child did nothing wrong",
        Some(_) => "though the child gave it all that it asked for",
    };
    Some(Check::Fails(format!("the driver {how}, {though}")))
}

pub(super) fn reports(case: &Case) -> Option<Check> {
    let voice = Voice::of(case);
    let holds = |words: &str| Check::Holds(words.to_owned());
    Some(match (case.expect.result, case.seen.end) {
        (Ending::Any | Ending::Success, _) => return None,
        (Ending::Error, End::Exit(_)) => holds("ended with an error"),
        (Ending::Error, _) if voice.complains() => holds("printed an error"),
        (Ending::Error, _) => match voice.news_on_stderr() {
            Some(line) => Check::Unsure(format!(
                "the driver printed {:?} but exited 0: if that is an error, exit with another code",
                excerpt(line.trim())
            )),
            None => Check::Fails(format!(
                "the driver exited 0 and printed no error{}",
                childs_end(case.seen)
            )),
        },
        (Ending::Explained, End::Exit(code)) if !voice.has_news() => Check::Fails(format!(
            "the driver exited with code {code}, and did not say why"
        )),
        (Ending::Explained, End::Clean) if voice.plain_error().is_none() => holds("carried on"),
        (Ending::Explained, _) => holds("failed with a message"),
    })
}

fn childs_end(seen: &Seen) -> String {
    let end = seen.events.iter().find(|one| one.event == event::END);
    match end.and_then(|end| end.detail.split_once(' ')) {
        Some(("exit", code)) => format!(", though the child exited with code {code}"),
        Some((_, signal)) => format!(", though the child died of SIG{signal}"),
        None => String::new(),
    }
}

pub(super) fn shows(case: &Case) -> Option<Check> {
    let (seen, wanted) = (case.seen, &case.expect.shows);
    let is_shown = |text: &str| seen.stdout.contains(text) || seen.stderr.contains(text);
    Some(match wanted.iter().find(|text| !is_shown(text)) {
        Some(text) => Check::Fails(format!("the driver never showed {text:?}")),
        None => Check::Holds(format!("showed {:?}", wanted.first()?)),
    })
}

pub(super) fn keeps_text_whole(case: &Case) -> Option<Check> {
    let is_garbled = |seen: &Seen| seen.output().any(words::is_garbled);
    let fails = case.expect.forbids_garbling
        && is_garbled(case.seen)
        && !case.usual.is_some_and(is_garbled);
    let why = "the driver printed replacement characters where the child wrote valid UTF-8";
    fails.then(|| Check::Fails(why.to_owned()))
}
