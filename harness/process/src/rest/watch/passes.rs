//! The two passes over a tree's threads.
//!
//! The first pass records each thread's count of context switches. The second checks that each
//! thread is off the run queue, and then that its count is unchanged. So no thread ran between the
//! passes. Everything else that could wake a thread is checked in that interval.
//!
//! A thread that has not run since an earlier look needs only the cheapest of these reads.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::io;
use std::sync::{Arc, OnceLock};

use super::Watch;
use crate::intercept::Traced;
use crate::process::{Process, State};
use crate::procfs::ThreadStatus;
use crate::rest::descriptors::{Descriptor, FdTarget};
use crate::rest::net::Connection;
use crate::rest::snapshot::{Scope, Snapshot, Thread, WatchedFd, live_thread};
use crate::rest::thread_files::{BlockedAt, FEW_THREADS, ThreadFiles, ThreadId, is_gone};
use crate::rest::{Busy, Look, Rest};
use crate::{procfs, sys};

const RUNNING: &str = "is running";

/// Why a look stopped early.
enum LookAborted {
    Busy(Busy),
    Failed(io::Error),
}

/// `pid` and `tid` are 0 if the cause is not a process or not a thread.
fn busy(pid: u32, tid: u32, thread: &str, why: &'static str) -> LookAborted {
    LookAborted::Busy(Busy {
        pid,
        tid,
        thread: thread.to_owned(),
        why,
    })
}

impl Thread {
    fn new(id: ThreadId, status: Arc<ThreadStatus>) -> Self {
        Self {
            id,
            status,
            is_sleeper: false,
            adopts: true,
            traced: None,
            blocked_at: BlockedAt::Running,
            ignored: false,
            children: Vec::new(),
        }
    }

    fn busy(&self, why: &'static str) -> LookAborted {
        busy(self.id.pid, self.id.tid, &self.status.name, why)
    }

    /// In a traced tree, [`Watch::ask_tracer`] decides on `t` and `D` later.
    fn check_asleep(&self, scope: &Scope) -> Result<(), LookAborted> {
        match self.status.state {
            _ if self.ignored => Ok(()),
            b'S' | b'T' | b't' | b'Z' => Ok(()),
            b'D' if scope.tracer.is_some() => Ok(()),
            b'D' => Err(self.busy("is in an uninterruptible wait, such as for a disk")),
            _ => Err(self.busy(RUNNING)),
        }
    }
}

impl Watch {
    /// Looks once, without waiting. It fails only if `/proc` cannot be read.
    ///
    /// A tree that is gone is at rest, with no processes.
    pub fn look(&mut self) -> io::Result<Look> {
        match self.both_passes() {
            Ok(snapshot) => Ok(Look::Rest(self.rest(snapshot))),
            Err(LookAborted::Busy(busy)) => {
                let Busy { pid, tid, .. } = busy;
                self.last_busy = (busy.why == RUNNING).then_some(ThreadId { pid, tid });
                Ok(Look::Busy(busy))
            }
            Err(LookAborted::Failed(error)) => Err(io::Error::new(
                error.kind(),
                format!("cannot check whether the processes are at rest: {error}"),
            )),
        }
    }

