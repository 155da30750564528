//! Runs one of this binary's own tests in a new process, to see how it ends.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use misfire_process::{End, Launch, Limits, Outcome};

pub fn launch(test: &str) -> Launch {
    let mut launch = Launch::new(std::env::current_exe().unwrap());
    launch
        .args([test, "--exact", "--include-ignored", "--test-threads=1"])
        .env("RUST_BACKTRACE", "0")
        .env("MISFIRE_TRACE", "");
    launch
}

pub struct Ran {
    pub passed: bool,
    pub output: String,
}

pub fn finish(launch: &Launch) -> Ran {
    let Outcome {
        end,
        stdout,
        stderr,
        leaks,
        ..
    } = misfire_process::run(launch, &Limits::default()).unwrap();
    let output = stdout.text() + &stderr.text();
    assert!(output.contains("running 1 test"), "{output}");
    assert_eq!(leaks, [], "{output}");
    Ran {
        passed: end == End::Clean,
        output,
    }
}

pub fn run(test: &str, variables: &[(&str, &str)]) -> Ran {
    finish(launch(test).envs(variables.iter().copied()))
}

/// Appends a line to the file that [`recorded`] reads.
pub fn record(line: &str) {
    let path = std::env::var_os("ORDERS").unwrap();
    let mut file = std::fs::File::options().append(true).open(path).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Runs a test, and gives the lines that it recorded, of which there must be some.
pub fn recorded(test: &str, variables: &[(&str, &str)]) -> (Ran, Vec<String>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let own = [("ORDERS", file.path().to_str().unwrap())];
    let ran = run(test, &[&own, variables].concat());
    let lines = std::fs::read_to_string(file).unwrap();
    assert!(!lines.is_empty(), "{}", ran.output);
    (ran, lines.lines().map(str::to_owned).collect())
}

impl Ran {
    #[track_caller]
    pub fn passed_saying(self, words: &[&str]) -> Self {
        assert!(self.passed, "it failed:\n{}", self.output);
        self.saying(words)
    }

    #[track_caller]
    pub fn failed_saying(self, words: &[&str]) -> Self {
        assert!(!self.passed, "it passed:\n{}", self.output);
        self.saying(words)
    }

    #[track_caller]
    fn saying(self, words: &[&str]) -> Self {
        for words in words {
            assert!(
                self.output.contains(words),
                "expected {words:?} in:\n{}",
                self.output
            );
        }
        self
    }

    /// The text between two marks.
    #[track_caller]
    pub fn between(&self, start: &str, end: &str) -> &str {
        let found = self
            .output
            .split_once(start)
            .and_then(|(_, rest)| rest.split_once(end));
        found
            .unwrap_or_else(|| panic!("expected {start:?} … {end:?} in:\n{}", self.output))
            .0
    }
}

/// Asserts that a spec fails, with each of these in its output.
#[track_caller]
pub fn fails(test: &str, words: &[&str]) -> Ran {
    run(test, &[]).failed_saying(words)
}

/// An armed program called `name`, whose `main` is one of this binary's ignored tests.
pub fn program(name: &str, test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .arg0(name)
        .args([
            test,
            "--exact",
            "--ignored",
            "--nocapture",
            "--test-threads=1",
        ])
        .stdout(Stdio::null());
    command
}

/// What actors did, in order.
#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub fn add(&self, note: impl ToString) {
        self.0.lock().unwrap().push(note.to_string());
    }

    pub fn read(&self) -> String {
        self.0.lock().unwrap().join(" ")
    }
}
