//! Why a run stopped, and who was waiting for what. Reports use names and never pids, so that they
//! are the same from run to run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use misfire_fixtures::journal::event;
use misfire_process::internal::printable;
use misfire_process::{Busy, Process, Rest, State};

use super::{Director, Phase};
use crate::failure::Failure;
use crate::outcome::{Hang, HangKind, Leak};
use crate::protocol::WaitCondition;
use crate::timeline::{Actors, word};

/// A tree that has been busy for this long when the timeout passes is reported as busy.
const BUSY_AFTER: Duration = Duration::from_millis(100);

/// Why the event loop stopped.
#[derive(Debug)]
pub(super) enum Stop {
    /// The program finished, and left these leaks. They are unknown where rest cannot be seen.
    Finished(Option<Vec<Leak>>),
    Hang(Hang),
    Abandoned,
}

/// What the latest looks saw, in case the timeout passes.
#[derive(Default)]
pub(super) enum LastLook {
    /// There was no look yet, or the director acted on it.
    #[default]
    None,
    Resting {
        rest: Rest,
        busy_since: Option<Instant>,
    },
    Busy(Busy),
}

impl LastLook {
    pub fn resting(rest: Rest) -> Self {
        let busy_since = None;
        Self::Resting { rest, busy_since }
    }

    pub fn saw_busy(&mut self, busy: Busy) {
        // A short wake-up by a timer does not turn a waiting tree into a busy one.
        if let Self::Resting { busy_since, .. } = self
            && busy_since.get_or_insert_with(Instant::now).elapsed() < BUSY_AFTER
        {
            return;
        }
        *self = Self::Busy(busy);
    }
}

impl Director {
    pub(super) fn note_busy(&mut self, busy: &Busy) {
        let is_body = self.body().is_some_and(|body| body.pid == busy.pid);
        if let Some(spec) = self.spec.as_mut() {
            spec.is_hidden |= is_body && busy.why == Busy::FORBIDDEN;
        }
    }

    /// Once the program has finished: the fixtures whose plans have reached `spin`, and a body that
    /// cannot be inspected. Either would prevent the final rest.
    pub(super) fn spinners(&mut self) -> Vec<u32> {
        if self.phase == Phase::Running {
            return Vec::new();
        }
        let body = self.body().map(|body| body.pid);
        let entries = self.log.read().iter();
        let latest: BTreeMap<_, _> = entries.map(|entry| (entry.pid, &entry.event)).collect();
        let spinning = latest
            .into_iter()
            .filter(|&(pid, event)| event == "spin" && Some(pid) != body);
        let hidden = body.filter(|_| self.spec.iter().any(|spec| spec.is_hidden));
        spinning.map(|(pid, _)| pid).chain(hidden).collect()
    }

    pub(super) fn leaks(&mut self, processes: &[Process]) -> Vec<Leak> {
        let actors = Actors::of(self.log.read());
        let body = self.body().map(|body| body.pid);
        let is_expected = |actor: &str| {
            let unnumbered = actor.rsplit_once('#').map_or(actor, |(name, _)| name);
            (self.expected_leaks.iter()).any(|expected| expected == actor || expected == unnumbered)
        };
        let mut leaks: Vec<Leak> = processes
            .iter()
            .filter(|process| Some(process.pid) != body && process.state != State::Zombie)
            .filter(|process| !(self.spec.iter()).any(|spec| spec.runner.contains(&process.pid)))
            .map(|process| Leak {
                actor: actors.of_process(process),
                is_stopped: process.state == State::Stopped,
            })
            .filter(|leak| !is_expected(&leak.actor))
            .collect();
        leaks.sort();
        leaks
    }

    pub(super) fn timed_out(&mut self, last_look: LastLook, survivors: &[Process]) -> Stop {
        let leaks = self.leaks(survivors);
        if self.phase == Phase::Finished && !leaks.is_empty() {
            return Stop::Finished(Some(leaks));
        }
        let (kind, waits) = match last_look {
            LastLook::None => (HangKind::Waiting, self.describe_waiters()),
            LastLook::Resting { rest, .. } => (HangKind::Waiting, self.describe_waits(&rest)),
            LastLook::Busy(busy) => {
                let actors = Actors::of(self.log.read());
                let name = self.thread_name(&actors, survivors, (busy.pid, busy.tid), &busy.thread);
                let cause =
                    name.map_or_else(|| busy.to_string(), |name| format!("{name} {}", busy.why));
                if busy.why == Busy::FORBIDDEN && self.spec.is_some() && self.awaits_rest() {
                    self.fail(Failure::inconclusive(&cause));
                }
                (
                    HangKind::Busy,
                    [vec![cause], self.describe_waiters()].concat(),
                )
            }
        };
        let stacks = Vec::new();
        Stop::Hang(Hang {
            kind,
            waits,
            stacks,
        })
    }

