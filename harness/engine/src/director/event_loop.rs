//! The director's loop: serve calls, look for rest, act, and pause.

use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use misfire_process::intercept::Tracer;
use misfire_process::{
    Backoff, Event, Look, Process, Rest, State, Tree, Watch, deadlocks_are_reported,
};

use super::body_link::BodyLink;
use super::diagnosis::{LastLook, Stop};
use super::link::Link;
use super::shutdown::PROCESS_GRACE;
use super::{Director, Phase, Turn};
use crate::outcome::{HangKind, Outcome};
use crate::protocol::{BodyInfo, Notice};
use crate::run_dir::RunDir;

/// How long teardown may take once a failure is known. It only adds to the evidence.
const TEARDOWN_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// The limits of a pause while nobody waits, when a look can only find a deadlock.
const IDLE_PAUSE: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(250));

/// While the tracer repeats skips: the pauses if it may need to be asked to check, and if it does not.
const SKIPPING_PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(8));
/// The time between two looks meanwhile.
const SKIPPING_TIME: Duration = Duration::from_millis(100);

/// While calls keep coming, the time between two looks is this many times that of a look.
const BURST_FACTOR: u32 = 8;

/// Called between looks. It may stop the run, or end a `wait idle` without rest.
pub(crate) type Monitor<'a> = &'a mut dyn FnMut(&mut Director, &Tree);

pub(crate) struct EventLoop<'a> {
    director: Director,
    link: Link,
    body: Option<BodyLink>,
    monitor: Option<Monitor<'a>>,
    /// `None` on the portable back end.
    watch: Option<Watch>,
    scope: Option<WatchScope>,
    last_look: LastLook,
    /// Whether the look before this one saw a deadlock, after which the body had no `alarm` set.
    had_no_alarm: bool,
}

/// What a watch depends on. When it changes, the watch is replaced.
#[derive(PartialEq)]
struct WatchScope {
    root_has_ended: bool,
    body: Option<BodyInfo>,
    /// A fixture that spins would prevent the final rest, so by then it is left out.
    spinners: Vec<u32>,
}

impl<'a> EventLoop<'a> {
    /// Opens the director's sockets. Calls queue there until [`run`](Self::run).
    pub fn new(
        mut director: Director,
        dir: &RunDir,
        monitor: Option<Monitor<'a>>,
    ) -> io::Result<Self> {
        director.has_monitor = monitor.is_some();
        let body = director
            .spec
            .as_ref()
            .map(|_| BodyLink::bind(&dir.body_socket()));
        Ok(Self {
            director,
            link: Link::bind(&dir.socket())?,
            body: body.transpose()?,
            monitor,
            watch: None,
            scope: None,
            last_look: LastLook::None,
            had_no_alarm: false,
        })
    }

    /// Directs the tree until it is finished and at rest, deadlocked, abandoned or out of time.
    pub fn run(mut self, tree: &mut Tree, timeout: Duration) -> io::Result<Outcome> {
        if let Some(calls) = &mut self.director.calls {
            calls.tracer = tree.tracer().cloned();
        }
        if let Some(clock) = self.director.clock.as_mut().filter(|it| it.covers_tree()) {
            clock.tracer = tree.tracer().cloned();
        }
        (self.director.warden, self.director.root) = (tree.warden(), tree.root());
        let stop = self.direct(tree, timeout)?;
        self.director.stop_skipping();
        let mut outcome = self.director.outcome(stop, tree, timeout);
        if let Some(body) = self.body.as_mut().filter(|_| tree.ended().is_none()) {
            let director = &self.director;
            director.at_real_speed(|| director.shut_down(body, tree, &mut outcome, timeout))?;
        }
        Ok(outcome)
    }

