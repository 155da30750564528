//! Case 2: a shutdown that keeps reading during its grace period.
//!
//! [`Subprocess::close`] ends the child's stdin, waits, sends SIGTERM, waits, and sends SIGKILL. The
//! child uses that time to flush its session, and logs while it does.

use std::io::{self, BufRead};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use misfire_points::guard;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::timeout;

/// The child's time after the end of its stdin, and again after SIGTERM.
pub const GRACE: Duration = Duration::from_secs(5);
/// The reader's time after the child's exit.
pub const FINAL_DRAIN: Duration = Duration::from_secs(1);
/// A line that has grown this long is delivered in pieces.
const LONG_LINE: usize = 64 << 10;

/// A child whose stderr goes to a callback. Dropping it kills the child.
pub struct Subprocess {
    child: Child,
    /// Outlives a stopped reader, so that a second `close` can continue where the first stopped.
    stderr: Arc<Mutex<Lines>>,
    reader: JoinHandle<()>,
}

impl Subprocess {
    /// Starts `program`. `on_line` gets each line of its stderr, with the newline if it has one.
    pub fn spawn(program: &Path, on_line: impl FnMut(&[u8]) + Send + 'static) -> io::Result<Self> {
        let mut child = Command::new(program)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let stderr = Arc::new(Mutex::new(Lines {
            pipe: child.stderr.take(),
            partial: Vec::new(),
            on_line: Box::new(on_line),
        }));
        Ok(Self {
            child,
            reader: start_reader(&stderr),
            stderr,
        })
    }

    /// Ends the child, with a signal only if it needs one.
    ///
    /// Dropping this future stops the callback. Call it again to finish the shutdown.
    pub async fn close(&mut self) -> io::Result<ExitStatus> {
        // An earlier call may have stopped the reader, so each starts its own.
        self.reader.abort();
        self.reader = start_reader(&self.stderr);
        if !guard!("read-through-grace") {
            self.reader.abort();
        }
        let _stop = guard!("stop-reader-on-cancel").then(|| StopOnDrop(self.reader.abort_handle()));

        let status = self.end_child().await?;

        if guard!("bounded-final-drain") {
            let _ = timeout(FINAL_DRAIN, &mut self.reader).await;
        } else {
            let _ = (&mut self.reader).await;
        }
        self.reader.abort();
        self.stderr.lock().await.finish();
        Ok(status)
    }

    async fn end_child(&mut self) -> io::Result<ExitStatus> {
        drop(self.child.stdin.take());
        if let Ok(status) = timeout(GRACE, self.child.wait()).await {
            return status;
        }
        // There is an id only until the child is reaped, so it cannot be another process's.
        if let Some(pid) = self.child.id() {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM)?;
        }
        if timeout(GRACE, self.child.wait()).await.is_err() && guard!("escalate-to-kill") {
            self.child.start_kill()?;
        }
        self.child.wait().await
    }
}

impl Drop for Subprocess {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

struct StopOnDrop(AbortHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn start_reader(stderr: &Arc<Mutex<Lines>>) -> JoinHandle<()> {
    let stderr = Arc::clone(stderr);
    tokio::spawn(async move { stderr.lock().await.read_to_end().await })
}

type OnLine = Box<dyn FnMut(&[u8]) + Send>;

/// Splits a pipe's data into lines.
struct Lines {
    pipe: Option<ChildStderr>,
    partial: Vec<u8>,
    on_line: OnLine,
}

impl Lines {
    async fn read_to_end(&mut self) {
        let mut buffer = vec![0; LONG_LINE];
        while let Some(pipe) = &mut self.pipe
            && let Ok(count @ 1..) = pipe.read(&mut buffer).await
        {
            let mut chunk = &buffer[..count];
            while let Ok(1..) = BufRead::read_until(&mut chunk, b'\n', &mut self.partial) {
                if self.partial.ends_with(b"\n") || self.partial.len() >= LONG_LINE {
                    self.deliver();
                }
            }
        }
        self.finish();
    }

    fn finish(&mut self) {
        self.pipe = None;
        if guard!("flush-partial-line") && !self.partial.is_empty() {
            self.deliver();
        }
    }

    fn deliver(&mut self) {
        (self.on_line)(&self.partial);
        self.partial.clear();
    }
}
