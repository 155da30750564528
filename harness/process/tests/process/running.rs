//! Starting a program, reading it, and the limits.

use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use misfire_process::{Cancel, Crash, End, Event, Hang, Launch, Limits, Stdin, Stream, Tree, run};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use crate::support::*;

#[test]
fn ends_are_classified() {
    for (script, expected) in [
        ("exit 0", End::Clean),
        ("exit 7", End::Exit(7)),
        (
            "ulimit -c 0; kill -SEGV $$",
            End::Crash(Crash::Signal(libc::SIGSEGV)),
        ),
        ("kill -KILL $$", End::Killed(libc::SIGKILL)),
        // Rust ignores SIGPIPE, and its children must not inherit that.
        ("kill -PIPE $$", End::Killed(libc::SIGPIPE)),
        // A signal to its whole group reaches neither us nor the warden.
        ("kill -TERM 0", End::Killed(libc::SIGTERM)),
    ] {
        let outcome = finish(&sh(script));
        assert_eq!(
            (outcome.end, outcome.hang, outcome.leaks),
            (expected, None, vec![]),
            "{script}"
        );
    }
}

#[test]
fn a_failure_to_start_names_the_program_and_the_fix() {
    let dir = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str, mode| {
        let path = dir.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        Launch::new(path)
    };
    for (launch, expected) in [
        (
            Launch::new("no-such\nprogram"),
            ["`no-such\\nprogram`", "not in PATH"],
        ),
        (
            file("plain", "", 0o644),
            ["plain`", "must be an executable"],
        ),
        (file("bare", "echo", 0o755), ["bare`", "#!/bin/sh"]),
        (
            file("lost", "#!/no/such\n", 0o755),
            ["lost`", "interpreter is missing"],
        ),
        (
            sh("").cwd("/no/such").clone(),
            ["`sh`", "cannot enter \"/no/such\""],
        ),
        (sh("a\0b"), ["`sh`", "NUL"]),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        let error = run(launch.clone().scratch(&scratch), &LIMITS)
            .unwrap_err()
            .to_string();
        assert!(expected.iter().all(|part| error.contains(part)), "{error}");
        assert!(!scratch.path().exists());
    }
}

#[test]
fn the_environment_and_working_directory_are_set() {
    let mut launch = Launch::new("env");
    launch
        .env("GONE", "1")
        .env_clear()
        .envs([("A", "b c=d"), ("B", "")])
        .env_remove("B");
    assert_eq!(finish(&launch).stdout.text(), "A=b c=d\n");
    assert_eq!(finish(sh("pwd -P").cwd("/")).stdout.text(), "/\n");
}

#[test]
fn large_input_and_output_do_not_block_each_other() {
    let input: Vec<u8> = (0..1 << 20).map(|index| (index % 127) as u8).collect();
    let outcome = finish(
        Launch::new("cat")
            .stdin(Stdin::Bytes(input.clone()))
            .tail(usize::MAX),
    );
    assert!(outcome.stdout.bytes() == input);
    assert_eq!(
        finish(sh("exec <&-; exit 4").stdin(Stdin::Bytes(input))).end,
        End::Exit(4)
    );
}

#[test]
fn the_tail_keeps_the_end_of_a_large_output() {
    let outcome = finish(sh("yes | head -c 3000000 >&2; printf 'no newline' >&2").tail(12));
    assert_eq!(outcome.stderr.text(), "y\nno newline");
    assert_eq!(outcome.stderr.total(), 3_000_010);
}

#[test]
fn a_grandchild_that_holds_the_pipes_is_not_waited_for() {
    let outcome = finish(&sh("sleep 1000 & echo pid $!"));
    assert_eq!(outcome.end, End::Clean);
    assert_gone(&pids_in(&outcome.stdout.text()));
}

#[test]
fn each_time_limit_gives_its_own_kind_of_hang() {
    let short = Some(Duration::from_millis(50));
    let flood = run(
        &Launch::new("yes"),
        &Limits {
            total: short,
            ..LIMITS
        },
    )
    .unwrap();
    assert_eq!((flood.end, flood.hang), (End::Hang, Some(Hang::Timeout)));
    let silence = run(
        &sh("echo a; sleep 1000"),
        &Limits {
            quiet: short,
            ..LIMITS
        },
    )
    .unwrap();
    assert_eq!((silence.end, silence.hang), (End::Hang, Some(Hang::Quiet)));
    let endless = Limits {
        total: Some(Duration::MAX),
        quiet: Some(Duration::MAX),
        deadlock: false,
    };
    assert_eq!(run(&sh(""), &endless).unwrap().end, End::Clean);
}

#[test]
fn output_renews_the_quiet_limit() {
    let limits = Limits {
        quiet: Some(Duration::from_millis(250)),
        ..LIMITS
    };
    let ticks = sh("for tick in 1 2 3 4 5 6 7 8 9 10; do sleep 0.05; echo $tick; done");
    // On a loaded machine the script can really be quiet for too long. Without renewal it always is.
    eventually(|| run(&ticks, &limits).unwrap().end == End::Clean);
}

