use std::fmt;
use std::process::{Command, Output};

use serde_json::Value;

/// A finished command. Every check shows all its output when it fails.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// `text` is on stdout or stderr.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected {text:?} in {self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("stdout is not one JSON document ({error}): {self}"),
        }
    }

    #[track_caller]
    pub fn guard(&self, name: &str) -> Value {
        self.entry("guards", name)
    }

    #[track_caller]
    pub fn test(&self, name: &str) -> Value {
        self.entry("tests", name)
    }

    /// `"name verdict"` for each entry of the list `"guards"` or `"tests"`, sorted.
    #[track_caller]
    pub fn verdicts(&self, list: &str) -> Vec<String> {
        let line = |entry: &Value| {
            format!(
                "{} {}",
                entry["name"].as_str().unwrap(),
                entry["verdict"].as_str().unwrap()
            )
        };
        let mut lines: Vec<_> = self.list(list).iter().map(line).collect();
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn list(&self, list: &str) -> Vec<Value> {
        let Value::Array(entries) = self.json()[list].take() else {
            panic!("no {list} in {self}")
        };
        entries
    }

    #[track_caller]
    fn entry(&self, list: &str, name: &str) -> Value {
        let Some(entry) = self
            .list(list)
            .into_iter()
            .find(|entry| entry["name"] == name)
        else {
            panic!("no {name:?} among the {list} of {self}")
        };
        entry
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit {:?}\n--- stdout\n{}\n--- stderr\n{}",
            self.code, self.stdout, self.stderr
        )
    }
}
