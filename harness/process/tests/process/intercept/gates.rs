//! Data and exits that arrive late.

use std::process::Stdio;

use misfire_process::intercept::Action;
use misfire_process::{End, Launch};
use tokio::io::AsyncReadExt;

use super::{Run, config, python, run_last, run_with};
use crate::support::{COMPLETED, needs_rest, program};

/// Prints the order in which a loop sees a child's two streams. The child writes `stderr` first.
const EVENT_LOOP: &str = "
import os, select, signal, socket, subprocess, sys, tty
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
def pair():
    r, w = {'pipe': os.pipe, 'socket': lambda: [s.detach() for s in socket.socketpair()], 'terminal': os.openpty}[kind]()
    os.set_blocking(r, False)
    return r, w
def waiter(fds):
    if how == 'select': return lambda: select.select(list(fds), [], [])[0]
    flags = {'edge': select.EPOLLET, 'once': select.EPOLLONESHOT}.get(how, 0)
    events = select.poll() if how == 'poll' else select.epoll()
    for fd in fds: events.register(fd, select.POLLIN | flags)
    def wait():
        ready = [fd for fd, _ in events.poll()]
        assert ready
        for fd in ready: events.unregister(fd)
        return ready
    return wait
for kind in 'pipe', 'socket', 'terminal':
    for how in 'level', 'edge', 'once', 'poll', 'select':
        (err, err_w), (out, out_w) = pair(), pair()
        child = subprocess.Popen(['sh', '-c', 'printf e >&2; printf o'], stdout=out_w, stderr=err_w)
        signal.sigwait([signal.SIGCHLD])
        os.close(err_w); os.close(out_w)
        fds, seen = {err, out}, b''
        wait = waiter(fds)
        while fds:
            for fd in sorted(wait()): seen += os.read(fd, 1); fds.remove(fd)
        child.wait(); print(seen.decode(), end=' ')";

#[test]
#[needs_rest]
fn an_event_loop_serves_its_other_descriptors_first() {
    let late = run_last(python(EVENT_LOOP), &["@read[sh.stderr]"]);
    assert_eq!((late.output(), late.calls.len()), ("oe ".repeat(15), 15));
    let at_once = run_with(python(EVENT_LOOP), &["@read[sh.stderr]"], Action::Continue);
    assert_eq!(
        (at_once.output(), at_once.calls.len()),
        ("eo ".repeat(15), 15)
    );
}

#[test]
#[needs_rest]
fn a_blocking_read_arrives_only_when_it_has_data() {
    let script = "
import os, socket, subprocess, threading
for r, w in os.pipe(), [s.detach() for s in socket.socketpair()], os.openpty():
    seen = []
    reader = threading.Thread(target=lambda: seen.append(os.read(r, 1))); reader.start()
    subprocess.run(['sh', '-c', 'printf x'], stdout=w)
    print(seen, end=''); reader.join(); print(seen, end='')";
    let run = run_last(
        python(script),
        &["@write[stdout] in sh", "@read[sh.stdout]"],
    );
    assert_eq!(run.output(), "[][b'x']".repeat(3));
    assert_eq!(
        run.points()[..2],
        ["@write[stdout] in sh#1", "@read[sh#1.stdout] in main"]
    );
}

#[test]
#[needs_rest]
fn a_wait_times_out_while_its_data_is_held_and_closing_withdraws_the_arrival() {
    let script = "
import os, select, signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
child = subprocess.Popen(['echo'], stdout=-1); signal.sigwait([signal.SIGCHLD])
poll, epoll = select.poll(), select.epoll(); poll.register(child.stdout, 1); epoll.register(child.stdout, 1)
print(poll.poll(1), epoll.poll(0.001), select.select([child.stdout], [], [], 0.001)[0], flush=True)
child.stdout.close(); signal.pause()";
    let mut run = Run::start(python(script), config(&["@read[echo.stdout]"]));
    crate::support::eventually(|| {
        run.rest(&mut |_| None);
        !run.tree.stdout().is_empty()
    });
    assert_eq!(run.tree.stdout().text(), "[] [] []\n");
    assert_eq!((run.calls.len(), run.held.len()), (1, 0));
}

