//! Requests and their answers.

use std::time::Duration;
use std::{fmt, io};

use misfire_points::guard;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};

use crate::lines::Lines;

const REQUEST_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) enum RequestError {
    /// Stdout ended.
    Closed,
    Timeout,
    /// This process got SIGINT or SIGTERM.
    Interrupted,
    Refused(Value),
    Io(io::Error),
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("the server closed its output without an answer"),
            Self::Timeout => f.write_str("the request timed out"),
            Self::Interrupted => f.write_str("the request was interrupted by a signal"),
            Self::Refused(error) => write!(f, "the server refused: {error}"),
            Self::Io(error) => write!(f, "cannot talk to the server: {error}"),
        }
    }
}

pub(crate) struct Session {
    stdin: ChildStdin,
    lines: Lines,
    last_id: u64,
}

impl Session {
    pub fn new(stdin: ChildStdin, stdout: ChildStdout) -> Self {
        Self {
            stdin,
            lines: Lines::new(stdout),
            last_id: 0,
        }
    }

    pub async fn notify(&mut self, method: &str) -> Result<(), RequestError> {
        within_deadline(self.send(json!({"jsonrpc": "2.0", "method": method}))).await
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value, RequestError> {
        self.last_id += 1;
        let id = self.last_id;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        within_deadline(async {
            self.send(request).await?;
            self.answer_to(id).await
        })
        .await
    }

    /// Closes stdin, and returns stdout so that it can be drained.
    pub fn close_stdin(self) -> ChildStdout {
        self.lines.into_inner()
    }

    async fn send(&mut self, message: Value) -> Result<(), RequestError> {
        let line = format!("{message}\n");
        let written = self.stdin.write_all(line.as_bytes()).await;
        if guard!("survive-epipe") {
            written.map_err(RequestError::Io)
        } else {
            written.expect("the server reads its stdin");
            Ok(())
        }
    }

    async fn answer_to(&mut self, id: u64) -> Result<Value, RequestError> {
        let mut pongs = Vec::new();
        loop {
            // Reading comes first, since the server may not read before it has finished a write.
            let line = tokio::select! {
                biased;
                line = self.lines.next() => line.map_err(RequestError::Io)?,
                Some(pong) = async { pongs.pop() } => {
                    self.send(pong).await?;
                    continue;
                }
            };
            let parsed = serde_json::from_str::<Value>(&line.ok_or(RequestError::Closed)?);
            let mut message = if guard!("skip-noise") {
                parsed.unwrap_or_default()
            } else {
                parsed.expect("the server writes only JSON")
            };
            if message["method"] == "ping" {
                pongs.push(json!({"jsonrpc": "2.0", "id": message["id"], "result": {}}));
            } else if message["id"] == id && message.get("method").is_none() {
                return match message["error"].take() {
                    Value::Null => Ok(message["result"].take()),
                    error => Err(RequestError::Refused(error)),
                };
            }
        }
    }
}

async fn within_deadline<T>(
    work: impl Future<Output = Result<T, RequestError>>,
) -> Result<T, RequestError> {
    if guard!("request-deadline") {
        let result = tokio::time::timeout(REQUEST_DEADLINE, work).await;
        result.unwrap_or(Err(RequestError::Timeout))
    } else {
        work.await
    }
}
