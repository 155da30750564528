//! `prove --base` with default options, as a multiple of one plain run of the project's tests.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::context::{Context, Project};
use super::measure::{median_of, ratio, time};
use crate::task::{self, Result};

const TEST_COMMAND: [&str; 3] = ["python3", "-m", "unittest"];
const LIBRARY: &str = "def clamp(n):\n    return n\n\n\ndef label():\n    return 'a'\n";
/// A fix with two parts, of which the new test needs one.
const FIXED: &str = "def clamp(n):\n    return min(n, 10)\n\n\ndef label():\n    return 'b'\n";
const HEADER: &str = "import unittest\nimport lib\n\n\nclass Test(unittest.TestCase):\n";
const NEW_TEST: &str = "    def test_new(self):\n        self.assertEqual(lib.clamp(11), 10)\n";

pub fn run(context: &Context) -> Result {
    let misfire = context.checkout.build_misfire("release")?;
    println!("| Tests | One plain run | First verdict | Whole report |\n|--:|--:|--:|--:|");
    for tests in [100, 1000] {
        let project = changed_project(context, tests)?;
        let mut plain = project.command(TEST_COMMAND[0]);
        plain.args(&TEST_COMMAND[1..]);
        let plain = median_of(3, || Ok(time(&mut plain)?.0))?;

        let mut prove = project.command(&misfire);
        prove
            .args(["prove", "--base=HEAD", "--"])
            .args(TEST_COMMAND);
        let started = Instant::now();
        let mut child = prove.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let mut first: Option<Duration> = None;
        for line in BufReader::new(child.stderr.take().ok_or("no stderr")?).lines() {
            if line?.contains("] change is pinned") {
                first = Some(started.elapsed());
            }
        }
        if !child.wait()?.success() {
            return Err(format!("{prove:?} did not pin the change").into());
        }
        let whole = started.elapsed();
        let (first, whole) = (ratio(first.unwrap_or(whole), plain), ratio(whole, plain));
        println!("| {tests} | {plain:.1?} | {first} | {whole} |");
    }
    Ok(())
}

/// Each old test computes for a few milliseconds.
fn changed_project(context: &Context, tests: usize) -> Result<Project> {
    let project = context.folder(&format!("change-{tests}"));
    let old = |at| format!("    def test_{at}(self):\n        assert sum(range(400_000))\n");
    let old = HEADER.to_owned() + &String::from_iter((0..tests).map(old));
    project.write(".gitignore", "__pycache__\n")?;
    project.write("lib.py", LIBRARY)?;
    project.write("test_lib.py", &old)?;
    task::commit_all(|| project.command("git"))?;
    project.write("lib.py", FIXED)?;
    project.write("test_lib.py", old + NEW_TEST)?;
    Ok(project)
}
