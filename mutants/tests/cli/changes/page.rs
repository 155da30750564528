//! The cargo examples of docs/changes.md, run as written.

use super::changed;
use crate::support::Project;

#[test]
fn the_examples_run_as_written() {
    let page = std::fs::read_to_string(Project::checkout().join("docs/changes.md")).unwrap();
    let block = |language: &str| {
        let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
        rest.split_once("```").unwrap().0
    };
    let side = |dropped: char| -> String {
        let lines = block("diff")
            .lines()
            .filter(|line| !line.starts_with(dropped));
        lines
            .map(|line| format!("{}\n", line.get(1..).unwrap_or_default()))
            .collect()
    };
    let project = changed(&side('+'), &side('-'));
    let run = |line: &str| {
        project.misfire(
            &line
                .split_whitespace()
                .skip_while(|word| *word != "prove")
                .collect::<Vec<_>>(),
        )
    };

    let (command, table) = block("console").split_once('\n').unwrap();
    let printed = run(command).exits(1).stdout;
    assert_eq!(
        Vec::from_iter(printed.lines().map(str::trim_end)),
        Vec::from_iter(table.lines()),
        "{printed}"
    );
    for line in block("sh").lines() {
        run(line).exits(0).says(":early-return");
    }
}
