//! `misfire gauntlet`, scenario files, and the `[gauntlet]` part of `misfire.toml`.

use crate::support::{Project, Ran};
use crate::{formats, snapshot, stored};

/// Runs the child to its end, and ignores its exit status.
const DRIVER: &str = "\"$0\" </dev/null; exit 0";

fn gauntlet(project: &Project, args: &[&str], driver: &str) -> Ran {
    project.misfire(
        &[
            &["gauntlet", "--json"],
            args,
            &["--", "sh", "-c", driver, "{}"],
        ]
        .concat(),
    )
}

#[misfire_macros::needs_rest]
#[test]
fn every_verdict_in_every_format() {
    let project = Project::empty();
    project
        .write(
            "misfire.toml",
            "[gauntlet.expect-fail]\ncrash = \"known\"\n",
        )
        .write("more/never.toml", "plan = \"on signal HUP: exit 1\"\n");
    let reports = ["junit", "github", "markdown", "html"];
    let flags = reports.map(|format| format!("--report={format}={format}"));
    let mut args = vec!["more", "--only", "banner,crash,silent", "--only", "never"];
    args.extend(flags.iter().map(String::as_str));

    let mut text = snapshot::of(&gauntlet(&project, &args, DRIVER));

    for format in reports {
        text += &format!(
            "\n\n{format}\n{}",
            formats::outline(format, &project.read(format))
        );
    }
    insta::assert_snapshot!(text);
}

#[misfire_macros::needs_rest]
#[test]
fn built_in_scenarios_keep_their_names() {
    let names = "behaves,last-words,early-exit,crash,silent,flood-at-start,flood-at-exit,slow-flush,\
        ignores-eof,ignores-term,pipe-holder,orphan,closed-stdin,false-eof,stopped,banner,bad-utf8,\
        split-write,endless-line";
    let ran = gauntlet(&Project::empty(), &["--skip", names], DRIVER);
    let verdicts = ran.verdicts("scenarios");
    for name in names.split(',') {
        assert!(verdicts.contains(&format!("{name} skipped")), "{ran}");
    }
}

#[misfire_macros::needs_rest]
#[test]
fn a_driver_that_fails_the_control() {
    let ran = gauntlet(
        &Project::empty(),
        &["--only", "banner"],
        "\"$0\" </dev/null; exit 1",
    );
    insta::assert_snapshot!(snapshot::of(&ran));
}

#[misfire_macros::needs_rest]
#[test]
fn a_scenario_file_opens_in_every_encoding() {
    let (project, text) = (Project::empty(), stored::read("scenario.toml"));
    let args = ["a.toml", "--only", "every-key"];
    for (name, bytes) in stored::encodings(&text) {
        project.write("a.toml", bytes);
        let ran = gauntlet(&project, &args, DRIVER);
        assert_eq!(
            ran.verdicts("scenarios"),
            ["every-key pass"],
            "{name}: {ran}"
        );
    }

    // A failure shows which plan ran. This driver hides the text that it must show.
    let mut results = Vec::new();
    for speak in [
        &[][..],
        &["--speak=mcp"],
        &["--speak=lsp"],
        &["--speak=jsonrpc"],
    ] {
        let args = [&args, speak, &["--skip", "behaves"]].concat();
        let ran = gauntlet(&project, &args, "\"$0\" </dev/null 2>/dev/null; exit 0");
        assert!(
            ran.stdout.contains("Attendez la fin du déchargement."),
            "{ran}"
        );
        results.push(format!("{speak:?}\n{}", snapshot::of(&ran)));
    }
    insta::assert_snapshot!(results.join("\n\n"));
}

#[misfire_macros::needs_rest]
#[test]
fn misfire_toml_opens_in_every_encoding() {
    let project = Project::empty();
    project.write("../shared/extra.sh", "");
    let others = "behaves,last-words,early-exit,silent,flood-at-start,flood-at-exit,slow-flush,\
        ignores-eof,ignores-term,pipe-holder,closed-stdin,false-eof,stopped,banner,bad-utf8,\
        split-write,endless-line";
    for (name, bytes) in stored::encodings(&stored::read("misfire.toml")) {
        project.write("misfire.toml", bytes);
        let ran = gauntlet(
            &project,
            &["--skip", others],
            "\"$0\" </dev/null 2>&-; exit 0",
        );
        let scenarios = ran.list("scenarios");
        let scenario = |name| scenarios.iter().find(|it| it["name"] == name).unwrap();
        assert_eq!(scenario("orphan")["verdict"], "skipped", "{name}");
        assert!(ran.stdout.contains("comme prévu"), "{name}: {ran}");
        assert_eq!(
            scenario("crash")["expected"],
            "the driver ignores the exit status"
        );
    }
}