    fn both_passes(&mut self) -> Result<Snapshot, LookAborted> {
        // A thread that was running often still is, and that costs little to find out.
        if let Some(id) = self.last_busy.take()
            && id.tid != sys::thread_id()
            && !self.scope.ignores(id)
            && let Ok(status) = self.files.status(id)
        {
            Thread::new(id, status.into()).check_asleep(&self.scope)?;
        }
        let scanned = (!procfs::has_children_file()).then(procfs::children_by_parent);
        let mut threads = self.first_pass(scanned.as_ref())?;

        // A thread on a short timer never sleeps through a whole look. So threads that often wake
        // are read again at the end of the first pass, and at the start of the second.
        let (mut restless, mut quiet) = (Vec::new(), Vec::new());
        for (index, thread) in threads.iter().enumerate() {
            match self.wake_counts.get(&thread.id) {
                Some(&count) => restless.push((count, index)),
                None => quiet.push(index),
            }
        }
        restless.sort_unstable();
        for &(_, index) in &restless {
            let thread = &mut threads[index];
            if !thread.is_sleeper || self.files.sleeper(thread.id).is_none() {
                thread.is_sleeper = false;
                let status = self.read(thread.id, ThreadFiles::status)?;
                if status.threads != thread.status.threads {
                    return Err(thread.busy("started or ended a thread"));
                }
                thread.status = status.into();
                thread.check_asleep(&self.scope)?;
            }
        }

        self.ask_tracer(&mut threads)?;
        let connections = self.idle_connections(&threads)?;
        self.between_passes(&threads)?;
        let restless = restless.into_iter().rev().map(|(_, index)| index);
        for index in restless.chain(quiet) {
            self.second_pass(&mut threads[index])?;
        }
        Ok(Snapshot {
            scope: self.scope.clone(),
            connections,
            has_terminal: self.network.has_terminal(),
            threads,
        })
    }

    fn first_pass(
        &mut self,
        scanned: Option<&BTreeMap<u32, Vec<u32>>>,
    ) -> Result<Vec<Thread>, LookAborted> {
        let own_thread = sys::thread_id();
        let mut threads = Vec::new();
        let mut seen = BTreeSet::new();
        let mut queue = VecDeque::from([(self.scope.top, None)]);
        while let Some((pid, parent)) = queue.pop_front() {
            // Most processes have one thread, and then there is no need to list them.
            let main = ThreadId::main_thread(pid);
            let is_single = |status: &ThreadStatus| status.threads == 1;
            let mut single = (self.sleeper(main))
                .filter(|main| {
                    is_single(&main.status) && parent.is_none_or(|pid| pid == main.status.parent)
                })
                .or_else(|| {
                    Some(Thread::new(
                        main,
                        self.files.status(main).ok().filter(is_single)?.into(),
                    ))
                });
            let tids = match single {
                Some(_) => Ok(vec![pid]),
                None => procfs::numbered(&format!("/proc/{pid}/task")),
            };
            let tids = match tids {
                Err(error) if is_gone(&error) && pid == self.scope.top => break,
                Err(error) if !is_gone(&error) => return Err(LookAborted::Failed(error)),
                tids => tids.unwrap_or_default(),
            };
            if tids.is_empty() || !seen.insert(pid) {
                return Err(busy(pid, 0, "", "has just ended or been reparented"));
            }
            let mut has_adopter = false;
            for &tid in &tids {
                let id = ThreadId { pid, tid };
                // The main thread's status is read after the list, to show that the list is whole.
                let known = single
                    .take()
                    .or_else(|| (tid != pid).then(|| self.sleeper(id))?);
                let mut thread = match known {
                    Some(thread) => thread,
                    None => Thread::new(id, self.read(id, ThreadFiles::status)?.into()),
                };
                thread.ignored = tid == own_thread || self.scope.ignores(id);
                if !thread.is_sleeper {
                    thread.check_asleep(&self.scope)?;
                    if thread.status.threads != tids.len() {
                        return Err(thread.busy("started or ended a thread"));
                    }
                    thread.children = self.read(id, ThreadFiles::children)?;
                    // A look at a large tree often stops early, and the next can then skip this.
                    if threads.len() > FEW_THREADS
                        && !thread.ignored
                        && self.is_blocked(&mut thread)
                    {
                        self.has_run(&thread)?;
                    }
                } else if !thread.children.is_empty() {
                    // Another thread, or the kernel, can reap them while this one sleeps.
                    thread.children = self.read(id, ThreadFiles::children)?;
                }
                thread.adopts = !has_adopter;
                has_adopter = has_adopter || !(thread.ignored || thread.status.is_zombie());
                for &child in &thread.children {
                    queue.push_back((child, Some(pid)));
                }
                threads.push(thread);
            }
            let scanned_children = scanned.and_then(|scanned| scanned.get(&pid));
            queue.extend(
                scanned_children
                    .into_iter()
                    .flatten()
                    .map(|&child| (child, Some(pid))),
            );
        }
        self.files.retain(threads.iter().map(|thread| thread.id));
        self.wake_counts.retain(|&id, _| self.files.contains(id));
        Ok(threads)
    }

