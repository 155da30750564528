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
pub async fn list_tools(server: &Path) -> Result<Value, Error> {
    let (child, stdin, stdout) = Child::spawn(server)
        .map_err(|error| Error(format!("cannot start {}: {error}", server.display())))?;
    let mut session = Session::new(stdin, stdout);
    let result = request_tools(&mut session).await;
    if matches!(result, Err(RequestError::Closed)) && !guard!("shut-down-after-eof") {
        return Err(Error("the server has exited".to_owned()));
    }

    // A server that has stopped answering does not need a grace period.
    let is_responsive = !matches!(result, Err(RequestError::Timeout));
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

async fn request_tools(session: &mut Session) -> Result<Value, RequestError> {
    let client = json!({"name": "supervisor", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    session.request("initialize", hello).await?;
    session.notify("notifications/initialized").await?;
    session.request("tools/list", json!({})).await
}
