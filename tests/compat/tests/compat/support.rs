//! Runs this binary's ignored tests as child processes.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// A command that runs one ignored test. On a timeline it is called `worker`.
pub fn ignored_test(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .arg0("worker")
        .args([
            name,
            "--exact",
            "--ignored",
            "--nocapture",
            "--test-threads=1",
        ])
        .stdout(Stdio::null());
    command
}

pub struct Run {
    pub passed: bool,
    /// The lines that the test gave to [`record`].
    pub lines: Vec<String>,
    pub output: String,
}

/// Runs one ignored test with these environment variables.
pub fn run(name: &str, variables: &[(&str, &str)]) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = ignored_test(name)
        .env("RECORD", file.path())
        .envs(variables.iter().copied())
        .stdout(Stdio::piped())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("running 1 test"), "{text}");
    let lines = std::fs::read_to_string(file).unwrap();
    Run {
        passed: output.status.success(),
        lines: lines.lines().map(Into::into).collect(),
        output: text,
    }
}

/// Sends a line to the [`run`] that started this test.
pub fn record(line: impl std::fmt::Display) {
    use std::io::Write;

    let path = std::env::var_os("RECORD").expect("this test must be started by `run`");
    let mut file = std::fs::File::options().append(true).open(path).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}
