//! When a tree is at rest, and when it only seems so.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::parent_id;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use misfire_process::{Kind, Look, State, Watch};

use crate::support::*;
use crate::sys;

#[track_caller]
fn assert_stays_busy(watch: &mut Watch) {
    for _ in 0..100 {
        let look = watch.look().unwrap();
        assert!(matches!(look, Look::Busy(_)), "{look:?}");
    }
}

#[needs_rest]
#[test]
fn an_orphan_that_spins_keeps_the_tree_busy() {
    let tree = spawn_ready(&sh(
        "(setsid sh -c 'echo pid $$; echo ready >&2; while :; do :; done' &); exec sleep 1000",
    ));
    let mut watch = tree.watch().unwrap();
    assert_stays_busy(&mut watch);
    let spinner = pids_in(&tree.stdout().text())[0];
    eventually(
        || matches!(watch.look().unwrap(), Look::Busy(busy) if busy.pid == spinner && busy.why == "is running"),
    );

    let rest = await_rest(watch.ignore_process(spinner), thread::sleep);
    let [root] = rest.processes() else {
        panic!("{rest:?}")
    };
    assert_eq!(
        (root.pid, root.parent, root.command.join(" ")),
        (tree.root(), tree.warden(), "sleep 1000".into())
    );
}

#[needs_rest]
#[test]
fn the_children_of_an_ignored_process_count() {
    let tree = spawn_ready(&sh("(echo ready >&2; while :; do :; done); exit"));
    assert_stays_busy(tree.watch().unwrap().ignore_process(tree.root()));
}

#[needs_rest]
#[test]
fn two_threads_that_wake_each_other_are_busy() {
    let launch = program(|| {
        let ((ping, pinged), (pong, ponged)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || pinged.iter().try_for_each(|()| pong.send(())));
        ready();
        while ping.send(()).is_ok() && ponged.recv().is_ok() {}
    });
    let tree = spawn_ready(&launch);
    let mut watch = tree.watch().unwrap();
    (0..20).for_each(|_| assert_stays_busy(&mut watch));
}

#[needs_rest]
#[test]
fn unread_output_is_not_rest() {
    let mut tree = misfire_process::Tree::spawn(&sh("echo words; exec sleep 1000")).unwrap();
    await_rest(&mut Watch::below(tree.warden()).unwrap(), thread::sleep);
    assert_stays_busy(&mut tree.watch().unwrap());
    rest_of(&mut tree);
    assert_eq!(tree.stdout().text(), "words\n");
}

#[needs_rest]
#[test]
fn zombies_and_stopped_processes_are_at_rest() {
    let launch = program(|| {
        sys::fork(|| ());
        kill(libc::SIGSTOP, sys::fork(sys::pause));
        ready();
        block()
    });
    let rest = rest_of(&mut spawn_ready(&launch));
    let states: Vec<_> = rest
        .processes()
        .iter()
        .map(|process| process.state.name())
        .collect();
    assert!(
        states == ["running", "zombie", "stopped"] || states == ["running", "stopped", "zombie"],
        "{states:?}"
    );
}

#[needs_rest]
#[test]
fn a_process_outlives_its_main_thread() {
    let launch = program(|| {
        // This program has one busy thread, and glibc keeps `fork` safe for starting another.
        sys::fork(|| {
            sys::start_thread_that_pauses();
            sys::exit_thread();
        });
        ready();
        block()
    });
    let mut tree = spawn_ready(&launch);
    assert_eq!(rest_of(&mut tree).processes()[1].state, State::Running);
    assert_eq!(tree.survivors().unwrap().len(), 2);
}

#[needs_rest]
#[test]
fn a_short_timer_does_not_prevent_rest_among_many_threads() {
    let launch = program(|| {
        for _ in 0..100 {
            thread::spawn(|| block());
        }
        ready();
        loop {
            thread::sleep(Duration::from_millis(1));
        }
    });
    assert!(rest_of(&mut spawn_ready(&launch)).has(Kind::Timer));
}

#[needs_rest]
#[test]
fn a_thread_whose_wait_is_skipped_must_still_be_blocked() {
    let spinning = spawn_ready(&sh("echo ready >&2; while :; do :; done"));
    assert_stays_busy(spinning.watch().unwrap().skip_wait_of(spinning.root()));

    let sleeping = spawn_ready(&sh("echo ready >&2; exec sleep 1000"));
    let mut watch = sleeping.watch().unwrap();
    let rest = await_rest(watch.skip_wait_of(sleeping.root()), thread::sleep);
    assert_eq!((rest.processes().len(), rest.waits()), (1, &[][..]));
}

/// Earlier looks saw each of these threads asleep, and a look trusts what it can of that.
#[needs_rest]
#[test]
fn a_thread_that_slept_through_earlier_looks_is_seen_when_it_runs() {
    assert_completes(&program(|| {
        static TURNS: AtomicU32 = AtomicU32::new(0);
        let start = |_| {
            let (wake, woken) = mpsc::channel();
            thread::spawn(move || {
                woken.recv().unwrap();
                let mut child = Command::new("sleep").arg("1000").spawn().unwrap();
                TURNS.fetch_add(1, Ordering::SeqCst);
                child.wait()
            });
            wake
        };
        let threads = Vec::from_iter((0..40).map(start));
        let mut watch = Watch::from(std::process::id()).unwrap();
        await_rest(&mut watch, thread::sleep);
        for (turns, wake) in (1..).zip(&threads) {
            wake.send(()).unwrap();
            let rest = await_rest(&mut watch, thread::sleep);
            assert_eq!(TURNS.load(Ordering::SeqCst), turns);
            let waits = rest.waits().iter().filter(|wait| wait.what == "sleeping");
            assert_eq!(waits.count(), turns as usize);
        }
        for child in &await_rest(&mut watch, thread::sleep).processes()[1..] {
            misfire_process::internal::kill(child.pid, libc::SIGKILL).unwrap();
        }
        await_rest(&mut watch, thread::sleep);
    }));
}