#[test]
#[needs_rest]
fn what_a_child_wrote_is_there_once_its_parent_knows_of_its_end() {
    // The first look finds the data held, so that its descriptor must be brought back.
    let script = "
import os, select, signal, socket, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
def check(how, learn='wait', execs=True, pair=os.pipe):
    r, w = pair(); os.set_blocking(r, False)
    pid = os.fork()
    if not pid:
        os.dup2(w, 1)
        if execs: os.execvp('echo', ['echo'])
        os.write(1, b'x'); os._exit(0)
    os.close(w); signal.sigwait([signal.SIGCHLD])
    if how in ('read', 'select'): look = lambda: select.select([r], [], [], 0)[0]
    else:
        events = select.poll() if how == 'poll' else select.epoll()
        events.register(r, 1 | {'edge': select.EPOLLET, 'once': select.EPOLLONESHOT}.get(how, 0))
        look = lambda: events.poll(0)
    assert not look(), how
    if learn == 'pidfd': select.select([os.pidfd_open(pid)], [], [])
    elif learn == 'wait': os.waitpid(pid, 0)
    else: waiter = threading.Thread(target=os.waitpid, args=(pid, 0)); waiter.start(); waiter.join()
    assert how in ('read', 'watched') or look(), how
    print(len(os.read(r, 1)), end='')
for how in 'read', 'select', 'poll', 'level', 'edge', 'once', 'watched': check(how)
check('level', 'pidfd'); check('read', 'thread'); check('read', execs=False)
check('read', pair=lambda: [s.detach() for s in socket.socketpair()])";
    let run = run_last(python(script), &["@read in main"]);
    assert_eq!(run.output(), "1".repeat(11));
}

#[test]
#[needs_rest]
fn an_exit_arrives_late_through_a_pidfd() {
    let script = "
import os, select, subprocess
children = {os.pidfd_open((child := subprocess.Popen([name])).pid): child for name in ('true', 'false')}
while children:
    for fd in select.select(list(children), [], [])[0]: print(children.pop(fd).wait())";
    for (point, order) in [("@wait[true]", "1\n0\n"), ("@wait[false]", "0\n1\n")] {
        let run = run_last(python(script), &[point]);
        assert_eq!((run.output().as_str(), run.calls.len()), (order, 1));
    }
}

#[test]
#[needs_rest]
fn tokio_sees_an_exit_before_the_last_words() {
    let launch = program(|| {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime
            .worker_threads(2)
            .enable_all()
            .build()
            .unwrap()
            .block_on(async {
                let mut command = tokio::process::Command::new("echo");
                let mut child = command.arg("words").stdout(Stdio::piped()).spawn().unwrap();
                let (mut stdout, mut words) = (child.stdout.take().unwrap(), String::new());
                let reader =
                    tokio::spawn(async move { stdout.read_to_string(&mut words).await.unwrap() });
                child.wait().await.unwrap();
                assert!(!reader.is_finished());
                assert_eq!(reader.await.unwrap(), 6);
            });
    });
    let run = run_last(launch, &["@read[echo.stdout]"]);
    assert_eq!(
        run.tree.ended(),
        Some(End::Exit(COMPLETED)),
        "{}",
        run.tree.stderr()
    );
    assert_eq!(run.calls.len(), 2);
}

#[test]
#[needs_rest]
fn node_sees_an_exit_before_the_last_words() {
    let script = "const child = require('child_process').spawn('echo');
        child.stdout.on('data', () => console.log('data')); child.on('exit', () => console.log('exit'))";
    let mut launch = Launch::new("node");
    launch.args(["-e", script]);
    assert_eq!(
        run_last(launch, &["@read[echo.stdout]"]).output(),
        "exit\ndata\n"
    );
}