    fn sleeper(&mut self, id: ThreadId) -> Option<Thread> {
        let sleeper = self.files.sleeper(id)?;
        Some(Thread {
            is_sleeper: true,
            children: sleeper.children.clone(),
            blocked_at: sleeper.blocked_at.clone(),
            ..Thread::new(id, Arc::clone(&sleeper.status))
        })
    }

    fn ask_tracer(&self, threads: &mut [Thread]) -> Result<(), LookAborted> {
        let Some(tracer) = &self.scope.tracer else {
            return Ok(());
        };
        // Only the end of an ignored thread matters: its parent learns of that through the tracer.
        let is_asked = |thread: &Thread| !thread.ignored || thread.status.is_zombie();
        let asked = threads.iter().filter(|thread| is_asked(thread));
        let answers = tracer.explain(asked.map(|thread| (thread.id.tid, thread.status.state)));
        let answers = answers.map_err(|(tid, why)| {
            let thread = threads.iter().find(|thread| thread.id.tid == tid);
            thread.map_or_else(|| busy(0, 0, "", why), |thread| thread.busy(why))
        })?;
        for (thread, traced) in threads
            .iter_mut()
            .filter(|thread| is_asked(thread))
            .zip(answers)
        {
            thread.traced = traced;
        }
        Ok(())
    }

    fn idle_connections(&mut self, threads: &[Thread]) -> Result<Vec<Connection>, LookAborted> {
        let processes = self.scope.processes(threads).filter_map(|threads| {
            let watched = threads.iter().filter(|thread| !thread.ignored);
            Some((
                live_thread(threads)?,
                watched.map(|thread| thread.status.switches).collect(),
            ))
        });
        let why = "bytes sent over loopback or to a terminal have not been delivered yet";
        self.network
            .idle_connections(processes, &self.scope.lenders)
            .ok_or_else(|| busy(0, 0, "", why))
    }

    fn between_passes(&mut self, threads: &[Thread]) -> Result<(), LookAborted> {
        if threads.iter().any(|thread| thread.status.is_zombie()) {
            sys::wait_for_exit_notices();
        }
        self.check_channels()?;
        if !procfs::has_children_file() {
            let known: HashSet<u32> = threads.iter().map(|thread| thread.id.pid).collect();
            let scanned = procfs::children_by_parent();
            let mut children = known.iter().filter_map(|pid| scanned.get(pid)).flatten();
            if let Some(&new) = children.find(|pid| !known.contains(pid)) {
                return Err(busy(new, 0, "", "has just started"));
            }
        }
        Ok(())
    }

    fn check_channels(&mut self) -> Result<(), LookAborted> {
        let is_open = |channel: &WatchedFd| sys::inode(channel.fd) == Some(channel.inode);
        self.scope.drained.retain(is_open);
        let has_bytes = |pipe: &WatchedFd| sys::unread_bytes(pipe.fd) > Some(0);
        if self.scope.drained.iter().any(has_bytes) {
            return Err(busy(0, 0, "", "output is waiting to be read"));
        }
        self.scope.inside.retain(is_open);
        let ends = self.scope.inside.iter();
        if sys::poll_now(&mut Vec::from_iter(
            ends.map(|end| sys::PollFd::readable(end.fd)),
        )) {
            return Err(busy(0, 0, "", "a message is waiting to be read"));
        }
        Ok(())
    }

