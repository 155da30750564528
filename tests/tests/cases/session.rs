//! Case 4: reopened after shutdown. The server is a process of its own, with points in it.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use misfire::{Fixture, SpawnState, Stage};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub struct Server(Child);

impl Server {
    pub fn start(mode: &str, provider: &Fixture) -> Self {
        let mut server = Command::new(env!("CARGO_BIN_EXE_session-server"));
        server.arg(mode).arg(provider);
        server.stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(server.spawn().unwrap())
    }

    pub fn call(&mut self, request: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    pub fn terminate(&self) {
        kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).unwrap();
    }

    fn end_stdin(&mut self) {
        self.0.stdin = None;
    }

    fn is_alive(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    /// Ends its stdin, waits for a clean exit, and returns its answers.
    pub fn answers(self) -> String {
        let output = self.0.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", output.status);
        String::from_utf8(output.stdout).unwrap()
    }
}

/// Opens the session, then stops the server while a second call is on its way to `open`.
fn stop_during_a_call(stage: &Stage, mode: &str, signal: Option<&str>) {
    let provider = stage.fixture("provider", "on start: hang");
    let open = stage.hold("open#2");
    let mut server = Server::start(mode, &provider);
    server.call("first");
    stage.settle().wait();
    server.call("late");
    open.arrived().wait();

    match signal {
        Some(signal) => open.signal(signal),
        None => server.end_stdin(),
    }
    stage.settle().wait();
    open.release();

    // `wait` would end stdin, and a server that ignored the signal would pass.
    let _stdin = server.0.stdin.take();
    assert!(server.0.wait().unwrap().success());
}

#[misfire::test(needs_rest, fails_without("reject-open-after-shutdown", by = "leak"))]
fn no_provider_outlives_sigterm(stage: Stage) {
    stop_during_a_call(&stage, "reject", Some("TERM"));
}

#[misfire::test(needs_rest, fails_without("reject-open-after-shutdown", by = "leak"))]
fn no_provider_outlives_sigint(stage: Stage) {
    stop_during_a_call(&stage, "reject", Some("INT"));
}

#[misfire::test(needs_rest, fails_without("reject-open-after-shutdown", by = "leak"))]
fn no_provider_outlives_the_end_of_stdin(stage: Stage) {
    stop_during_a_call(&stage, "reject", None);
}

#[misfire::test(needs_rest, fails_without("drain-calls-on-shutdown", by = "leak"))]
fn draining_no_provider_outlives_sigterm(stage: Stage) {
    stop_during_a_call(&stage, "drain", Some("TERM"));
}

#[misfire::test(needs_rest, fails_without("drain-calls-on-shutdown", by = "leak"))]
fn draining_no_provider_outlives_sigint(stage: Stage) {
    stop_during_a_call(&stage, "drain", Some("INT"));
}

#[misfire::test(needs_rest, fails_without("drain-calls-on-shutdown", by = "leak"))]
fn draining_no_provider_outlives_the_end_of_stdin(stage: Stage) {
    stop_during_a_call(&stage, "drain", None);
}

#[misfire::test(fails_without("reject-open-after-shutdown", saying = "late: ok"))]
fn the_server_outlives_its_session_to_refuse_a_late_call(stage: Stage) {
    let provider = stage.fixture("provider", "on start: hang");
    let open = stage.hold("open#2");
    let mut server = Server::start("reject", &provider);
    server.call("first");
    stage.settle().wait();
    server.call("late");
    server.end_stdin();
    stage.settle().wait();
    assert_eq!(provider.nth(1).state(), SpawnState::Reaped);
    assert!(server.is_alive());

    open.release();

    assert_eq!(
        server.answers(),
        "first: ok\nlate: the session is shut down\n"
    );
    insta::assert_snapshot!(stage.timeline());
}

#[misfire::test(fails_without("drain-calls-on-shutdown", by = "leak"))]
fn draining_serves_a_late_call(stage: Stage) {
    let provider = stage.fixture("provider", "on start: hang");
    stage.order(["close", "open"]);
    let mut server = Server::start("drain", &provider);

    server.call("late");

    assert_eq!(server.answers(), "late: ok\n");
}

#[misfire::test(explore, fails_without("reject-open-after-shutdown", by = "leak"))]
fn search_no_order_leaks_the_provider(stage: Stage) {
    let provider = stage.fixture("provider", "on start: hang");
    let mut server = Server::start("reject", &provider);

    server.call("call");

    assert!(server.answers().starts_with("call: "));
}

#[misfire::test(explore, fails_without("drain-calls-on-shutdown", by = "leak"))]
fn search_draining_no_order_leaks_the_provider(stage: Stage) {
    let provider = stage.fixture("provider", "on start: hang");
    let mut server = Server::start("drain", &provider);

    server.call("call");

    assert_eq!(server.answers(), "call: ok\n");
}