    fn direct(&mut self, tree: &mut Tree, timeout: Duration) -> io::Result<Stop> {
        let (started, mut backoff) = (Instant::now(), Backoff::new());
        let (mut teardown_deadline, mut next_idle_look, mut burst_end) = (None, started, started);
        loop {
            let was_called = self.serve()?;
            if self.director.phase == Phase::Abandoned {
                return Ok(Stop::Abandoned);
            }
            let awaits_rest = self.director.awaits_rest();
            let idle_pause = (started.elapsed() / 8).clamp(IDLE_PAUSE.0, IDLE_PAUSE.1);
            let mut has_acted = false;
            // Calls come in bursts, so a look straight after one is mostly wasted.
            let is_in_burst = was_called && Instant::now() < burst_end;
            // A tree that has just called is not deadlocked.
            if (awaits_rest && !is_in_burst) || (!was_called && Instant::now() >= next_idle_look) {
                let look_started = Instant::now();
                match self.look(tree)? {
                    Continue(turn) => has_acted = turn == Turn::Acted,
                    Break(stop) => return Ok(stop),
                }
                next_idle_look = Instant::now() + idle_pause;
                burst_end = Instant::now() + look_started.elapsed() * BURST_FACTOR;
            } else if self.director.awaits_event() {
                self.director.record_ends();
                self.director.wake_ready();
            }
            for notice in self.director.notices.drain(..) {
                (self.body.iter_mut()).try_for_each(|body| body.notify(notice.clone()))?;
            }
            if self.director.failure.is_some() {
                teardown_deadline.get_or_insert(Instant::now() + TEARDOWN_AFTER_FAILURE);
            }
            let deadlines = [self.deadline(started, timeout), teardown_deadline];
            if (deadlines.iter().flatten()).any(|deadline| Instant::now() >= *deadline) {
                let survivors = tree.survivors().unwrap_or_default();
                let last_look = std::mem::take(&mut self.last_look);
                return Ok(self.director.timed_out(last_look, &survivors));
            }
            if let Some(monitor) = &mut self.monitor {
                monitor(&mut self.director, tree);
            }
            if was_called || has_acted {
                backoff.reset();
                next_idle_look = Instant::now() + idle_pause;
            }
            let pause = match awaits_rest || self.director.awaits_event() {
                true => backoff.next_pause(),
                false => idle_pause,
            };
            match self.director.skips_so_far() {
                Some(skips) => self.pause_while_skipping(tree, skips)?,
                None => drop(self.pause(tree, pause)?),
            }
            self.director.stop_skipping();
        }
    }

    /// Returns once the tracer makes no more skips, or the director has something else to do.
    fn pause_while_skipping(&mut self, tree: &mut Tree, mut skips: u64) -> io::Result<()> {
        let (started, mut pause, mut has_asked) = (Instant::now(), SKIPPING_PAUSE.0, false);
        while started.elapsed() < SKIPPING_TIME && self.pause(tree, pause)? {
            let Some(more) = self.director.skips_so_far() else {
                break;
            };
            pause = match more - std::mem::replace(&mut skips, more) {
                0 => {
                    has_asked = true;
                    self.director.tracer().into_iter().for_each(Tracer::recheck);
                    (pause * 2).min(SKIPPING_PAUSE.1)
                }
                1 if std::mem::take(&mut has_asked) => SKIPPING_PAUSE.0,
                _ => {
                    has_asked = false;
                    SKIPPING_PAUSE.1
                }
            };
        }
        Ok(())
    }

    fn deadline(&self, started: Instant, timeout: Duration) -> Option<Instant> {
        let start = match &self.director.spec {
            Some(spec) => spec.active_since.unwrap_or(started + PROCESS_GRACE),
            None => started,
        };
        // The time that the director chose to wait is not the program's.
        start.checked_add(timeout.saturating_add(self.director.sleeps.total_spent))
    }

    fn serve(&mut self) -> io::Result<bool> {
        self.director.fixtures.read_opens();
        let mut was_called = self.link.serve(&mut self.director, &mut self.watch)?;
        if let Some(body) = &mut self.body {
            was_called |= body.serve(&mut self.director, &mut self.watch)?;
        }
        Ok(was_called | self.director.serve_tracer())
    }

    /// Collects output until there is a call, the program ends, or `longest` has passed. Says whether it has.
    fn pause(&mut self, tree: &mut Tree, longest: Duration) -> io::Result<bool> {
        let body = self.body.iter().filter_map(BodyLink::descriptor);
        let tracer = self.director.tracer().cloned();
        let others = body.chain(tracer.iter().map(AsFd::as_fd));
        let descriptors = Vec::from_iter(self.link.descriptors().chain(others));
        let started = Instant::now();
        loop {
            match tree.pump_with(longest.saturating_sub(started.elapsed()), &descriptors)? {
                Event::Output if started.elapsed() < longest => continue,
                Event::Output | Event::TimedOut => return Ok(true),
                Event::Ended(end) => self.director.on_root_end(end, tree),
                _ => {}
            }
            return Ok(false);
        }
    }

    fn update_watch(&mut self, tree: &Tree) -> io::Result<()> {
        let scope = WatchScope {
            root_has_ended: tree.ended().is_some(),
            body: self.director.body().cloned(),
            spinners: self.director.spinners(),
        };
        if self.scope.as_ref() == Some(&scope) {
            return Ok(());
        }
        self.watch = match tree.watch() {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => None,
            watch => Some(watch?),
        };
        if let Some(watch) = &mut self.watch {
            let body = self.body.iter().filter_map(BodyLink::descriptor);
            for descriptor in self.link.descriptors().chain(body) {
                watch.inside(descriptor);
            }
            if let Some((body, link)) = scope.body.as_ref().zip(self.body.as_mut()) {
                (body.own_threads.iter()).for_each(|&tid| _ = watch.skip_wait_of(tid));
                // valgrind and qemu handle every signal.
                if body.has_runner {
                    watch.ignore_alarm_handler_of(body.pid);
                }
                if let Some((tid, socket)) = body.lender_thread.zip(link.lender()?) {
                    watch
                        .ignore_thread(tid)
                        .borrow_descriptors(body.pid, socket);
                }
            }
            (scope.spinners.iter()).for_each(|&pid| _ = watch.ignore_process(pid));
        }
        self.scope = Some(scope);
        Ok(())
    }

