//! Errors, short calls, signals and seeds.

use misfire_process::intercept::{Action, Config};
use misfire_process::{Crash, End};

use super::{Run, python, run_with};
use crate::support::needs_rest;

fn fail(errno: &str) -> Action {
    Action::Fail(errno.parse().unwrap())
}

#[test]
#[needs_rest]
fn a_failed_call_has_no_effect() {
    let script = "
import os
try: os.fork()
except OSError as error: print(error.errno, open(f'/proc/self/task/{os.getpid()}/children').read())";
    assert_eq!(
        run_with(python(script), &["@spawn"], fail("EAGAIN")).output(),
        "11 \n"
    );
}

#[test]
#[needs_rest]
fn a_failed_or_short_read_loses_no_data() {
    let script = "
import os, subprocess
fd = (child := subprocess.Popen(['echo', 'abc'], stdout=-1)).stdout.fileno()
try: os.read(fd, 9)
except OSError as error: print(error.errno, os.read(fd, 9), os.read(fd, 9))";
    let mut actions = [fail("EIO"), Action::Short(1), Action::Continue].into_iter();
    let run = Run::start(python(script), super::config(&["@read[echo.stdout]"]));
    assert_eq!(run.finish(|_| actions.next()).output(), "5 b'a' b'bc\\n'\n");
}

#[test]
#[needs_rest]
fn each_form_of_write_can_be_short() {
    let script = "
import os, socket
a, b = socket.socketpair()
counts = [a.send(b'abcd'), os.writev(a.fileno(), [b'', b'ef', b'ghi']), a.sendmsg([b'j', b'klm'])]
assert (counts, b.recv(99)) == ([3, 3, 3], b'abcefgjkl'), counts";
    run_with(python(script), &["@write"], Action::Short(3)).output();
}

#[test]
#[needs_rest]
fn a_signal_comes_exactly_at_its_point_and_the_call_arrives_once() {
    let script = "
import os, signal
r, w = os.pipe(); os.set_blocking(w, False); os.dup2(w, 0)
signal.set_wakeup_fd(w); signal.signal(10, lambda *_: 0)
os.write(0, b'x'); print(os.read(r, 9))";
    for (point, order) in [
        ("@write[stdin]", "b'\\nx'\n"),
        ("@after-write[stdin]", "b'x\\n'\n"),
    ] {
        let run = run_with(python(script), &[point], Action::Signal(libc::SIGUSR1));
        assert_eq!((run.output().as_str(), run.calls.len()), (order, 1));
    }
}

#[test]
#[needs_rest]
fn a_crash_cannot_be_handled_or_blocked() {
    let script = "
import _thread, os, signal
signal.signal(11, lambda *_: 0); signal.pthread_sigmask(0, [11])
os.write(1, b'a'); os.write(2, b'b'); _thread.start_new_thread(print, ()); signal.pause()";
    for (point, stderr) in [
        ("@write[stderr]", ""),
        ("@after-write[stdout]", ""),
        ("@thread", "b"),
    ] {
        let tree = run_with(python(script), &[point], Action::Crash(libc::SIGSEGV)).tree;
        assert_eq!(
            tree.ended(),
            Some(End::Crash(Crash::Signal(libc::SIGSEGV))),
            "{point}"
        );
        assert_eq!(
            [tree.stdout().text(), tree.stderr().text()],
            ["a", stderr],
            "{point}"
        );
    }
}

#[test]
#[needs_rest]
fn a_seed_fixes_every_source_for_each_process_in_any_order() {
    let script = "
import ctypes, os
libc = ctypes.CDLL(None); libc.getauxval.restype = ctypes.c_void_p
def show(name):
    sources = os.urandom(32), open('/dev/urandom', 'rb', 0).read(8), ctypes.string_at(libc.getauxval(25), 16)
    os.write(1, ''.join(f'{name} {i} {s.hex()}\\n' for i, s in enumerate(sources)).encode())
for name in 'ab':
    if os.fork() == 0: show(name); os._exit(0)
os.wait(); os.wait()";
    let lines = |seed, last| {
        let config = Config {
            seed: Some(seed),
            ..super::config(&[last])
        };
        let output = Run::start(python(script), config).finish(|_| None).output();
        let mut lines = Vec::from_iter(output.lines().map(str::to_owned));
        lines.sort();
        lines
    };
    let first = lines(1, "@open[urandom] in fork#1");
    assert_eq!(first, lines(1, "@open[urandom] in fork#2"));
    assert_eq!(first.len(), 6);
    assert_ne!(first[0][1..], first[3][1..]);
    assert!(
        first
            .iter()
            .zip(lines(2, "@exit"))
            .all(|(one, other)| *one != other)
    );
}
