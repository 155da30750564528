//! How a spec's body talks to its director, which runs in the host process.

mod agent;
mod clock;
mod gate;
mod points;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::ThreadId;

use misfire_engine::director::Director;
use misfire_engine::failure::Failure;
use misfire_engine::protocol::{self, Command, Reply, Request, Response, UnnamedArrivals};
use misfire_engine::run_dir::RunDir;
use misfire_engine::schedule::Ticket;
use misfire_fixtures::BROKE_EXIT_CODE;
use misfire_points::armed::{self, Kind};
use misfire_process::link;

pub(crate) use self::clock::RuntimeClock;
use self::gate::Gate;
pub(crate) use self::points::{Waiting, thread_number};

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
    notices: UnixStream,
    pub clock: OnceLock<RuntimeClock>,
}

struct Connection {
    requests: BufReader<UnixStream>,
    /// While this is set, it gets the commands in place of the host's director.
    local: Option<Director>,
    /// The marks that the spec has named.
    named: BTreeSet<String>,
    /// Arrivals at other marks. They go with the next request, which is early enough.
    unnamed: BTreeMap<(Kind, String), u64>,
}

impl Connection {
    fn exchange(&mut self, request: Request) -> io::Result<Reply> {
        self.requests
            .get_mut()
            .write_all(&protocol::encode(request))?;
        let mut line = Vec::new();
        self.requests.read_until(b'\n', &mut line)?;
        protocol::decode(&line)
    }
}

/// Locks a mutex whose data stays valid when a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the body's process in a way that the host reports as inconclusive.
pub(crate) fn exit_broken(why: impl std::fmt::Display) -> ! {
    eprintln!("misfire: {why}");
    std::process::exit(BROKE_EXIT_CODE.into())
}

impl Client {
    /// Connects from the body's thread, and takes over this process's marks.
    pub fn connect(dir: RunDir, runs_all_tasks: bool, explores: bool) -> io::Result<&'static Self> {
        let connection = Connection {
            requests: BufReader::new(link::connect(&dir.body_socket())?),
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
            notices: link::connect(&dir.body_socket())?,
            clock: OnceLock::new(),
            dir,
        }));
        armed::direct(Box::leak(Box::new(client)));
        Ok(client)
    }

    /// Sends a command, and wakes the threads and tasks that it releases.
    pub fn apply(&self, command: Command) -> Result<Response, Failure> {
        let mut connection = lock(&self.connection);
        let unnamed = std::mem::take(&mut connection.unnamed).into_iter();
        let unnamed = unnamed.map(|((kind, name), count)| UnnamedArrivals { kind, name, count });
        let unnamed = unnamed.collect();
        let request = Request { unnamed, command };
        let reply = match &mut connection.local {
            Some(director) => director.answer(request),
            None => connection.exchange(request).unwrap_or_else(|error| {
                exit_broken(format!(
                    "the spec's process lost its connection to the host: {error}"
                ))
            }),
        };
        // Waking a task can drop it, which sends a command.
        drop(connection);
        reply.woken.into_iter().for_each(|ticket| self.wake(ticket));
        reply.result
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
