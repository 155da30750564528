//! Hangs that have a timer or a listener, and programs that only look like one.

use std::net::TcpListener;
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use super::{HOUR, MINUTE, took};
use crate::support::fails;

fn start_ticker(period: Duration) {
    let ticker = thread::Builder::new().name("ticker".into());
    ticker
        .spawn(move || {
            loop {
                sleep(period)
            }
        })
        .unwrap();
}

#[misfire::test(intercept, clock = "virtual", timeout = "5m")]
#[ignore = "another test runs it"]
fn ticks() {
    start_ticker(Duration::from_secs(1));
    let (_sender, receiver) = mpsc::channel::<()>();
    receiver.recv().unwrap();
}

#[misfire::test(intercept, clock = "virtual")]
#[ignore = "another test runs it"]
fn listens() {
    TcpListener::bind("127.0.0.1:0").unwrap().accept().unwrap();
}

#[misfire::test(intercept, clock = "virtual", clock_limit = "1h")]
#[ignore = "another test runs it"]
async fn sleeps_past_the_limit() {
    tokio::time::sleep(2 * HOUR).await;
}

#[misfire::test(intercept, clock = "virtual")]
#[ignore = "another test runs it"]
fn sleeps_for_ever() {
    sleep(Duration::MAX);
}

#[misfire_macros::needs_rest]
#[test]
fn each_is_reported_with_its_waits() {
    let words = [
        "hang: it did nothing but run its timers",
        "spec: waiting on a lock, a channel or a thread",
        "spec, thread 'ticker': its timer keeps firing",
        "clock_limit = \"2h\"",
    ];
    fails("tree_clock::hangs::ticks", &words);
    let words = [
        "waits only for something from outside",
        "a listening TCP socket",
    ];
    fails("tree_clock::hangs::listens", &words);
    let words = [
        "had not ended after 1h of virtual time",
        "is suspended at an await",
    ];
    fails("tree_clock::hangs::sleeps_past_the_limit", &words);
    fails(
        "tree_clock::hangs::sleeps_for_ever",
        &["a deadlock", "spec: sleeping"],
    );
}

#[misfire::test(intercept, clock = "virtual", timeout = "5m")]
fn a_long_timeout_beside_a_ticker_is_no_hang() {
    start_ticker(Duration::from_secs(1));
    sleep(MINUTE);
    let ((_sender, receiver), started) = (mpsc::channel::<()>(), Instant::now());
    assert!(receiver.recv_timeout(2 * HOUR).is_err());
    took(started, 2 * HOUR);
}

#[misfire::test(intercept, clock = "virtual", clock_limit = "3h", timeout = "5m")]
fn a_limit_lets_a_long_loop_of_sleeps_end() {
    (0..2 * 3600).for_each(|_| sleep(Duration::from_secs(1)));
}
