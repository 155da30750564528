//! A traced program behaves as it does natively.

use misfire_process::intercept::{Action, Config, SystemPoint};

use super::{Run, python};
use crate::support::{finish, needs_rest};

/// Waits until a process's main thread sleeps, so that a signal finds it in its call.
const PRELUDE: &str = "
import ctypes, os, select, signal, socket, struct, time
libc = ctypes.CDLL(None, use_errno=True)
def when_blocked(*steps):
    parent = os.getpid()
    if os.fork(): return
    for step in steps:
        while open(f'/proc/{parent}/stat').read().split()[2] not in 'ST' + 't' * (step == signal.SIGCONT): pass
        os.kill(parent, step) if isinstance(step, int) else step()
    os._exit(0)
";

/// The script prints this natively, with no point wanted, and with every point wanted.
#[track_caller]
fn assert_prints(script: &str, expected: &str) {
    let launch = python(&format!("{PRELUDE}{script}"));
    let native = finish(&launch);
    assert_eq!(native.stdout.text(), expected, "{}", native.stderr);
    for points in [Vec::new(), SystemPoint::all()] {
        let run = Run::start(
            launch.clone(),
            Config {
                points,
                ..Config::default()
            },
        );
        assert_eq!(run.finish(|_| Some(Action::Continue)).output(), expected);
    }
}

#[test]
#[needs_rest]
fn only_a_signal_with_a_handler_interrupts_epoll() {
    let script = "
signal.signal(10, lambda *_: 0); (r, w), events = os.pipe(), select.epoll(); events.register(r, 1)
wait = lambda: print(libc.epoll_wait(events.fileno(), ctypes.create_string_buffer(16), 1, 99000), flush=True)
when_blocked(10); wait()
when_blocked(signal.SIGWINCH, lambda: os.write(w, b'x')); wait()";
    assert_prints(script, "-1\n1\n");
}

#[test]
#[needs_rest]
fn ignored_signals_do_not_renew_a_timeout() {
    let script = "
parent, events = os.getpid(), select.epoll()
if (child := os.fork()) == 0:
    while True: os.kill(parent, signal.SIGWINCH); time.sleep(0.001)
print(libc.epoll_wait(events.fileno(), ctypes.create_string_buffer(16), 1, 200), libc.poll(None, 0, 200))
os.kill(child, 9)";
    assert_prints(script, "0 0\n");
}

#[test]
#[needs_rest]
fn an_ignored_signal_cuts_no_write_short_and_ends_no_socket_timeout() {
    let script = "
r, w = os.pipe()
when_blocked(signal.SIGWINCH, signal.SIGWINCH, lambda: os.fdopen(r, 'rb').read(200000))
print(os.write(w, bytes(200000)), flush=True)
a, b = socket.socketpair(); a.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack('ll', 99, 0))
when_blocked(signal.SIGWINCH, lambda: b.send(b'x'))
print(libc.read(a.fileno(), ctypes.create_string_buffer(1), 1))";
    assert_prints(script, "200000\n1\n");
}

#[test]
#[needs_rest]
fn a_handler_interrupts_a_blocking_read_and_a_wait() {
    let script = "
signal.signal(10, lambda *_: 0); r, w = os.pipe()
if (child := os.fork()) == 0: signal.pause()
when_blocked(10); print(libc.read(r, ctypes.create_string_buffer(1), 1), ctypes.get_errno(), flush=True)
when_blocked(10); print(libc.waitpid(child, None, 0), ctypes.get_errno()); os.kill(child, 9)";
    assert_prints(script, "-1 4\n-1 4\n");
}

#[test]
#[needs_rest]
fn job_control_and_exit_codes_are_unchanged() {
    let script = "
r, w = os.pipe()
if (child := os.fork()) == 0: os.kill(os.getpid(), signal.SIGSTOP); os.read(r, 1); os._exit(7)
print(os.WSTOPSIG(os.waitpid(child, os.WUNTRACED)[1]), os.waitpid(child, os.WNOHANG))
os.kill(child, signal.SIGCONT); print(os.WIFCONTINUED(os.waitpid(child, os.WCONTINUED)[1]))
os.write(w, b'x'); print(os.wait()[1] >> 8)";
    assert_prints(script, "19 (0, 0)\nTrue\n7\n");
}

#[test]
#[needs_rest]
fn a_child_can_be_reaped_as_soon_as_its_pidfd_is_ready() {
    let script = "
missed = 0
for _ in range(50):
    if (child := os.fork()) == 0: os._exit(0)
    fd = os.pidfd_open(child); select.select([fd], [], []); os.close(fd)
    missed += os.waitpid(child, os.WNOHANG)[0] != child
print(missed)";
    assert_prints(script, "0\n");
}

#[test]
#[needs_rest]
fn any_thread_can_exec_and_a_process_stays_readable() {
    let script = "
import threading
libc.prctl(4, 0); os.stat('.')
threading.Thread(target=lambda: os.execvp('echo', ['echo', 'replaced'])).start(); signal.pause()";
    assert_prints(script, "replaced\n");
}

#[test]
#[needs_rest]
fn io_uring_is_not_available() {
    let launch = python(&format!(
        "{PRELUDE}libc.syscall(425, 0, 0); print(ctypes.get_errno())"
    ));
    assert_eq!(
        super::run_last(launch, &[]).output(),
        format!("{}\n", libc::ENOSYS)
    );
}
