//! The virtual clock with `intercept`. Each spec would pass its own backstop if it waited in real time.

#[cfg(target_pointer_width = "64")]
mod calls;
mod hangs;
mod orders;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime};

use misfire::Stage;
use tokio::time::timeout;

use crate::support::run;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[track_caller]
fn took(started: Instant, time: Duration) {
    let elapsed = started.elapsed();
    assert!((time..time + millis(3)).contains(&elapsed), "{elapsed:?}");
}

#[misfire::test(intercept, clock = "virtual")]
fn threads_children_and_plans_share_one_time(stage: Stage) {
    let (started, date) = (Instant::now(), SystemTime::now());
    thread::spawn(|| sleep(24 * HOUR));
    let (_sender, receiver) = mpsc::channel::<()>();
    assert!(receiver.recv_timeout(HOUR).is_err());
    let child = stage.fixture("child", "on start: sleep 1h, exit 0");
    assert!(Command::new(child).status().unwrap().success());
    let output = Command::new("sh")
        .args(["-c", "sleep 3600; date +%s"])
        .output();
    took(started, 3 * HOUR);

    let seen: u64 = str::from_utf8(&output.unwrap().stdout)
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let wanted = (date + 3 * HOUR)
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap();
    assert!(seen.abs_diff(wanted.as_secs()) <= 1);
}

#[misfire::test(
    intercept,
    clock = "virtual",
    flavor = "multi_thread",
    worker_threads = 3
)]
async fn several_workers_see_the_time_of_std(stage: Stage) {
    let server = stage.fixture("server", "on start: hang");
    let mut child = tokio::process::Command::new(server).spawn().unwrap();
    let started = Instant::now();
    let ticker = tokio::spawn(async {
        for _ in 0..100 {
            tokio::time::sleep(millis(999)).await;
        }
    });
    assert!(timeout(10 * MINUTE, child.wait()).await.is_err());
    took(started, 10 * MINUTE);
    assert!(ticker.is_finished());
    child.kill().await.unwrap();
    let timeline = stage.timeline().to_string();
    assert_eq!(
        timeline,
        "server#1  start\nserver#1  hang\nclock     skips 10m\nserver#1  end: killed\n"
    );
}

#[misfire::test(intercept, clock = "virtual")]
async fn a_timeout_never_fires_on_a_child_at_work() {
    // Well under the second after which it would count as spinning, even in an emulator.
    let count = "i=0; while [ $i -lt 10000 ]; do i=$((i+1)); done";
    let status = tokio::process::Command::new("sh")
        .args(["-c", count])
        .status();
    assert!(timeout(millis(1), status).await.unwrap().unwrap().success());
}

#[misfire::test(intercept, clock = "virtual")]
fn a_stopped_child_keeps_its_deadline() {
    let started = Instant::now();
    let script = "sleep 60 & sleep 10; kill -STOP $!; sleep 20; kill -CONT $!; wait";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .status()
            .unwrap()
            .success()
    );
    took(started, MINUTE);
}

#[misfire::test(intercept, clock = "virtual")]
fn time_never_runs_backwards() {
    let latest = std::sync::Mutex::new(Instant::now());
    thread::scope(|scope| {
        for period in [1, 3, 7] {
            let latest = &latest;
            scope.spawn(move || {
                for _ in 0..50 {
                    sleep(millis(period));
                    let mut latest = latest.lock().unwrap();
                    let now = Instant::now();
                    assert!(std::mem::replace(&mut *latest, now) < now);
                }
            });
        }
    });
}

#[misfire::test(intercept, clock = "virtual")]
fn a_loop_that_reads_the_clock_ends() {
    let started = Instant::now();
    while started.elapsed() < millis(5) {}
}

#[misfire::test(intercept, clock = "virtual")]
#[ignore = "another test runs it"]
fn spins_for_a_sleeper() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    thread::spawn(|| (sleep(millis(20)), IS_DONE.store(true, SeqCst)));
    while !IS_DONE.load(SeqCst) {
        std::hint::spin_loop();
    }
}

#[misfire_macros::needs_rest]
#[test]
fn a_spin_wait_ends_and_the_report_says_how() {
    let mut launch = crate::support::launch("tree_clock::spins_for_a_sleeper");
    crate::support::finish(launch.arg("--nocapture"))
        .passed_saying(&["followed the CPU time of spec"]);
}