    fn look(&mut self, tree: &Tree) -> io::Result<ControlFlow<Stop, Turn>> {
        self.update_watch(tree)?;
        let director = &mut self.director;
        let generation = director.generation;
        director
            .clock
            .iter_mut()
            .for_each(|clock| clock.before_look());
        let look = self.watch.as_mut().map(Watch::look).transpose()?;
        director.record_ends();
        director.wake_ready();
        let rest = match look {
            None if director.phase == Phase::Finished => return Ok(Break(Stop::Finished(None))),
            // Whoever has just been woken is about to run.
            _ if director.generation != generation => return Ok(Continue(Turn::Acted)),
            None => return Ok(Continue(Turn::NothingToDo)),
            Some(Look::Busy(busy)) => {
                director.note_busy(&busy);
                director.move_busy_clock();
                self.last_look.saw_busy(busy);
                return Ok(Continue(Turn::NothingToDo));
            }
            Some(Look::Rest(rest)) => rest,
        };
        let mut result = self.at_rest(&rest, tree);
        let had_no_alarm = std::mem::take(&mut self.had_no_alarm);
        if let (Break(Stop::Hang(_)), None) = (&result, self.director.tree_clock())
            && let Some(has_alarm) = self.ask_for_alarm(&rest)?
            // An alarm may have fired just before the answer, so it takes two.
            && (has_alarm || !had_no_alarm)
        {
            self.had_no_alarm = !has_alarm;
            result = Continue(Turn::NothingToDo);
        }
        self.last_look = match result {
            Continue(Turn::Acted) => LastLook::None,
            _ => LastLook::resting(rest),
        };
        Ok(result)
    }

    /// Whether the body has an `alarm` set, which only its own process can see.
    fn ask_for_alarm(&mut self, rest: &Rest) -> io::Result<Option<bool>> {
        let body = self.director.body().map(|body| body.pid);
        let can_answer = |one: &Process| Some(one.pid) == body && one.state == State::Running;
        match self.body.as_mut() {
            Some(link) if rest.processes().iter().any(can_answer) => link.ask(Notice::AskAlarm),
            _ => Ok(None),
        }
    }

    fn at_rest(&mut self, rest: &Rest, tree: &Tree) -> ControlFlow<Stop, Turn> {
        let director = &mut self.director;
        director
            .tree_clock()
            .into_iter()
            .for_each(Tracer::note_rest);
        if director.unread.close_shared() {
            return Continue(Turn::Acted);
        }
        director.is_concurrent |= rest.processes().len() > 1;
        // A shell would take the terminal back now. A plan that stops the job may continue it.
        if let Some(libc::SIGTTIN | libc::SIGTTOU) = tree.job_stop_signal()
            && !director.has_work_at_rest()
        {
            return Break(Stop::Hang(director.hang(HangKind::Deadlock, rest)));
        }
        if director.awaits_short_timers(rest) {
            return Continue(Turn::RealTime);
        }
        if let Some(hang) = director.ticking_hang(rest, tree) {
            return Break(Stop::Hang(hang));
        }
        if let Some(turn) = director.fire_short_timer(rest) {
            return Continue(turn);
        }
        match director.take_turn(Some(rest)) {
            Turn::Acted => {
                director.restart_horizon();
                Continue(Turn::Acted)
            }
            Turn::NothingToDo if director.phase == Phase::Finished => {
                let leaks = match self.scope.iter().all(|scope| scope.spinners.is_empty()) {
                    true => director.leaks(rest.processes()),
                    false => director.leaks(&tree.survivors().unwrap_or_default()),
                };
                Break(Stop::Finished(Some(leaks)))
            }
            Turn::NothingToDo
                if deadlocks_are_reported() && rest.is_deadlock() && !director.has_real_sleep() =>
            {
                Break(Stop::Hang(director.hang(HangKind::Deadlock, rest)))
            }
            Turn::NothingToDo => match director.listening_hang(rest) {
                Some(hang) => Break(Stop::Hang(hang)),
                None => Continue(Turn::NothingToDo),
            },
            turn => Continue(turn),
        }
    }
}