    /// Who waits where: first for the director, then in the kernel.
    pub(super) fn describe_waits(&mut self, rest: &Rest) -> Vec<String> {
        let actors = Actors::of(self.log.read());
        let mut counts = BTreeMap::<String, usize>::new();
        for wait in rest.waits() {
            let name = self.thread_name(
                &actors,
                rest.processes(),
                (wait.pid, wait.tid),
                &wait.thread,
            );
            let line = format!(
                "{}: {}",
                name.unwrap_or_default(),
                without_descriptors(&wait.what)
            );
            *counts.entry(line).or_default() += 1;
        }
        let threads = counts.into_iter().map(|(line, count)| match count {
            1 => line,
            count => format!("{line} ({count} threads)"),
        });
        self.describe_waiters().into_iter().chain(threads).collect()
    }

    /// One thread's wait, as in `server#1: sleeping`.
    pub(super) fn describe_wait(&mut self, rest: &Rest, wait: &misfire_process::Wait) -> String {
        let name = self.name_of_waiting(rest, wait);
        format!("{name}: {}", without_descriptors(&wait.what))
    }

    pub(super) fn name_of_waiting(&mut self, rest: &Rest, wait: &misfire_process::Wait) -> String {
        let actors = Actors::of(self.log.read());
        let name = self.thread_name(
            &actors,
            rest.processes(),
            (wait.pid, wait.tid),
            &wait.thread,
        );
        name.unwrap_or_default()
    }

    /// The threads of the spec's own code, each with its name in a report.
    pub(super) fn body_threads(&self) -> Vec<(u32, String)> {
        let Some(body) = self.body() else {
            return Vec::new();
        };
        let describe = |task: std::fs::DirEntry| {
            let tid = task.file_name().to_str()?.parse().ok()?;
            let name = std::fs::read_to_string(task.path().join("comm")).ok()?;
            let name = self.thread_name(&Actors::of(&[]), &[], (body.pid, tid), name.trim_end())?;
            let is_own = body.own_threads.contains(&tid) || body.lender_thread == Some(tid);
            (!is_own).then_some((tid, name))
        };
        let tasks = std::fs::read_dir(format!("/proc/{}/task", body.pid));
        let tasks = tasks.into_iter().flatten().flatten();
        tasks.filter_map(describe).collect()
    }

    fn thread_name(
        &self,
        actors: &Actors,
        processes: &[Process],
        (pid, tid): (u32, u32),
        name: &str,
    ) -> Option<String> {
        let body = self.body().filter(|body| body.pid == pid);
        let actor = match body {
            Some(_) => word::SPEC.to_owned(),
            None => actors.of_process(processes.iter().find(|process| process.pid == pid)?),
        };
        let is_main = tid == pid || body.is_some_and(|body| body.thread == tid);
        Some(printable(&match is_main || name.is_empty() {
            true => actor,
            false => format!("{actor}, thread '{name}'"),
        }))
    }

    fn describe_waiters(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for (ticket, waiter) in &self.waiters {
            let what = match (&waiter.condition, self.schedule.find_parked(*ticket)) {
                (_, Some(parked)) => {
                    format!("is held at {} ({})", parked.arrival, parked.by.name())
                }
                (WaitCondition::Arrival(hold), _) => {
                    format!(
                        "waits for an arrival at {}",
                        self.schedule.pattern_of(*hold)
                    )
                }
                (WaitCondition::Event { actor, words }, _) => {
                    let mut entries = self.log.read().iter();
                    let has_started =
                        entries.any(|one| one.actor == *actor && one.event == event::START);
                    let note = if has_started {
                        ""
                    } else {
                        ", which never started"
                    };
                    format!("waits for `{words}` from {actor}{note}")
                }
                (WaitCondition::Never, _) => "hangs at a system point, as its rule says".to_owned(),
                (WaitCondition::RealSleep, _) => "sleeps at a system point".to_owned(),
                (WaitCondition::Released, _) => "waits to be released".to_owned(),
                (WaitCondition::Sleep(_), _) => "sleeps on the virtual clock".to_owned(),
                _ => "waits for rest".to_owned(),
            };
            lines.push(printable(&format!("{} {what}", waiter.caller.actor())));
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
