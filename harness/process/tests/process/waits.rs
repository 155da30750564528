//! One program for each way to wait, and the kind that it must be given.

use std::io::{Read, Write, pipe};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::time::Duration;
use std::{env, thread};

use misfire_process::{End, Hang, Kind, Launch, Stdin, Tree};

use crate::support::*;
use crate::sys;

const HOUR: Duration = Duration::from_secs(3600);

/// Checks the first kind among the tree's waits, which is the one that decides, and its text.
#[track_caller]
fn assert_waits(tree: &mut Tree, kind: Kind, words: &str) {
    let rest = rest_of(tree);
    let waits = rest.waits();
    let first = waits.iter().map(|wait| wait.kind).min();
    assert_eq!(first, Some(kind), "{waits:#?}");
    assert!(
        waits
            .iter()
            .any(|wait| wait.kind == kind && wait.what.contains(words)),
        "{waits:#?}"
    );
    assert_eq!(rest.is_deadlock(), kind == Kind::Stuck);
}

/// A blocking call on a socket may have a timeout, which only a copy of the descriptor shows. If
/// this machine forbids the copy, the wait must be reported as unknown.
#[track_caller]
fn assert_blocks_on_socket(tree: &mut Tree, kind: Kind, words: &str) {
    match sys::may_copy_descriptors(tree.root()) {
        true => assert_waits(tree, kind, words),
        false => assert_waits(tree, Kind::Unknown, "may have a timeout"),
    }
}

/// Each program sets up, then calls `ready` and at once makes the wait under test.
macro_rules! waits {
    ($assert:ident; $($name:ident: $kind:ident, $words:literal, { $($setup:stmt;)* } $wait:expr;)*) => {$(
        #[needs_rest]
        #[test]
        #[allow(redundant_semicolons)]
        fn $name() {
            let launch = program(|| {
                $($setup;)*
                ready();
                let _ = $wait;
            });
            $assert(&mut spawn_ready(&launch), Kind::$kind, $words);
        }
    )*};
}

fn read(mut reader: impl Read) -> usize {
    reader.read(&mut [0; 64]).unwrap()
}

fn tcp_pair(address: &str) -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind(address)
        .unwrap_or_else(|error| panic!("this test needs to listen on {address}: {error}"));
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (client, listener.accept().unwrap().0)
}

waits! {
    assert_blocks_on_socket;
    a_socket_timeout: Timer, "timeout", {
        let ends = UnixStream::pair().unwrap();
        ends.0.set_read_timeout(Some(HOUR)).unwrap();
    } read(&ends.0);
    a_tcp_listener: Listener, "listening TCP", {} TcpListener::bind("127.0.0.1:0").unwrap().accept();
    its_own_tcp6_connection: Stuck, "TCP", { let ends = tcp_pair("[::1]:0"); } read(&ends.1);
}

