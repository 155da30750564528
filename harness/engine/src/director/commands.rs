//! What each [`Command`] does.

use std::os::fd::AsRawFd;
use std::time::Instant;

use misfire_fixtures::Plan;
use misfire_fixtures::journal::{self, Entry};
use misfire_points::armed::trace;
use misfire_process::internal::{PollFd, kill, signal_number};
use misfire_process::{Backend, Process, Stream, signal_name};

use super::waiters::Caller;
use super::{Director, SpecState};
use crate::failure::Failure;
use crate::protocol::{BodyInfo, Command, Response, WaitCondition};
use crate::schedule::{HoldId, Pattern, Step};
use crate::timeline::word;

impl Director {
    /// An error is a mistake in the command, which makes the run inconclusive.
    pub fn apply(&mut self, command: Command) -> Result<Response, Failure> {
        self.try_apply(command).map_err(Failure::inconclusive)
    }

    fn try_apply(&mut self, command: Command) -> Result<Response, String> {
        match command {
            Command::Connect | Command::Heartbeat => {
                self.spec_state().active_since = Some(Instant::now());
                return Ok(Response::Job(self.spec_state().job.clone()));
            }
            Command::Start(body) => self.start(body)?,
            Command::Returned => self.clock.iter_mut().for_each(|clock| clock.detach()),
            Command::Finish => self.finish(),
            Command::Fail(failure) => self.fail(failure),
            Command::Abandon(failure) => self.abandon(failure),
            Command::Incomplete(reason) => self.schedule.note_incomplete(reason),
            Command::SearchStopped(progress) => {
                self.spec_state().progress = progress;
                self.stop();
            }

            Command::AddFixture {
                name,
                plan,
                wrapped,
            } => {
                let plan = plan.parse::<Plan>();
                let plan = plan.map_err(|error| error.within(format!("the plan of {name:?}")));
                let plan = plan.map_err(|error| error.to_string())?;
                (self.add_fixture(&name, &plan, &wrapped)).map_err(|error| error.to_string())?;
            }
            Command::ExpectLeak { actor } => self.expected_leaks.push(actor),
            Command::Last(point) => {
                let point = self.wanted(point)?;
                self.schedule.add_last(point)?;
            }
            Command::Order(steps) => self.add_order(steps, false)?,
            Command::StrictOrder(steps) => self.add_order(steps, true)?,
            Command::Hold(point) => {
                let point = self.wanted(point)?;
                return Ok(Response::Hold(self.schedule.add_hold(point)?));
            }
            Command::Fault(point) if point.system().is_some() => {
                return Err(format!(
                    "`{point}` is not a `fault!`: use stage.inject(\"on {point}: fail EIO\")"
                ));
            }
            Command::Fault(point) => {
                let point = self.wanted(point)?;
                self.schedule.add_fault(point)?;
            }
            Command::Inject(plan) => self.inject(&plan)?,
            Command::BeginFaultRound(index) => self.begin_fault_round(index)?,
            Command::EndFaultRound => return self.end_fault_round().map(Response::Flags),

            Command::Release(hold) => self.release(hold),
            Command::Signal { hold, signal } => self.signal(hold, &signal)?,
            Command::ReleaseActor { actor } => {
                self.early_releases.push(actor);
                self.wake_ready();
            }
            Command::Record { event, detail } => {
                self.log.write(|| Entry::new(word::SPEC, &event, &detail));
            }
            Command::Context(context) => self.spec_state().context = context,

            Command::Arrive {
                name,
                key,
                on_body_thread,
                origin,
            } => {
                self.is_concurrent |= !on_body_thread;
                let ticket = self.arrive(Caller::Body, &name, key.as_deref(), origin);
                return Ok(Response::Ticket(ticket));
            }
            Command::ArriveAtFault { name, key, rank } => {
                let is_on = self.arrive_at_fault(&Caller::Body, &name, key.as_deref(), rank);
                return Ok(Response::Flag(is_on));
            }
            Command::Wait(condition) => {
                return Ok(Response::Ticket(Some(
                    self.add_waiter(Caller::Body, condition),
                )));
            }
            Command::SettleBeforeIdle => {
                self.before_idle = Some(self.add_waiter(Caller::Body, WaitCondition::Settle));
                return Ok(Response::Ticket(self.before_idle));
            }
            Command::ReachGuard(line) => match &mut self.guard_lines {
                Some(lines) => *lines += &line,
                None => trace::append(&line),
            },
            Command::Withdraw(ticket) => self.withdraw(ticket),

            Command::HasArrived(hold) => {
                return Ok(Response::Flag(self.schedule.has_arrived(hold)));
            }
            Command::Entries { prefix } => return Ok(Response::Entries(self.entries(prefix))),
            Command::StateOf { pid } => {
                let mut processes = Process::below(self.warden).into_iter();
                let process = processes.find(|process| process.pid == pid);
                return Ok(Response::State(process.map(|process| process.state)));
            }
            Command::WrittenBytes { actor, stream } => {
                let written =
                    (self.dir.as_ref()).map(|dir| journal::written(&dir.journal(), &actor));
                let written = written.transpose().map_err(|error| error.to_string())?;
                return Ok(Response::Bytes(written.map(|written| match stream {
                    Stream::Stdout => written.stdout,
                    Stream::Stderr => written.stderr,
                })));
            }
            Command::UnreadBytes { actor, pid, stream } => {
                return Ok(Response::Bytes(self.unread.bytes(&actor, pid, stream)));
            }
        }
        Ok(Response::Done)
    }

