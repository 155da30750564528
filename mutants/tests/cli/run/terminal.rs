//! `misfire run --terminal`, and `foreground`.

use misfire_macros::needs_rest;

use super::{leaks, python, run};
use crate::support::{Project, Ran};

const TERMINAL: &[&str] = &["--terminal"];
const RESTORES_MODES: &str = "import termios; modes = termios.tcgetattr(0)\n\
                              subprocess.run(child, stdin=subprocess.DEVNULL)\n\
                              termios.tcsetattr(0, termios.TCSANOW, modes)";

fn sh(plan: &str, options: &[&str], script: &str) -> Ran {
    run(plan, &[TERMINAL, options].concat(), &["sh", "-c", script])
}

#[needs_rest]
#[test]
fn the_command_is_the_foreground_job_and_all_of_its_output_is_kept() {
    let script = "assert os.tcgetpgrp(0) == os.getpid() != os.getsid(0)\n\
                  assert os.isatty(1) and os.get_terminal_size(2) == (80, 24)\n\
                  print('a' * 200_000, flush=True); print('end', file=sys.stderr)";
    let report = python("", TERMINAL, script).exits(0).json();
    assert!(report["stdout"] == format!("{}\r\nend\r\n", "a".repeat(200_000)));
}

#[needs_rest]
#[test]
fn a_job_that_lost_the_foreground_is_reported_as_stopped_on_either_clock() {
    // The orphan is outside the stopped job, and its timer rules out an ordinary deadlock.
    let plan = "on start: orphan setsid { on start: sleep 1h }, foreground";
    for clock in ["real", "virtual"] {
        let ran = python(plan, &["--terminal", "--clock", clock], RESTORES_MODES).exits(1);
        assert_eq!(ran.json()["hang"]["stopped_by"], "TTOU", "{ran}");
        assert_eq!(ran.json()["hang"]["deadlock"], true, "{ran}");
    }
    let fixed =
        format!("import signal; signal.signal(signal.SIGTTOU, signal.SIG_IGN)\n{RESTORES_MODES}");
    python("on start: foreground", TERMINAL, &fixed).exits(0);

    let script = "{} </dev/null; read line";
    let args = [
        "run",
        "--terminal",
        "--plan",
        "on start: foreground",
        "--",
        "sh",
        "-c",
        script,
    ];
    let ran = Project::empty().misfire(&args).exits(1);
    ran.says("hang: sh was stopped by SIGTTIN: its job read the terminal");
}

#[needs_rest]
#[test]
fn a_plan_may_suspend_the_job_and_continue_it() {
    let suspends = "on start: signal parent TSTP, sleep 1m";
    let (options, script) = (["--clock", "virtual"], "{} </dev/null; exit 0");
    sh(&format!("{suspends}, signal parent CONT"), &options, script).exits(0);
    let ran = sh(suspends, &options, script).exits(1);
    assert_eq!(ran.json()["hang"]["stopped_by"], "TSTP", "{ran}");
}

#[needs_rest]
#[test]
fn a_wait_for_the_keyboard_is_a_deadlock_and_lets_the_clock_skip() {
    let ran = sh("", &[], "read line </dev/tty").exits(1);
    assert_eq!(ran.json()["hang"]["deadlock"], true, "{ran}");
    ran.says("a terminal on which nobody types");

    let ran = sh("", &["--clock", "virtual"], "timeout --foreground 600 {}");
    assert_eq!(ran.json()["code"], 124, "{ran}");

    sh("", &[], "stty -icanon min 0 time 2; cat").exits(0);
}

#[needs_rest]
#[test]
fn another_job_and_another_session_are_leaks_and_are_ended() {
    let plan = "on start: orphan { on start: foreground }, orphan setsid, exit 0";
    let ran = sh(
        plan,
        &[],
        r#"{}; grep -o '"pid":[0-9]*' "$MISFIRE_JOURNAL""#,
    )
    .exits(1);
    assert_eq!(
        leaks(&ran),
        "child#1/orphan#1 running; child#1/orphan#2 running"
    );
    let report = ran.json();
    let pids = Vec::from_iter(
        report["stdout"]
            .as_str()
            .unwrap()
            .lines()
            .map(|line| &line[6..]),
    );
    assert!(pids.len() >= 3, "{ran}");
    for pid in pids {
        assert!(!std::path::Path::new("/proc").join(pid).exists(), "{pid}");
    }
}

#[needs_rest]
#[test]
fn the_terminal_that_misfire_itself_runs_on_is_never_taken() {
    let misfire = env!("CARGO_BIN_EXE_misfire");
    let inner = format!("'{misfire}' run --plan 'on start: foreground' -- child");
    let ran = sh("", &[], &inner).says("on a terminal from outside the run");
    assert_eq!(ran.json()["code"], 3, "{ran}");

    let ran = run("on start: foreground", &[], &["setsid", "-w", "{}"]);
    ran.exits(3).says("with no terminal");
}
