//! The director of an armed program, reached over the socket that `MISFIRE_STAGE` names.
//!
//! A director that is gone holds nothing, so every failure of the link lets the program go on.

use std::borrow::ToOwned;
use std::boxed::Box;
use std::future::Future;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::string::String;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use misfire_process::link::{self, Call, Pending, Reply, Request};

use super::director::{Director, Held, Kind};
use super::wanted;

pub(super) struct Remote {
    socket: PathBuf,
    program: String,
    wanted: wanted::Reader,
}

/// Tells a director that is still there that it missed an arrival.
fn or_mark_lost<T>(socket: &Path, result: std::io::Result<T>) -> Option<T> {
    let mark = |error| misfire_fixtures::lost::mark(socket, wanted::ARRIVAL, error);
    result.map_err(mark).ok()
}

impl Remote {
    /// A fork of a spec's body gets a fixed name, since that of a test binary holds a hash.
    pub(super) fn from_env(is_fork_of_body: bool) -> Option<Self> {
        let socket = PathBuf::from(std::env::var_os(link::VARIABLE)?);
        let program = match is_fork_of_body {
            true => "fork".into(),
            false => std::env::args_os().next().unwrap_or_default(),
        };
        let program = Path::new(&program).file_name().unwrap_or_default();
        Some(Self {
            wanted: or_mark_lost(&socket, wanted::Reader::open(&socket))?,
            program: program.to_string_lossy().into_owned(),
            socket,
        })
    }

    fn call(&self, kind: Kind, name: &str, key: Option<&str>) -> Option<(Reply, Pending)> {
        let is_wanted = self.wants(name);
        let (name, key) = (name.to_owned(), key.map(str::to_owned));
        let request = match kind {
            Kind::Point => Request::Point { name, key },
            Kind::Fault => Request::Fault { name, key },
        };
        let pending = Pending::send(&self.socket, &Call::new(&self.program, request));
        let mut pending = match is_wanted {
            true => or_mark_lost(&self.socket, pending)?,
            false => pending.ok()?,
        };
        Some((pending.reply().ok()?, pending))
    }

    fn held(&self, name: &str, key: Option<&str>) -> Option<Pending> {
        let (reply, pending) = self.call(Kind::Point, name, key)?;
        (reply == Reply::Held).then_some(pending)
    }
}

impl Director for Remote {
    fn wants(&self, name: &str) -> bool {
        self.wanted.wants(name)
    }

    fn names(&self, name: &str) -> bool {
        self.wanted.names(name)
    }

    fn rechecks_sites(&self) -> bool {
        false
    }

    fn count(&self, kind: Kind, name: &str) {
        self.call(kind, name, None);
    }

    fn point(&self, name: &str, key: Option<&str>) {
        if let Some(mut pending) = self.held(name, key) {
            let _ = pending.reply();
        }
    }

    fn point_async(&self, name: &str, key: Option<&str>) -> Option<Held> {
        Some(Box::pin(Release::awaited(self.held(name, key)?)))
    }

    fn fault(&self, name: &str, key: Option<&str>) -> bool {
        matches!(self.call(Kind::Fault, name, key), Some((Reply::Fail, _)))
    }
}

/// Ready once the stage replies. A thread does the waiting, so that any executor will do.
struct Release {
    link: UnixStream,
    /// The task to wake, until the reply has come.
    waiting: Arc<Mutex<Option<Waker>>>,
}

impl Release {
    fn awaited(mut pending: Pending) -> Self {
        let link = pending.as_fd().try_clone_to_owned();
        let link = link
            .expect("misfire needs a file descriptor to hold a task")
            .into();
        let waiting = Arc::new(Mutex::new(Some(Waker::noop().clone())));
        let shared = Arc::clone(&waiting);
        std::thread::Builder::new()
            .name("misfire-held".into())
            .spawn(move || {
                let _ = pending.reply();
                let task = shared.lock().unwrap_or_else(PoisonError::into_inner).take();
                task.into_iter().for_each(Waker::wake);
            })
            .expect("misfire needs a thread to hold a task");
        Self { link, waiting }
    }
}

impl Future for Release {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        match &mut *self.waiting.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(task) => {
                task.clone_from(context.waker());
                Poll::Pending
            }
            None => Poll::Ready(()),
        }
    }
}

impl Drop for Release {
    /// Withdraws the call, which also ends the waiting thread.
    fn drop(&mut self) {
        let _ = self.link.shutdown(Shutdown::Both);
    }
}