    fn spec_state(&mut self) -> &mut SpecState {
        self.spec.get_or_insert_default()
    }

    fn start(&mut self, body: BodyInfo) -> Result<(), String> {
        self.is_concurrent |= !body.runs_all_tasks || self.clock.is_some();
        if let Some(clock) = self.clock.as_mut().filter(|_| body.runs_all_tasks) {
            clock.attach(body.thread);
        }
        if let Some(tracer) = self.tracer() {
            let own_threads = body.own_threads.iter().chain(&body.lender_thread);
            own_threads.for_each(|&tid| tracer.ignore_thread(tid));
        }
        if body.has_runner && Backend::current() == Backend::Linux {
            let processes = Process::below(self.warden).into_iter();
            let (own, runner): (Vec<_>, _) =
                (processes.map(|process| process.pid)).partition(|&pid| pid == body.pid);
            self.spec_state().runner = runner;
            if own.is_empty() {
                self.abandon(Failure::inconclusive(format!(
                    "cargo's `runner` starts the spec outside its process tree or with other \
                     process ids, so misfire cannot watch it: set {}=off",
                    crate::env::RUNNER
                )));
            }
        }
        self.spec_state().body = Some(body);
        self.want_explored_calls()
    }

    /// Makes other processes, or the tracer, report their arrivals at `point`.
    fn wanted(&mut self, point: Pattern) -> Result<Pattern, String> {
        if let Some(system) = point.system() {
            return self.want_call(&system).map(|()| point);
        }
        let result = self
            .wanted
            .iter()
            .try_for_each(|table| table.want(&point.name));
        result.map(|()| point).map_err(|error| error.to_string())
    }

    fn add_order(&mut self, steps: Vec<Step>, is_strict: bool) -> Result<(), String> {
        // The timer that led here is not one of this order's.
        self.count_skip();
        for step in &steps {
            match step {
                Step::Point(point) => drop(self.wanted(point.clone())?),
                Step::Timer if self.clock.is_none() => {
                    return Err("the step \"@timer\" needs clock = \"virtual\"".to_owned());
                }
                Step::Timer => {}
            }
        }
        self.schedule.add_order(steps, is_strict)
    }

    fn inject(&mut self, plan: &str) -> Result<(), String> {
        let mut plan = plan.parse::<Plan>().map_err(|error| error.to_string())?;
        let injected = plan.take_call_rules();
        if plan != Plan::default() {
            return Err(format!(
                "only rules for system points, such as `on @write: fail EIO`, can be injected: \
                 give `{plan}` to a fixture"
            ));
        }
        (injected.call_rules().iter()).try_for_each(|rule| self.add_call_rule(rule))
    }

    fn signal(&mut self, hold: HoldId, signal: &str) -> Result<(), String> {
        let number = signal_number(signal)
            .ok_or_else(|| format!("{signal:?} is not a signal: use a name such as \"TERM\""))?;
        let mut signalled = Vec::new();
        for ticket in self.schedule.held_by(hold) {
            let Some(caller) = self.waiters.get(&ticket).map(|waiter| &waiter.caller) else {
                continue;
            };
            let pid = match caller {
                // A process whose connection is still open has not ended, so the pid is still its own.
                Caller::Process { link, pid, .. }
                    if !PollFd::readable(link.as_raw_fd()).is_ready() =>
                {
                    pid
                }
                Caller::Call { pid, .. } => pid,
                _ => continue,
            };
            if !signalled.contains(pid) {
                let name = signal_name(number).unwrap_or(signal);
                self.log.write(|| caller.entry(word::SIGNALLED, name));
                match (caller, self.tracer()) {
                    (Caller::Call { id, .. }, Some(tracer)) => tracer.signal(*id, number),
                    _ => kill(*pid, number).map_err(|error| error.to_string())?,
                }
                signalled.push(*pid);
            }
        }
        match signalled.is_empty() {
            true => Err(
                "no other process is held at this point: wait for `hold.arrived()` first".into(),
            ),
            false => Ok(()),
        }
    }

    fn entries(&mut self, prefix: Option<String>) -> Vec<Entry> {
        // A search in the body's process keeps no journal, so it could not answer this.
        self.is_concurrent = true;
        self.record_ends();
        let prefix = prefix.unwrap_or_default();
        self.log.read_actors(&prefix).into_iter().cloned().collect()
    }
}
