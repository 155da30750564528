//! Carries out what the director asks for.

use super::entry::Progress;
use super::state::{Command, State};
use super::thread::{Hold, Phase, Result, Thread};
use crate::intercept::{Action, CallId, Operation};
use crate::sys::arch::NO_CALL;

impl State {
    pub fn on_command(&mut self, command: Command) {
        match command {
            Command::Resume(id, action) => self.resume(id, action),
            Command::Hold(id) => self.hide_gate(id),
            Command::Abandon(tid) => self.abandon(tid),
            Command::Upgrade => self.interrupt_outdated_threads(),
            Command::Expire => self.expire(),
            Command::Quit => self.sleeper = None,
        }
    }

    /// After the interrupt, a thread stops at its next call, where it gets another filter.
    pub fn interrupt_outdated_threads(&mut self) {
        let is_outdated = |thread: &Thread| {
            // The others stop before they run on, or will be told to stop at their next call.
            matches!(
                thread.phase,
                Phase::Free | Phase::InCall | Phase::Injected(..)
            ) && self.missing_stops(thread).is_some()
        };
        let outdated = self.threads.values().filter(|thread| is_outdated(thread));
        for tid in Vec::from_iter(outdated.map(|thread| thread.tid())) {
            self.threads
                .entry(tid)
                .and_modify(|thread| thread.interrupt());
        }
    }

    fn resume(&mut self, id: CallId, action: Action) {
        let Some(arrival) = self.arrivals.remove(&id) else {
            return;
        };
        self.recorder.iter_mut().for_each(|it| it.on_release(id));
        if let Some(gate) = arrival.gate {
            return self.open_gate(arrival, gate, action);
        }
        self.with_thread(arrival.tid, 0, |state, thread| match thread.hold() {
            Some(Hold::Entry) => {
                if state.act_at_entry(thread, action)? == Progress::Diverted {
                    return Ok(());
                }
                thread.call.passed += 1;
                state.advance(thread)
            }
            _ => state.act_after_call(thread, action),
        });
    }

    fn act_after_call(&mut self, thread: &mut Thread, action: Action) -> Result {
        match action {
            Action::Signal(signal) => thread.deliver(signal)?,
            Action::Crash(signal) => {
                thread.crash_with(signal);
                thread.phase = Phase::Free;
                // A new program has no call to go back to, and does nothing outside itself before its first.
                if matches!(
                    thread.call.decoded.operations.first(),
                    Some((Operation::Exec, _))
                ) {
                    return Ok(());
                }
                thread.block_signals()?;
                let mut registers = thread.tracee.registers()?;
                registers.rewind(libc::SYS_getpid, [0; 6]);
                return thread.tracee.set_call(registers, NO_CALL);
            }
            Action::Continue | Action::Fail(_) | Action::Short(_) => {}
        }
        self.pass_after_points(thread)
    }

    fn abandon(&mut self, tid: u32) {
        let Some(hold) = self.threads.get(&tid).and_then(|thread| thread.hold()) else {
            return;
        };
        self.withdraw(|arrival| arrival.tid == tid && arrival.gate.is_none());
        self.with_thread(tid, 0, |_, thread| {
            thread.phase = Phase::Free;
            match hold {
                Hold::Entry | Hold::Gate(_) => thread.rewind(),
                Hold::Start | Hold::Exit | Hold::Results => Ok(()),
            }
        });
    }
}

impl Thread {
    /// Makes the thread die of this signal at its next call, even if it handles or blocks it.
    pub fn crash_with(&mut self, signal: i32) {
        match signal {
            libc::SIGKILL => self.tracee.signal_process(signal),
            _ => self.crash = Some(signal),
        }
    }
}