#[needs_rest]
#[test]
fn a_sleeping_thread_can_lose_its_child() {
    assert_completes(&program(|| {
        let (sender, child) = mpsc::channel();
        thread::spawn(move || {
            let child = Command::new("sleep").arg("1000").spawn();
            sender.send(child).unwrap();
            block()
        });
        let mut child = child.recv().unwrap().unwrap();
        let mut watch = Watch::from(std::process::id()).unwrap();
        assert_eq!(await_rest(&mut watch, thread::sleep).processes().len(), 2);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(matches!(watch.look().unwrap(), Look::Rest(rest) if rest.processes().len() == 1));
    }));
}

#[needs_rest]
#[test]
fn many_watches_share_one_limit_on_open_files() {
    assert_completes(&program(|| {
        sys::limit_descriptors(256);
        let tree = spawn_ready(&sh("echo ready >&2; exec sleep 1000"));
        let open_files = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let before = open_files();
        // The second round shows that a dropped watch gives its share back.
        for _ in 0..2 {
            let mut watches: Vec<_> = (0..40).map(|_| tree.watch().unwrap()).collect();
            for watch in &mut watches {
                await_rest(watch, thread::sleep);
            }
            let (open, quarter) = (open_files(), 256 / 4);
            assert!(open > before + 32 && open <= quarter + 2, "{open}");
        }
    }));
}

#[needs_rest]
#[test]
fn a_watcher_inside_the_tree_waits_for_the_other_threads() {
    assert_completes(&program(|| {
        static DONE: AtomicBool = AtomicBool::new(false);
        let (sender, spinner) = mpsc::channel();
        thread::spawn(move || {
            sender.send(Watch::current_thread()).unwrap();
            while !DONE.load(Ordering::SeqCst) {
                std::hint::spin_loop()
            }
        });
        let mut watch = Watch::below(parent_id()).unwrap();
        watch
            .drained(std::io::stdout())
            .drained(std::io::stderr())
            .ignore_thread(spinner.recv().unwrap());
        let worker = thread::spawn(|| {
            let script = "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done";
            Command::new("sh").args(["-c", script]).status().unwrap();
        });
        await_rest(&mut watch, thread::sleep);
        assert!(worker.is_finished());
        DONE.store(true, Ordering::SeqCst);
    }));
}

/// Nagle's rule holds the second byte until the first is acknowledged, which is delayed for 40 ms.
#[needs_rest]
#[test]
fn bytes_that_tcp_holds_back_are_not_rest() {
    assert_completes(&program(|| {
        static ANSWERED: AtomicU32 = AtomicU32::new(0);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut server = listener.accept().unwrap().0;
        thread::spawn(move || {
            while server.read_exact(&mut [0; 2]).is_ok() && server.write_all(b"!").is_ok() {
                ANSWERED.fetch_add(1, Ordering::SeqCst);
            }
        });
        let mut watch = Watch::from(std::process::id()).unwrap();
        for round in 1..=5 {
            client
                .write_all(b"a")
                .and_then(|()| client.write_all(b"b"))
                .unwrap();
            await_rest(&mut watch, thread::sleep);
            assert_eq!(ANSWERED.load(Ordering::SeqCst), round);
            client.read_exact(&mut [0]).unwrap();
        }
    }));
}

/// A kernel thread carries each write across a terminal, and may be slow to get a core.
#[needs_rest]
#[test]
fn bytes_that_cross_a_terminal_are_not_rest() {
    assert_completes(&program(|| {
        static ANSWERED: AtomicU32 = AtomicU32::new(0);
        let (mut master, slave) = sys::terminal();
        let mut screen = master.try_clone().unwrap();
        thread::spawn(move || {
            // The echo and the answer, each with a carriage return.
            while screen.read_exact(&mut [0; 4]).is_ok() {
                ANSWERED.fetch_add(1, Ordering::SeqCst);
            }
        });
        let mut cat = Command::new("cat");
        cat.stdin(slave.try_clone().unwrap()).stdout(slave);
        let mut cat = cat.spawn().unwrap();
        let mut watch = Watch::from(std::process::id()).unwrap();
        for round in 1..=300 {
            master.write_all(b"\n").unwrap();
            await_rest(&mut watch, thread::sleep);
            assert_eq!(ANSWERED.load(Ordering::SeqCst), round);
        }
        cat.kill().and_then(|()| cat.wait()).unwrap();
    }));
}

#[needs_rest]
#[test]
fn a_process_that_cannot_be_inspected_is_never_at_rest() {
    assert_completes(&program(|| {
        // Root may inspect any process.
        sys::give_up_root();
        sys::forbid_inspection();
        let child = sys::fork(sys::pause);
        let mut watch = Watch::from(child).unwrap();
        eventually(|| match watch.look().unwrap() {
            Look::Busy(busy) => busy.to_string().contains("cannot be inspected"),
            Look::Rest(rest) => panic!("{rest:?}"),
        });
        kill(libc::SIGKILL, child);
    }));
}
