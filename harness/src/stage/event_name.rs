//! Checks the events that a spec names. One that can never happen would make `!has(…)` always true.

use misfire_engine::timeline::word;
use misfire_fixtures::journal::event;
use misfire_fixtures::text::nearest;
use misfire_process::internal::signal_number;
use misfire_process::signal_name;

/// Whose event it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Actor {
    Fixture,
    /// Also the spec, the clock and armed programs.
    Any,
}

/// Gives the event as the timeline writes it.
pub(super) fn parse(words: &str, actor: Actor) -> Result<String, String> {
    let words = words.trim();
    let (name, detail) = words.split_once([':', ' ']).unwrap_or((words, ""));
    let (name, detail) = (name.to_ascii_lowercase(), detail.trim());
    let others = word::EVENTS.iter().filter(|_| actor == Actor::Any);
    let known = Vec::from_iter(event::SHOWN.iter().chain(others).copied());
    let help = match name.as_str() {
        "exit" | "crash" | "killed" => format!("write \"end: {words}\""),
        event::SIGNAL | event::SIGNAL_PARENT if !detail.is_empty() => {
            match signal_number(detail).and_then(signal_name) {
                Some("KILL" | "STOP") if name == event::SIGNAL => {
                    "no process sees that signal, so check its `state`".into()
                }
                Some(signal) => return Ok(format!("{name} {signal}")),
                None => "name a signal such as TERM".into(),
            }
        }
        name if known.contains(&name) => return Ok(format!("{name} {detail}").trim_end().into()),
        _ => match nearest(&name, known.iter().copied()) {
            Some(near) => format!("did you mean {near:?}?"),
            None => format!("the events are {}", known.join(", ")),
        },
    };
    Err(format!("there is no event {words:?}: {help}"))
}
