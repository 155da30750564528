//! The reference supervisor: a small MCP client that passes every scenario of the gauntlet.
//!
//! Each guard is one thing that a parent must get right. Its `else` is the usual way to get it wrong.

mod child;
mod lines;
mod session;
mod sys;

use std::fmt;
use std::path::Path;

use misfire_points::guard;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::child::Child;
use crate::session::{RequestError, Session};

/// Compiles the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/gauntlet.md")]
struct Manual;

/// Why a server's tools could not be listed.
#[derive(Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Starts a server, asks for its tools and shuts it down. The server has ended when this returns.
///
/// From the first call on, SIGINT and SIGTERM no longer end the process. They make a call fail.
pub async fn list_tools(server: &Path) -> Result<Value, Error> {
    let cannot_start = |error| match guard!("report-spawn-error") {
        true => Error(format!("cannot start {}: {error}", server.display())),
        false => Error(format!("{} is not installed", server.display())),
    };
    // The handlers come first, so that no signal can end this process while it has a child.
    let interrupted = signalled(SignalKind::interrupt(), guard!("handle-sigint"));
    let terminated = signalled(SignalKind::terminate(), guard!("handle-sigterm"));
    let (child, stdin, stdout) = Child::spawn(server).map_err(cannot_start)?;
    let mut session = Session::new(stdin, stdout);
    let result = tokio::select! {
        result = request_tools(&mut session) => result,
        () = interrupted => Err(RequestError::Interrupted),
        () = terminated => Err(RequestError::Interrupted),
    };
    if matches!(result, Err(RequestError::Closed)) && !guard!("shut-down-after-eof") {
        return Err(Error("the server has exited".to_owned()));
    }

    // A server that has not answered yet gets no grace period.
    let is_responsive = !matches!(
        result,
        Err(RequestError::Timeout | RequestError::Interrupted)
    );
    let stdout = session.close_stdin();
    let ending = child.shut_down(stdout, is_responsive).await;
    let cause = match result {
        Ok(tools) => return Ok(tools),
        Err(RequestError::Closed) if !guard!("unanswered-is-an-error") => return Ok(Value::Null),
        Err(cause) => cause,
    };
    let mut message = match ending.status {
        Ok(status) => format!("{cause} ({status})"),
        Err(error) => format!("{cause} (its status is unknown: {error})"),
    };
    if guard!("report-stderr") && !ending.stderr.is_empty() {
        message += &format!("; its last words:\n{}", ending.stderr);
    }
    Err(Error(message))
}

/// Installs the handler at once, if the signal is handled, and ends when the signal arrives.
fn signalled(kind: SignalKind, is_handled: bool) -> impl Future<Output = ()> {
    let signal = is_handled.then(|| signal(kind).expect("the runtime handles signals"));
    async move {
        match signal {
            Some(mut signal) => drop(signal.recv().await),
            None => std::future::pending().await,
        }
    }
}

async fn request_tools(session: &mut Session) -> Result<Value, RequestError> {
    let client = json!({"name": "supervisor", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    session.request("initialize", hello).await?;
    session.notify("notifications/initialized").await?;
    session.request("tools/list", json!({})).await
}
