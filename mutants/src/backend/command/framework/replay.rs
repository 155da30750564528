//! Repeats a Go test without `go test`, which spends far longer on each run than most tests do.
//!
//! The first run goes through `-exec`, with a script that keeps the test program and its arguments.

use std::fs;
use std::path::{Path, PathBuf};

use super::Selection;
use crate::exec::TestCommand;
use crate::text::shell_quote;

/// Writes `run`, a script that takes the converter to JSON and the package, and repeats the run.
const KEEP: &str = r#"folder=$(dirname "$0")
quote() { for word; do printf " '%s'" "$(printf %s "$word" | sed "s/'/'\\\\''/g")"; done; }
program=$1
shift
cp "$program" "$folder/test" &&
    echo "cd$(quote "$PWD") && export$(quote "PATH=$PATH") && exec \"\$1\" -p \"\$2\"$(quote "$folder/test" "$@")" >"$folder/run"
exec "$program" "$@"
"#;

pub struct Replay {
    /// The path of Go's `test2json`.
    converter: String,
    /// What the kept program runs, for the intact code and for the latest revert.
    kept: [Option<(u64, Selection)>; 2],
}

pub enum Step {
    /// Run this in place of `go test`.
    Repeat(Box<TestCommand>),
    /// Give `go test` this flag.
    Keep(String),
}

impl Replay {
    pub fn new(converter: String) -> Self {
        let kept = Default::default();
        Self { converter, kept }
    }

    /// `revert` identifies the edits, and is `None` for the intact code. Returns `None` unless one
    /// package is selected.
    pub fn step(
        &mut self,
        command: &TestCommand,
        selection: &Selection,
        revert: Option<u64>,
        folder: &Path,
    ) -> Option<Step> {
        let package = (selection.files.as_ref().filter(|it| it.len() == 1)?).first()?;
        let slot = usize::from(revert.is_some());
        let folder: PathBuf = folder.join(format!("go-{slot}"));
        let wanted = Some((revert.unwrap_or(0), selection.clone()));
        if self.kept[slot] == wanted && folder.join("run").exists() {
            let args = [
                folder.join("run").into(),
                (&self.converter).into(),
                package.into(),
            ];
            return Some(Step::Repeat(Box::new(TestCommand {
                program: "sh".into(),
                args: args.into(),
                ..command.clone()
            })));
        }
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).ok()?;
        fs::write(folder.join("keep"), KEEP).ok()?;
        self.kept[slot] = wanted;
        let script = folder.join("keep");
        Some(Step::Keep(format!(
            "-exec=sh {}",
            shell_quote(script.to_str()?)
        )))
    }
}
