//! Arrivals, holds, rest, and the warden's promises.

use std::os::unix::fs::symlink;

use misfire_process::intercept::{Action, Config, Operation, SystemPoint};
use misfire_process::{End, Kind, State};

use super::{Run, config, point, python, run_last, run_with};
use crate::support::{
    assert_gone, eventually, is_alive, kill, needs_rest, pids_in, program, sh, spawn_ready,
};

const EVERY_OPERATION: &str = "
import _thread, fcntl, os, _socket as socket
os.mkdir('d'); fd = os.open('d/a', os.O_CREAT | os.O_RDWR); os.writev(fd, [b'x']); os.fsync(fd)
fcntl.lockf(fd, fcntl.LOCK_EX); os.pread(fd, 1, 0); os.close(fd)
os.rename('d/a', 'd/b'); os.stat('d/b'); os.unlink('d/b'); os.pipe()
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind('s'); server.listen(); client.connect('s'); server._accept()
done = _thread.allocate_lock(); done.acquire(); _thread.start_new_thread(done.release, ()); done.acquire()
child = os.posix_spawnp('sleep', ['sleep', '99'], os.environ); os.kill(child, 15); os.wait()
";

#[test]
#[needs_rest]
fn every_operation_arrives_before_and_after_with_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let mut launch = python(EVERY_OPERATION);
    launch.cwd(folder.path());
    let after = Operation::ALL.map(|operation| format!("@after-{operation}").parse());
    let points = (SystemPoint::all()
        .into_iter()
        .chain(after.into_iter().flatten()))
    .collect();
    let run = Run::start(
        launch,
        Config {
            points,
            ..Config::default()
        },
    )
    .finish(|_| Some(Action::Continue));
    run.output();
    let points = run.points();
    let count = |wanted: String| points.iter().filter(|&point| *point == wanted).count();
    for name in "mkdir[d] open[a] write[a] sync[a] lock[a] read[a] close[a] rename[b] stat[b] remove[b] pipe \
                 bind[s] listen[s] connect[s] accept[s] thread spawn kill[TERM] wait[sleep#1]".split_whitespace() {
        let counts = ["", "after-"].map(|when| count(format!("@{when}{name} in main")));
        assert_eq!(counts, [1, 1], "{name}: {points:#?}");
    }
    for name in ["@exec[sleep] in fork#1", "@exit in main"] {
        assert_eq!(count(name.into()), 1, "{name}: {points:#?}");
    }
}

#[test]
#[needs_rest]
fn a_held_call_comes_last() {
    let script = "sh -c 'echo first' & /bin/echo second; wait";
    assert_eq!(
        run_last(sh(script), &["@write[stdout] in sh"]).output(),
        "second\nfirst\n"
    );
    assert_eq!(
        run_last(sh(script), &["@after-exec in echo"]).output(),
        "first\nsecond\n"
    );
}

#[test]
#[needs_rest]
fn a_parent_behind_a_held_vfork_child_is_at_rest() {
    let launch = python("import os; os.posix_spawnp('true', ['true'], os.environ); os.wait()");
    let mut run = Run::start(launch, config(&["@exec[true]"]));
    let rest = run.rest(&mut |_| None);
    let waits = Vec::from_iter(
        rest.waits()
            .iter()
            .map(|wait| (wait.kind, wait.what.as_str())),
    );
    let expected = ["waiting for a child to exec", "held at a system point"];
    assert_eq!(waits, expected.map(|what| (Kind::Stuck, what)));
    assert!(
        rest.processes()
            .iter()
            .all(|process| process.state == State::Running)
    );
    run.finish(|_| None).output();
}

#[test]
#[needs_rest]
fn a_point_that_is_wanted_later_reaches_threads_that_are_blocked_already() {
    let script = "
import os, select, signal, threading
(r, w), (idle, _) = os.pipe(), os.pipe()
events = select.epoll(); events.register(idle); events.register(r)
reader = threading.Thread(target=lambda: print(os.read(idle, 9)))
reader.start(); signal.pthread_sigmask(0, [10]); os.kill(os.getpid(), 0)
big = threading.Thread(target=lambda: print(os.write(w, bytes(200000))))
big.start(); os.mkdir('/no/such') if os.access('/go', 0) else 0
left = 200000
while left: left -= len(os.read(r, left))
big.join(); os.write(_, b'late'); reader.join()";
    let mut run = Run::start(python(script), config(&["@stat[/go]"]));
    run.rest(&mut |_| None);
    run.tracer.want(point("@read"));
    let run = run.finish(|_| Some(Action::Continue));
    assert_eq!(run.output(), "200000\nb'late'\n");
    let readers = run
        .calls
        .iter()
        .filter(|call| call.operation == Operation::Read);
    assert_eq!(readers.filter(|call| call.tid != call.pid).count(), 1);
}

