//! `misfire run --clock virtual`. Each command would pass its backstop if it waited in real time.

use misfire_macros::needs_rest;

use super::{run, timeline};
use crate::support::{Project, Ran};

fn on_clock(plan: &str, options: &[&str], command: &[&str]) -> Ran {
    run(plan, &[&["--clock", "virtual"], options].concat(), command)
}

#[needs_rest]
#[test]
fn a_long_timeout_fires_in_each_language() {
    let source = |name| Project::checkout().join("xtask/clients").join(name);
    for (program, name) in [
        ("sh", "timeout.sh"),
        ("node", "timeout.mjs"),
        ("python3", "timeout.py"),
    ] {
        let script = source(name);
        let ran = on_clock(
            "on start: hang",
            &[],
            &[program, script.to_str().unwrap(), "120000", "{}"],
        )
        .exits(1);
        assert_eq!(ran.json()["code"], 7, "{ran}");
        assert_eq!(ran.json()["stdout"], "120\n", "{ran}");
        assert!(timeline(&ran).contains("hang; clock skips 2m; "), "{ran}");
        assert_eq!(ran.list("notes").len(), 1, "{ran}");
        ran.says("the virtual clock counted 2m; the times of files");
    }
}

#[needs_rest]
#[test]
fn the_timeline_folds_the_skips_between_two_events() {
    let plan = "on start: sleep 30s, mark half, sleep 30s, exit 0";
    let script = "
        const ticker = setInterval(() => {}, 70);
        require('child_process').spawn(process.argv[1]).on('exit', () => clearInterval(ticker));";
    let ran = on_clock(plan, &[], &["node", "-e", script, "{}"]).exits(0);
    let lines =
        "start; sleep 30s; clock skips 30s; mark half; sleep 30s; clock skips 30s; end exit 0";
    assert_eq!(timeline(&ran), lines);
}

#[needs_rest]
#[test]
fn a_server_that_ticks_and_listens_is_a_hang() {
    let script = "require('net').createServer().listen(0, '127.0.0.1'); setInterval(() => 0, 1000)";
    let ran = on_clock("", &[], &["node", "-e", script]).exits(1);
    assert_eq!(ran.json()["hang"]["deadlock"], false);
    let ran = ran
        .says("a listening TCP socket")
        .says("node: its timer keeps firing");
    ran.says("--clock-limit 2h");
}

#[needs_rest]
#[test]
fn the_timer_step_comes_before_a_held_call() {
    let script = "timeout 60 {} && echo in time";
    let plan = "on start: exit 0";
    let order = |steps| on_clock(plan, &["--order", steps], &["sh", "-c", script]);
    assert_eq!(
        order("@exit in child").exits(0).json()["stdout"],
        "in time\n"
    );
    assert_eq!(order("@timer,@exit in child").exits(1).json()["code"], 124);
}

#[test]
fn the_clocks_options_need_the_clock() {
    for option in [["--clock-limit", "1h"], ["--order", "@timer"]] {
        let args = [&["run", "--plan", ""], &option[..], &["--", "true"]].concat();
        Project::empty()
            .misfire(&args)
            .exits(2)
            .says("add --clock virtual");
    }
}

#[needs_rest]
#[test]
fn a_loop_of_short_lived_processes_counts_as_a_spin_wait() {
    let script = "timeout 0.05 sh -c 'while :; do env true; done'; echo $?";
    let ran = on_clock("", &[], &["sh", "-c", script]);
    assert_eq!(ran.json()["stdout"], "124\n", "{ran}");
    ran.says("followed the CPU time of sh");
}

#[needs_rest]
#[test]
fn two_dates_with_work_between_them_differ() {
    let script = "
import time
for _ in range(200):
    started = time.time()
    sum(range(10000))
    assert 0 < time.time() - started < 0.001";
    on_clock("", &[], &["python3", "-S", "-c", script]).exits(0);
}

/// As Go does, it listens with MPTCP where the kernel has that.
#[needs_rest]
#[test]
fn a_connection_to_a_listener_like_gos_is_inside_the_tree() {
    let script = "
import select, socket
try:
    listener = socket.socket(proto=262)
except OSError:
    listener = socket.socket()
listener.bind(('127.0.0.1', 0))
listener.listen()
client = socket.create_connection(listener.getsockname())
select.select([listener, client, listener.accept()[0]], [], [], 3600)";
    let ran = on_clock("", &[], &["python3", "-S", "-c", script]).exits(0);
    assert_eq!(timeline(&ran), "clock skips 1h");
}

#[needs_rest]
#[test]
fn a_timeout_in_real_time_says_how_far_the_clock_came() {
    let script = "while :; do sleep 1000; done";
    let ran = on_clock("", &["--timeout", "3s"], &["sh", "-c", script]).exits(1);
    ran.says("the virtual clock had reached")
        .says("raise the timeout");
}