    /// The second pass, for one thread. The count is read last: if it is unchanged, the thread
    /// slept through the other reads.
    fn second_pass(&mut self, thread: &mut Thread) -> Result<(), LookAborted> {
        // A thread that has not run gains a child only by adoption, or from a child that it has.
        let is_childless = thread.is_sleeper && !thread.adopts && thread.children.is_empty();
        if !is_childless && self.read(thread.id, ThreadFiles::children)? != thread.children {
            self.files.forget(thread.id);
            return Err(thread.busy("gained or lost a child"));
        }
        if thread.ignored {
            return Ok(());
        }
        // A zombie is not blocked anywhere, and can wake nothing after it has notified its parent.
        let is_zombie = thread.status.is_zombie();
        // `syscall` still answers for a woken thread until another CPU has put it on its run queue.
        // `has_run` sees that in the status, but reads no status of a sleeper.
        let is_blocked = match thread.is_sleeper {
            true => self.read(thread.id, ThreadFiles::state)? == Some(thread.status.state),
            false => self.is_blocked(thread) || is_zombie,
        };
        if !is_blocked || self.has_run(thread)? {
            *self.wake_counts.entry(thread.id).or_default() += 1;
            return Err(thread.busy(RUNNING));
        }
        // The reader empties a pipe first, and only then wakes its writer.
        let owner = thread.id;
        if let BlockedAt::Call { number, args } = thread.blocked_at
            && thread.traced.is_none()
            && let sys::Call::Write(fd) = sys::decode(number, args)
            && let Some(FdTarget::Pipe(inode)) = (Descriptor { owner, fd }).target()
            && self.scope.is_drained(inode)
        {
            return Err(thread.busy("is writing output"));
        }
        if matches!(thread.blocked_at, BlockedAt::Forbidden) && !is_zombie {
            return Err(thread.busy(Busy::FORBIDDEN));
        }
        Ok(())
    }

    /// Reads where the thread is blocked, and says whether it is off its run queue.
    fn is_blocked(&mut self, thread: &mut Thread) -> bool {
        thread.blocked_at = self.files.blocked_at(thread.id, thread.status.switches);
        !matches!(thread.blocked_at, BlockedAt::Running)
    }

    /// Whether a thread that is off its run queue has run since the first pass.
    fn has_run(&mut self, thread: &Thread) -> Result<bool, LookAborted> {
        if thread.is_sleeper {
            return Ok(self.files.sleeper(thread.id).is_none());
        }
        // It is read before the status, which shows that it belongs to the same sleep.
        let schedstat = self.files.schedstat(thread.id);
        let status = self.read(thread.id, ThreadFiles::status)?;
        if status != *thread.status {
            return Ok(true);
        }
        let is_proven = !status.is_zombie() && thread.blocked_at != BlockedAt::Forbidden;
        if let Some(schedstat) = schedstat.filter(|_| is_proven) {
            let (children, blocked_at) = (thread.children.clone(), thread.blocked_at.clone());
            (self.files).remember(thread.id, schedstat, status.into(), children, blocked_at);
        }
        Ok(false)
    }

    fn rest(&mut self, snapshot: Snapshot) -> Rest {
        let describe = |threads: &[Thread]| {
            let Thread { id, status, .. } = &threads[0];
            Process {
                pid: id.pid,
                parent: status.parent,
                command: self
                    .files
                    .command(live_thread(threads).unwrap_or(*id), &status.name),
                state: State::of_threads(threads.iter().map(|thread| match thread.traced {
                    Some(Traced::Held) => b'S',
                    _ => thread.status.state,
                })),
            }
        };
        Rest {
            processes: snapshot.processes().map(describe).collect(),
            snapshot: Box::new(snapshot),
            waits: OnceLock::new(),
        }
    }

    fn read<T>(
        &mut self,
        id: ThreadId,
        read: fn(&mut ThreadFiles, ThreadId) -> io::Result<T>,
    ) -> Result<T, LookAborted> {
        read(&mut self.files, id).map_err(|error| {
            self.files.forget(id);
            if is_gone(&error) {
                busy(id.pid, id.tid, "", "has a thread that just ended")
            } else {
                LookAborted::Failed(error)
            }
        })
    }
}
