//! The result of a run: as an exit code, as JSON and as text.

use anstyle::{AnsiColor, Style};
use misfire_engine::outcome::{FixtureUse, Outcome, Timing};
use misfire_engine::timeline::{Event, format_lines, shorten};
use misfire_fixtures::Plan;
use misfire_process::{End, Tail, signal_name};
use serde::Serialize;

use super::{Clock, Executed, RunArgs};
use crate::error::Exit;
use crate::report::{FORMAT, to_json};
use crate::text::{indent, printable, printable_lines, shell_quote, truncate};

/// The text shows this many events from each end of a timeline.
const EVENTS_SHOWN: usize = 100;
/// It shows this many of a stream's last lines, up to this many characters of each.
const LINES_SHOWN: usize = 20;
const LINE_WIDTH: usize = 400;

pub struct RunReport<'a> {
    args: &'a RunArgs,
    outcome: &'a Outcome,
    failed_check: Option<&'a str>,
    /// Reasons why the result may prove less than it seems to.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    outcome: &'a str,
    code: Option<i32>,
    signal: Option<String>,
    stdout: String,
    stderr: String,
    stdout_dropped: u64,
    stderr_dropped: u64,
    timeline: Vec<JsonEvent<'a>>,
    leaks: Vec<Leak<'a>>,
    leaks_judged: bool,
    hang: Option<Hang<'a>>,
    inconclusive: Option<&'a str>,
    notes: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Vec<Calls<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_check: Option<&'a str>,
}

#[derive(Serialize)]
struct Calls<'a> {
    point: &'a str,
    count: u64,
}

#[derive(Serialize)]
pub struct JsonEvent<'a> {
    actor: &'a str,
    event: &'a str,
    detail: &'a str,
}

impl<'a> From<&'a Event> for JsonEvent<'a> {
    fn from(event: &'a Event) -> Self {
        Self {
            actor: event.actor(),
            event: event.event(),
            detail: event.detail(),
        }
    }
}

#[derive(Serialize)]
struct Leak<'a> {
    actor: &'a str,
    state: &'a str,
}

#[derive(Serialize)]
struct Hang<'a> {
    deadlock: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped_by: Option<&'a str>,
    waits: &'a [String],
}

impl<'a> RunReport<'a> {
    pub fn new(args: &'a RunArgs, executed: &'a Executed) -> Self {
        let Executed { outcome, plan, .. } = executed;
        let mut notes = [&outcome.plan_notes[..], &outcome.unread].concat();
        notes.extend(why_no_rule_fired(args, plan, outcome));
        let Timing { warnings, .. } = &outcome.timing;
        if args.schedule.clock == Clock::Virtual {
            notes.extend(outcome.timing.notes.iter().cloned());
        }
        notes.extend(
            [&outcome.unused, warnings, &outcome.tracer_notes]
                .into_iter()
                .flatten()
                .cloned(),
        );
        if outcome.history.has_denied_data && outcome.end != End::Clean {
            let note = "it was told that a stream had no data, and never waited for it again. \
                If it knew that the data was written, this failure cannot really happen";
            notes.push(note.to_owned());
        }
        if outcome.leaks.is_none() && outcome.end != End::Hang && outcome.inconclusive().is_none() {
            notes.push("leaks were not checked, because rest was not detected".to_owned());
        }
        Self {
            args,
            outcome,
            failed_check: executed.failed_check.as_deref(),
            notes,
        }
    }

    pub fn exit(&self) -> Exit {
        if self.outcome.inconclusive().is_some() {
            Exit::CouldNotJudge
        } else if self.outcome.end == End::Clean
            && self.leaks().is_empty()
            && self.failed_check.is_none()
        {
            Exit::Success
        } else {
            Exit::Finding
        }
    }