waits! {
    assert_waits;
    a_sleep: Timer, "sleeping", {} thread::sleep(HOUR);
    a_timed_park: Timer, "timeout", {} thread::park_timeout(HOUR);
    a_timed_poll: Timer, "timeout", { let ends = pipe().unwrap(); } sys::poll(&[&ends.0], 3_600_000);
    a_timed_select: Timer, "timeout", { let ends = pipe().unwrap(); } sys::select(&ends.0, Some(3600));
    a_timerfd_read: Timer, "timerfd", {} read(sys::timerfd(HOUR));
    a_timerfd_in_nested_epoll_sets: Timer, "epoll set", {
        let timer = sys::timerfd(HOUR);
        let inner = sys::epoll(&timer);
    } sys::epoll_wait(&sys::epoll(&inner));
    a_posix_timer: Timer, "POSIX timer", { sys::posix_timer(3600); } thread::park();

    a_handled_alarm: Unknown, "SIGALRM", { sys::alarm(3600, true); } thread::park();
    a_pause_for_a_fatal_alarm: Unknown, "signal", { sys::alarm(3600, false); } sys::pause();
    a_lock_in_shared_memory: Unknown, "shared memory", {} sys::wait_in_shared_memory();
    a_full_tcp_connection: Unknown, "full", { let mut ends = tcp_pair("127.0.0.1:0"); } loop { ends.0.write_all(&[0; 1 << 16]).unwrap() };

    a_terminal: Peer, "terminal", { let sides = sys::terminal(); } read(&sides.1);
    a_watch_on_a_folder: Peer, "files", {} read(sys::inotify(c"/proc"));
    a_udp_socket: Peer, "UDP", {} UdpSocket::bind("127.0.0.1:0").unwrap().recv(&mut [0]);
    a_bound_unix_datagram_socket: Peer, "datagram", {
        let dir = tempfile::tempdir().unwrap();
        let socket = UnixDatagram::bind(dir.path().join("socket")).unwrap();
        drop(dir);
    } sys::poll(&[&socket], -1);
    a_process_outside: Peer, "outside", {} sys::poll(&[&sys::pidfd(std::os::unix::process::parent_id())], -1);

    a_unix_listener: Listener, "listening Unix", {
        let dir = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(dir.path().join("socket")).unwrap();
        drop(dir);
    } sys::poll(&[&listener], -1);

    an_eventfd: Stuck, "eventfd", {} read(sys::eventfd());
    a_join_of_a_parked_thread: Stuck, "lock", {} thread::spawn(|| block()).join();
    a_pipe_of_its_own: Stuck, "reading a pipe (fd 3)", { let ends = pipe().unwrap(); } read(&ends.0);
    a_watch_on_its_own_pipe: Stuck, "watch", { let _ends = pipe().unwrap(); } read(sys::inotify(c"/proc/self/fd/3"));
    a_full_pipe: Stuck, "writing to a pipe", { let mut ends = pipe().unwrap(); } ends.1.write_all(&vec![0; 1 << 21]);
    a_poll_of_its_own_socket: Stuck, "Unix socket", { let ends = UnixStream::pair().unwrap(); } sys::poll(&[&ends.0], -1);
    a_select_of_its_own_pipe: Stuck, "a pipe (fd 3)", { let ends = pipe().unwrap(); } sys::select(&ends.0, None);
    a_set_is_sorted_by_text_and_not_by_number: Stuck, "a pipe (fd 4), an eventfd (fd 3)", {
        let event = sys::eventfd();
        let ends = pipe().unwrap();
    } sys::poll(&[&event, &ends.0], -1);
    a_timerfd_that_is_not_set: Stuck, "not set", {} read(sys::timerfd(Duration::ZERO));
    its_own_tcp_connection: Stuck, "TCP", { let ends = tcp_pair("127.0.0.1:0"); } sys::poll(&[&ends.0], -1);
}

#[needs_rest]
#[test]
fn each_timed_wait_has_its_length() {
    let launch = program(|| {
        let (reader, _writer) = pipe().unwrap();
        let spawn = |name: &str| thread::Builder::new().name(name.into());
        thread::scope(|scope| {
            let waits: [(_, Box<dyn FnOnce() + Send>); 6] = [
                ("sleep", Box::new(|| thread::sleep(HOUR))),
                ("empty poll", Box::new(|| sys::poll(&[], 3_600_000))),
                ("poll", Box::new(|| sys::poll(&[&reader], 3_600_000))),
                ("select", Box::new(|| sys::select(&reader, Some(3600)))),
                ("futex", Box::new(|| thread::park_timeout(HOUR))),
                ("timerfd", Box::new(|| _ = read(sys::timerfd(HOUR)))),
            ];
            for (name, wait) in waits {
                spawn(name).spawn_scoped(scope, wait).unwrap();
            }
            ready();
        });
    });
    let mut tree = spawn_ready(&launch);
    let rest = rest_of(&mut tree);
    let mut timers = Vec::new();
    for wait in rest.waits() {
        if let Some(timer) = wait.timer {
            assert!((HOUR / 2..=HOUR).contains(&timer.length), "{wait:?}");
            assert_eq!(timer.is_total, timer.length == HOUR, "{wait:?}");
            timers.push((wait.thread.as_str(), timer.is_sleep));
        }
    }
    timers.sort_unstable();
    let expected = ["empty poll", "futex", "poll", "select", "sleep", "timerfd"];
    assert_eq!(
        timers,
        expected.map(|name| (name, ["empty poll", "sleep"].contains(&name)))
    );
}

