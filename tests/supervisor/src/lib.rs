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
use crate::session::{Fault, Session};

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

/// Starts a server, asks for its tools and shuts it down. Nothing of it is alive afterwards.
pub async fn list_tools(server: &Path) -> Result<Value, Error> {
    let (child, stdin, stdout) = Child::spawn(server)
        .map_err(|error| Error(format!("cannot start {}: {error}", server.display())))?;
    let mut session = Session::new(stdin, stdout);
    let result = converse(&mut session).await;
    if matches!(result, Err(Fault::Closed)) && !guard!("shut-down-after-eof") {
        return Err(Error("the server has exited".to_owned()));
    }

    // A server that has stopped answering is not going to use its grace.
    let is_responsive = !matches!(result, Err(Fault::Timeout));
    let stdout = session.hang_up();
    let ending = child.shut_down(stdout, is_responsive).await;
    let fault = match result {
        Ok(tools) => return Ok(tools),
        Err(Fault::Closed) if !guard!("unanswered-is-an-error") => return Ok(Value::Null),
        Err(fault) => fault,
    };
    let mut message = match ending.status {
        Ok(status) => format!("{fault} ({status})"),
        Err(error) => format!("{fault} (its status is unknown: {error})"),
    };
    if guard!("report-stderr") && !ending.stderr.is_empty() {
        message += &format!("; its last words:\n{}", ending.stderr);
    }
    Err(Error(message))
}

async fn converse(session: &mut Session) -> Result<Value, Fault> {
    let client = json!({"name": "supervisor", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    session.request("initialize", hello).await?;
    session.notify("notifications/initialized").await?;
    session.request("tools/list", json!({})).await
}
