//! Dispatches each stop, and follows threads as they start, exec and end.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::filter::{FOREIGN_TAG, Stops, TAG};
use super::seed::Generator;
use super::state::{Identity, Process, State};
use super::thread::{Hold, Phase, Result, Thread, error};
use crate::intercept::{Actor, Key, Operation};
use crate::procfs;
use crate::sys::{CallStop, Tracee};
use crate::text::printable;

const EVENT_STOP: i32 = 128;
/// The signal of a stop at a call's entry or exit.
const CALL_STOP: i32 = libc::SIGTRAP | 0x80;

impl State {
    pub fn add_root(&mut self, pid: u32) {
        let (name, number, is_fixture) = ("main".to_owned(), None, false);
        let actor = Actor { name, number };
        let process = Process::new(Identity { actor, is_fixture }, Stops::default());
        self.processes.insert(pid, process);
        let random = Generator::new(self.config.seed.unwrap_or_default());
        let mut thread = Thread::new(pid, pid, self.stops, random);
        thread.phase = Phase::Free;
        self.threads.insert(pid, thread);
    }

    /// Handles one wait status.
    pub fn on_change(&mut self, tid: u32, status: i32) {
        self.end_own_skips();
        if !libc::WIFSTOPPED(status) {
            return self.on_end(tid);
        }
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        if event == libc::PTRACE_EVENT_EXEC {
            self.replace_leader(tid);
        }
        if !self.threads.contains_key(&tid) {
            self.unclaimed.insert(tid, status);
            return self.adopt_unclaimed();
        }
        let is_signal = event == 0 && signal != CALL_STOP;
        self.with_thread(tid, if is_signal { signal } else { 0 }, |state, thread| {
            thread.is_interrupted = false;
            match event {
                0 if is_signal => thread.on_signal(signal),
                0 | libc::PTRACE_EVENT_SECCOMP => state.on_call_stop(thread),
                EVENT_STOP => state.on_event_stop(thread, signal),
                libc::PTRACE_EVENT_EXEC => state.on_exec(thread),
                _ => state.on_fork(thread, event),
            }
        });
    }

    fn on_call_stop(&mut self, thread: &mut Thread) -> Result {
        let stop = thread.tracee.call_stop()?;
        self.follow_alone(thread, &stop);
        match stop {
            CallStop::Foreign | CallStop::Filter(_, FOREIGN_TAG) => {
                self.fail(thread, "it makes 32-bit system calls; build it for 64 bits, or run it without interception");
                Ok(())
            }
            CallStop::Exit(result) => self.on_exit(thread, result),
            _ if matches!(thread.phase, Phase::Injected(..) | Phase::Finishing { .. }) => {
                thread.restore_signals()
            }
            CallStop::Entry(entry) => self.on_entry(thread, entry, false),
            CallStop::Filter(entry, TAG) => self.on_entry(thread, entry, true),
            // The program's own filter asks for a tracer. This is the kernel's answer if there is none.
            CallStop::Filter(..) => thread.answer(error(libc::ENOSYS)),
        }
    }

    /// A new thread's first stop, a group stop, the end of one, or the stop after an interrupt.
    fn on_event_stop(&mut self, thread: &mut Thread, signal: i32) -> Result {
        let is_new = matches!(thread.phase, Phase::New);
        if is_new && thread.tid() != thread.pid {
            let call = self.describe(thread, Operation::Thread, false, Vec::new());
            if call.is_some_and(|call| self.arrive(thread, call, None)) {
                thread.phase = Phase::Held(Hold::Start);
                // So that it stops again, and joins the group stop.
                (signal != libc::SIGTRAP).then(|| thread.interrupt());
                return Ok(());
            }
        }
        if signal != libc::SIGTRAP {
            return thread.on_group_stop();
        }
        if is_new || matches!(thread.phase, Phase::Listening) {
            thread.phase = Phase::Free;
            return Ok(());
        }
        thread.hide_interruption(None)
    }

    fn on_fork(&mut self, parent: &mut Thread, event: i32) -> Result {
        let tid = parent.tracee.event_thread()?;
        // It may have been adopted, or have been killed and reaped, before this stop was handled.
        if self.threads.contains_key(&tid) || !Path::new(&format!("/proc/{tid}")).exists() {
            return Ok(());
        }
        let is_thread = Path::new(&format!("/proc/{}/task/{tid}", parent.pid)).exists();
        if !is_thread {
            let Process {
                identity, stops, ..
            } = self.process(parent.pid)?;
            let mut process = Process::new(identity.clone(), *stops);
            process.vfork_parent = (event == libc::PTRACE_EVENT_VFORK).then_some(parent.tid());
            if !process.identity.is_fixture {
                process.identity.actor = self.names.next_actor("fork");
            }
            self.names.ended.remove(&tid);
            // A fork has all its parent's descriptors, which may be many.
            if self.stops.has(Stops::WAIT_SETS) {
                self.list_outputs(tid);
            }
            self.processes.insert(tid, process);
        }
        let pid = if is_thread { parent.pid } else { tid };
        (self.recorder.iter_mut()).for_each(|it| it.on_birth(parent, tid, pid));
        self.claim(Thread::new(tid, pid, parent.stops, parent.random.split()));
        Ok(())
    }

