//! The director: it watches a process tree, and at each rest lets one waiter go on.
//!
//! In a spec it is a thread of the body's process, left out of its own look. It never looks while
//! holding the lock, since a thread that waited for the lock would seem to be at rest.

mod clock;
mod diagnosis;
mod ends;
mod gate;
mod link;
mod log;
mod points;
mod state;
mod turn;
mod unread;
mod vigil;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::ThreadId;

use misfire_points::armed::wanted;

pub(crate) use self::clock::{Clock, PARKS};
pub use self::diagnosis::Leak;
pub(crate) use self::diagnosis::{Halt, Stall};
use self::log::Log;
pub(crate) use self::log::is_meant;
pub(crate) use self::points::Waiting;
pub(crate) use self::state::{Caller, Installed, State, Wish};
pub(crate) use self::turn::Turn;
pub(crate) use self::vigil::{Surroundings, Vigil};
use crate::folder::Folder;

pub(crate) struct Director {
    state: Mutex<State>,
    pub folder: Folder,
    pub wanted: wanted::Writer,
    /// Tells the vigil that someone has come to wait. There is none where orders run in place.
    bell: OnceLock<UnixStream>,
    /// The thread that runs the spec's body, and whether all its tasks run there too.
    pub body: OnceLock<(ThreadId, bool)>,
    pub has_seen_panic: AtomicBool,
    has_spec: bool,
}

impl Director {
    pub fn for_spec(folder: Folder, wants_every_point: bool) -> io::Result<Self> {
        Ok(Self {
            state: Mutex::new(State::new(Log::open(&folder.journal())?)),
            wanted: wanted::Writer::create(&folder.socket(), wants_every_point)?,
            folder,
            bell: OnceLock::new(),
            body: OnceLock::new(),
            has_seen_panic: AtomicBool::new(false),
            has_spec: true,
        })
    }

    pub fn for_command(folder: Folder) -> io::Result<Self> {
        Ok(Self {
            has_spec: false,
            ..Self::for_spec(folder, false)?
        })
    }

    /// Changes the state, then wakes whoever that answered.
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut state);
        let answers = std::mem::take(&mut state.answers);
        drop(state);
        for (caller, reply) in answers {
            caller.answer(&reply);
        }
        result
    }

    /// Like [`with`](Self::with), for a change that the vigil should see soon.
    pub fn announce<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = self.with(change);
        if let Some(mut bell) = self.bell.get() {
            // If the socket is full, the bell is ringing already.
            let _ = bell.write(&[0]);
        }
        result
    }
}
