//! No process or temporary file outlives a spec, however it ends.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use misfire::Stage;

use crate::support::{program, run};

#[misfire::test]
#[ignore = "run by the tests beside it"]
fn leaves_a_mess(stage: Stage) {
    stage.expect_leak("server#1/orphan");
    let server = stage.fixture(
        "server",
        "on start: orphan setsid, orphan stdout stderr, exit 0",
    );
    Command::new(&server).status().unwrap();
    assert!(server.path().starts_with(std::env::temp_dir()));
    match std::env::var("THEN").unwrap().as_str() {
        "passes" => {}
        "fails" => panic!("as told"),
        "aborts" => std::process::abort(),
        "hangs" => loop {
            std::thread::park();
        },
        _ => {
            println!("ready");
            std::thread::park_timeout(std::time::Duration::from_secs(3600));
        }
    }
}

fn scratch() -> tempfile::TempDir {
    // Beside the test binary, so that fixtures can be links to it.
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

/// `run` itself asserts that no process is left.
#[misfire::test(needs_rest)]
fn nothing_outlives_a_spec() {
    for (then, words) in [
        ("passes", "1 passed"),
        ("fails", "as told"),
        ("aborts", "crash: "),
        ("hangs", "hang: "),
    ] {
        let scratch = scratch();
        let ran = run(
            "clean_up::leaves_a_mess",
            &[("THEN", then), ("TMPDIR", scratch.path().to_str().unwrap())],
        );
        assert!(ran.output.contains(words), "{}", ran.output);
        assert_eq!(
            scratch.path().read_dir().unwrap().count(),
            0,
            "after one that {then}"
        );
    }
}

/// This spec's own leak check finds any survivor.
#[misfire::test]
fn nothing_outlives_a_test_binary_that_is_killed(stage: Stage) {
    let scratch = scratch();
    let mut host = program("host", "clean_up::leaves_a_mess")
        .env("THEN", "waits")
        .env("TMPDIR", scratch.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdout = BufReader::new(host.stdout.take().unwrap());
    assert!(
        stdout
            .by_ref()
            .lines()
            .any(|line| line.unwrap().ends_with("ready"))
    );
    host.kill().unwrap();
    host.wait().unwrap();
    while scratch.path().read_dir().unwrap().count() > 0 {
        // The warden looks for the last of its tree on a timer, so one rest may not be the last.
        stage.settle().wait();
    }
}
