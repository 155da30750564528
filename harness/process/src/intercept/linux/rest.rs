//! What a look needs to know from the tracer. `docs/rest.md` explains why it is enough.

use super::Tracer;
use super::signals::Signals;
use super::state::{Command, State};
use super::thread::{Phase, Purpose};
use crate::intercept::{Action, Event, Traced};
use crate::sys::Tracee;

const AT_WORK: &str = "is waiting for misfire's tracer";

impl Tracer {
    /// Explains each thread, given its id and its state letter, or says which keeps the tree busy.
    pub(crate) fn explain(
        &self,
        threads: impl Iterator<Item = (u32, u8)>,
    ) -> Result<Vec<Option<Traced>>, (u32, &'static str)> {
        let mut state = self.state();
        state.hold_undecided();
        if !state.events.is_empty() || !state.commands.is_empty() || state.failure.is_some() {
            return Err((0, "a system call is waiting for misfire"));
        }
        let explain = |(tid, letter)| state.explain(tid, letter).map_err(|why| (tid, why));
        let explained = threads.map(explain).collect::<Result<_, _>>()?;
        let abandoned = state.abandoned_gates();
        for &id in &abandoned {
            state.report(Event::Gone(id));
            state.send(Command::Resume(id, Action::Continue));
        }
        match abandoned[..] {
            [] => Ok(explained),
            _ => Err((0, "a stream whose data was held has been closed")),
        }
    }
}

impl State {
    fn explain(&mut self, tid: u32, letter: u8) -> Result<Option<Traced>, &'static str> {
        if matches!(letter, b't' | b'Z') && Tracee(tid).has_uncollected_change() {
            return Err(AT_WORK);
        }
        let thread = self.threads.get(&tid);
        match (letter, thread.map(|thread| thread.phase)) {
            (b't', Some(Phase::Held(_))) if Signals::of(tid).has_fatal() => {
                self.send(Command::Abandon(tid));
                Err("is being killed")
            }
            (b't', Some(Phase::Held(_))) => Ok(Some(Traced::Held)),
            (b't', Some(Phase::Listening)) => Ok(Some(Traced::GroupStop)),
            (b't', _) => Err(AT_WORK),
            (b'D', _)
                if self
                    .processes
                    .values()
                    .any(|child| child.vfork_parent == Some(tid)) =>
            {
                Ok(Some(Traced::Vfork))
            }
            (b'D', _) => Err("is in an uninterruptible wait, such as for a disk"),
            (b'S', Some(Phase::Injected(Purpose::PollProbe { .. }, _))) => {
                Ok(thread
                    .map(|thread| Traced::Call(thread.call.entry.number, thread.call.entry.args)))
            }
            (b'S', _) => {
                Ok(thread
                    .and_then(|thread| thread.expiry())
                    .map(|expiry| match expiry.is_sleep {
                        true => Traced::Sleep,
                        false => Traced::Timeout,
                    }))
            }
            _ => Ok(None),
        }
    }
}
