//! A worker process, and the host's handle to it. Jobs and messages are sent as JSON.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, io};

use nix::sys::signal::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{Found, Job, Message, Pass};

/// The argument that makes the program a worker. A variable would be inherited by its children.
pub const WORKER_FLAG: &str = "--worker";

/// The worker's `main`, given the argument after [`WORKER_FLAG`].
pub fn work(job: &str) -> io::Result<()> {
    let (root, files, quarantined, threads) = serde_json::from_str(job)?;
    let job = Job {
        root,
        files,
        quarantined,
        threads,
    };
    job.run(&|message| println!("{}", encode(message)))
}

fn encode(message: Message) -> serde_json::Value {
    match message {
        Message::At(None) => json!(null),
        Message::At(Some((pass, file))) => json!([pass.name(), file, null]),
        Message::Found(pass, file, names) => json!([pass.name(), file, names]),
    }
}

fn decode(line: &[u8]) -> Option<Message> {
    let Some((pass, file, names)) = serde_json::from_slice::<Option<(String, _, _)>>(line).ok()?
    else {
        return Some(Message::At(None));
    };
    let pass = Pass::ALL.into_iter().find(|known| known.name() == pass)?;
    Some(match names {
        None => Message::At(Some((pass, file))),
        Some(names) => Message::Found(pass, file, names),
    })
}

/// How a worker ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    /// It finished its job.
    #[default]
    Clean,
    /// It exited with this code.
    Exit(i32),
    /// It died of a signal such as SIGSEGV.
    Crash,
    /// It stopped writing, and was ended with SIGKILL.
    Hang,
    /// Someone else ended it.
    Killed,
}

impl End {
    fn of(status: ExitStatus) -> Self {
        use Signal::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
        match (status.code(), status.signal().map(Signal::try_from)) {
            (Some(0), _) => Self::Clean,
            (Some(code), _) => Self::Exit(code),
            (_, Some(Ok(SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV | SIGTRAP))) => Self::Crash,
            _ => Self::Killed,
        }
    }
}

/// The messages from one run of a job, and how it ended.
#[derive(Debug, Default)]
pub struct Run {
    /// How it ended.
    pub end: End,
    /// The file that it started last, unless that pass was finished.
    pub marker: Option<(Pass, String)>,
    /// What it had found by then.
    pub found: Found,
}

impl Run {
    pub(super) fn record(&mut self, message: Message) {
        match message {
            Message::At(marker) => self.marker = marker,
            Message::Found(pass, file, names) => {
                self.found.entry(file).or_default().insert(pass, names);
            }
        }
    }
}

/// A running worker. Dropping it kills the process.
pub struct Worker(Child);

impl Worker {
    /// Starts `program` on `job`.
    pub fn spawn(mut program: Command, job: &Job) -> io::Result<Self> {
        let job = serde_json::to_string(&(&job.root, &job.files, &job.quarantined, job.threads))?;
        program.arg(WORKER_FLAG).arg(job);
        program.stdin(Stdio::null()).stdout(Stdio::piped());
        program.kill_on_drop(true).spawn().map(Self)
    }

    /// Waits for its end. If it writes no line for as long as `quiet`, that is a hang.
    pub async fn finish(mut self, quiet: Option<Duration>) -> io::Result<Run> {
        let mut lines = BufReader::new(self.0.stdout.take().expect("stdout is piped")).split(b'\n');
        let mut run = Run::default();
        let status = loop {
            match with_timeout(quiet, lines.next_segment())
                .await
                .transpose()?
            {
                // Any other line is a log line, which also restarts the timeout.
                Some(Some(line)) => decode(&line)
                    .into_iter()
                    .for_each(|message| run.record(message)),
                Some(None) => break with_timeout(quiet, self.0.wait()).await.transpose()?,
                None => break None,
            }
        };
        if status.is_none() {
            self.0.kill().await?;
        }
        run.end = status.map_or(End::Hang, End::of);
        Ok(run)
    }
}

async fn with_timeout<F: Future>(limit: Option<Duration>, future: F) -> Option<F::Output> {
    match limit {
        Some(limit) => timeout(limit, future).await.ok(),
        None => Some(future.await),
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean => f.write_str("clean"),
            Self::Exit(code) => write!(f, "exit {code}"),
            Self::Crash => f.write_str("crash"),
            Self::Hang => f.write_str("hang"),
            Self::Killed => f.write_str("killed"),
        }
    }
}
