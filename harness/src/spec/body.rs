//! The side of a spec that runs the user's function, with the director beside it.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use misfire_fixtures::journal::event;
use misfire_points::armed::{self, Kind};
use misfire_process::{Process, Watch};

use super::Spec;
use super::output::BODY_BEGINS;
use super::runtime::{Executor, catch_failure, note_panics};
use super::wire::{BODY_VARIABLE, Ending, Job, Mode};
use crate::director::{Clock, Director, Halt, State, Surroundings, Vigil};
use crate::explore::{self, Player};
use crate::failure::{Failure, How};
use crate::folder::Folder;
use crate::{Stage, Timeline, sites, sys};

pub(crate) type BodyFuture = Pin<Box<dyn Future<Output = Result<(), String>>>>;

#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Sync(&'a dyn Fn(Stage) -> Result<(), String>),
    Async(&'a dyn Fn(Stage) -> BodyFuture),
}

pub(super) fn perform(spec: &Spec, folder: &Path, body: Body<'_>) -> ! {
    // A test binary that the spec starts is a host again.
    sys::forget_variable(BODY_VARIABLE);
    print!("{BODY_BEGINS}");
    let folder = Folder::at(folder);
    let Err(error) = try_perform(spec, &folder, body);
    conclude(
        &folder,
        &Ending::failed(Failure::inconclusive(format!(
            "cannot set the stage: {error}"
        ))),
    )
}

fn try_perform(
    spec: &Spec,
    folder: &Folder,
    body: Body<'_>,
) -> io::Result<std::convert::Infallible> {
    let Job {
        mode,
        timeout,
        plan,
    } = Job::load(folder).ok_or(io::ErrorKind::NotFound)?;
    let director: &'static Director = Box::leak(Box::new(Director::for_spec(
        folder.clone(),
        spec.search.is_some(),
    )?));
    let runs_all_tasks = matches!(body, Body::Async(_)) && spec.workers.is_none();
    director
        .body
        .get_or_init(|| (std::thread::current().id(), runs_all_tasks));
    note_panics(director);
    armed::direct(Box::leak(Box::new(director)));
    let stage = Stage::new(director, plan);
    let player = match (mode, body) {
        (Mode::InPlace(progress), Body::Async(body)) => {
            explore::in_place(director, progress, &|| body(stage.clone()))
        }
        (Mode::Play(script), _) => Some(Player::new(script)),
        _ => None,
    };
    director.with(|state| {
        state.schedule.player = player;
        state.clock = spec.has_virtual_clock.then(Clock::default);
        state.is_impure = !runs_all_tasks || spec.has_virtual_clock;
        state.body_thread = Watch::current_thread();
        // libtest's main thread only waits for this one.
        state
            .own_threads
            .extend(Some(std::process::id()).filter(|&main| main != Watch::current_thread()));
    });
    let executor = matches!(body, Body::Async(_))
        .then(|| Executor::new(spec, director))
        .transpose()?;
    let vigil = Vigil::new(director)?;
    std::thread::Builder::new()
        .name("misfire".into())
        .spawn(move || direct(director, vigil, timeout))?;

    let failure = catch_failure(|| match (body, &executor) {
        (Body::Sync(body), _) => body(stage),
        (Body::Async(body), Some(executor)) => executor.runtime.block_on(body(stage)),
        (Body::Async(_), None) => unreachable!("an async body has a runtime"),
    });
    director.announce(|state| {
        state.clock.iter_mut().for_each(Clock::detach);
        if let Some(failure) = failure {
            state.fail(failure);
            // Stored now, in case teardown crashes.
            let _ = ending_so_far(state).store(folder);
        }
    });
    let failure = catch_failure(|| {
        drop(executor);
        Ok(())
    });
    director.announce(|state| {
        failure.into_iter().for_each(|failure| state.fail(failure));
        state.is_over = true;
    });
    loop {
        std::thread::park();
    }
}

/// The director's thread. It ends the process.
fn direct(director: &Director, mut vigil: Vigil<'_>, timeout: Duration) {
    sys::block_signals();
    let mut around = OwnTree {
        warden: std::os::unix::process::parent_id(),
    };
    let halt = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        vigil.keep(&mut around, timeout)
    }));
    let failure = match halt
        .unwrap_or_else(|_| Err(io::Error::other("it panicked, which is a bug in misfire")))
    {
        Ok(halt) => failure_of(halt, timeout),
        Err(error) => Some(Failure::inconclusive(format!("the stage broke: {error}"))),
    };
    // Under the lock, so that nothing is stored after it.
    director.with(|state| {
        failure.into_iter().for_each(|failure| state.fail(failure));
        let mut ending = ending_so_far(state);
        if ending
            .failure
            .as_ref()
            .is_none_or(|failure| failure.how.catch() == Some("hang"))
        {
            ending.unmet = unmet(state);
        }
        conclude(&director.folder, &ending)
    })
}

