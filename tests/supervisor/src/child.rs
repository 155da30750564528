//! The server's process: starting it, reading its stderr, and ending it.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use misfire_points::guard;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::sys;

/// How long the server has to exit once its stdin has ended, and then after SIGTERM.
const EOF_GRACE: Duration = Duration::from_secs(4);
const TERM_GRACE: Duration = Duration::from_secs(1);
/// How long stderr is read once the server has exited.
const FINAL_DRAIN: Duration = Duration::from_secs(1);
const STDERR_KEPT: usize = 4096;

pub(crate) struct Child {
    process: tokio::process::Child,
    pid: u32,
    exits: Signal,
    /// Set once the shutdown has begun.
    closing: watch::Sender<bool>,
    drain: JoinHandle<()>,
    stderr: watch::Receiver<VecDeque<u8>>,
}

pub(crate) struct Ending {
    pub status: io::Result<ExitStatus>,
    pub stderr: String,
}

impl Child {
    pub fn spawn(program: &Path) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let exits = signal(SignalKind::child())?;
        let mut command = Command::new(program);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::piped()).process_group(0).spawn()?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let ((stdin, stdout), pipe) = pipes.zip(process.stderr.take()).expect("all are piped");
        let (closing, is_closing) = watch::channel(false);
        let (tail, stderr) = watch::channel(VecDeque::new());
        let child = Self {
            pid: process.id().expect("it has not been reaped"),
            drain: tokio::spawn(drain(pipe, tail, is_closing)),
            process,
            exits,
            closing,
            stderr,
        };
        Ok((child, stdin, stdout))
    }

    /// Ends the server, whose stdin has been closed, and its process group.
    pub async fn shut_down(mut self, mut stdout: ChildStdout, is_responsive: bool) -> Ending {
        self.closing.send_replace(true);
        let discard = async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await };
        let discard = tokio::spawn(discard);
        if is_responsive && guard!("grace-after-eof") {
            match guard!("bounded-grace") {
                true => drop(timeout(EOF_GRACE, self.exit()).await),
                false => self.exit().await,
            }
        }
        // A server that exited by itself may want its helpers to keep running.
        if !sys::has_exited(self.pid) {
            self.end_by_signal().await;
        }
        let status = self.process.wait().await;
        match guard!("bounded-drain") {
            true => drop(timeout(FINAL_DRAIN, &mut self.drain).await),
            false => drop((&mut self.drain).await),
        }
        self.drain.abort();
        discard.abort();
        let stderr = Vec::from(self.stderr.borrow().clone());
        Ending {
            status,
            stderr: String::from_utf8_lossy(&stderr).trim().to_owned(),
        }
    }

    async fn exit(&mut self) {
        while !sys::has_exited(self.pid) {
            self.exits.recv().await;
        }
    }

    /// The server is not reaped before this returns, so its id can only mean its own group.
    async fn end_by_signal(&mut self) {
        let to_group = guard!("signal-the-group");
        sys::signal(self.pid, to_group, libc::SIGTERM);
        if guard!("escalate-to-kill") {
            let has_exited = timeout(TERM_GRACE, self.exit()).await.is_ok();
            if !has_exited || guard!("kill-the-rest") {
                sys::signal(self.pid, to_group, libc::SIGKILL);
            }
        }
    }
}

async fn drain(
    mut pipe: ChildStderr,
    tail: watch::Sender<VecDeque<u8>>,
    mut is_closing: watch::Receiver<bool>,
) {
    if !guard!("drain-from-start") {
        let _ = is_closing.wait_for(|closing| *closing).await;
    }
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        tail.send_modify(|tail| {
            tail.extend(&buffer[length.saturating_sub(STDERR_KEPT)..length]);
            tail.drain(..tail.len().saturating_sub(STDERR_KEPT));
        });
        if !guard!("drain-through-shutdown") && *is_closing.borrow() {
            std::future::pending::<()>().await;
        }
    }
}