    fn leaks(&self) -> Vec<Leak<'a>> {
        let leaks = self.outcome.leaks.iter().flatten().map(|leak| Leak {
            actor: &leak.actor,
            state: leak.state(),
        });
        leaks.collect()
    }

    fn calls(&self) -> Option<Vec<Calls<'a>>> {
        let calls = self.outcome.calls.iter();
        let calls = calls.map(|(point, count)| Calls {
            point,
            count: *count,
        });
        self.args.schedule.calls.then(|| calls.collect())
    }

    /// A line for each system point, quoted for a shell.
    fn call_lines(&self) -> Vec<String> {
        let line =
            |Calls { point, count }| format!("{count:>6}  {}", printable(&shell_quote(point)));
        let heading = self
            .args
            .schedule
            .calls
            .then(|| " calls  system point, by first arrival".to_owned());
        heading
            .into_iter()
            .chain(self.calls().into_iter().flatten().map(line))
            .collect()
    }

    pub fn json(&self) -> String {
        let Outcome { end, hang, .. } = self.outcome;
        let timeline = self.outcome.timeline.events().iter().map(JsonEvent::from);
        let name = |signal| signal_name(signal).map_or_else(|| signal.to_string(), str::to_owned);
        to_json(&Document {
            format: FORMAT,
            outcome: end.name(),
            code: end.code(),
            signal: end.signal().map(name),
            stdout: self.outcome.stdout.text(),
            stderr: self.outcome.stderr.text(),
            stdout_dropped: self.outcome.stdout.dropped(),
            stderr_dropped: self.outcome.stderr.dropped(),
            timeline: timeline.collect(),
            leaks: self.leaks(),
            leaks_judged: self.outcome.leaks.is_some(),
            hang: hang.as_ref().map(|hang| Hang {
                deadlock: self.outcome.is_deadlock(),
                stopped_by: (self.outcome.job_stop_signal)
                    .map(|signal| signal_name(signal).unwrap_or("unknown")),
                waits: &hang.waits,
            }),
            inconclusive: self.outcome.inconclusive(),
            notes: &self.notes,
            calls: self.calls(),
            failed_check: self.failed_check,
        })
    }

    /// The verdict, then the evidence.
    pub fn text(&self) -> String {
        let colour = match self.exit() {
            Exit::Success => AnsiColor::Green,
            Exit::Finding => AnsiColor::Red,
            _ => AnsiColor::Yellow,
        };
        let style = Style::new().bold().fg_color(Some(colour.into()));
        let (word, sentence) = match (self.verdict(), self.failed_check) {
            ((_, sentence), Some(_)) if self.exit() == Exit::Finding => {
                ("check", format!("{sentence}, and then the check failed"))
            }
            (verdict, _) => verdict,
        };
        let check = self.failed_check.into_iter().flat_map(str::lines);
        let leaks = self.outcome.leaks.iter().flatten().map(ToString::to_string);
        let waits = self.outcome.hang.iter().flat_map(|hang| hang.waits.clone());
        let evidence = leaks.chain(waits).chain(self.notes.iter().cloned());
        let paragraphs = [
            self.call_lines(),
            self.timeline(),
            last_lines("stdout", &self.outcome.stdout),
            last_lines("stderr", &self.outcome.stderr),
            check
                .map(|line| format!("check: {}", printable(line)))
                .collect(),
            evidence.map(|line| printable(&line)).collect(),
        ];
        let mut text = format!("{style}{word}{style:#}: {}\n", printable_lines(&sentence));
        for lines in paragraphs.iter().filter(|lines| !lines.is_empty()) {
            text += &format!("\n{}\n", indent(&lines.join("\n"), "  "));
        }
        text
    }

    fn verdict(&self) -> (&'static str, String) {
        if let Some(why) = self.outcome.inconclusive() {
            return ("inconclusive", why.to_owned());
        }
        let program = self.args.command[0].to_string_lossy();
        let program = program.replace("{}", &self.args.name);
        if let Some(signal) = self.outcome.job_stop_signal {
            return (
                "hang",
                format!("{program} was stopped{}", stop_cause(signal)),
            );
        }
        let end = self.outcome.end;
        let signal = end.signal().map(|number| match signal_name(number) {
            Some(name) => format!("SIG{name}"),
            None => format!("signal {number}"),
        });
        let is_deadlock = self.outcome.is_deadlock();
        let what = match (end.code(), signal) {
            (Some(code), _) => format!("exited with code {code}"),
            (_, Some(signal)) => format!("died of {signal}"),
            _ if is_deadlock => "is in a deadlock, with every thread blocked and no timer".into(),
            _ => match self.outcome.idle_hang() {
                Some(idle) => idle.to_string(),
                None => format!(
                    "had not ended after {}",
                    humantime::format_duration(self.args.timeout)
                ),
            },
        };
        let left = match self.leaks().len() {
            0 => return (end.name(), format!("{program} {what}")),
            1 => "a process".into(),
            leaks => format!("{leaks} processes"),
        };
        let word = match end {
            End::Clean => "leak",
            _ => end.name(),
        };
        (word, format!("{program} {what}, and left {left} behind"))
    }

    fn timeline(&self) -> Vec<String> {
        let events = self.outcome.timeline.events().to_vec();
        let lines = format_lines(&shorten(events, EVENTS_SHOWN, EVENTS_SHOWN));
        lines.iter().map(|line| printable(line)).collect()
    }
}

/// Completes "the command was stopped".
fn stop_cause(signal: i32) -> String {
    let Some(name) = signal_name(signal) else {
        return ", and nothing continued it".to_owned();
    };
    let why = match name {
        "TTOU" => ": its job wrote to the terminal or changed its modes from the background",
        "TTIN" => ": its job read the terminal from the background",
        _ => "",
    };
    format!(" by SIG{name}{why}")
}

/// A run in which nothing went wrong on purpose has tested nothing.
fn why_no_rule_fired(args: &RunArgs, plan: &Plan, outcome: &Outcome) -> Option<String> {
    let (name, used) = (&args.name, outcome.fixtures.get(&args.name));
    let why = if !outcome.fired.is_empty() {
        return None;
    } else if plan.at_points().is_some() {
        "no rule fired: check the names of the points, and that the program is armed".to_owned()
    } else if *plan == Plan::default() && args.child.wrap.is_none() {
        // The run has no use for its fixture.
        return None;
    } else if used == Some(&FixtureUse::Unknown) {
        format!("the command never started {name}, or killed it at once")
    } else if used < Some(&FixtureUse::Started) {
        format!("the command never started {name}: give it the path with {{}} or MISFIRE_FIXTURE")
    } else if plan.rules().is_empty() {
        return None;
    } else if used == Some(&FixtureUse::Killed) {
        format!("{name} was killed before a rule fired")
    } else {
        "no rule fired: none of the plan's triggers happened".to_owned()
    };
    Some(why)
}

fn last_lines(stream: &str, tail: &Tail) -> Vec<String> {
    let text = tail.text();
    let mut lines: Vec<&str> = text.lines().rev().take(LINES_SHOWN + 1).collect();
    let heading = match lines.len() {
        0 => return Vec::new(),
        1..=LINES_SHOWN if tail.dropped() == 0 => format!("{stream}:"),
        _ => format!("{stream}, the end of {} bytes:", tail.total()),
    };
    lines.truncate(LINES_SHOWN);
    let shown = |line| format!("  {}", printable_lines(&truncate(line, LINE_WIDTH)));
    let lines = lines.into_iter().rev().map(shown);
    [heading].into_iter().chain(lines).collect()
}
