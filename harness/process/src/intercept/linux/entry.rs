//! What happens before a call: its points, the director's answers, and the edits that it runs with.

use nix::errno::Errno;

use super::decode::{Subject, WaitSet, bytes_of, word};
use super::filter::Stops;
use super::state::State;
use super::thread::{Hold, Phase, Purpose, Result, Subjects, Thread, error};
use crate::intercept::{Action, Key, Operation, SystemPoint};
use crate::sys::Entry;

/// Room for the longest filter.
const FILTER_MAP_SIZE: u64 = 8192;

/// Whether a call is past one of its points.
#[derive(PartialEq)]
pub(super) enum Progress {
    Passed,
    /// It is held, or has been answered, replaced or rewound.
    Diverted,
}

impl State {
    /// Unless `is_filtered`, the thread stops again for this call if a filter asks for that.
    pub fn on_entry(&mut self, thread: &mut Thread, entry: Entry, is_filtered: bool) -> Result {
        thread.restore_signals()?;
        (thread.is_filtered, thread.keeps_result) = (is_filtered, false);
        thread.phase = Phase::Free;
        thread.enter(entry);
        self.advance(thread)
    }

    /// Takes a thread at a call's entry as far as it can go.
    pub fn advance(&mut self, thread: &mut Thread) -> Result {
        thread.phase = Phase::Free;
        match self.try_advance(thread) {
            Err(Errno::EFAULT) => thread.grow_stack(),
            result => result,
        }
    }

    fn try_advance(&mut self, thread: &mut Thread) -> Result {
        if thread.call.decoded.set == Some(WaitSet::Epoll) {
            self.show_ended_streams(thread)?;
        }
        if self.inject_own_call(thread)? == Progress::Diverted {
            return Ok(());
        }
        if !thread.is_filtered {
            if thread.call.has_progress() {
                thread.leave_unfinished();
            }
            return Ok(());
        }
        while let Some(&(operation, subject)) =
            thread.call.decoded.operations.get(thread.call.passed)
        {
            if self.pass_point(thread, operation, subject)? == Progress::Diverted {
                return Ok(());
            }
            thread.call.passed += 1;
        }
        self.start_call(thread)
    }

    /// Uses this entry for a call that the tracer needs the thread to make, if there is one.
    fn inject_own_call(&mut self, thread: &mut Thread) -> Result<Progress> {
        if let Some(signal) = thread.crash {
            let args = [signal as u64, thread.scratch(&[0; 32])?, 0, 8];
            thread.inject(Purpose::ResetHandler(signal), libc::SYS_rt_sigaction, &args)?;
            return Ok(Progress::Diverted);
        }
        match thread.upgrade {
            Some(install @ Purpose::InstallFilter { at, stops }) => {
                let program = stops.program();
                let header = bytes_of(&[program.len() as u64, at + 16]);
                thread
                    .tracee
                    .write(at, &[&header, program.as_flattened()].concat())?;
                let mode = libc::SECCOMP_SET_MODE_FILTER.into();
                let args = [mode, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW, at];
                thread.inject(install, libc::SYS_seccomp, &args)?;
            }
            Some(unmap @ Purpose::UnmapFilter(at)) => {
                thread.inject(unmap, libc::SYS_munmap, &[at, FILTER_MAP_SIZE])?;
            }
            Some(step @ (Purpose::OpenClock | Purpose::MapClock(_) | Purpose::CloseClock(_))) => {
                self.map_clock(thread, step)?;
            }
            _ if self.missing_stops(thread).is_some() => {
                let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
                let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
                let args = [0, FILTER_MAP_SIZE, access, flags, u64::MAX];
                thread.inject(Purpose::MapFilter, libc::SYS_mmap, &args)?;
            }
            _ => {
                return match self.fire_timerfd(thread)? {
                    Progress::Passed => self.edit_epoll(thread),
                    diverted => Ok(diverted),
                };
            }
        }
        Ok(Progress::Diverted)
    }

    fn pass_point(
        &mut self,
        thread: &mut Thread,
        operation: Operation,
        subject: Subject,
    ) -> Result<Progress> {
        if self.identity(thread).is_none() {
            return Ok(Progress::Passed);
        }
        let clone_flags = match subject {
            Subject::CloneFlags(flags) => flags,
            Subject::CloneArgs(at) => thread
                .tracee
                .read(at, 8)?
                .map_or(0, |bytes| word(&bytes, 0)),
            Subject::Children { kind, id, options } => {
                self.expect_after(thread, operation, Subjects::Child);
                return self.pass_wait(thread, kind, id, options);
            }
            Subject::Fd(fd) if operation == Operation::Read => return self.pass_read(thread, fd),
            _ => 0,
        };
        if clone_flags & libc::CLONE_THREAD as u64 != 0 {
            self.expect_after(thread, Operation::Thread, Subjects::Known(Vec::new()));
            return Ok(Progress::Passed);
        }
        let Some(keys) = self.keys(thread, operation, subject)? else {
            return Ok(Progress::Passed);
        };
        self.expect_after(thread, operation, Subjects::Known(keys.clone()));
        Ok(self.hold_if_wanted(thread, operation, keys))
    }

