//! The director's loop: serve calls, look for rest, act, and pause.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use misfire_process::{Backoff, Look, Process, Watch, deadlocks_are_reported};

use super::link::Link;
use super::{Director, Halt, Stall, State, Turn};

/// How long teardown may take once a failure is known. It only adds to the evidence.
const TEARDOWN_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// With nobody waiting, looks serve only to find a deadlock, and can be this much rarer.
const UNHURRIED: u32 = 5;

/// What differs between a director inside its tree and one outside.
pub(crate) trait Surroundings {
    fn watch(&mut self) -> io::Result<Watch>;
    /// Waits until a descriptor is readable, for `longest` at most.
    fn pause(&mut self, descriptors: &[BorrowedFd<'_>], longest: Duration) -> io::Result<()>;
    /// The live processes, for when rest never comes.
    fn survivors(&mut self) -> Vec<Process>;
}

pub(crate) struct Vigil<'a> {
    director: &'a Director,
    link: Link,
    bell: UnixStream,
    /// Missing on the portable back end.
    watch: Option<Watch>,
    /// What the watch was made for: whether the body was over, and the fixtures that spin.
    watching: Option<(bool, Vec<u32>)>,
    stall: Stall,
}

impl<'a> Vigil<'a> {
    /// Opens the stage's socket. Calls queue there until [`keep`](Self::keep).
    pub fn new(director: &'a Director) -> io::Result<Self> {
        let link = Link::new(misfire_process::link::bind(&director.folder.socket())?)?;
        let (bell, rope) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        rope.set_nonblocking(true)?;
        director.bell.get_or_init(|| rope);
        Ok(Self {
            director,
            link,
            bell,
            watch: None,
            watching: None,
            stall: Stall::Unseen,
        })
    }

    /// Directs the tree until it is over and at rest, deadlocked, abandoned or out of time.
    pub fn keep(&mut self, around: &mut dyn Surroundings, timeout: Duration) -> io::Result<Halt> {
        let mut deadline = Instant::now().checked_add(timeout);
        let mut backoff = Backoff::new();
        loop {
            self.renew_watch(around)?;
            let was_rung = self.bell.read(&mut [0; 256]).is_ok();
            if self.link.serve(self.director, self.watch.as_mut())? || was_rung {
                backoff.reset();
            }
            let (generation, is_awaited, has_failed) =
                match self.director.with(|state| self.prepare(state)) {
                    Ok(prepared) => prepared,
                    Err(halt) => return Ok(halt),
                };
            if has_failed {
                deadline = deadline
                    .into_iter()
                    .chain([Instant::now() + TEARDOWN_AFTER_FAILURE])
                    .min();
            }
            match self.look(generation, around)? {
                Ok(Turn::Acted) => backoff.reset(),
                Ok(_) => {}
                Err(halt) => return Ok(halt),
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                let (stall, survivors) = (std::mem::take(&mut self.stall), around.survivors());
                return Ok(self
                    .director
                    .with(|state| state.out_of_time(stall, &survivors)));
            }
            let mut descriptors = self.link.descriptors();
            descriptors.push(self.bell.as_fd());
            let pause = backoff.next_pause();
            let pause = if is_awaited {
                pause
            } else {
                (pause * UNHURRIED).max(Duration::from_millis(2))
            };
            around.pause(&descriptors, pause)?;
        }
    }

    fn prepare(&self, state: &mut State) -> Result<(u64, bool, bool), Halt> {
        if state.is_abandoned {
            return Err(Halt::Abandoned);
        }
        state.note_ends();
        if state.is_over && self.watch.is_none() {
            return Err(Halt::Over { leaks: None });
        }
        state.grant_wishes();
        state.clock.iter_mut().for_each(|clock| clock.before_look());
        Ok((
            state.generation,
            state.is_awaited(),
            state.failure.is_some(),
        ))
    }

    /// A fixture that spins would put off the last rest for ever, so by then it is left out.
    fn renew_watch(&mut self, around: &mut dyn Surroundings) -> io::Result<()> {
        let wanted = self.director.with(|state| {
            (
                state.is_over,
                if state.is_over {
                    state.spinners()
                } else {
                    Vec::new()
                },
            )
        });
        if self.watching.as_ref() == Some(&wanted) {
            return Ok(());
        }
        self.watch = match around.watch() {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => None,
            watch => Some(watch?),
        };
        if let Some(watch) = &mut self.watch {
            self.link
                .descriptors()
                .into_iter()
                .for_each(|descriptor| _ = watch.inside(descriptor));
            wanted
                .1
                .iter()
                .for_each(|&pid| _ = watch.ignore_process(pid));
        }
        self.watching = Some(wanted);
        Ok(())
    }

    fn look(
        &mut self,
        generation: u64,
        around: &mut dyn Surroundings,
    ) -> io::Result<Result<Turn, Halt>> {
        let rest = match self.watch.as_mut().map(Watch::look).transpose()? {
            Some(Look::Rest(rest)) => rest,
            Some(Look::Busy(busy)) => {
                self.stall.saw_busy(busy);
                return Ok(Ok(Turn::NothingToDo));
            }
            None => return Ok(Ok(Turn::NothingToDo)),
        };
        let (was_over, spinners) = self.watching.clone().unwrap_or_default();
        let turn = self.director.with(|state| {
            state.note_ends();
            state.grant_wishes();
            if state.generation != generation || state.is_over != was_over {
                return Ok(Turn::Acted);
            }
            if state.unread.release_shared() {
                return Ok(Turn::Acted);
            }
            state.is_impure |= rest.processes().len() > 1;
            match state.take_turn(Some(&rest)) {
                Turn::NothingToDo if state.is_over => {
                    let mut processes = rest.processes().to_vec();
                    if !spinners.is_empty() {
                        processes = around.survivors();
                    }
                    Err(Halt::Over {
                        leaks: Some(state.leaks(&processes)),
                    })
                }
                Turn::NothingToDo if deadlocks_are_reported() && rest.is_deadlock() => {
                    Err(Halt::Deadlock {
                        waits: state.describe_waits(&rest),
                    })
                }
                turn => Ok(turn),
            }
        });
        if turn.as_ref().is_ok_and(|turn| *turn != Turn::Acted) {
            self.stall = Stall::Resting {
                rest,
                busy_since: None,
            };
        } else {
            self.stall = Stall::Moving;
        }
        Ok(turn)
    }
}