#[needs_rest]
#[test]
fn an_io_uring() {
    let ring = sys::io_uring();
    let launch = program(|| {
        ready();
        sys::io_uring_wait(&ring);
    });
    assert_waits(&mut spawn_ready(&launch), Kind::Unknown, "io_uring");
}

#[needs_rest]
#[test]
fn an_eventfd_beside_an_io_uring() {
    let _ring = sys::io_uring();
    let launch = program(|| {
        ready();
        read(sys::eventfd());
    });
    assert_waits(&mut spawn_ready(&launch), Kind::Unknown, "io_uring");
}

#[needs_rest]
#[test]
fn stdin_that_is_still_being_fed() {
    let mut tree =
        Tree::spawn(sh("exec cat >/dev/null").stdin(Stdin::Bytes(vec![0; 1 << 21]))).unwrap();
    // With no pump, the rest of the input never comes.
    let rest = await_rest(&mut tree.watch().unwrap(), thread::sleep);
    assert_eq!(rest.waits()[0].kind, Kind::Peer, "{:?}", rest.waits());
    tree.end().unwrap();
}

#[needs_rest]
#[test]
fn a_database_over_tcp() {
    let mut launch = program(|| {
        let stream = TcpStream::connect(env::var("ADDRESS").unwrap()).unwrap();
        ready();
        sys::epoll_wait(&sys::epoll(&stream));
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut tree = spawn_ready(launch.env("ADDRESS", listener.local_addr().unwrap().to_string()));
    assert_waits(&mut tree, Kind::Peer, "TCP");
    let _accepted = listener.accept().unwrap();
    assert_waits(&mut tree, Kind::Peer, "TCP");
}

#[needs_rest]
#[test]
fn a_unix_peer_is_outside_unless_it_is_the_watcher() {
    let mut launch = program(|| {
        let mut stream = UnixStream::connect(env::var("SOCKET").unwrap()).unwrap();
        stream.write_all(b"?").unwrap();
        ready();
        read(&stream);
    });
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let listener = UnixListener::bind(dir.path().join("socket")).unwrap();
    let mut tree = spawn_ready(launch.env("SOCKET", dir.path().join("socket")));
    assert_waits(&mut tree, Kind::Peer, "not accepted yet");
    let accepted = listener.accept().unwrap().0;
    assert_waits(&mut tree, Kind::Peer, "outside");

    let mut watch = tree.watch().unwrap();
    assert!(matches!(
        watch.inside(&accepted).look().unwrap(),
        misfire_process::Look::Busy(_)
    ));
    read(&accepted);
    assert!(await_rest(&mut watch, thread::sleep).is_deadlock());
}

#[needs_rest]
#[test]
fn a_polled_pipe_whose_writer_is_outside_the_tree() {
    let launch = program(|| {
        let (reader, writer) = pipe().unwrap();
        // The pause lets the test take a copy of the writing end first.
        let copied = sys::epoll(&reader);
        ready();
        sys::epoll_wait(&copied);
        read(&reader);
        drop(writer);
        eprintln!("alone");
        sys::epoll_wait(&copied);
    });
    let mut tree = spawn_ready(&launch);
    let script = format!(
        "exec 5>/proc/{}/fd/4; printf x >&5; echo ready >&2; exec sleep 1000",
        tree.root()
    );
    let _outsider = spawn_ready(&sh(&script));
    while !tree.stderr().text().contains("alone\n") {
        tree.pump(None).unwrap();
    }
    assert_waits(&mut tree, Kind::Peer, "outside");
}

fn tokio_program(multi_thread: bool, last: impl Future<Output = ()>) -> Launch {
    use tokio::io::AsyncReadExt;
    use tokio::runtime::Builder;
    use tokio::signal::unix::{SignalKind, signal};

    program(|| {
        let mut builder = if multi_thread {
            Builder::new_multi_thread()
        } else {
            Builder::new_current_thread()
        };
        let runtime = builder
            .worker_threads(3)
            .thread_keep_alive(Duration::MAX)
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(async {
            let spawn = |program| {
                let piped = std::process::Stdio::piped;
                tokio::process::Command::new(program)
                    .stdin(piped())
                    .stdout(piped())
                    .spawn()
                    .unwrap()
            };
            let _terminate = signal(SignalKind::terminate()).unwrap();
            tokio::task::spawn_blocking(|| ()).await.unwrap();
            // The pipes of a child that has ended stay in the epoll set.
            let mut ended = spawn("true");
            ended
                .stdout
                .as_mut()
                .unwrap()
                .read_to_end(&mut Vec::new())
                .await
                .unwrap();
            ended.wait().await.unwrap();
            let mut cat = spawn("cat");
            let _stdin = cat.stdin.take();
            tokio::spawn(cat.wait_with_output());
            ready();
            last.await;
        });
    })
}

#[track_caller]
fn assert_deadlocks(launch: &Launch) -> String {
    let outcome = finish(launch);
    assert!(
        matches!(
            (outcome.end, &outcome.hang),
            (End::Hang, Some(Hang::Deadlock(_)))
        ),
        "{outcome:?}"
    );
    outcome.hang.unwrap().to_string()
}

#[needs_rest]
#[test]
fn a_tokio_deadlock_is_reported_with_each_wait() {
    let report = assert_deadlocks(&tokio_program(true, std::future::pending()));
    for words in [
        "deadlocked\n  thread '",
        "thread 'cat' of process",
        ": reading a pipe (fd 0)",
        "waiting for events on a Unix socket",
        "an eventfd (fd ",
    ] {
        assert!(report.contains(words), "{report}");
    }
}

#[needs_rest]
#[test]
fn a_tokio_deadlock_on_one_thread_is_reported() {
    assert_deadlocks(&tokio_program(false, std::future::pending()));
}

#[needs_rest]
#[test]
fn a_tokio_sleep_is_a_timer() {
    let launch = tokio_program(true, async { tokio::time::sleep(HOUR).await });
    let mut tree = spawn_ready(&launch);
    assert_waits(&mut tree, Kind::Timer, "timeout");
    let rest = rest_of(&mut tree);
    let timeouts: Vec<_> = rest
        .waits()
        .iter()
        .filter_map(|wait| wait.timeout)
        .collect();
    assert!(
        matches!(timeouts[..], [timeout] if timeout <= HOUR + Duration::from_secs(1)),
        "{timeouts:?}"
    );
    assert!(
        rest.waits()
            .iter()
            .all(|wait| wait.kind_without_timeout == Kind::Stuck),
        "{:#?}",
        rest.waits()
    );
}

#[needs_rest]
#[test]
fn a_shell_that_waits_for_a_stopped_child_is_deadlocked() {
    assert!(assert_deadlocks(&sh("sh -c 'kill -STOP $$' | cat & wait")).contains(": stopped"));
}

#[needs_rest]
#[test]
fn a_shell_whose_child_fills_a_pipe_is_deadlocked() {
    let report = assert_deadlocks(&sh("yes 2>/dev/null | sh -c 'kill -STOP $$'"));
    assert!(report.contains("writing to a pipe"), "{report}");
}

#[needs_rest]
#[test]
fn deadlock_detection_can_be_turned_off() {
    let mut launch = program(|| {
        let limits = misfire_process::Limits {
            total: Some(Duration::from_millis(200)),
            ..LIMITS
        };
        assert_eq!(
            misfire_process::run(&sh("kill -STOP $$"), &limits)
                .unwrap()
                .hang,
            Some(Hang::Timeout)
        );
    });
    assert_completes(launch.env("MISFIRE_DEADLOCK", "off"));
}

/// Each timer is about to fire as it is examined, when it looks most like one that is not set.
#[needs_rest]
#[test]
fn timers_that_keep_firing_are_never_a_deadlock() {
    let launch = program(|| {
        ready();
        for round in 0.. {
            read(sys::timerfd(Duration::from_micros(200 + round % 40 * 100)));
        }
    });
    let mut tree = spawn_ready(&launch);
    for _ in 0..200 {
        assert_waits(&mut tree, Kind::Timer, "");
    }
}