#[test]
fn a_pump_streams_output_and_polls_the_callers_descriptor() {
    let mut tree = Tree::spawn(&sh("printf out; printf err >&2; exit 2")).unwrap();
    let (sender, chunks) = mpsc::channel();
    tree.stream(move |stream, bytes| sender.send((stream, bytes.to_vec())).unwrap());
    while tree.pump(None).unwrap() != Event::Ended(End::Exit(2)) {}
    let chunks: Vec<_> = chunks.try_iter().collect();
    assert_eq!(
        chunks,
        [
            (Stream::Stdout, b"out".to_vec()),
            (Stream::Stderr, b"err".to_vec())
        ]
    );

    let (reader, mut writer) = std::io::pipe().unwrap();
    assert_eq!(
        tree.pump_with(Duration::ZERO, &[reader.as_fd()]).unwrap(),
        Event::TimedOut
    );
    writer.write_all(b"x").unwrap();
    assert_eq!(
        tree.pump_with(None, &[reader.as_fd()]).unwrap(),
        Event::Ready
    );
}

#[test]
fn a_cancel_stops_running_and_later_runs() {
    let cancel = Cancel::new().unwrap();
    let mut launch = sh("echo ready >&2; sleep 1000");
    let mut tree = spawn_ready(launch.cancel(&cancel));
    thread::scope(|scope| {
        scope.spawn(|| cancel.cancel());
        assert_eq!(
            tree.pump(BACKSTOP).unwrap_err().kind(),
            ErrorKind::Interrupted
        );
    });
    assert_eq!(
        run(&launch, &LIMITS).unwrap_err().kind(),
        ErrorKind::Interrupted
    );
}

#[test]
fn runs_in_many_threads_do_not_affect_each_other() {
    let bystander = spawn_ready(&sh("echo ready >&2; exec sleep 1000"));
    thread::scope(|scope| {
        for worker in 0..8 {
            scope.spawn(move || {
                for round in 0..20 {
                    let text = format!("{worker} {round}");
                    // `cat` only ends if no other warden keeps the writing end of its stdin.
                    let outcome =
                        finish(Launch::new("cat").stdin(Stdin::Bytes(text.clone().into())));
                    assert_eq!((outcome.end, outcome.stdout.text()), (End::Clean, text));
                }
            });
        }
    });
    assert!(is_alive(bystander.root()));
}

#[test]
fn no_descriptor_of_ours_reaches_the_warden_or_the_program() {
    let (reader, writer) = std::io::pipe().unwrap();
    fcntl(&writer, FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
    let mut tree = spawn_ready(&sh("echo ready >&2; exec sleep 1000"));
    drop(writer);
    assert_eq!(
        tree.pump_with(BACKSTOP, &[reader.as_fd()]).unwrap(),
        Event::Ready
    );
}

#[test]
fn a_parent_with_no_standard_streams_still_runs_programs() {
    let launch = program(|| {
        for fd in 0..3 {
            nix::unistd::close(fd).unwrap();
        }
        let outcome = finish(sh("cat; echo err >&2").stdin(Stdin::Bytes("in".into())));
        assert_eq!(
            (outcome.stdout.text(), outcome.stderr.text()),
            ("in".into(), "err\n".into())
        );
    });
    assert_completes(&launch);
}

#[test]
fn frequent_signals_do_not_break_a_run() {
    let launch = program(|| {
        extern "C" fn interrupt(_: i32) {}
        // SAFETY: the handler does nothing, and without SA_RESTART every blocked call fails.
        let runner = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = interrupt as extern "C" fn(i32) as usize;
            libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
            libc::pthread_self() as usize
        };
        thread::spawn(move || {
            loop {
                // SAFETY: that thread lives until the process exits.
                unsafe { libc::pthread_kill(runner as _, libc::SIGUSR1) };
                thread::sleep(Duration::from_micros(50));
            }
        });
        for _ in 0..30 {
            let outcome = finish(&sh("sleep 1000 & echo pid $!; exit 5"));
            assert_eq!(outcome.end, End::Exit(5));
            assert_gone(&pids_in(&outcome.stdout.text()));
        }
    });
    assert_completes(&launch);
}

#[test]
fn a_misspelt_variable_value_is_rejected() {
    let mut launch = program(|| eprintln!("{}", run(&sh(""), &LIMITS).unwrap_err()));
    let stderr = finish(launch.env("MISFIRE_DEADLOCK", "of")).stderr.text();
    assert!(
        stderr.contains("MISFIRE_DEADLOCK is \"of\": set it to on or off"),
        "{stderr}"
    );
}

#[test]
fn cpu_time_covers_descendants() {
    let outcome = finish(&sh(
        "(ulimit -c 0; ulimit -t 1; while :; do :; done); exit 0",
    ));
    assert!(
        outcome.cpu > Duration::from_millis(500),
        "{:?}",
        outcome.cpu
    );
}
