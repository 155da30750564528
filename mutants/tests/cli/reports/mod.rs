//! `--report FORMAT=PATH`. Each format is read back by a parser, as its consumer would read it.

mod text;

use std::io::Read;

use roxmltree::{Document, Node, ParsingOptions};
use serde_json::{Value, json};

use crate::support::{Project, Ran};

const FORMATS: [&str; 6] = ["json", "markdown", "junit", "github", "stryker", "html"];

fn write_all(project: &Project, before: &[&str], after: &[&str]) -> Ran {
    let flags = FORMATS.map(|format| format!("--report={format}=../out/{format}"));
    let flags = flags.each_ref().map(String::as_str);
    project.misfire(&[before, &flags, after].concat())
}

fn report(project: &Project, format: &str) -> String {
    project.read(&format!("../out/{format}"))
}

fn merged(document: &Value) -> Project {
    let project = Project::empty();
    project
        .write("proof.json", document.to_string())
        .write("lib.rs", "one\ntwo é\nthree\n");
    let ran = write_all(&project, &["merge", "proof.json"], &[]);
    assert!(ran.stderr.is_empty(), "{ran}");
    project
}

fn guard(name: &str, source: &str, verdict: &str, tests: Value) -> Value {
    json!({ "name": name, "source": source, "file": "lib.rs", "lines": [1, 2], "verdict": verdict,
            "diff": "--- a/lib.rs\n+++ b/lib.rs\n@@ -1 +1 @@\n--- fixed\n+broken\n", "tests": tests })
}

fn runs(test: &str, failed: u32, how: &str, text: &str) -> Value {
    let output = format!(
        "{text}\n\n  server#1  start\n  spec      held at drain\n  server#1  end: exit 1\n"
    );
    let failure = json!({ "message": text, "output": output, "rerun": text });
    let [how, failure] = [json!(how), failure].map(|value| (failed > 0).then_some(value));
    json!({ "name": test, "runs": 4, "failed": failed, "how": how, "failure": failure })
}

fn document(guards: Vec<Value>, tests: &[&str]) -> Value {
    let test =
        |name| json!({ "name": name, "verdict": "can-fail", "intact": { "runs": 4, "failed": 0 } });
    json!({ "format": 1, "runs": 4, "guards": guards, "tests": tests.iter().map(test).collect::<Value>() })
}

/// A guard of each verdict, in order of name.
fn every_verdict() -> Project {
    let a = |failed, how| json!([runs("a", failed, how, "no")]);
    let both = json!([runs("a", 4, "assertion", "no"), runs("b", 0, "", "")]);
    let guards = vec![
        guard("1-pinned", "code", "pinned", both),
        guard("2-hangs", "code", "pinned", a(4, "hang")),
        guard("3-flaky", "code", "flaky", a(1, "crash")),
        guard("4-unreached", "code", "unreached", json!([])),
        guard("5-inconclusive", "code", "inconclusive", json!([])),
        guard("6-unbuildable", "part", "unbuildable", json!([])),
        guard("7-unpinned", "part", "unpinned", a(0, "")),
    ];
    merged(&document(guards, &["a", "b"]))
}

fn xml(text: &str) -> Document<'_> {
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    Document::parse_with_options(text, options).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn named<'a>(node: Node<'a, 'a>, tag: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.descendants()
        .filter(move |node| node.has_tag_name(tag))
}

fn text_of(node: Node) -> String {
    node.descendants()
        .filter(Node::is_text)
        .filter_map(|node| node.text())
        .collect()
}

/// The text of each cell of the first table of this class.
fn table(page: &Document, class: &str) -> Vec<Vec<String>> {
    let mut tables = named(page.root(), "table");
    let table = tables
        .find(|table| table.attribute("class") == Some(class))
        .unwrap();
    named(table, "tr")
        .map(|row| row.children().map(text_of).collect())
        .collect()
}

#[test]
fn html_has_the_matrix_the_diffs_and_a_lane_for_each_actor() {
    let html = report(&every_verdict(), "html");
    let page = xml(&html);
    assert_eq!(
        table(&page, "matrix")[..5],
        [
            &["", "a", "b"][..],
            &["nothing reverted", "", "0/4", "0/4"],
            &["1-pinned", "pinned", "4/4", "0/4"],
            &["2-hangs", "pinned", "4/4", ""],
            &["3-flaky", "flaky", "1/4", ""],
        ]
    );
    assert_eq!(
        table(&page, "lanes"),
        [
            ["", "server#1", "spec"],
            ["1", "start", ""],
            ["2", "", "held at drain"],
            ["3", "end: exit 1", ""]
        ]
    );
    assert_eq!(html.matches("<span class=\"bad\">--- fixed\n").count(), 7);
    for link in named(page.root(), "a") {
        let id = link
            .attribute("href")
            .and_then(|href| href.strip_prefix('#'));
        let section = named(page.root(), "section").find(|node| node.attribute("id") == id);
        assert!(text_of(section.unwrap()).contains(&text_of(link)));
    }
    for loads in [
        "<script", "<link", "src=", "url(", "@import", "http:", "https:",
    ] {
        assert!(!html.contains(loads), "{loads}");
    }
}

