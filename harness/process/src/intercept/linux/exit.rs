//! What happens after a call, and after a call that the tracer made in its place.

use nix::errno::Errno;

use super::decode::Subject;
use super::state::State;
use super::thread::{
    Hold, Phase, Purpose, RESTART_BLOCK, RESTART_NO_HANDLER, Result, Subjects, Thread, error,
    is_restart, signal_bit,
};
use crate::intercept::{Key, Operation};

impl State {
    pub fn on_exit(&mut self, thread: &mut Thread, result: i64) -> Result {
        match std::mem::replace(&mut thread.phase, Phase::Free) {
            Phase::InCall => self.after_call(thread, result),
            Phase::Injected(purpose, registers) => {
                thread.tracee.set_registers(registers)?;
                self.after_injected_call(thread, purpose, result)
            }
            Phase::Finishing { registers, done } => {
                thread.after_rest_of_write(registers, done, result)
            }
            _ => Ok(()),
        }
    }

    fn after_call(&mut self, thread: &mut Thread, result: i64) -> Result {
        let result = self.after_clock_call(thread, result)?;
        if result == 0 && thread.waits_for_hidden() {
            self.denied.insert(thread.tid());
        }
        thread.undo_patches(result)?;
        let call = &mut thread.call;
        // A write to a socket that has a timeout may be short.
        (call.result, thread.keeps_result) =
            (result, call.limit.is_some() || call.expiry.is_some());
        // The kernel then restarts the call, or gives EINTR if a handler runs.
        let needs_restart = (call.decoded.never_restarts && result == error(libc::EINTR))
            || (call.decoded.set.is_some() && result == RESTART_BLOCK);
        if std::mem::take(&mut call.is_edited) || needs_restart {
            thread.finish(if needs_restart {
                RESTART_NO_HANDLER
            } else {
                result
            })?;
        }
        if needs_restart || is_restart(result) {
            if thread.call.has_progress() {
                thread.leave_unfinished();
            }
            return Ok(());
        }
        match thread.call.decoded.operations.first() {
            None if thread.call.decoded.set.is_some() => return self.after_wait(thread),
            Some((Operation::Exec, _)) if result < 0 => return self.after_failed_exec(thread),
            Some((Operation::Spawn, _)) if result < 0 => return Ok(()),
            Some((Operation::Wait, _)) => {
                let child = thread.reaped_child()?;
                if let Some(child) = child.filter(|child| self.names.ended.contains_key(child)) {
                    self.learn_of_end(thread, child)?;
                }
            }
            Some((Operation::Pipe, _))
                if result == 0 && thread.call.entry.number == libc::SYS_socketpair =>
            {
                self.name_socket_pair(thread)?;
            }
            _ if result == error(libc::EAGAIN) && is_transfer(thread) => return Ok(()),
            _ => {}
        }
        self.pass_after_points(thread)
    }

    /// Holds a thread at the exit of its call, at the next `after-` point that is wanted.
    pub fn pass_after_points(&mut self, thread: &mut Thread) -> Result {
        thread.phase = Phase::Free;
        while !thread.call.after.is_empty() {
            let (operation, subjects) = thread.call.after.remove(0);
            let keys = match subjects {
                Subjects::Known(keys) => Some(keys),
                Subjects::Fd(fd) => self.keys(thread, operation, Subject::Fd(fd))?,
                Subjects::Child => {
                    let actor = thread
                        .reaped_child()?
                        .and_then(|pid| self.names.ended.get(&pid));
                    actor.map(|actor| vec![Key::Actor(actor.clone())])
                }
            };
            let call = keys.and_then(|keys| self.describe(thread, operation, true, keys));
            if call.is_some_and(|call| self.arrive(thread, call, None)) {
                thread.phase = Phase::Held(Hold::Exit);
                break;
            }
        }
        Ok(())
    }

    fn after_injected_call(
        &mut self,
        thread: &mut Thread,
        purpose: Purpose,
        result: i64,
    ) -> Result {
        let checked = || u64::try_from(result).map_err(|_| Errno::from_raw(-result as i32));
        match purpose {
            Purpose::PeekProbe if thread.call.expiry.is_some() && is_restart(result) => {
                thread.call.is_edited = true;
                return self.after_call(thread, result);
            }
            Purpose::PollProbe { .. } | Purpose::PeekProbe | Purpose::ChildProbe => {
                return thread.after_probe(purpose, result);
            }
            Purpose::MapFilter => {
                let (at, stops) = (checked()?, self.missing_stops(thread).unwrap_or_default());
                thread.upgrade = Some(Purpose::InstallFilter { at, stops });
            }
            Purpose::InstallFilter { at, stops } => {
                checked()?;
                thread.stops = thread.stops.and(stops);
                thread.upgrade = Some(Purpose::UnmapFilter(at));
            }
            Purpose::UnmapFilter(_) => thread.upgrade = None,
            // It fails only if the program has just removed that descriptor.
            Purpose::EditEpoll => self.process(thread.pid)?.epoll_editor = None,
            Purpose::OpenClock | Purpose::MapClock(_) | Purpose::CloseClock(_) => {
                self.after_mapping_step(thread, purpose, checked())?;
            }
            Purpose::FireTimerfd => self.after_firing_timerfd(thread, result)?,
            Purpose::GrowStack => {}
            Purpose::ResetHandler(signal) => {
                thread.crash = None;
                thread.rewind_unnoticed()?;
                thread.tracee.signal_thread(thread.pid, signal);
                return thread.tracee.set_signal_mask(!signal_bit(signal));
            }
        }
        thread.rewind_unnoticed()
    }
}

fn is_transfer(thread: &Thread) -> bool {
    let operation = thread.call.decoded.operations.first();
    matches!(
        operation,
        Some((Operation::Read | Operation::Write | Operation::Accept, _))
    )
}