    pub fn expect_after(&self, thread: &mut Thread, operation: Operation, subjects: Subjects) {
        // An exec changes the actor, so any `in` may come to match.
        let is_after_exec =
            |point: &SystemPoint| point.is_after() && point.operation() == operation;
        let is_wanted = match operation {
            Operation::Exec => self.config.points.iter().any(is_after_exec),
            _ => self.may_want(thread, operation, true),
        };
        if is_wanted && !(thread.call.after.iter()).any(|&(known, _)| known == operation) {
            thread.call.after.push((operation, subjects));
        }
    }

    pub fn hold_if_wanted(
        &mut self,
        thread: &mut Thread,
        operation: Operation,
        keys: Vec<Key>,
    ) -> Progress {
        let call = self.describe(thread, operation, false, keys);
        let is_held = call.is_some_and(|call| self.arrive(thread, call, None));
        thread.call.has_arrived |= is_held || self.config.records_all;
        if !is_held {
            return Progress::Passed;
        }
        thread.phase = Phase::Held(Hold::Entry);
        Progress::Diverted
    }

    /// Carries out the director's answer at an entry. The call is past that point afterwards.
    pub fn act_at_entry(&mut self, thread: &mut Thread, action: Action) -> Result<Progress> {
        let operation = thread.call.decoded.operations[thread.call.passed].0;
        match action {
            Action::Fail(errno) if operation != Operation::Exit => {
                thread.answer(error(errno.code()))?
            }
            Action::Continue | Action::Fail(_) => return Ok(Progress::Passed),
            Action::Short(limit) => {
                thread.call.limit = Some(limit.min(thread.call.limit.unwrap_or(u64::MAX)));
                return Ok(Progress::Passed);
            }
            Action::Signal(signal) => {
                thread.deliver(signal)?;
                thread.call.passed += 1;
                thread.rewind()?;
            }
            Action::Crash(signal) => {
                thread.crash_with(signal);
                thread.rewind_unnoticed()?;
            }
        }
        Ok(Progress::Diverted)
    }

    /// Lets the kernel run a call that is past all its points.
    fn start_call(&mut self, thread: &mut Thread) -> Result {
        let Entry {
            number, mut args, ..
        } = thread.call.entry;
        let mut needs_exit = thread.call.has_arrived || !thread.call.after.is_empty();
        match (number, thread.call.decoded.operations.first().copied()) {
            (libc::SYS_prctl, _) if args[1] == 0 => return thread.answer(0),
            (libc::SYS_getrandom, _) => return thread.answer_getrandom(),
            (libc::SYS_ptrace, _) => self.note(
                "a process used ptrace, which cannot attach to an intercepted process".into(),
            ),
            (libc::SYS_clone, _) if args[0] & libc::CLONE_UNTRACED as u64 != 0 => {
                self.note("LeakSanitizer does not work under interception: set ASAN_OPTIONS=detect_leaks=0".into());
                // The filters would fail the calls of a child that is not traced.
                args[0] &= !(libc::CLONE_UNTRACED as u64);
            }
            (libc::SYS_rt_sigaction, _) => {
                (self.recorder.iter_mut()).for_each(|it| it.on_sigaction(thread));
            }
            (libc::SYS_socketpair, _) => needs_exit = true,
            (libc::SYS_setsockopt, _) if self.clock.is_none() => self.stop_for_socket_timeouts(),
            (_, Some((Operation::Exec, Subject::Path(path)))) => {
                if let Some(program) = self.existing_path(thread, path)? {
                    self.before_exec(thread, &program)?;
                    needs_exit = true;
                }
            }
            (_, Some((Operation::Open, Subject::Path(path)))) if self.config.seed.is_some() => {
                self.notice_random_device(thread, path)?;
            }
            (_, Some((Operation::Read, Subject::Fd(fd)))) if self.reads_seeded(thread, fd) => {
                return thread.answer_random_read();
            }
            (_, Some((operation, subject @ (Subject::Address { .. } | Subject::Bound(_))))) => {
                self.name_socket(thread, operation, subject)?;
            }
            (_, Some((_, Subject::Children { kind, .. }))) => {
                needs_exit |= self.stops.has(Stops::WAIT_SETS);
                // It must get the child that the arrival named, even if another has ended since.
                match thread
                    .call
                    .child
                    .filter(|_| matches!(kind, libc::P_ALL | libc::P_PGID))
                {
                    Some(child) if number == libc::SYS_wait4 => args[0] = child.into(),
                    Some(child) => [args[0], args[1]] = [libc::P_PID.into(), child.into()],
                    None => {}
                }
            }
            _ => {}
        }
        thread.shorten(&mut args)?;
        if self.clock.is_none() {
            thread.keep_deadline(&mut args)?;
        } else if self.start_clock_call(thread, &mut args)? == Progress::Diverted {
            return Ok(());
        }
        self.prepare_wait(thread)?;
        if args != thread.call.entry.args {
            thread.edit(args)?;
        }
        let call = &thread.call;
        if needs_exit || call.is_edited || call.decoded.set.is_some() || call.decoded.never_restarts
        {
            thread.phase = Phase::InCall;
        }
        Ok(())
    }
}
