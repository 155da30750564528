//! How a vigil ends, in words that are the same from run to run: names, never pids.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use misfire_fixtures::journal::event;
use misfire_process::{Busy, Process, Rest, State as ProcessState, printable};

use super::{State, Wish};
use crate::timeline::{Actors, word};

/// A tree that has been busy this long, at the timeout, is said never to rest.
const RESTLESS: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) enum Halt {
    /// The body is over. `leaks` is missing where rest cannot be seen.
    Over {
        leaks: Option<Vec<Leak>>,
    },
    Deadlock {
        waits: Vec<String>,
    },
    OutOfTime {
        never_rested: bool,
        waits: Vec<String>,
    },
    /// The state's failure says why.
    Abandoned,
}

/// A process that was still running or stopped when all was over and at rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Leak {
    /// Its name on the timeline, such as `child#1/orphan#1`, or else the name of its program.
    pub actor: String,
    /// Whether it was stopped, and not running.
    pub is_stopped: bool,
}

impl Leak {
    /// `running` or `stopped`.
    pub fn state(&self) -> &'static str {
        if self.is_stopped {
            "stopped"
        } else {
            "running"
        }
    }
}

/// What the latest looks saw, in case time runs out.
#[derive(Default)]
pub(crate) enum Stall {
    #[default]
    Unseen,
    /// The director keeps finding something to do.
    Moving,
    Resting {
        rest: Rest,
        busy_since: Option<Instant>,
    },
    Busy(Busy),
}

impl Stall {
    pub fn saw_busy(&mut self, busy: Busy) {
        // A timer's brief wake-up does not make a waiting tree a busy one.
        if let Self::Resting { busy_since, .. } = self
            && busy_since.get_or_insert_with(Instant::now).elapsed() < RESTLESS
        {
            return;
        }
        *self = Self::Busy(busy);
    }
}

impl State {
    /// The fixtures whose plans have come to `spin`.
    pub fn spinners(&mut self) -> Vec<u32> {
        let latest: BTreeMap<_, _> = self
            .log
            .read()
            .iter()
            .map(|entry| (entry.pid, &entry.event))
            .collect();
        let spinning = latest
            .into_iter()
            .filter(|(pid, event)| *event == "spin" && *pid != std::process::id());
        spinning.map(|(pid, _)| pid).collect()
    }

    pub fn leaks(&mut self, processes: &[Process]) -> Vec<Leak> {
        let actors = Actors::of(self.log.read());
        let is_expected = |actor: &str| {
            let unnumbered = actor.rsplit_once('#').map_or(actor, |(name, _)| name);
            self.expected_leaks
                .iter()
                .any(|expected| expected == actor || expected == unnumbered)
        };
        let mut leaks: Vec<Leak> = processes
            .iter()
            .filter(|process| {
                process.pid != std::process::id() && process.state != ProcessState::Zombie
            })
            .map(|process| Leak {
                actor: actors.of_process(process),
                is_stopped: process.state == ProcessState::Stopped,
            })
            .filter(|leak| !is_expected(&leak.actor))
            .collect();
        leaks.sort();
        leaks
    }

    pub fn out_of_time(&mut self, stall: Stall, survivors: &[Process]) -> Halt {
        let leaks = if self.is_over {
            self.leaks(survivors)
        } else {
            Vec::new()
        };
        match stall {
            _ if !leaks.is_empty() => Halt::Over { leaks: Some(leaks) },
            Stall::Resting { rest, .. } => Halt::OutOfTime {
                never_rested: false,
                waits: self.describe_waits(&rest),
            },
            Stall::Busy(busy) => {
                let actors = Actors::of(self.log.read());
                let culprit = match self.name(&actors, survivors, busy.pid, busy.tid, &busy.thread)
                {
                    Some(name) => format!("{name} {}", busy.why),
                    None => busy.to_string(),
                };
                Halt::OutOfTime {
                    never_rested: true,
                    waits: [vec![culprit], self.describe_wishes()].concat(),
                }
            }
            Stall::Unseen | Stall::Moving => Halt::OutOfTime {
                never_rested: false,
                waits: self.describe_wishes(),
            },
        }
    }

    /// Who waits where: first at the stage, then in the kernel.
    pub fn describe_waits(&mut self, rest: &Rest) -> Vec<String> {
        let actors = Actors::of(self.log.read());
        let mut threads = BTreeMap::<String, usize>::new();
        for wait in rest
            .waits()
            .iter()
            .filter(|wait| !self.own_threads.contains(&wait.tid))
        {
            let name = self
                .name(&actors, rest.processes(), wait.pid, wait.tid, &wait.thread)
                .unwrap_or_default();
            *threads
                .entry(format!("{name}: {}", without_descriptors(&wait.what)))
                .or_default() += 1;
        }
        let threads = threads.into_iter().map(|(line, count)| match count {
            1 => line,
            count => format!("{line} ({count} threads)"),
        });
        self.describe_wishes().into_iter().chain(threads).collect()
    }

    fn name(
        &self,
        actors: &Actors,
        processes: &[Process],
        pid: u32,
        tid: u32,
        thread: &str,
    ) -> Option<String> {
        let actor = match pid == std::process::id() {
            true => word::SPEC.to_owned(),
            false => actors.of_process(processes.iter().find(|process| process.pid == pid)?),
        };
        Some(printable(
            &if tid == pid || tid == self.body_thread || thread.is_empty() {
                actor
            } else {
                format!("{actor}, thread '{thread}'")
            },
        ))
    }

    fn describe_wishes(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for (ticket, waiter) in &self.waiters {
            let parked = self
                .schedule
                .parked()
                .iter()
                .find(|parked| parked.ticket == *ticket);
            let wish = match (&waiter.wish, parked) {
                (_, Some(parked)) => {
                    format!("is held at {} ({})", parked.arrival, parked.by.word())
                }
                (Wish::Arrival(hold), _) => format!(
                    "waits for an arrival at {}",
                    self.schedule.pattern_of(*hold)
                ),
                (Wish::Event { actor, words }, _) => {
                    let has_started = self
                        .log
                        .read()
                        .iter()
                        .any(|entry| entry.actor == *actor && entry.event == event::START);
                    format!(
                        "waits for `{words}` from {actor}{}",
                        if has_started {
                            ""
                        } else {
                            ", which never started"
                        }
                    )
                }
                (Wish::Released, _) => "waits to be released".to_owned(),
                (Wish::Sleep(_), _) => "sleeps on the virtual clock".to_owned(),
                (Wish::Point | Wish::PushBack | Wish::Idle | Wish::Settle, _) => {
                    "waits for rest".to_owned()
                }
            };
            lines.push(printable(&format!("{} {wish}", waiter.caller.actor())));
        }
        lines.sort();
        lines
    }
}

/// Names the standard streams, and leaves out other descriptors, whose numbers vary between runs.
fn without_descriptors(what: &str) -> String {
    let mut parts = what.split(" (fd ");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for (number, rest) in parts.map(|part| part.split_once(')').unwrap_or(("", part))) {
        text += match number {
            "0" => " (stdin)",
            "1" => " (stdout)",
            "2" => " (stderr)",
            _ => "",
        };
        text += rest;
    }
    text
}