pub(crate) fn conclude(folder: &Folder, ending: &Ending) -> ! {
    let stored = ending.store(folder);
    // A stuck thread may hold stdout's lock, so the flush gets a thread and a backstop.
    let (flushed, flush) = std::sync::mpsc::channel();
    if std::thread::Builder::new()
        .spawn(move || flushed.send(io::stdout().flush()))
        .is_ok()
    {
        let _ = flush.recv_timeout(Duration::from_millis(100));
    }
    std::process::exit(stored.is_err().into())
}

fn failure_of(halt: Halt, timeout: Duration) -> Option<Failure> {
    let timeout = humantime::format_duration(timeout);
    Some(match halt {
        Halt::Abandoned | Halt::Over { leaks: None } => return None,
        Halt::Over { leaks: Some(leaks) } => {
            let mend = format!(
                "if that is meant, say so: stage.expect_leak({:?})",
                leaks.first()?.actor
            );
            let leaks: Vec<_> = leaks
                .iter()
                .map(|leak| format!("{} is still {}", leak.actor, leak.state()))
                .collect();
            Failure::new(How::Leak, format!("leak: {}", leaks.join(", "))).with([mend])
        }
        Halt::Deadlock { waits } => {
            let message = "hang: a deadlock, with every thread blocked and no timer pending";
            Failure::new(How::Deadlock, message).with(waits)
        }
        Halt::OutOfTime {
            never_rested: true,
            waits,
        } => Failure::new(
            How::Hang,
            format!("hang: still busy after {timeout}, as in a loop that never comes to rest"),
        )
        .with(waits),
        Halt::OutOfTime {
            never_rested: false,
            waits,
        } => Failure::new(How::Hang, format!("hang: timed out after {timeout}")).with(waits),
    })
}

fn ending_so_far(state: &mut State) -> Ending {
    let mut failure = state
        .log
        .breakage()
        .map(Failure::inconclusive)
        .or_else(|| state.failure.clone());
    if let Some(failure) = &mut failure {
        failure.evidence.extend(state.unread.evidence());
    }
    Ending {
        timeline: Timeline::of(state.log.read()).lines(),
        failure,
        played: state
            .schedule
            .player
            .as_mut()
            .map(Player::record)
            .unwrap_or_default(),
        is_pure: !state.is_impure,
        ..Ending::default()
    }
}

/// What the spec set up that never came into play.
fn unmet(state: &mut State) -> Vec<String> {
    let (census, sites) = (
        &state.schedule.census,
        std::cell::LazyCell::new(sites::own_sites),
    );
    let missed = census.missed().map(|(kind, name)| {
        let reached: Vec<&str> = census
            .reached()
            .filter(|(other, _)| *other == kind)
            .map(|(_, name)| name)
            .collect();
        sites::never_reached(
            if kind == Kind::Point {
                "point"
            } else {
                "fault"
            },
            name,
            &sites,
            &reached,
        )
    });
    let entries = state.log.read();
    let idle = state
        .fixtures
        .iter()
        .filter(|fixture| fixture.has_rules)
        .filter_map(|fixture| {
            let mut own = entries
                .iter()
                .filter(|entry| entry.fixture() == fixture.name && entry.actor.contains('#'))
                .peekable();
            let why = if own.peek().is_some() {
                "none of its triggers came"
            } else {
                "it was never started"
            };
            let has_fired = own.any(|entry| entry.event == event::RULE);
            (!has_fired).then(|| {
                format!(
                    "no rule of the fixture {:?} ever fired: {why}",
                    fixture.name
                )
            })
        });
    missed.chain(idle).collect()
}

/// The tree that this process is the root of.
struct OwnTree {
    warden: u32,
}

impl Surroundings for OwnTree {
    fn watch(&mut self) -> io::Result<Watch> {
        let mut watch = Watch::below(self.warden)?;
        watch.drained(io::stdout()).drained(io::stderr());
        Ok(watch)
    }

    fn pause(&mut self, descriptors: &[BorrowedFd<'_>], longest: Duration) -> io::Result<()> {
        sys::await_readable(descriptors, longest)
    }

    fn survivors(&mut self) -> Vec<Process> {
        Process::below(self.warden)
    }
}
