//! Case 1: a transport that keeps a server's last words.
//!
//! One task drains the server's stderr while another reaps it. Reaping closes the pipe, and so does
//! [`Transport::close`]. Either could throw away the line that says why the server would not start.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, io};

use misfire_points::{guard, point_async};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::timeout;

/// The longest wait for the end of stderr, which a grandchild may hold open forever.
pub const DRAIN_CAP: Duration = Duration::from_millis(250);
/// How long a server has to say `ready`, or to exit after it has closed stdout.
pub const TIMEOUT: Duration = Duration::from_secs(10);
const KEPT_BYTES: usize = 4096;

/// Lines to and from a server's stdio. Dropping it kills the server.
pub struct Transport {
    stdin: ChildStdin,
    lines: mpsc::UnboundedReceiver<String>,
    drain: Drain,
    reaper: JoinHandle<io::Result<ExitStatus>>,
    /// The reaper kills the server when this is dropped.
    kill_tx: oneshot::Sender<()>,
}

/// How a server ended.
#[derive(Debug)]
pub struct Ended {
    /// Its exit status.
    pub status: ExitStatus,
    /// The last part of its stderr.
    pub last_words: String,
}

impl Transport {
    /// Starts a server, and waits for it to say `ready`. The error includes its last words.
    pub async fn connect(server: &Path) -> io::Result<Self> {
        let mut transport = Self::start(server)?;
        let grace = match timeout(TIMEOUT, transport.receive()).await {
            Ok(Some(line)) if line == "ready" => return Ok(transport),
            // It has closed stdout, so it is about to exit.
            Ok(None) => TIMEOUT,
            Ok(Some(_)) | Err(_) => Duration::ZERO,
        };
        let ended = transport.close(grace).await?;
        Err(io::Error::other(format!("no handshake: {ended}")))
    }

    fn start(server: &Path) -> io::Result<Self> {
        let mut child = Command::new(server)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let drain = Drain::start(child.stderr.take().expect("stderr is piped"));
        let (lines_tx, lines) = mpsc::unbounded_channel();
        let (kill_tx, kill_rx) = oneshot::channel();
        Ok(Self {
            stdin: child.stdin.take().expect("stdin is piped"),
            lines,
            reaper: tokio::spawn(reap(child, lines_tx, kill_rx, drain.clone())),
            drain,
            kill_tx,
        })
    }

    /// Sends one line.
    pub async fn send(&mut self, line: &str) -> io::Result<()> {
        self.stdin.write_all(format!("{line}\n").as_bytes()).await
    }

    /// The server's next line, or `None` after it has closed stdout.
    pub async fn receive(&mut self) -> Option<String> {
        self.lines.recv().await
    }

    /// Ends the server's stdin, and kills it if it is still there after `grace`.
    pub async fn close(mut self, grace: Duration) -> io::Result<Ended> {
        point_async!("close").await;
        drop(self.stdin);
        let mut reaped = None;
        if !grace.is_zero() {
            reaped = timeout(grace, &mut self.reaper).await.ok();
        }
        drop(self.kill_tx);
        if guard!("drain-before-close") {
            self.drain.wait().await;
        }
        self.drain.close_pipe();
        let status = match reaped {
            Some(status) => status,
            None => self.reaper.await,
        };
        Ok(Ended {
            status: status??,
            last_words: self.drain.words(),
        })
    }
}

/// Forwards the server's lines until its stdout ends or a kill is requested, then reaps it.
async fn reap(
    mut child: Child,
    lines_tx: mpsc::UnboundedSender<String>,
    mut kill_rx: oneshot::Receiver<()>,
    mut drain: Drain,
) -> io::Result<ExitStatus> {
    let stdout = child.stdout.take().expect("stdout is piped");
    tokio::select! {
        biased;
        _ = &mut kill_rx => child.start_kill()?,
        () = forward_lines(stdout, lines_tx) => {}
    }
    point_async!("reap").await;
    if guard!("drain-before-reap") {
        drain.wait().await;
    }
    tokio::select! {
        biased;
        _ = child.wait() => {}
        _ = &mut kill_rx, if !kill_rx.is_terminated() => child.start_kill()?,
    }
    let status = child.wait().await;
    drain.close_pipe();
    status
}

async fn forward_lines(stdout: ChildStdout, lines_tx: mpsc::UnboundedSender<String>) {
    let mut lines = BufReader::new(stdout).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let _ = lines_tx.send(line);
    }
}

/// The task that reads stderr, and the last part of what it has read.
#[derive(Clone)]
struct Drain {
    task: AbortHandle,
    tail: watch::Receiver<Vec<u8>>,
}

impl Drain {
    fn start(mut stderr: ChildStderr) -> Self {
        let (tail_tx, tail) = watch::channel(Vec::new());
        let task = tokio::spawn(async move {
            point_async!("drain").await;
            let mut chunk = [0; KEPT_BYTES];
            while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
                tail_tx.send_modify(|tail| {
                    tail.extend(&chunk[..count]);
                    tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
                });
            }
        });
        Self {
            task: task.abort_handle(),
            tail,
        }
    }

    async fn wait(&mut self) {
        let ended = async { while self.tail.changed().await.is_ok() {} };
        if guard!("drain-cap") {
            let _ = timeout(DRAIN_CAP, ended).await;
        } else {
            ended.await;
        }
    }

    fn close_pipe(&self) {
        self.task.abort();
    }

    fn words(&self) -> String {
        String::from_utf8_lossy(self.tail.borrow().trim_ascii_end()).into_owned()
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server ended with {}", self.status)?;
        match self.last_words.as_str() {
            "" => Ok(()),
            words => write!(f, ", saying: {words}"),
        }
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}
