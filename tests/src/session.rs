//! Case 4: a session that cannot be reopened after shutdown.
//!
//! The program `session-server` admits a call for each line of stdin, and its calls share one
//! session. A call that was admitted before shutdown may reach [`Session::open`] after it.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::{fmt, io};

use misfire_points::{guard, point_async};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

/// How a server keeps a late call from reopening its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The session has a final state, and refuses the call.
    Reject,
    /// Shutdown waits for admitted calls. The session has no final state.
    Drain,
}

/// Why a session did not open.
#[derive(Debug)]
pub enum OpenError {
    /// It has reached its final state.
    ShutDown,
    /// Its provider did not start.
    Provider(io::Error),
}

/// A provider process, started on first use.
pub struct Session {
    provider: PathBuf,
    state: Mutex<State>,
}

enum State {
    Closed,
    Open(Child),
    ShutDown,
}

impl Session {
    /// Starts the provider, unless it is running.
    pub async fn open(&self) -> Result<(), OpenError> {
        point_async!("open").await;
        let mut state = self.state.lock().await;
        match *state {
            State::Open(_) => {}
            State::ShutDown => return Err(OpenError::ShutDown),
            State::Closed => {
                *state = State::Open(self.spawn_provider().map_err(OpenError::Provider)?)
            }
        }
        Ok(())
    }

    /// In a group of its own, so that a terminal's Ctrl-C leaves it for `close` to end.
    fn spawn_provider(&self) -> io::Result<Child> {
        Command::new(&self.provider)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
    }

    async fn close(&self, is_final: bool) -> io::Result<()> {
        point_async!("close").await;
        let mut state = self.state.lock().await;
        if let State::Open(provider) = &mut *state {
            provider.kill().await?;
        }
        *state = if is_final {
            State::ShutDown
        } else {
            State::Closed
        };
        Ok(())
    }
}

/// Answers each line of stdin until SIGINT, SIGTERM or the end of stdin, then shuts down.
pub async fn serve(provider: PathBuf, mode: Mode) -> io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut requests = read_stdin();
    let state = Mutex::new(State::Closed);
    let session = Arc::new(Session { provider, state });
    let mut calls = JoinSet::new();
    loop {
        let request = tokio::select! {
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
            Some(_) = calls.join_next() => continue,
            request = requests.recv() => request,
        };
        let Some(request) = request else { break };
        calls.spawn(answer(Arc::clone(&session), request));
    }

    if mode == Mode::Drain && guard!("drain-calls-on-shutdown") {
        while calls.join_next().await.is_some() {}
    }
    let is_final = mode == Mode::Reject && guard!("reject-open-after-shutdown");
    let closed = session.close(is_final).await;
    // Every admitted call gets its answer.
    calls.join_all().await;
    closed
}

async fn answer(session: Arc<Session>, request: String) {
    match session.open().await {
        Ok(()) => println!("{request}: ok"),
        Err(error) => println!("{request}: {error}"),
    }
}

/// On a thread of its own, since a read by tokio would keep the runtime from ending.
fn read_stdin() -> mpsc::Receiver<String> {
    let (send, requests) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut lines = io::stdin().lines().map_while(Result::ok);
        lines.try_for_each(|line| send.blocking_send(line))
    });
    requests
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ShutDown => f.write_str("the session is shut down"),
            Self::Provider(error) => write!(f, "the provider did not start: {error}"),
        }
    }
}

impl std::error::Error for OpenError {}
