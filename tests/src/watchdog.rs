//! Case 3: a watchdog that says what it killed.
//!
//! [`run`] leaves a child's stderr unread until the child says `ready` on stdout, meaning that the
//! pipe is full. Then it drains the pipe, and the child must finish. A watchdog limits both waits.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, io};

use misfire_points::{guard, point_async};
use nix::sys::signal::Signal;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

/// The wait for the rest of an ended child's output, which a grandchild may hold open.
const LAST_OUTPUT: Duration = Duration::from_millis(250);
const KEPT_LINES: usize = 10;

/// What the child must do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    /// Say `ready`.
    Ready,
    /// Exit, after it has said `ready`.
    Finish,
}

impl Deadline {
    /// How long it may take.
    pub const fn limit(self) -> Duration {
        match self {
            Self::Ready => Duration::from_secs(2),
            Self::Finish => Duration::from_secs(1),
        }
    }
}

/// Why a run failed, and what the child had written.
#[derive(Debug)]
pub struct Report {
    /// What ended the run.
    pub cause: Cause,
    /// The last lines of the child's stdout and stderr.
    pub output: Vec<String>,
}

/// What ended a run.
#[derive(Debug)]
pub enum Cause {
    /// The child could not be started, or waited for.
    Io(io::Error),
    /// It ended by itself, too early or badly.
    Ended(ExitStatus),
    /// The watchdog killed it for missing this.
    Killed(Deadline),
}

/// Runs `program`, which must say `ready` and then exit cleanly, each in time.
pub async fn run(program: &Path) -> Result<(), Report> {
    let run = Run {
        watchdog: watch::Sender::new(Watchdog::Armed(Deadline::Ready)),
        read_stderr: Notify::new(),
        output: Mutex::default(),
    };
    let child = Command::new(program)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let end = match child {
        Err(error) => Err(io::Error::new(
            error.kind(),
            format!("{program:?}: {error}"),
        )),
        Ok(mut child) => tokio::select! {
            biased;
            end = run.await_exit(&mut child) => end,
            report = run.watch_deadlines() => return Err(report),
        },
    };
    run.judge(end)
}

#[derive(Clone, Copy, PartialEq)]
enum Watchdog {
    Armed(Deadline),
    Fired(Deadline),
}

struct Run {
    watchdog: watch::Sender<Watchdog>,
    read_stderr: Notify,
    output: Mutex<VecDeque<String>>,
}

struct End {
    status: ExitStatus,
    was_sent_sigkill: bool,
}

impl Run {
    /// Fires when a deadline is missed. It returns only with its guard reverted.
    async fn watch_deadlines(&self) -> Report {
        let mut watchdog = self.watchdog.subscribe();
        loop {
            let Watchdog::Armed(deadline) = *watchdog.borrow_and_update() else {
                let _ = watchdog.changed().await;
                continue;
            };
            if timeout(deadline.limit(), watchdog.changed()).await.is_ok() {
                continue;
            }
            if guard!("one-failure-report") {
                self.watchdog.send_replace(Watchdog::Fired(deadline));
            } else {
                let (cause, output) = (Cause::Killed(deadline), Vec::new());
                return Report { cause, output };
            }
        }
    }

    async fn await_exit(&self, child: &mut Child) -> io::Result<End> {
        let stdout = child.stdout.take().expect("stdout is piped");
        let stderr = child.stderr.take().expect("stderr is piped");
        let mut reading = pin!(async {
            tokio::join!(self.read(stdout, true), async {
                self.read_stderr.notified().await;
                self.read(stderr, false).await;
            })
        });
        let mut ending = pin!(self.reap(child));
        let end = tokio::select! {
            biased;
            _ = &mut reading => ending.await,
            end = &mut ending => {
                self.read_stderr.notify_one();
                let _ = timeout(LAST_OUTPUT, reading).await;
                end
            }
        };
        point_async!("exit").await;
        end
    }

    /// Waits for the child, and kills it if the watchdog fires first.
    async fn reap(&self, child: &mut Child) -> io::Result<End> {
        let mut watchdog = self.watchdog.subscribe();
        let was_sent_sigkill = tokio::select! {
            biased;
            _ = child.wait() => false,
            _ = watchdog.wait_for(|state| matches!(state, Watchdog::Fired(_))) => true,
        };
        if was_sent_sigkill {
            point_async!("kill").await;
            child.start_kill()?;
        }
        Ok(End {
            status: child.wait().await?,
            was_sent_sigkill,
        })
    }

    async fn read(&self, pipe: impl AsyncRead + Unpin, is_stdout: bool) {
        let mut lines = BufReader::new(pipe).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            if is_stdout && line == b"ready" {
                point_async!("ready").await;
                self.on_ready();
            }
            let mut output = self.output.lock().expect("not poisoned");
            if output.len() == KEPT_LINES {
                output.pop_front();
            }
            output.push_back(String::from_utf8_lossy(&line).into_owned());
        }
    }

    fn on_ready(&self) {
        let starts_the_drain = match *self.watchdog.borrow() {
            Watchdog::Armed(deadline) => deadline == Deadline::Ready,
            Watchdog::Fired(_) => !guard!("ignore-late-ready"),
        };
        if starts_the_drain {
            self.read_stderr.notify_one();
            self.watchdog
                .send_replace(Watchdog::Armed(Deadline::Finish));
        }
    }

    /// The one place where a report is built.
    fn judge(self, end: io::Result<End>) -> Result<(), Report> {
        let cause = match (end, *self.watchdog.borrow()) {
            (Err(error), _) => Cause::Io(error),
            (Ok(end), Watchdog::Fired(missed))
                if !guard!("blame-only-if-killed") || end.is_our_kill() =>
            {
                Cause::Killed(missed)
            }
            (Ok(end), Watchdog::Armed(Deadline::Finish) | Watchdog::Fired(Deadline::Finish))
                if end.status.success() =>
            {
                return Ok(());
            }
            (Ok(end), _) => Cause::Ended(end.status),
        };
        let output = self.output.into_inner().expect("not poisoned").into();
        Err(Report { cause, output })
    }
}

impl End {
    /// A signal to a child that has just exited is sent without error, and changes nothing.
    fn is_our_kill(&self) -> bool {
        self.was_sent_sigkill && self.status.signal() == Some(Signal::SIGKILL as i32)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::Io(ref error) => write!(f, "cannot run {error}")?,
            Cause::Ended(status) => write!(f, "ended by itself with {status}")?,
            Cause::Killed(deadline) => {
                let missed = match deadline {
                    Deadline::Ready => "was not ready",
                    Deadline::Finish => "did not finish",
                };
                write!(f, "killed: it {missed} within {:?}", deadline.limit())?;
            }
        }
        write!(f, "; its last output: {:?}", self.output)
    }
}