#[misfire::test(intercept, clock = "virtual")]
#[ignore = "another test runs it"]
fn asks_a_peer() {
    // By now a skip has found only waits within the tree.
    (0..20).for_each(|_| sleep(millis(1)));
    let mut peer = TcpStream::connect(std::env::var("PEER").unwrap()).unwrap();
    peer.set_read_timeout(Some(HOUR)).unwrap();
    thread::spawn(|| {
        loop {
            sleep(millis(1))
        }
    });
    let started = Instant::now();
    sleep(millis(50));
    peer.write_all(b"?").unwrap();
    peer.read_exact(&mut [0]).unwrap();
    println!("took {} ms", started.elapsed().as_millis() - 50);
}

#[misfire_macros::needs_rest]
#[test]
fn beside_an_outside_peer_the_clock_is_no_faster_than_real_time() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_exact(&mut [0]).unwrap();
        // A slow peer is what is under test.
        sleep(millis(200));
        stream.write_all(b"!").unwrap();
    });
    let started = Instant::now();
    let mut launch = crate::support::launch("tree_clock::asks_a_peer");
    let ran = crate::support::finish(launch.arg("--nocapture").env("PEER", address));
    let ran = ran.passed_saying(&["ran at real speed", "leads outside the tree"]);
    let took = millis(ran.between("took ", " ms").parse().unwrap());
    assert!(took < started.elapsed(), "{}", ran.output);
}

#[misfire::test(intercept, clock = "virtual")]
#[ignore = "another test runs it"]
fn waits_for_a_datagram() {
    let (socket, _other) = std::os::unix::net::UnixDatagram::pair().unwrap();
    let fd = std::os::fd::AsRawFd::as_raw_fd(&socket);
    thread::spawn(move || {
        // SAFETY: all zeros is a valid message with no buffers, and each pointer is to a local.
        unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            time.tv_sec = 3600;
            libc::recvmmsg(fd, &mut std::mem::zeroed(), 1, 0, &mut time)
        }
    });
    sleep(millis(5));
    panic!("to see the report");
}

#[misfire_macros::needs_rest]
#[test]
fn a_wait_that_stays_real_is_named() {
    run("tree_clock::waits_for_a_datagram", &[])
        .failed_saying(&["ran at real speed, since this wait could end first (spec, thread"]);
}

/// In a large tree, a repeated skip reads few threads unless the one that ran may have woken others.
#[misfire::test(intercept, clock = "virtual")]
fn a_repeated_skip_never_passes_a_thread_that_was_woken() {
    (0..16).for_each(|_| {
        _ = thread::spawn(|| {
            loop {
                thread::park()
            }
        })
    });
    let work = |sent: Instant| {
        (0..200_000).for_each(|step| _ = std::hint::black_box(step));
        sent.elapsed()
    };
    let (sender, receiver) = mpsc::channel();
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let by_lock = thread::spawn(move || receiver.iter().map(work).max());
    let by_pipe = thread::spawn(move || {
        let next = || {
            reader
                .read_exact(&mut [0])
                .ok()
                .map(|()| work(Instant::now()))
        };
        std::iter::from_fn(next).max()
    });
    for round in 0..40 {
        (0..6).for_each(|_| sleep(millis(10)));
        match round % 2 {
            0 => sender.send(Instant::now()).unwrap(),
            _ => writer.write_all(b"x").unwrap(),
        }
    }
    sleep(millis(10));
    drop((sender, writer));
    for worker in [by_lock, by_pipe] {
        assert!(worker.join().unwrap().unwrap() < millis(1));
    }
}

/// By the end of each run of ticks, the spec skips by itself. Each thing that follows must end that.
#[misfire::test(intercept, clock = "virtual")]
#[ignore = "another test runs it"]
async fn ticks_alone(stage: Stage) {
    let tick = async || {
        for _ in 0..50 {
            tokio::time::sleep(millis(9)).await;
        }
    };
    tick().await;
    timeout(millis(1), stage.settle()).await.unwrap();
    tick().await;
    let status = tokio::process::Command::new("true").status();
    timeout(millis(1), status).await.unwrap().unwrap();
    // An outside peer could send to this socket, which is added with no stop for the tracer.
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    tick().await;
    let _socket = tokio::net::UdpSocket::from_std(socket).unwrap();
    tokio::time::sleep(millis(5)).await;
}

#[misfire_macros::needs_rest]
#[test]
fn a_spec_stops_skipping_by_itself_when_something_else_can_happen() {
    let mut launch = crate::support::launch("tree_clock::ticks_alone");
    crate::support::finish(launch.arg("--nocapture")).passed_saying(&["ran at real speed", "UDP"]);
}