#[test]
fn junit_fails_for_each_finding_and_has_correct_totals() {
    let text = report(&every_verdict(), "junit");
    let junit = xml(&text);
    let outcome = |case: Node| {
        case.first_element_child()
            .unwrap()
            .tag_name()
            .name()
            .to_owned()
    };
    let outcomes: Vec<_> = named(junit.root(), "testcase").map(outcome).collect();
    let (passed, failed, skipped) = ("system-out", "failure", "skipped");
    assert_eq!(
        outcomes,
        [
            passed, passed, failed, failed, failed, skipped, skipped, passed
        ]
    );
    let totals =
        ["tests", "failures", "errors"].map(|name| junit.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["8", "3", "0"]);
}

#[test]
fn a_run_that_judged_nothing_is_an_error_in_every_format_that_has_one() {
    let project = merged(&document(Vec::new(), &[]));
    assert_eq!(
        named(xml(&report(&project, "junit")).root(), "error").count(),
        1
    );
    assert!(report(&project, "github").starts_with("::error title=misfire prove::"));
}

#[test]
fn github_annotates_the_lines_that_are_not_pinned() {
    let github = report(&every_verdict(), "github");
    let starts: Vec<_> = github
        .lines()
        .map(|line| line.split_once("%3A").unwrap().0)
        .collect();
    let at = |level, name| format!("::{level} file=lib.rs,line=1,endLine=2,title=guard {name}");
    assert_eq!(
        starts,
        [
            at("error", "3-flaky"),
            at("error", "4-unreached"),
            at("error", "5-inconclusive"),
            at("warning", "6-unbuildable"),
            at("warning", "7-unpinned"),
        ]
    );
}

#[test]
fn stryker_has_a_status_for_each_verdict_and_the_source() {
    let stryker: Value = serde_json::from_str(&report(&every_verdict(), "stryker")).unwrap();
    let file = &stryker["files"]["lib.rs"];
    assert_eq!(
        (&file["language"], &file["source"]),
        (&json!("rust"), &json!("one\ntwo é\nthree\n"))
    );
    let mutants = file["mutants"].as_array().unwrap();
    assert_eq!(
        mutants
            .iter()
            .map(|mutant| &mutant["status"])
            .collect::<Vec<_>>(),
        [
            "Killed",
            "Timeout",
            "Survived",
            "NoCoverage",
            "RuntimeError",
            "CompileError",
            "Survived"
        ]
    );
    assert_eq!(
        mutants[0]["location"]["end"],
        json!({ "line": 2, "column": 6 })
    );
    assert_eq!(
        (&mutants[0]["killedBy"], &mutants[0]["coveredBy"]),
        (&json!(["0"]), &json!(["0", "1"]))
    );
    assert_eq!(
        stryker["testFiles"][""]["tests"][0],
        json!({ "id": "0", "name": "a" })
    );
}

#[test]
fn stryker_reads_no_file_outside_the_checkout() {
    let project = Project::empty();
    let mut outside = guard("g", "code", "unreached", json!([]));
    outside["file"] = json!("../private");
    project
        .write("../private", "not for reports")
        .write("proof.json", document(vec![outside], &[]).to_string());
    write_all(&project, &["merge", "proof.json"], &[]).exits(1);
    assert!(!report(&project, "stryker").contains("not for reports"));
}

#[test]
fn markdown_fits_in_a_comment_and_puts_findings_first() {
    let pinned = |n| {
        guard(
            &format!("g{n}"),
            "code",
            "pinned",
            json!([runs("a", 4, "hang", "no")]),
        )
    };
    let mut guards: Vec<_> = (0..2000).map(pinned).collect();
    guards.push(guard("the-last", "file", "unreached", json!([])));
    let markdown = report(&merged(&document(guards, &["a"])), "markdown");
    assert!(markdown.len() < 65_536);
    assert!(
        markdown.contains("|---|\n| `the-last` at `lib.rs:1-2` | ❌ unreached |"),
        "{markdown}"
    );
    assert!(markdown.contains("```diff\n") && markdown.contains("more did not fit"));
}

#[test]
fn a_report_is_replaced_atomically_and_leaves_no_temporary_file() {
    let project = every_verdict();
    let old = report(&project, "html");
    let mut reader = std::fs::File::open(project.outside("out/html")).unwrap();
    project.write("proof.json", document(Vec::new(), &[]).to_string());
    write_all(&project, &["merge", "proof.json"], &[]).exits(3);
    let mut seen = String::new();
    reader.read_to_string(&mut seen).unwrap();
    assert!(seen == old && report(&project, "html") != old);
    assert_eq!(
        std::fs::read_dir(project.outside("out")).unwrap().count(),
        FORMATS.len()
    );
}

#[test]
fn a_report_to_stdout_keeps_what_else_is_written_there() {
    let project = every_verdict();
    let log = std::fs::File::create(project.outside("log")).unwrap();
    let mut merge =
        project.misfire_command(&["merge", "proof.json", "--report=github=/dev/stdout"]);
    Ran::of(merge.stdout(log)).exits(1);
    let log = project.read("../log");
    assert!(
        log.starts_with(&report(&project, "github")) && log.contains("1-pinned"),
        "{log}"
    );
}
