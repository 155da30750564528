//! Timerfds. The kernel's is never set, and a thread of the program gives it its ticks.
//!
//! All timerfds have the same inode, so we store a number in each, as its interval. That follows it
//! through `dup` and `fork`. Nothing here copies a descriptor, which containers often forbid.

use super::super::decode::bytes_of;
use super::super::entry::Progress;
use super::super::files::OpenFile;
use super::super::state::State;
use super::super::thread::{Phase, Purpose, Result, Thread};
use super::SECOND;
use super::calls::Unit;
use super::timers::{NewTimer, SETTING_SIZE, Timer};
use crate::procfs;

/// The seconds of an interval whose nanoseconds are one of our numbers.
const TAG: u64 = 0x6D66_6D66;
/// `TFD_IOC_SET_TICKS`.
const SET_TICKS: u64 = 0x4008_5400;
const KNOWN_FLAGS: i32 = libc::TFD_TIMER_ABSTIME | libc::TFD_TIMER_CANCEL_ON_SET;

pub(in super::super) struct Timerfd {
    pub(super) timer: Timer,
    /// Where it was last seen open.
    pub(super) pid: u32,
    tid: u32,
    fd: i32,
    /// The expirations that the kernel has not been given yet.
    ticks: u64,
}

/// What the kernel knows of a timerfd.
struct Info {
    clock: i32,
    ticks: u64,
    number: Option<u32>,
}

impl Info {
    fn of(tid: u32, fd: i32) -> Option<Self> {
        let text = procfs::text(&format!("/proc/{tid}/fdinfo/{fd}"))?;
        let interval = procfs::field(&text, "it_interval")?;
        let number = interval.strip_prefix(&format!("({TAG}, "));
        Some(Self {
            clock: procfs::field(&text, "clockid")?.parse().ok()?,
            ticks: procfs::field(&text, "ticks")?.parse().ok()?,
            number: number.and_then(|it| it.trim_end_matches(')').parse().ok()),
        })
    }
}

impl State {
    pub(super) fn start_setting_timerfd(
        &mut self,
        thread: &mut Thread,
        args: &mut [u64; 6],
    ) -> Result<Progress> {
        // Ticks of the old setting must not arrive after the new one.
        if self.process(thread.pid)?.clock.firing.is_some() {
            return thread.rewind_unnoticed().map(|()| Progress::Diverted);
        }
        let (fd, flags, [_, _, new, old, ..]) = (args[0] as i32, args[1] as i32, *args);
        let clock = self.clock()?;
        let Some(info) = Info::of(thread.tid(), fd).filter(|_| flags & !KNOWN_FLAGS == 0) else {
            return Ok(Progress::Passed);
        };
        let (now, on) = (
            clock.now(),
            (flags & libc::TFD_TIMER_ABSTIME != 0).then_some(info.clock),
        );
        let parse =
            |it: Vec<u8>| Timer::parse(&it, Unit::Nanos, now, |time| clock.deadline(time, on));
        let Some(timer) = thread.tracee.read(new, SETTING_SIZE)?.and_then(parse) else {
            return Ok(Progress::Passed);
        };
        let number = (clock.last_timerfd + 1) % SECOND as u32;
        let setting = thread.scratch(&bytes_of(&[TAG, number.into(), 0, 0]))?;
        [args[1], args[2]] = [0, setting];
        clock.last_timerfd = number;
        let before = info.number.and_then(|old| clock.timerfds.remove(&old));
        let before = before.map(|timerfd| timerfd.timer).unwrap_or_default();
        if old != 0
            && thread
                .tracee
                .write(old, &before.setting(Unit::Nanos, now))?
        {
            args[3] = 0;
        }
        let (pid, tid, ticks) = (thread.pid, thread.tid(), 0);
        let timerfd = Timerfd {
            timer,
            pid,
            tid,
            fd,
            ticks,
        };
        thread.call.new_timer = timer.next.map(|_| NewTimer::Fd(number, timerfd));
        Ok(Progress::Passed)
    }

    pub(super) fn answer_timerfd_setting(&mut self, thread: &mut Thread) -> Result<Progress> {
        let [fd, address, ..] = thread.call.entry.args;
        let info = Info::of(thread.tid(), fd as i32).filter(|_| address != 0);
        let Some(number) = info.and_then(|info| info.number) else {
            return Ok(Progress::Passed);
        };
        let clock = self.clock()?;
        let timer = clock.timerfds.get(&number).map(|timerfd| timerfd.timer);
        let setting = timer.unwrap_or_default().setting(Unit::Nanos, clock.now());
        thread.answer_with(address, &setting, 0)
    }