    fn claim(&mut self, mut thread: Box<Thread>) {
        let tid = thread.tid();
        thread.started = self.now();
        self.starts_and_ends += 1;
        self.threads.insert(tid, thread);
        if let Some(status) = self.unclaimed.remove(&tid) {
            self.on_change(tid, status);
        }
    }

    /// A parent that is killed during a fork never reports its child, which must still run.
    fn adopt_unclaimed(&mut self) {
        for tid in Vec::from_iter(self.unclaimed.keys().copied()) {
            let status = procfs::text(&format!("/proc/{tid}/status")).unwrap_or_default();
            let id = |key| procfs::field(&status, key)?.parse::<u32>().ok();
            let has_parent = id("PPid").is_some_and(|parent| self.processes.contains_key(&parent));
            if id("Tgid") == Some(tid) && !has_parent {
                let (actor, is_fixture) = (self.names.next_actor("fork"), false);
                let process = Process::new(Identity { actor, is_fixture }, Stops::default());
                self.processes.insert(tid, process);
                let random = Generator::new(self.config.seed.unwrap_or_default()).split();
                self.claim(Thread::new(tid, tid, Stops::BASE, random));
            }
        }
    }

    fn on_end(&mut self, tid: u32) {
        self.unclaimed.remove(&tid);
        self.forget_thread(tid);
        self.starts_and_ends += 1;
        if let Some(process) = self.processes.remove(&tid) {
            self.withdraw(|arrival| arrival.pid == tid);
            self.names.ended.insert(tid, process.identity.actor);
            self.adopt_unclaimed();
        }
    }

    fn forget_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
        self.ignored_threads.remove(&tid);
        self.withdraw(|arrival| arrival.tid == tid && arrival.gate.is_none());
    }

    /// A thread that execs takes the id of its process, whose first thread ends unreported.
    fn replace_leader(&mut self, pid: u32) {
        let former = Tracee(pid).event_thread().ok().filter(|&tid| tid != pid);
        if let Some(mut thread) = former.and_then(|tid| self.threads.remove(&tid)) {
            self.forget_thread(pid);
            thread.tracee = Tracee(pid);
            self.threads.insert(pid, thread);
        }
    }

    /// Names a process before its exec, since its parent may use its streams as soon as that is done.
    pub fn before_exec(&mut self, thread: &Thread, program: &Path) -> Result {
        let is_in = |folder: &Path| program.parent() == Some(folder);
        let is_link_into = |folder: &Path| {
            let real = program.canonicalize().ok();
            real.as_deref().and_then(Path::parent)
                == Some(folder.canonicalize().as_deref().unwrap_or(folder))
        };
        let is_fixture = (self.config.fixtures.as_deref())
            .is_some_and(|folder| is_in(folder) || is_link_into(folder));
        let name = match self.path_key(thread, program.to_owned()) {
            Key::Path { pattern, .. } => pattern,
            _ => String::new(),
        };
        let now = self.process(thread.pid)?.identity.clone();
        let next = if now.is_fixture && program.starts_with("/proc") {
            // A fixture runs itself again to make an orphan.
            now
        } else if now.actor.number.is_none() || (now.actor.name == name && !is_fixture) {
            Identity { is_fixture, ..now }
        } else {
            let actor = self.names.next_actor(&name);
            self.name_streams(thread, &actor);
            Identity { actor, is_fixture }
        };
        self.process(thread.pid)?.next_identity = Some(next);
        let is_set_id = |file: fs::Metadata| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0;
        if fs::metadata(program).is_ok_and(is_set_id) {
            let program = printable(&program.to_string_lossy());
            self.note(format!(
                "{program} is set-uid or set-gid, which has no effect under interception"
            ));
        }
        Ok(())
    }

    pub fn after_failed_exec(&mut self, thread: &Thread) -> Result {
        let process = self.process(thread.pid)?;
        let next = process.next_identity.take().map(|next| next.actor);
        if let Some(actor) = next.filter(|actor| *actor != process.identity.actor) {
            self.names.forget_actor(&actor);
        }
        Ok(())
    }

    fn on_exec(&mut self, thread: &mut Thread) -> Result {
        let process = self.process(thread.pid)?;
        if let Some(identity) = process.next_identity.take() {
            process.identity = identity;
        }
        (process.vfork_parent, process.epoll_editor) = (None, None);
        (self.recorder.iter_mut()).for_each(|it| it.on_exec(thread.pid));
        self.list_outputs(thread.pid);
        thread.unfinished.clear();
        if thread.call.after.is_empty() {
            thread.phase = Phase::Free;
        }
        self.has_started = true;
        self.starts_and_ends += 1;
        self.start_program_clock(thread)?;
        match self.config.seed {
            Some(_) => thread.seed_new_program(),
            None => Ok(()),
        }
    }
}