#[test]
#[needs_rest]
fn a_held_thread_dies_of_a_fatal_signal() {
    let mut run = Run::start(sh("echo never"), config(&["@write"]));
    run.rest(&mut |_| None);
    run.tracer.signal(run.held[0].id, libc::SIGTERM);
    run.rest(&mut |_| None);
    assert_eq!(
        (run.tree.ended(), run.held.len()),
        (Some(End::Killed(libc::SIGTERM)), 0)
    );
    assert_eq!(run.tree.stdout().text(), "");
}

#[test]
#[needs_rest]
fn a_fixture_needs_its_name_and_own_files_never_match() {
    let folder = tempfile::tempdir().unwrap();
    symlink("/bin/sh", folder.path().join("child")).unwrap();
    let points = |wanted| {
        let mut launch = sh("./child -c 'echo a'; echo b >journal; echo c");
        launch.cwd(folder.path());
        let (fixtures, own_paths) = (
            Some(folder.path().into()),
            vec![folder.path().join("journal")],
        );
        let config = Config {
            fixtures,
            own_paths,
            ..config(&[wanted])
        };
        Run::start(launch, config).finish(|_| None).points()
    };
    assert_eq!(points("@write"), ["@write[stdout] in main"]);
    assert_eq!(points("@write in child#1"), ["@write[stdout] in child#1"]);
}

#[test]
#[needs_rest]
fn every_call_can_be_listed_without_an_arrival() {
    let config = Config {
        records_all: true,
        ..Config::default()
    };
    let run = Run::start(sh("x=$(/bin/echo a); echo; echo"), config).finish(|_| None);
    assert_eq!(run.calls, []);
    let seen = run.tracer.seen();
    for (point, count) in [
        ("@read[echo#1.stdout] in main", 2),
        ("@write[stdout] in main", 2),
    ] {
        assert!(seen.contains(&(point.into(), count)), "{seen:#?}");
    }
}

#[test]
#[needs_rest]
fn the_tree_dies_with_its_tracer_and_its_folder_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    let mut launch = program(|| {
        let mut launch = sh("setsid sleep 99 & echo pid $! pid $$; exec true");
        launch.scratch(std::env::var("FOLDER").unwrap());
        let mut run = Run::start(launch, config(&["@exit"]));
        run.rest(&mut |_| None);
        eprintln!("{} pid {}\nready", run.tree.stdout(), run.tree.warden());
        crate::support::block();
    });
    let tree = spawn_ready(launch.env("FOLDER", folder.path()));
    let pids = pids_in(&tree.stderr().text());
    kill(libc::SIGKILL, tree.root());
    eventually(|| !pids.iter().any(|&pid| is_alive(pid)));
    assert!(!folder.path().exists());
}

#[test]
#[needs_rest]
fn ending_a_tree_kills_held_threads_and_leaves_other_children_alone() {
    let mut other = std::process::Command::new("true").spawn().unwrap();
    let mut run = Run::start(sh("echo a & echo b"), config(&["@write"]));
    run.rest(&mut |_| None);
    run.tree.end().unwrap();
    assert_gone(&[run.held[0].pid, run.held[1].pid]);
    assert_eq!(run.tree.stdout().text(), "");
    assert!(other.wait().unwrap().success());
}

#[test]
#[needs_rest]
fn interception_inside_interception_is_refused_with_the_reason() {
    let launch = program(|| {
        let error =
            misfire_process::Tree::spawn(sh("true").intercept(Config::default())).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::Unsupported);
        assert!(error.to_string().contains("already traced"), "{error}");
    });
    let run = run_with(launch, &[], Action::Continue);
    assert_eq!(
        run.tree.ended(),
        Some(End::Exit(crate::support::COMPLETED)),
        "{}",
        run.tree.stderr()
    );
}

#[test]
#[needs_rest]
#[cfg(target_arch = "x86_64")]
fn a_call_of_another_abi_is_an_error() {
    let mut launch = python("import ctypes; ctypes.CDLL(None).syscall(0x40000000 + 39)");
    let limits = crate::support::LIMITS;
    let error = misfire_process::run(launch.intercept(Config::default()), &limits).unwrap_err();
    assert!(error.to_string().contains("32-bit"), "{error}");
}