    /// Finds a descriptor of this timerfd, and says whether it has one.
    fn locate_timerfd(&mut self, number: u32) -> bool {
        let timerfds = self.clock.as_mut().map(|clock| &mut clock.timerfds);
        let Some(timerfd) = timerfds.and_then(|timerfds| timerfds.get_mut(&number)) else {
            return false;
        };
        let is_it = |tid, fd| Info::of(tid, fd).is_some_and(|info| info.number == Some(number));
        if self.processes.contains_key(&timerfd.pid) && is_it(timerfd.tid, timerfd.fd) {
            return true;
        }
        let found = self.processes.keys().find_map(|&pid| {
            // A first thread that has ended shows no descriptors.
            let tables = procfs::threads(pid).into_iter().map(|tid| {
                (
                    tid,
                    procfs::numbered(&format!("/proc/{tid}/fd")).unwrap_or_default(),
                )
            });
            let (tid, fds) = tables.into_iter().find(|(_, fds)| !fds.is_empty())?;
            let is_anonymous = |&fd: &i32| {
                OpenFile::of(tid, fd).is_some_and(|file| file.end.is_none() && file.path.is_none())
            };
            let fds = fds.into_iter().map(u32::cast_signed);
            Some((
                pid,
                tid,
                fds.filter(is_anonymous).find(|&fd| is_it(tid, fd))?,
            ))
        });
        found
            .map(|found| (timerfd.pid, timerfd.tid, timerfd.fd) = found)
            .is_some()
    }

    pub(super) fn forget_closed_timerfds(&mut self) {
        let numbers = self.clock.iter().flat_map(|clock| clock.timerfds.keys());
        for number in Vec::from_iter(numbers.copied()) {
            if !self.locate_timerfd(number) {
                (self.clock.iter_mut()).for_each(|clock| _ = clock.timerfds.remove(&number));
            }
        }
    }

    /// Asks a thread to fire each timerfd that is due, and says whether there were any.
    pub(super) fn queue_due_timerfds(&mut self) -> bool {
        let (now, mut due) = (self.now(), Vec::new());
        for (&number, timerfd) in self.clock.iter_mut().flat_map(|clock| &mut clock.timerfds) {
            let count = timerfd.timer.take_expirations(now);
            timerfd.ticks += count;
            due.extend((count > 0).then_some(number));
        }
        due.retain(|&number| self.queue_timerfd(number).is_some());
        !due.is_empty()
    }

    fn queue_timerfd(&mut self, number: u32) -> Option<()> {
        self.locate_timerfd(number).then_some(())?;
        let &Timerfd { pid, tid, .. } = self.clock.as_ref()?.timerfds.get(&number)?;
        let queue = &mut self.processes.get_mut(&pid)?.clock.due_timerfds;
        queue.extend((!queue.contains(&number)).then_some(number));
        // Any other thread stops at its next call once it is resumed.
        let can_stop = |thread: &&mut Box<Thread>| {
            thread.pid == pid
                && matches!(
                    thread.phase,
                    Phase::Free | Phase::InCall | Phase::Injected(..)
                )
        };
        let threads = self.threads.values_mut().filter(can_stop);
        let best = threads.max_by_key(|thread| (thread.tid() == tid, thread.tid()));
        best.into_iter().for_each(|thread| thread.interrupt());
        Some(())
    }

    pub fn must_fire_timerfd(&self, pid: u32) -> bool {
        (self.processes.get(&pid)).is_some_and(|process| !process.clock.due_timerfds.is_empty())
    }

    /// Uses this entry to fire a timerfd of the thread's process, if one is due.
    pub fn fire_timerfd(&mut self, thread: &mut Thread) -> Result<Progress> {
        while let clock = &self.process(thread.pid)?.clock
            && let (None, Some(&number)) = (clock.firing, clock.due_timerfds.last())
        {
            // This may have to grow the stack, so it comes before any change.
            let at = thread.scratch(&[0; 8])?;
            self.process(thread.pid)?.clock.due_timerfds.pop();
            if !self.locate_timerfd(number) {
                continue;
            }
            let timerfds = &mut self.clock()?.timerfds;
            let Some(timerfd) = timerfds.get_mut(&number).filter(|it| it.pid == thread.pid) else {
                self.queue_timerfd(number);
                continue;
            };
            let fd = timerfd.fd;
            let unread = Info::of(thread.tid(), fd).map_or(0, |info| info.ticks);
            thread.scratch(&(unread + std::mem::take(&mut timerfd.ticks)).to_ne_bytes())?;
            if timerfd.timer.next.is_none() {
                timerfds.remove(&number);
            }
            self.process(thread.pid)?.clock.firing = Some(thread.tid());
            thread.inject(
                Purpose::FireTimerfd,
                libc::SYS_ioctl,
                &[fd as u64, SET_TICKS, at],
            )?;
            return Ok(Progress::Diverted);
        }
        Ok(Progress::Passed)
    }

    pub fn after_firing_timerfd(&mut self, thread: &Thread, result: i64) -> Result {
        self.process(thread.pid)?.clock.firing = None;
        // It also fails if another thread has just closed the descriptor. This file needs the same option.
        if result < 0 && procfs::text("/proc/self/timers").is_none() {
            let why = "it uses a timerfd, for which the virtual clock needs a kernel with CONFIG_CHECKPOINT_RESTORE";
            self.fail(thread, why);
        }
        Ok(())
    }
}
