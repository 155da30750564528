//! A stored report, and what `--report` makes of it.

use roxmltree::{Document, Node, ParsingOptions};
use serde_json::Value;

use crate::support::Project;
use crate::{snapshot, stored};

/// The parts of a report that programs read, without its wording.
pub fn outline(format: &str, text: &str) -> String {
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let xml = || Document::parse_with_options(text, options).unwrap();
    let lines: Vec<String> = match format {
        "stryker" => {
            let mut document: Value = serde_json::from_str(text).unwrap();
            assert_eq!(
                document["framework"]["version"].take(),
                env!("CARGO_PKG_VERSION")
            );
            return snapshot::json(document);
        }
        "junit" => xml()
            .descendants()
            .filter(Node::is_element)
            .map(junit_element)
            .collect(),
        "github" => text.lines().map(annotation).collect(),
        "markdown" => text.lines().filter_map(markdown_row).collect(),
        "html" => html_tables(&xml()),
        _ => panic!("unknown format {format}"),
    };
    lines.join("\n")
}

fn junit_element(element: Node) -> String {
    let mut line = "  ".repeat(element.ancestors().count() - 2) + element.tag_name().name();
    for attribute in element.attributes() {
        line += &match attribute.name() {
            "message" => " message".to_owned(),
            name => format!(" {name}={:?}", attribute.value()),
        };
    }
    line
}

/// A workflow command without its message.
fn annotation(line: &str) -> String {
    line[..line[2..].find("::").unwrap() + 2].to_owned()
}

/// The name and the verdict in a table's row.
fn markdown_row(line: &str) -> Option<String> {
    let mut cells = line.strip_prefix("| `")?.split(" | ");
    Some(format!(
        "{} {}",
        cells.next()?.split('`').next()?,
        cells.next()?
    ))
}

/// Each section's verdict and name, and the cells of the matrix and of each timeline.
fn html_tables(page: &Document) -> Vec<String> {
    let text = |node: Node| {
        String::from_iter(
            node.descendants()
                .filter(Node::is_text)
                .filter_map(|it| it.text()),
        )
    };
    let row = |node: Node| {
        // Italic and small text is wording.
        let is_data = |cell: &Node| {
            cell.is_element()
                && !cell
                    .descendants()
                    .any(|it| it.has_tag_name("i") || it.has_tag_name("small"))
        };
        Vec::from_iter(node.children().filter(is_data).map(text))
            .join(" | ")
            .trim_end()
            .to_owned()
    };
    let rows = page
        .descendants()
        .filter(|node| node.has_tag_name("tr") || node.has_tag_name("h3"));
    rows.map(row).collect()
}

/// Whether `new` has everything that `old` has. It may have more members.
fn contains(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| contains(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| contains(new, old))
        }
        _ => new == old,
    }
}

/// `report.json` has every member and every value of every enum.
fn project() -> Project {
    let project = Project::empty();
    project
        .write("report.json", stored::read("report.json"))
        .write("src/lib.rs", "one\ntwo é\nthree\n");
    project
}

#[test]
fn a_stored_report_is_read_whole() {
    let project = project();
    let report = project.read("report.json");
    let old: Value = serde_json::from_str(&report).unwrap();
    for (name, bytes) in &stored::encodings(&report)[..7] {
        project.write("report.json", bytes);
        let ran = project
            .misfire(&["merge", "--json", "report.json"])
            .exits(3);
        assert!(contains(&ran.json(), &old), "{name}: {ran}");
    }
}

#[test]
fn a_stored_report_in_every_format() {
    let project = project();
    for format in ["junit", "github", "markdown", "html", "stryker"] {
        let flag = format!("--report={format}=out");
        project.misfire(&["merge", "report.json", &flag]).exits(3);
        insta::assert_snapshot!(format, outline(format, &project.read("out")));
    }
}
