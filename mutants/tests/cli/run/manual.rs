//! The pages about fixtures say what is so, and their examples pass.

use std::fs::read_to_string;
use std::path::Path;

use misfire_macros::needs_rest;

use super::run;
use crate::support::{Project, Ran};

const PAGES: [&str; 3] = ["docs/plans.md", "docs/fixtures.md", "docs/run.md"];

fn read(path: &str) -> String {
    read_to_string(Project::checkout().join(path)).unwrap()
}

/// The fenced blocks of this kind, in all the pages.
fn blocks(kind: &str) -> Vec<String> {
    let text = PAGES.map(read).concat();
    let fenced = text.split("```").skip(1).step_by(2);
    let of_kind = fenced.filter_map(|block| block.strip_prefix(kind)?.strip_prefix('\n'));
    let blocks: Vec<_> = of_kind.map(str::to_owned).collect();
    assert!(!blocks.is_empty(), "no {kind} block");
    blocks
}

/// Runs a line in a folder of the checkout, with `misfire` on PATH.
fn shell(folder: &str, line: &str) -> Ran {
    let tools = Path::new(env!("CARGO_BIN_EXE_misfire")).parent().unwrap();
    let project = Project::empty();
    let mut command = project.command("sh");
    command
        .args(["-c", &format!("PATH=\"$0:$PATH\"; {line}")])
        .arg(tools);
    Ran::of(command.current_dir(Project::checkout().join(folder)))
}

#[test]
fn plans_parse_and_the_refusal_is_real() {
    let text = PAGES.map(read).concat();
    let is_plan = |code: &&str| {
        (code.starts_with("on ") || code.starts_with("speak "))
            && code.contains(':')
            && !code.contains('\n')
    };
    let inline = text.split('`').filter(is_plan).map(str::to_owned);
    for plan in blocks("plan").into_iter().chain(inline) {
        plan.parse::<misfire_fixtures::Plan>().unwrap();
    }
    let ran = run("on eof: flod stderr", &[], &["true"]);
    ran.exits(2).says(&blocks("refusal")[0]);
}

#[needs_rest]
#[test]
fn the_session_is_real() {
    for session in blocks("console") {
        let (line, shown) = session
            .strip_prefix("$ ")
            .unwrap()
            .split_once('\n')
            .unwrap();
        assert_eq!(shell("", line).stdout, shown);
    }
}

#[test]
fn every_member_of_the_json_is_described() {
    let (page, report) = (read(PAGES[2]), run("", &[], &["{}"]).json());
    for member in report.as_object().unwrap().keys() {
        assert!(page.contains(&format!("`{member}`")), "{member}");
    }
}

#[test]
fn code_is_quoted_from_files_that_run() {
    let files = [
        "examples/python/test_server_handle.py",
        "examples/node/run-tool.test.mjs",
        "harness/tests/specs/fixtures.rs",
        "harness/tests/specs/plans.rs",
    ];
    let sources = files.map(read).concat();
    for block in ["python", "js", "rust"].into_iter().flat_map(blocks) {
        assert!(sources.contains(&block), "{block}");
    }
}

#[test]
fn the_python_example_passes() {
    let ran = shell("examples/python", "python3 -B -m unittest");
    ran.exits(0).says("Ran 2 tests");
}

#[test]
fn the_node_example_passes() {
    let ran = shell("examples/node", "node --test --test-reporter=tap");
    ran.exits(0).says("# pass 2");
}
