//! Runs the examples in the pages on commands, settings, reports and CI.
//!
//! A fenced block marked `file=NAME` is written to that file. In a `console` block, each `$` line is
//! run and must exit 0, or as its `# exits N` says. The lines under it must be among its output.

use std::path::Path;

use crate::support::{Project, Ran};

/// A whole page or, for `FILE#HEADING`, its text from that heading on.
fn page(name: &str) -> String {
    let (file, heading) = name.split_once('#').unwrap_or((name, ""));
    let text = std::fs::read_to_string(Project::checkout().join("docs").join(file)).unwrap();
    text[text.find(&format!("# {heading}")).unwrap()..].to_owned()
}

/// Each fenced block's label and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, String)> {
    let inside = page.split("\n```").skip(1).step_by(2);
    inside.map(|block| {
        block
            .split_once('\n')
            .map(|(label, text)| (label, format!("{text}\n")))
            .unwrap()
    })
}

fn shell(project: &Project, script: &str) -> Ran {
    let ours = Path::new(env!("CARGO_BIN_EXE_misfire")).parent().unwrap();
    let path = format!("{}:{}", ours.display(), std::env::var("PATH").unwrap());
    let mut shell = project.command("sh");
    shell.args(["-ec", script]).env("PATH", path);
    Ran::of(shell.env("GITHUB_STEP_SUMMARY", project.outside("summary")))
}

fn follow(project: &Project, name: &str) {
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    for (label, text) in blocks(&page(name)) {
        if let Some((_, file)) = label.split_once(" file=") {
            project.write(file, text);
            continue;
        }
        assert_eq!(
            label, "console",
            "nothing runs this block of {name}:\n{text}"
        );
        for step in format!("\n{text}").split("\n$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            let code = command
                .split_once("# exits ")
                .map_or(0, |(_, code)| code.parse().unwrap());
            let ran = shell(project, command).exits(code);
            let mut said = ran.stdout.lines().chain(ran.stderr.lines()).map(words);
            for line in expected
                .lines()
                .map(words)
                .filter(|line| !["", "…"].contains(&&**line))
            {
                assert!(
                    said.any(|said| said == line),
                    "{name}: no {line:?} from {command}: {ran}"
                );
            }
        }
    }
}

/// A branch with a fix in `pool.sh`, of which `test_pool.sh` needs the first line.
fn fixed_pool() -> Project {
    let project = Project::empty();
    project
        .write("pool.sh", "limit=1\nopen=yes\nlabel=a\n")
        .commit("base");
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    project.git(&["switch", "--quiet", "--create", "fix"]);
    project.write("pool.sh", "limit=2\nopen=yes\nlabel=b\n");
    project
        .write("test_pool.sh", ". ./pool.sh\n[ $limit = 2 ]\n")
        .commit("fix");
    project
}

#[test]
fn any_language() {
    follow(&Project::empty(), "changes.md#With any test command");
}

#[test]
fn config() {
    let project = Project::empty();
    project.write("../shared/schema.sql", "").commit("base");
    follow(&project, "config.md");
    // The last example has only settings, so this is as far as a valid file gets.
    project
        .prove(&["--", "true"])
        .exits(3)
        .says("nothing to revert");
}

#[misfire_macros::needs_rest]
#[test]
fn explore() {
    follow(&Project::empty(), "explore.md");
}

#[test]
fn reports() {
    follow(&fixed_pool(), "reports.md");
}

/// Runs each `run:` of the workflow that calls misfire, once for each shard where it names one.
#[test]
fn ci() {
    let project = fixed_pool();
    let page = page("ci.md");
    let (_, workflow) = blocks(&page)
        .find(|(label, _)| label.starts_with("yaml"))
        .unwrap();
    for step in workflow.split("run: |\n").skip(1) {
        let lines = step
            .lines()
            .take_while(|line| line.starts_with("          "));
        let script = lines.collect::<Vec<_>>().join("\n");
        let shards = if script.contains("$SHARD") {
            1..=4
        } else {
            1..=1
        };
        for shard in shards {
            shell(
                &project,
                &format!("SHARD={shard} SHARDS=4 BASE=main\n{script}"),
            )
            .exits(0);
        }
    }
    assert!(project.read("../summary").contains("2 of 3 guards pinned"));
    assert!(project.read("misfire.html").contains("pool.sh:3"));
    follow(&project, "ci.md");
}

#[misfire_macros::needs_rest]
#[test]
fn clock() {
    follow(&Project::empty(), "clock.md");
}
