//! How a spec's body talks to its director, which runs in the host process.

mod agent;
mod clock;
mod gate;
mod points;
mod socket;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::ThreadId;

use misfire_engine::director::Director;
use misfire_engine::failure::Failure;
use misfire_engine::protocol::{Command, LOST_REQUEST, Reply, Request, Response, UnnamedArrivals};
use misfire_engine::run_dir::RunDir;
use misfire_engine::schedule::Ticket;
use misfire_fixtures::{BROKE_EXIT_CODE, lost};
use misfire_points::armed::{self, Kind};

pub(crate) use self::agent::Agent;
pub(crate) use self::clock::RuntimeClock;
use self::gate::Gate;
pub(crate) use self::points::{Waiting, thread_number};
use self::socket::Socket;

pub(crate) struct Client {
    pub dir: RunDir,
    body_thread: ThreadId,
    /// Whether the body's thread drives a current-thread runtime.
    runs_all_tasks: bool,
    /// Under `explore`, every mark is reported.
    wants_all_marks: bool,
    connection: Mutex<Connection>,
    /// A ticket's gate is created by whichever comes first: its waiter, or its wake-up.
    gates: Mutex<BTreeMap<Ticket, Arc<Gate>>>,
    /// A new connection for notices, until the agent takes it.
    notices: (Mutex<Option<Socket>>, Condvar),
    /// Once the director has its verdict, it answers no more requests.
    has_verdict: AtomicBool,
    pub has_fixtures: AtomicBool,
    /// Off while orders share this process, since those never report a hang themselves.
    pub notes_last_points: AtomicBool,
    /// The last point that each spawned task was seen at.
    pub last_points: Mutex<HashMap<tokio::task::Id, String, BuildHasherDefault<DefaultHasher>>>,
    pub clock: OnceLock<RuntimeClock>,
}

struct Connection {
    requests: Socket,
    /// While this is set, it gets the commands in place of the host's director.
    local: Option<Director>,
    /// The marks that the spec has named.
    named: BTreeSet<String>,
    /// Arrivals at other marks. They go with the next request, which is early enough.
    unnamed: BTreeMap<(Kind, String), u64>,
}

/// Locks a mutex whose data stays valid when a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the body's process in a way that the host reports as inconclusive.
pub(crate) fn exit_broken(why: impl std::fmt::Display) -> ! {
    // The spec may have closed stderr.
    let _ = writeln!(io::stderr(), "misfire: {why}");
    std::process::exit(BROKE_EXIT_CODE.into())
}

impl Client {
    /// Connects from the body's thread, and takes over this process's marks.
    pub fn connect(dir: RunDir, runs_all_tasks: bool, explores: bool) -> io::Result<&'static Self> {
        let connection = Connection {
            requests: Socket::connect(&dir)?,
            local: None,
            named: BTreeSet::new(),
            unnamed: BTreeMap::new(),
        };
        let client: &'static Self = Box::leak(Box::new(Self {
            body_thread: std::thread::current().id(),
            runs_all_tasks,
            wants_all_marks: explores,
            connection: Mutex::new(connection),
            gates: Mutex::default(),
            notices: (Mutex::new(Some(Socket::connect(&dir)?)), Condvar::new()),
            has_verdict: AtomicBool::new(false),
            has_fixtures: AtomicBool::new(false),
            notes_last_points: AtomicBool::new(true),
            last_points: Mutex::default(),
            clock: OnceLock::new(),
            dir,
        }));
        armed::direct(Box::leak(Box::new(client)));
        Ok(client)
    }

    /// Sends a command, and wakes the threads and tasks that it releases.
    pub fn apply(&self, command: Command) -> Result<Response, Failure> {
        if self.is_in_fork() {
            let why = "a forked child used the stage; it can only pass points";
            // A child that returns or unwinds drops its copy of each hold.
            if !matches!(command, Command::Release(_) | Command::Withdraw(_)) {
                lost::mark(&self.dir.body_socket(), LOST_REQUEST, why);
            }
            return Err(Failure::inconclusive(why));
        }
        let mut connection = lock(&self.connection);
        let mut unnamed = Vec::new();
        while let Some(((kind, name), count)) = connection.unnamed.pop_first() {
            unnamed.push(UnnamedArrivals { kind, name, count });
        }
        let request = Request { unnamed, command };
        let reply = match &mut connection.local {
            Some(director) => director.answer(request),
            None => self.exchange(&mut connection.requests, request),
        };
        // Waking a task can drop it, which sends a command.
        drop(connection);
        reply.woken.into_iter().for_each(|ticket| self.wake(ticket));
        reply.result
    }

    fn exchange(&self, requests: &mut Socket, request: Request) -> Reply {
        let exchange = || {
            if !requests.is_open() {
                *requests = Socket::connect(&self.dir)?;
                *lock(&self.notices.0) = Some(Socket::connect(&self.dir)?);
                self.notices.1.notify_one();
            }
            requests.send(request)?;
            requests.receive()
        };
        exchange().unwrap_or_else(|error: io::Error| {
            exit_broken(format!(
                "the spec's process lost its connection to the host: {error}"
            ))
        })
    }

    pub fn is_in_fork(&self) -> bool {
        misfire_points::armed::is_fork()
    }

    /// Sends a command that cannot fail, and has no result.
    pub fn send(&self, command: Command) {
        let _ = self.apply(command);
    }

    /// Reports every later arrival at marks of this name.
    pub fn report_arrivals(&self, name: &str) {
        lock(&self.connection).named.insert(name.to_owned());
        armed::recheck_sites();
    }

    pub fn wake(&self, ticket: Ticket) {
        self.gate(ticket).open();
    }

    fn gate(&self, ticket: Ticket) -> Arc<Gate> {
        Arc::clone(lock(&self.gates).entry(ticket).or_default())
    }

    /// Sends later commands to `director`, or with `None` to the host.
    pub fn set_local_director(&self, director: Option<Director>) {
        lock(&self.connection).local = director;
    }

    pub fn with_local_director<T>(&self, call: impl FnOnce(&mut Director) -> T) -> Option<T> {
        lock(&self.connection).local.as_mut().map(call)
    }

    /// Lets the local director act on a rest, and says whether it did.
    pub fn take_local_turn(&self) -> bool {
        let woken = self.with_local_director(Director::on_idle).flatten();
        woken.iter().flatten().for_each(|&ticket| self.wake(ticket));
        woken.is_some()
    }
}
